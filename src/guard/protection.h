/* A plan made ready to run: its checksums, bounds and weight code, and the guard that answers the executor.
 */
#ifndef UF_GUARD_PROTECTION_H
#define UF_GUARD_PROTECTION_H

#include <stdatomic.h>

#include "check/guard.h"
#include "guard/code.h"
#include "guard/constants.h"
#include "guard/plan.h"

enum { UF_MOST_PASSES = 3, UF_BOUND_COPIES = 3, UF_MAX_GUARD_SPANS = 5 };

typedef struct {
    uf_guard guard;
    bool guards_sites; /* false where the plan guards none */
    uf_plan *plan;
    uf_site_checks *checks;
    uint32_t **bounds;       /* for each op, [threshold, lows, highs][copies], as bits */
    size_t *data_ends;       /* for each op, the byte at which its part of `data` ends */
    uf_seal data;            /* what checks and bounds point into */
    uf_code *code;           /* over the weights; NULL unless some site is repaired */
    uf_code *data_code;      /* over `data`; NULL where `code` is */
    uf_constants *constants; /* the plan and the arrays above; NULL where `code` is */
    atomic_size_t scrubbed;  /* chunks */
    uf_mutex observing;
} uf_protection;

/* Takes the plan, even on failure. The graph's weights must be loaded and whole. */
uf_protection *uf_protection_new(uf_plan *plan, uf_pool *pool, unflip_error *err);
/* The same, but quicker where the weights come with a code, as a pack's do. `stored` may be NULL. */
uf_protection *uf_protection_with_code(uf_plan *plan, const uf_stored_code *stored, uf_pool *pool,
                                       unflip_error *err);
void uf_protection_free(uf_protection *protection); /* NULL is allowed */

/* The memory that a rate of weight faults strikes beside the weights. Returns how many spans there are. */
size_t uf_protection_memory(const uf_protection *protection, void *starts[UF_MAX_GUARD_SPANS],
                            size_t sizes[UF_MAX_GUARD_SPANS]);

/* Where to look first for damage. With a count of 0, it may be anywhere. */
typedef struct {
    uf_memory_range ranges[2 * UF_MAX_PARAMS];
    size_t count;
} uf_suspected_memory;

/* The weights from which an op computes rows [first, first + count) of its matrix or table; all, if `count`
 * is 0. */
uf_suspected_memory uf_weights_read(const uf_graph *graph, const uf_op *op, size_t first, size_t count);

/* These only read: whether about `bytes` more of the weights and the guard's data are whole,
 * with the chunk that is not; and whether all are. */
bool uf_protection_scrub(uf_protection *protection, size_t bytes, uf_suspected_memory *damaged);
bool uf_protection_whole(const uf_protection *protection);

/* The rest need the weights to themselves. */

/* Each says whether it found damage. The first goes on to look at everything if it finds more than one
 * damaged chunk of weights. The last looks at what was damaged before uf_protection_mend. */
bool uf_protection_inspect_near(const uf_protection *protection, const uf_suspected_memory *suspected,
                                uf_pool *pool);
bool uf_protection_inspect_all(const uf_protection *protection, uf_pool *pool);
bool uf_protection_reinspect(const uf_protection *protection, uf_pool *pool);

/* Mends what the last inspection found. */
uf_mending uf_protection_mend(const uf_protection *protection, uf_pool *pool);
bool uf_protection_move(const uf_protection *protection, unflip_error *err);

bool uf_protection_moved(const uf_protection *protection, const void *address);
void uf_protection_forget_moves(const uf_protection *protection);

/* Takes the weights as they are for the truth: only after they were loaded again, and found the same. */
void uf_protection_renew(const uf_protection *protection, uf_pool *pool);

/* Computes the damaged chunks of the guard's data again, from the weights and the plan. Their CRCs stay. */
void uf_protection_refill(const uf_protection *protection, uf_pool *pool);

/* policy.c */
uf_guard uf_policy(const uf_site_checks *checks);

#endif
