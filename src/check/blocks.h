/* Checks a region that has just been computed, block by block, and computes again the blocks that fail. */
#ifndef UF_CHECK_BLOCKS_H
#define UF_CHECK_BLOCKS_H

#include "check/guard.h"
#include "graph/region.h"

/* Checksums of an operand that attention packs. They are made when the first region needs them. */
typedef struct {
    float *checksums;
    bool made;
} uf_copy_checksums;

/* One thread's means of checking. */
typedef struct {
    const uf_guard *guard;
    void (*compute)(const uf_region *region); /* the back end's way to compute a region again */
    uf_graph other_lanes;                     /* the graph, with the kernels for second computations */
    uf_copy_checksums *copy;                  /* of the op at hand, in attention */
    float *second, *retry;                    /* room for a region, and for one row */
    uf_evidence *evidence;                    /* [rows][blocks] of a region */
    uint32_t *signatures;                     /* twice that many */
} uf_checker;

static inline const uf_site_checks *uf_checks_of(const uf_guard *guard, const uf_region *region) {
    return &guard->sites[uf_op_number(region->graph, region->op)];
}

static inline size_t uf_region_blocks(const uf_region *region) {
    return UF_CEIL_DIV(region->width, region->op->value.block);
}

/* Floats in the checksums of the copy that an op of attention makes for so many keys. */
size_t uf_copy_checksums_size(const uf_op *op, size_t keys);

/* Whether checksums check the region. If not, it is computed twice. */
bool uf_has_checksums(const uf_guard *guard, const uf_region *region);

/* Whether its check allows for rounding. If not, both of its sides are signatures. */
bool uf_has_tolerance(const uf_guard *guard, const uf_region *region);

/* Makes the second computation, on other lanes than the first, and points `rows` at it. */
void uf_compute_second(const uf_checker *checker, const uf_region *region, float **rows);

/* Signs the region, and fills in the two sides of each block's check: [rows][blocks]. `second` is the second
 * computation, or NULL where there are checksums. */
void uf_examine(const uf_checker *checker, const uf_region *region, float *const *second,
                uf_evidence *evidence);

/* The same check of a region that is already stored, and that its stage has finished reading. It thus covers
 * the values' time at rest too, and only a value that `lasts` needs signatures. Returns the first row that
 * fails, or the region's count. */
size_t uf_find_failed_row(const uf_checker *checker, const uf_region *region, bool lasts);

static inline bool uf_check_passes(uf_evidence evidence, bool tolerant) {
    return tolerant ? uf_evidence_holds(evidence)
                    : uf_bits_of(evidence.expected) == uf_bits_of(evidence.observed);
}

/* The attempts at one failed block:
 *
 *     uf_retry_begin(&retry, checker, region, row, block, evidence);
 *     while (uf_retry_compute(&retry)) {
 *         ... examine retry.block, into retry.failure.evidence ...
 *         if (uf_retry_passed(&retry))
 *             break;
 *     }
 *
 * The caller has the loop so that it can strike the retries, of which nothing here may know. */
typedef struct {
    const uf_checker *checker;
    uf_region block;
    uf_failure failure;
    bool tolerant;
    const void *in[UF_MAX_INPUTS]; /* the block's one row of each */
    uint32_t *signature;
    float before[UF_MAX_HEAD_WIDTH]; /* its values before this attempt */
    uint32_t second_before;          /* and the signature of their second computation */
} uf_retry;

void uf_retry_begin(uf_retry *retry, const uf_checker *checker, const uf_region *region, size_t row,
                    size_t block, uf_evidence evidence);
/* Computes the block again if the guard says so. Otherwise passes its verdict on, and returns false. */
bool uf_retry_compute(uf_retry *retry);
bool uf_retry_passed(uf_retry *retry);

#endif
