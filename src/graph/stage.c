/* Cuts a stage into regions of rows and columns, one a task. */
#include "graph/run.h"

enum {
    INPUT_FLOATS = 48 << 10,  /* a region's input rows should stay in the second-level cache */
    WORTH_SHARING = 64 << 10, /* multiply-adds, below which waking a thread costs more than it saves */
    STEPS_PER_VALUE = 32      /* an element-wise op's cost, in multiply-adds */
};

typedef struct {
    uf_executor *e;
    size_t stage;
    size_t row_parts, column_parts, units, unit; /* a unit: the columns that are never split */
} cut;

static void gather(const uf_executor *e, int op, const uf_row *rows, size_t count, size_t first, float **to) {
    for (size_t r = 0; r < count; r++)
        to[r] = e->row_of.items[uf_cell(e, op, rows[r].of, rows[r].token)] + first;
}

/* Whole tiles of 6 rows where there are enough, the remainder spread evenly. */
static size_t row_boundary(const cut *c, size_t part) {
    const size_t rows = c->e->chosen.count;
    return UF_MIN(rows, UF_CEIL_DIV(rows, 6) * part / c->row_parts * 6);
}

static void run_task(void *context, size_t task, size_t worker) {
    const cut *c = context;
    uf_executor *e = c->e;
    const uf_stage *stage = &e->schedule.stages.items[c->stage];
    const size_t row_part = task % c->row_parts, column_part = task / c->row_parts;
    const size_t first = c->units * column_part / c->column_parts * c->unit;
    const size_t end = c->units * (column_part + 1) / c->column_parts * c->unit;
    float *in[2][UF_REGION_ROWS], *out[UF_REGION_ROWS];
    uf_region region = {e,
                        &e->scratch.items[worker],
                        .rows = e->chosen.items + row_boundary(c, row_part),
                        .count = row_boundary(c, row_part + 1) - row_boundary(c, row_part),
                        .first = first,
                        .out = out};
    /* Every op, then a second round for the results that were used up within the stage. */
    for (int round = 0; round < (e->guard ? 2 : 1); round++)
        for (size_t place = stage->first; place < stage->end; place++) {
            const uf_op *op = region.op = uf_stage_op(e, place);
            const int number = uf_op_number(e, op);
            if (first >= op->width || (round && e->schedule.lives[number].dies != c->stage))
                continue;
            region.width = UF_MIN(end, op->width) - first;
            gather(e, number, region.rows, region.count, first, out);
            if (round) {
                uf_verify_region(&region);
                continue;
            }
            for (int i = 0; i < 2; i++) {
                region.in[i] = op->in[i] == UF_NONE ? NULL : (const float *const *)in[i];
                if (region.in[i])
                    gather(e, op->in[i], region.rows, region.count, 0, in[i]);
            }
            uf_run_region(&region);
        }
}

/* An input's rows lie together, and all of them are chosen, so its stretch of each table serves as it is. */
static void check_input(void *context, size_t sequence, size_t worker) {
    const cut *c = context;
    uf_executor *e = c->e;
    uf_progress *progress = &e->progress.items[sequence];
    const uf_op *op = uf_stage_op(e, e->schedule.stages.items[c->stage].first);
    if (!progress->chosen)
        return;
    uf_region region = {e,
                        &e->scratch.items[worker],
                        op,
                        e->chosen.items + progress->first_chosen,
                        progress->chosen,
                        .width = op->width};
    region.in[0] = (const float *const *)&e->row_of.items[uf_cell(e, op->in[0], progress, 0)];
    region.out = &e->row_of.items[uf_cell(e, uf_op_number(e, op), progress, 0)];
    uf_run_input_check(&region, progress);
}

void uf_run_rows(uf_executor *e, size_t stage) {
    const uf_stage *s = &e->schedule.stages.items[stage];
    const uf_op *leader = uf_stage_op(e, s->first);
    size_t width = 0, depth = 1, work = 0;
    for (size_t place = s->first; place < s->end; place++) {
        const uf_op *op = uf_stage_op(e, place);
        size_t steps =
            op->kind == UF_OP_LINEAR ? e->graph->params.items[op->weights].columns : STEPS_PER_VALUE;
        width = UF_MAX(width, op->width);
        depth = UF_MAX(depth, steps);
        work += e->chosen.count * op->width * steps;
    }
    uf_pool *pool = work < WORTH_SHARING ? NULL : e->batch.pool;
    const size_t threads = uf_pool_size(pool), tiles = UF_CEIL_DIV(e->chosen.count, 6);
    const size_t most_tiles = UF_MAX(8, UF_MIN(UF_REGION_ROWS, INPUT_FLOATS / depth) / 6);

    cut c = {e, stage, UF_CEIL_DIV(tiles, most_tiles), .unit = uf_op_splits(leader) ? leader->block : width};
    c.units = UF_CEIL_DIV(width, c.unit);
    c.column_parts = UF_CEIL_DIV(c.units, UF_MAX(1, UF_REGION_COLUMNS / c.unit));
    /* Threads share a product by columns, so that each reads its own weights. */
    while (c.column_parts < c.units && c.row_parts * c.column_parts % threads)
        c.column_parts++;
    while (c.row_parts < tiles && c.row_parts * c.column_parts < threads)
        c.row_parts++;
    uf_parallel(pool, c.row_parts * c.column_parts, run_task, &c);
    if (e->watches[uf_op_number(e, leader)].check == UF_CHECK_INPUT)
        uf_parallel(pool, e->progress.count, check_input, &c);
}
