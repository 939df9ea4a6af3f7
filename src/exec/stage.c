/* Cuts a stage into spans of rows and columns, one for each task. */
#include "exec/stage.h"

#include "exec/task.h"

enum {
    INPUT_FLOATS = 48 << 10,  /* a task's input rows should stay in the second-level cache */
    LEAST_TILES = 8,          /* but fewer rows than this would not repay reading the weights */
    WORTH_SHARING = 64 << 10, /* multiply-adds, below which waking a thread costs more than it saves */
    OWN_ROWS = 48,            /* for each thread */
    STEPS_PER_VALUE = 32      /* an element-wise op's cost, in multiply-adds */
};

typedef struct {
    uf_executor *e;
    const uf_stage *stage;
    size_t tile_rows, row_parts;
    size_t unit, units, column_parts; /* a unit: columns that are never parted */
    bool by_rows;                     /* neighbouring tasks have the same rows, and not the same columns */
} cut;

/* What the ops of a stage have in common, as far as cutting it goes. */
typedef struct {
    size_t widest, narrowest, deepest_input;
    size_t work; /* for each row */
    bool head_blocks;
    const uf_product_kernel *kernel;
} profile;

static profile profile_of(const uf_executor *e, const uf_stage *stage) {
    profile p = {
        .widest = 1, .narrowest = SIZE_MAX, .deepest_input = 1, .kernel = e->graph->kernels->products};
    for (size_t i = 0; i < stage->ops.count; i++) {
        const uf_op *op = uf_op_at(e, stage->ops.numbers[i]);
        const uf_param *weights = uf_op_multiplies_weights(op) ? uf_op_param(e->graph, op, 0) : NULL;
        p.widest = UF_MAX(p.widest, op->value.width);
        p.narrowest = UF_MIN(p.narrowest, op->value.width);
        p.head_blocks |= op->kind->head_blocks;
        p.work += op->value.width * (weights ? weights->columns : STEPS_PER_VALUE);
        if (!weights)
            continue;
        p.deepest_input = UF_MAX(p.deepest_input, uf_input_value(e->graph, op, 0)->width);
        p.kernel = &e->graph->kernels->products[weights->type];
    }
    return p;
}

/* Whole tiles where there are enough rows, with the remainder spread evenly. */
static size_t row_boundary(const cut *c, size_t part) {
    const size_t rows = c->e->chosen.count;
    return UF_MIN(rows, UF_CEIL_DIV(rows, c->tile_rows) * part / c->row_parts * c->tile_rows);
}

static void run_task(void *context, size_t task, size_t thread) {
    const cut *c = context;
    const size_t row_part = c->by_rows ? task / c->column_parts : task % c->row_parts,
                 column_part = c->by_rows ? task % c->column_parts : task / c->row_parts;
    const uf_task_span span = {.first_row = row_boundary(c, row_part),
                               .end_row = row_boundary(c, row_part + 1),
                               .first = c->units * column_part / c->column_parts * c->unit,
                               .end = c->units * (column_part + 1) / c->column_parts * c->unit,
                               .sole_reader = c->column_parts == 1};
    if (span.first_row < span.end_row)
        uf_run_task(c->e, c->stage, span, thread);
}

static void verify_rows(void *context, size_t part, size_t thread) {
    const cut *c = context;
    uf_verify_task_rows(
        c->e, c->stage,
        (uf_task_span){.first_row = row_boundary(c, part), .end_row = row_boundary(c, part + 1)}, thread);
}

static void check_row_sums(void *context, size_t sequence, size_t thread) {
    const cut *c = context;
    if (c->e->states.items[sequence].chosen)
        uf_check_row_sums(c->e, c->stage->ops.numbers[0], &c->e->states.items[sequence], thread);
}

/* With many rows, each thread keeps its own from stage to stage. With few, threads share a product by
 * columns, so that each reads its own weights. */
static void share_between(cut *c, size_t threads, const profile *p) {
    const size_t rows = c->e->chosen.count;
    if (p->narrowest < p->widest) /* tasks differ in size, and small ones even that out */
        c->column_parts = c->units;
    if ((c->by_rows = rows >= OWN_ROWS * threads))
        c->row_parts = UF_ROUND_UP(c->row_parts, threads);
    while (c->column_parts < c->units && c->row_parts * c->column_parts % threads)
        c->column_parts++;
    while (c->row_parts < UF_CEIL_DIV(rows, c->tile_rows) && c->row_parts * c->column_parts < threads)
        c->row_parts++;
}

void uf_run_row_stage(uf_executor *e, const uf_stage *stage) {
    const uf_op *leader = uf_op_at(e, stage->ops.numbers[0]);
    const profile p = profile_of(e, stage);
    uf_pool *pool = e->chosen.count * p.work < WORTH_SHARING ? NULL : e->execution.pool;
    cut c = {.e = e, .stage = stage, .tile_rows = p.kernel->tile_rows};
    const size_t most_tiles =
        UF_MAX(LEAST_TILES, UF_MIN(UF_REGION_ROWS, INPUT_FLOATS / p.deepest_input) / c.tile_rows);
    c.row_parts = UF_CEIL_DIV(UF_CEIL_DIV(e->chosen.count, c.tile_rows), most_tiles);
    c.unit = leader->kind->whole_rows              ? p.widest
             : e->schedule->guard || p.head_blocks ? leader->value.block
                                                   : p.kernel->tile_columns;
    c.units = UF_CEIL_DIV(p.widest, c.unit);
    c.column_parts = UF_CEIL_DIV(c.units, UF_MAX(1, UF_REGION_COLUMNS / c.unit));
    if (uf_pool_size(pool) > 1)
        share_between(&c, uf_pool_size(pool), &p);
    uf_parallel(pool, c.row_parts * c.column_parts, run_task, &c);
    if (c.column_parts > 1 && stage->verifies && stage->dying.count)
        uf_parallel(c.row_parts > 1 ? pool : NULL, c.row_parts, verify_rows, &c);
    if (e->schedule->checks[stage->ops.numbers[0]].check == UF_CHECK_ROW_SUMS)
        uf_parallel(pool, e->states.count, check_row_sums, &c);
}
