#include "exec/loop.h"

#include "check/screening.h"
#include "exec/custom_guard.h"
#include "exec/strike.h"

static void examine(uf_executor *e, const uf_checker *checker, const uf_region *region, int attempt,
                    uf_evidence *evidence) {
    const bool twice = !uf_has_checksums(checker->guard, region);
    float *second[UF_QUERY_ROWS];
    if (twice) {
        uf_compute_second(checker, region, second);
        uf_strike_values(e, region, second, UF_AT_SECOND, attempt);
    }
    uf_examine(checker, region, twice ? second : NULL, evidence);
    uf_strike_evidence(e, region, evidence, attempt);
}

/* Retries go through the same steps as the first attempt, so they can be struck too. */
static void mend(uf_executor *e, const uf_checker *checker, const uf_region *region, size_t row,
                 size_t block) {
    uf_retry retry;
    uf_retry_begin(&retry, checker, region, row, block,
                   checker->evidence[row * uf_region_blocks(region) + block]);
    while (uf_retry_compute(&retry)) {
        uf_strike_values(e, &retry.block, retry.block.out, UF_AT_COMPUTE, retry.failure.attempt);
        examine(e, checker, &retry.block, retry.failure.attempt, &retry.failure.evidence);
        if (uf_retry_passed(&retry))
            return;
    }
}

static bool check(uf_executor *e, const uf_checker *checker, const uf_region *region) {
    const size_t blocks = uf_region_blocks(region);
    const bool tolerant = uf_has_tolerance(checker->guard, region);
    examine(e, checker, region, 0, checker->evidence);
    bool failed = false;
    for (size_t i = 0; i < region->count * blocks; i++)
        if (!uf_check_passes(checker->evidence[i], tolerant)) {
            mend(e, checker, region, i / blocks, i % blocks);
            failed = true;
        }
    return failed;
}

void uf_narrow_region(const uf_region *region) {
    const uf_type type = region->op->value.type;
    for (size_t r = 0; type != UF_F32 && r < region->count; r++)
        region->graph->kernels->narrow(region->stored[r], region->out[r], type, region->width);
}

void uf_store_region(uf_executor *e, const uf_checker *checker, const uf_region *region, bool screen) {
    if (screen)
        uf_screen(checker->guard, region);
    uf_narrow_region(region);
    uf_strike_values(e, region, region->stored, UF_AT_MEMORY, 0);
}

bool uf_finish_region(uf_executor *e, const uf_checker *checker, const uf_region *region) {
    if (e->schedule->custom) {
        uf_finish_custom_region(e, region);
        return false;
    }
    const uf_site_checks *checks = &e->schedule->checks[uf_op_number(e->graph, region->op)];
    uf_strike_values(e, region, region->out, UF_AT_COMPUTE, 0);
    if (checks->check == UF_CHECK_ROW_SUMS)
        return false;
    const bool failed = checks->check != UF_CHECK_NONE && check(e, checker, region);
    uf_store_region(e, checker, region, checks->screen);
    return failed;
}

bool uf_may_check_afterwards(const uf_executor *e, const uf_stage *stage) {
    for (size_t i = 0; i < stage->ops.count; i++) {
        const uf_site_checks *checks = &e->schedule->checks[stage->ops.numbers[i]];
        if (!checks->sign || checks->screen)
            return false;
    }
    return true;
}
