/* Guards memory that is scattered over the heap and never changes, such as a graph and a tokenizer's tables.
 * It is verified where it lies, by CRCs, and mended by the code that mends weights. */
#ifndef UF_GUARD_CONSTANTS_H
#define UF_GUARD_CONSTANTS_H

#include "base/memory.h"

enum { UF_MAX_CONSTANT_GROUPS = 8, UF_ALL_CONSTANTS = (1 << UF_MAX_CONSTANT_GROUPS) - 1 };

typedef struct uf_constants uf_constants;

/* Takes the memory as it is for the truth. Each list is a group that can be verified alone. Frees the lists,
 * even on failure. */
uf_constants *uf_constants_new(uf_memory_list *groups, size_t count, unflip_error *err);
void uf_constants_free(uf_constants *constants);

/* These only read. `groups` has a bit for each. A scrub verifies about `bytes` more, going round and round,
 * and covers the code's own memory too. */
bool uf_constants_intact(const uf_constants *constants, unsigned groups);
bool uf_constants_scrub(uf_constants *constants, size_t bytes);

/* Needs the memory to itself, and allocates none. If it fails, the memory is as it was. */
bool uf_constants_mend(uf_constants *constants);

size_t uf_constants_size(const uf_constants *constants);     /* the bytes that are guarded */
size_t uf_constants_overhead(const uf_constants *constants); /* the bytes that this takes */

/* NULL is allowed everywhere, and stands for no memory. */

#endif
