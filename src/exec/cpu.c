/* The back end that runs on the host's own processors. */
#include "base/pages.h"
#include "check/signatures.h"
#include "exec/attention.h"
#include "exec/custom_guard.h"
#include "exec/executor.h"
#include "exec/stage.h"

static void close_backend(uf_backend *backend) {
    free(backend);
}

static void *allocate(const uf_backend *backend, size_t size, unflip_error *err) {
    (void)backend;
    return uf_alloc_aligned(size, 1, err);
}

static void release(const uf_backend *backend, void *memory) {
    (void)backend;
    free(memory);
}

static bool execute(uf_executor *e, const uf_execution *execution, unflip_error *err) {
    if (!uf_begin_batch(e, execution, err))
        return false;
    uf_run_stages(e);
    return !e->schedule->custom || uf_custom_succeeded(e, err);
}

static void end(uf_executor *e) {
    uf_pages_free(e->slots, e->slots_size);
    uf_custom_free(e);
}

static bool reserve(uf_executor *e, size_t size, unflip_error *err) {
    if (e->schedule->custom && !uf_custom_reserve(e, err))
        return false;
    if (e->slots && size <= e->slots_size)
        return true;
    uf_pages_free(e->slots, e->slots_size);
    /* Room to grow costs nothing until it is touched, except in an arena, whose one reservation is exact. */
    e->slots_size = e->slots ? 2 * size : size;
    return (e->slots = uf_pages_new(e->slots_size, err)) != NULL;
}

typedef struct {
    const uf_executor *e;
    const uf_stage *stage;
    size_t parts; /* of each sequence */
} verification;

static void verify_part(void *context, size_t task, size_t thread) {
    (void)thread;
    const verification *v = context;
    const uf_executor *e = v->e;
    uf_sequence_state *state = &e->states.items[task / v->parts];
    for (size_t i = 0; !state->resolved && i < v->stage->dying.count; i++) {
        const int op = v->stage->dying.numbers[i];
        const size_t rows =
            e->schedule->placements[op].transient ? 0 : uf_sequence_rows(uf_op_at(e, op), state->sequence);
        for (uf_row row = {&state->member, task % v->parts}; row.index < rows; row.index += v->parts)
            if (e->own.items[uf_table_place(e, op, row)] &&
                !uf_row_intact(e->graph->kernels, &uf_op_at(e, op)->value,
                               e->table.rows[uf_table_place(e, op, row)], uf_row_signatures(e, op, row)))
                uf_raise_alarm(&state->sequence->findings, UF_RERUN);
    }
}

/* The values that die in a stage whose own tasks could not verify them. */
static void verify_dying(const uf_executor *e, const uf_stage *stage) {
    enum { WORTH_SHARING = 16 }; /* rows */
    uf_pool *pool = uf_batch_rows(e, &uf_op_at(e, stage->dying.numbers[0])->value) < WORTH_SHARING
                        ? NULL
                        : e->execution.pool;
    verification v = {.e = e, .stage = stage, .parts = UF_CEIL_DIV(uf_pool_size(pool), e->states.count)};
    uf_parallel(pool, e->states.count * v.parts, verify_part, &v);
}

static void run_stage(uf_executor *e, const uf_stage *stage) {
    if (e->schedule->custom) {
        uf_run_custom_stage(e, stage);
        return;
    }
    if (e->chosen.count)
        (uf_op_is_attention(uf_op_at(e, stage->ops.numbers[0])) ? uf_run_attention_stage
                                                                : uf_run_row_stage)(e, stage);
    if (!stage->verifies && stage->dying.count)
        verify_dying(e, stage);
    for (size_t i = 0; e->schedule->guard && e->chosen.count && i < stage->ops.count; i++)
        uf_verify_params(e->graph, uf_op_at(e, stage->ops.numbers[i]),
                         &e->schedule->checks[stage->ops.numbers[i]], e->chosen.items, e->chosen.count);
}

static void compute(const uf_region *region) {
    region->op->kind->compute(region);
}

static void match_clean_rows(uf_executor *e, int op) {
    const bool signed_rows = e->schedule->checks[op].sign;
    for (const uf_row *row = e->chosen.items; row < e->chosen.items + e->chosen.count; row++) {
        const uf_records *clean = uf_state_of(*row)->sequence->clean;
        if (!clean || uf_state_of(*row)->resolved)
            continue;
        const void *rows[] = {e->table.rows[uf_table_place(e, op, *row)],
                              uf_kept_row(e, op, clean, row->index)};
        const uint32_t *signatures[] = {signed_rows ? uf_row_signatures(e, op, *row) : NULL,
                                        signed_rows ? uf_kept_signatures(e, op, clean, row->index) : NULL};
        if (uf_same_row(e, op, rows, signatures))
            uf_reuse_clean_row(e, op, *row);
    }
}

static void copy(uf_executor *e, void *to, const void *from, size_t size) {
    (void)e;
    memcpy(to, from, size);
}

static const float *read_output(const uf_executor *e, size_t sequence, size_t output, size_t index,
                                const uint32_t **signatures) {
    const uf_sequence_state *state = &e->states.items[sequence];
    const int op = e->schedule->entry->outputs.items[output].op;
    while (state->duplicate_of)
        state = state->duplicate_of;
    if (state->all_nan)
        return e->nan_row;
    const uf_row row = {(uf_member *)&state->member, index};
    if (signatures)
        *signatures = uf_row_signatures(e, op, row);
    return e->table.rows[uf_table_place(e, op, row)];
}

static char *const *read_records(uf_executor *e, char *const *records, size_t count) {
    (void)e, (void)count;
    return records;
}

uf_backend *uf_cpu_backend(const uf_kernels *kernels, unflip_error *err) {
    uf_backend *backend = UF_NEW(uf_backend, 1, err);
    if (backend)
        *backend = (uf_backend){.name = kernels->name,
                                .breadth = 1,
                                .transients = true,
                                .host_rows = true,
                                .close = close_backend,
                                .allocate = allocate,
                                .release = release,
                                .execute = execute,
                                .reserve = reserve,
                                .end = end,
                                .run_stage = run_stage,
                                .compute = compute,
                                .match_clean_rows = match_clean_rows,
                                .copy = copy,
                                .read_output = read_output,
                                .read_records = read_records};
    return backend;
}
