/* How many processors this process can keep busy. */
#ifndef UF_BASE_PROCESSORS_H
#define UF_BASE_PROCESSORS_H

#include <stddef.h>

/* The lesser of the affinity mask's count and the CPU quota, rounded up. At least 1. */
size_t uf_usable_processors(void);

/* The tightest CPU quota, in processors, of this process's control groups (v1 or v2) and their ancestors.
 * Infinite if there is none. `root` goes before every path, and is "" outside tests. */
double uf_cpu_quota(const char *root);

#endif
