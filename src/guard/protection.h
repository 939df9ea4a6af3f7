/* A plan made ready to run: its checksums, bounds and weight code, and the guard that answers the executor.
 */
#ifndef UF_GUARD_PROTECTION_H
#define UF_GUARD_PROTECTION_H

#include <pthread.h>
#include <stdatomic.h>

#include "check/guard.h"
#include "guard/code.h"
#include "guard/plan.h"

enum { UF_MOST_PASSES = 3, UF_BOUND_COPIES = 3, UF_MAX_GUARD_SPANS = 5 };

typedef struct {
    uf_guard guard;
    bool guards_sites; /* false where the plan guards none */
    uf_plan *plan;
    uf_site_checks *checks;
    uint32_t **bounds;      /* for each op, [threshold, lows, highs][copies], as bits */
    uf_seal data;           /* what checks and bounds point into */
    uf_code *code;          /* NULL unless some site is repaired */
    atomic_size_t scrubbed; /* chunks */
    pthread_mutex_t observing;
} uf_protection;

/* Takes the plan, even on failure. The graph's weights must be loaded and whole. */
uf_protection *uf_protection_new(uf_plan *plan, uf_pool *pool, unflip_error *err);
void uf_protection_free(uf_protection *protection); /* NULL is allowed */

/* All the memory that it depends on. Returns how many spans there are. */
size_t uf_protection_memory(const uf_protection *protection, void *starts[UF_MAX_GUARD_SPANS],
                            size_t sizes[UF_MAX_GUARD_SPANS]);

/* These only read: whether about `bytes` more of the weights and the guard's data are whole, or all of them.
 */
bool uf_protection_scrub(uf_protection *protection, size_t bytes);
bool uf_protection_whole(const uf_protection *protection);

/* The rest need the weights to themselves. */

/* Looks at everything, and says whether any of it is damaged. */
bool uf_protection_damaged(const uf_protection *protection, uf_pool *pool);

/* After uf_protection_damaged. */
uf_mending uf_protection_mend(const uf_protection *protection, uf_pool *pool);
bool uf_protection_move(const uf_protection *protection, unflip_error *err);

bool uf_protection_moved(const uf_protection *protection, const void *address);
void uf_protection_forget_moves(const uf_protection *protection);

/* Takes the weights as they are for the truth: only after they were loaded again, and found the same. */
void uf_protection_renew(const uf_protection *protection, uf_pool *pool);

/* policy.c */
uf_guard uf_policy(const uf_site_checks *checks);

#endif
