/* Cuts a stage into regions of rows and columns, one a task. */
#include "graph/run.h"

enum {
    INPUT_FLOATS = 48 << 10,  /* a region's input rows should stay in the second-level cache */
    WORTH_SHARING = 64 << 10, /* multiply-adds, below which waking a thread costs more than it saves */
    OWN_ROWS = 48,            /* for each thread */
    PANEL_COLUMNS = 64,       /* the widest tile of a product */
    STEPS_PER_VALUE = 32      /* an element-wise op's cost, in multiply-adds */
};

typedef struct {
    uf_executor *e;
    const uf_stage *stage;
    size_t row_parts, column_parts, units, unit; /* a unit: the columns that are never split */
    bool by_rows;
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

/* A task's rows and columns, with room for a region's pointers. */
typedef struct {
    uf_region region;
    size_t end; /* column */
    float *in[2][UF_REGION_ROWS], *out[UF_REGION_ROWS];
} tile;

/* Turns the tile's region to an op. False if the op has none of these columns. */
static bool aim(tile *t, const uf_op *op) {
    uf_region *region = &t->region;
    const uf_executor *e = region->executor;
    if (region->first >= op->width)
        return false;
    region->op = op;
    region->width = UF_MIN(t->end, op->width) - region->first;
    region->out = t->out;
    gather(e, uf_op_number(e, op), region->rows, region->count, region->first, t->out);
    for (int i = 0; i < 2; i++) {
        region->in[i] = op->in[i] == UF_NONE ? NULL : (const float *const *)t->in[i];
        if (region->in[i])
            gather(e, op->in[i], region->rows, region->count, 0, t->in[i]);
    }
    return true;
}

/* A result of this stage is verified in the columns that the task wrote; an earlier one, in an even share. */
static void verify_share(const cut *c, size_t column_part, const tile *t, const uf_op *op) {
    float *rows[UF_STRIP_ROWS];
    uf_region region = t->region;
    size_t end = t->end;
    if (c->e->schedule.stages.items + c->e->schedule.lives[uf_op_number(c->e, op)].born != c->stage) {
        region.first = uf_op_blocks(op) * column_part / c->column_parts * op->block;
        end = uf_op_blocks(op) * (column_part + 1) / c->column_parts * op->block;
    }
    if (region.first >= UF_MIN(end, op->width))
        return;
    region.op = op, region.width = UF_MIN(end, op->width) - region.first, region.out = rows;
    gather(c->e, uf_op_number(c->e, op), region.rows, region.count, region.first, rows);
    uf_verify_region(&region);
}

/* Products want many rows at once. Everything else wants a strip that stays in the first-level cache. */
static void run_task(void *context, size_t task, size_t worker) {
    const cut *c = context;
    uf_executor *e = c->e;
    const uf_stage *stage = c->stage;
    const size_t row_part = c->by_rows ? task / c->column_parts : task % c->row_parts,
                 column_part = c->by_rows ? task % c->column_parts : task / c->row_parts;
    const size_t first_row = row_boundary(c, row_part), end_row = row_boundary(c, row_part + 1);
    tile t;
    t.region = (uf_region){e, &e->scratch.items[worker], .rows = e->chosen.items + first_row,
                           .count = end_row - first_row,
                           .first = c->units * column_part / c->column_parts * c->unit};
    t.end = c->units * (column_part + 1) / c->column_parts * c->unit;
    for (size_t place = stage->first; !e->offload && place < stage->end; place++) /* a device does its own */
        if (uf_stage_op(e, place)->kind == UF_OP_LINEAR && aim(&t, uf_stage_op(e, place)))
            uf_compute(&t.region);
    for (size_t row = first_row; row < end_row; row += UF_STRIP_ROWS) {
        t.region.rows = e->chosen.items + row;
        t.region.count = UF_MIN(UF_STRIP_ROWS, end_row - row);
        for (size_t place = stage->first; place < stage->end; place++) {
            if (!aim(&t, uf_stage_op(e, place)))
                continue;
            if (t.region.op->kind != UF_OP_LINEAR)
                uf_compute(&t.region);
            uf_finish_region(&t.region);
        }
        for (size_t i = stage->first_dying; stage->verifies && i < stage->end_dying; i++)
            verify_share(c, column_part, &t, &e->graph->ops.items[e->schedule.dying.items[i]]);
    }
}

/* An input's rows lie together, and all of them are chosen, so its stretch of each table serves as it is. */
static void check_input(void *context, size_t sequence, size_t worker) {
    const cut *c = context;
    uf_executor *e = c->e;
    uf_progress *progress = &e->progress.items[sequence];
    const uf_op *op = uf_stage_op(e, c->stage->first);
    if (!progress->chosen)
        return;
    uf_region region = {e,
                        &e->scratch.items[worker],
                        op,
                        e->chosen.items + progress->first_chosen,
                        progress->chosen,
                        .width = op->width};
    region.in[0] = (const float *const *)&e->row_of.items[uf_cell(e, op->in[0], progress, 0)];
    if (op->in[1] != UF_NONE)
        region.in[1] = (const float *const *)&e->row_of.items[uf_cell(e, op->in[1], progress, 0)];
    region.out = &e->row_of.items[uf_cell(e, uf_op_number(e, op), progress, 0)];
    uf_run_input_check(&region, progress);
}

void uf_run_rows(uf_executor *e, const uf_stage *s) {
    const uf_op *leader = uf_stage_op(e, s->first);
    bool by_head = false;
    size_t width = 1, narrowest = SIZE_MAX, depth = 1, work = 0;
    for (size_t place = s->first; place < s->end; place++) {
        const uf_op *op = uf_stage_op(e, place);
        size_t steps =
            op->kind == UF_OP_LINEAR ? e->graph->params.items[op->weights].columns : STEPS_PER_VALUE;
        width = UF_MAX(width, op->width);
        narrowest = UF_MIN(narrowest, op->width);
        by_head |= op->kind == UF_OP_ROTATE;
        depth = UF_MAX(depth, steps);
        work += e->chosen.count * op->width * steps;
    }
    uf_pool *pool = work < WORTH_SHARING ? NULL : e->batch.pool;
    const size_t threads = uf_pool_size(pool), tiles = UF_CEIL_DIV(e->chosen.count, 6);
    const size_t most_tiles = UF_MAX(8, UF_MIN(UF_REGION_ROWS, INPUT_FLOATS / depth) / 6);

    cut c = {e, s, UF_CEIL_DIV(tiles, most_tiles),
             .unit = !uf_op_splits(leader) ? width
                     : e->guard || by_head ? leader->block
                                           : PANEL_COLUMNS};

    c.units = UF_CEIL_DIV(width, c.unit);
    c.column_parts = UF_CEIL_DIV(c.units, UF_MAX(1, UF_REGION_COLUMNS / c.unit));
    if (threads > 1 && narrowest < width) /* tasks differ in size, and small ones even that out */
        c.column_parts = c.units;
    /* With many rows, each thread keeps its own from stage to stage. With few, threads share a product by
     * columns, so that each reads its own weights. */
    if ((c.by_rows = threads > 1 && e->chosen.count >= OWN_ROWS * threads))
        c.row_parts = UF_ROUND_UP(c.row_parts, threads);
    while (c.column_parts < c.units && c.row_parts * c.column_parts % threads)
        c.column_parts++;
    while (c.row_parts < tiles && c.row_parts * c.column_parts < threads)
        c.row_parts++;
    uf_parallel(pool, c.row_parts * c.column_parts, run_task, &c);
    if (e->watches[uf_op_number(e, leader)].check == UF_CHECK_INPUT)
        uf_parallel(pool, e->progress.count, check_input, &c);
}
