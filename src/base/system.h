/* The small things that differ between operating systems. Everything in os/ implements this header, locks.h,
 * pages.h, processors.h, file.h or child.h; the rest of the run-time is standard C. */
#ifndef UF_BASE_SYSTEM_H
#define UF_BASE_SYSTEM_H

#include <stdint.h>

#include "base/locks.h"

double uf_seconds(void); /* on a clock that only goes forward */

int uf_thread_number(void); /* which no other running process has */

bool uf_has_arm_dot_products(void); /* which only the system may ask an Arm processor about */

int uf_current_core(void); /* -1 if the system does not say */

typedef struct {
    uint64_t bits[16];
} uf_core_set;

/* Keeps a thread off one core, and notes where it was allowed before. False if it has to stay. */
bool uf_leave_core(uf_thread thread, int core, uf_core_set *usual);
void uf_return_to_cores(uf_thread thread, const uf_core_set *usual);

#endif
