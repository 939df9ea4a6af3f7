/* Attention, a head of one sequence at a time. Scores and weights exist only for a few queries at once, so
 * memory is linear in the length. */
#include "graph/run.h"

enum { WORTH_SHARING = 8 << 10 }; /* multiply-adds */

typedef struct {
    uf_executor *e;
    const uf_op *scores; /* softmax and context follow it */
    size_t head_parts;
} attention;

size_t uf_find_keys(const uf_executor *e, int number, const uf_progress *progress, const float **rows) {
    const uf_op *op = &e->graph->ops.items[number];
    const uf_sequence *sequence = progress->sequence;
    const bool cross = op->part != e->part;
    const float *const *records = cross ? sequence->source : sequence->history;
    size_t count = 0;
    for (; count < (cross ? sequence->source_tokens : sequence->past); count++)
        rows[count] = records[count] + op->offset;
    for (size_t t = 0; !cross && t < sequence->tokens; t++)
        rows[count++] = e->row_of.items[uf_cell(e, number, progress, t)];
    return count;
}

static void draw_bias_line(const uf_graph *graph, const uf_op *softmax, size_t head, size_t keys,
                           float *line) {
    const uf_param *table = &graph->params.items[softmax->weights];
    for (ptrdiff_t distance = 1 - (ptrdiff_t)keys; distance < (ptrdiff_t)keys; distance++)
        *line++ = uf_relative_bias(table, graph->buckets[softmax->part], head, distance);
}

/* `region` names the queries, the head and the number of keys. */
static void attend(const attention *a, uf_region region) {
    const uf_executor *e = a->e;
    const uf_op *context = a->scores + 2;
    const size_t stride = uf_padded(region.keys) + uf_padded(UF_CEIL_DIV(region.keys, a->scores->block));
    float *queries[UF_QUERY_ROWS], *scores[UF_QUERY_ROWS], *weights[UF_QUERY_ROWS], *out[UF_QUERY_ROWS];
    for (size_t r = 0; r < region.count; r++) {
        const uf_row row = region.rows[r];
        queries[r] = e->row_of.items[uf_cell(e, a->scores->in[0], row.of, row.token)];
        scores[r] = region.scratch->scores + r * stride;
        weights[r] = region.scratch->softmax + r * stride;
        out[r] = e->row_of.items[uf_cell(e, uf_op_number(e, context), row.of, row.token)] +
                 region.head * context->block;
    }
    float *const *chain[] = {queries, scores, weights, out};
    uf_region used = {0};
    for (int i = 0; i < 3; i++) {
        region.op = a->scores + i;
        region.in[0] = (const float *const *)chain[i];
        region.out = chain[i + 1];
        region.first = region.op == context ? region.head * context->block : 0;
        region.width = region.op == context ? context->block : region.keys;
        uf_compute(&region);
        uf_finish_region(&region);
        if (i && e->guard && e->watches[uf_op_number(e, used.op)].sign)
            uf_verify_region(&used);
        used = region;
    }
}

static void run_task(void *context, size_t task, size_t worker) {
    const attention *a = context;
    uf_executor *e = a->e;
    const uf_progress *progress = &e->progress.items[task / a->head_parts];
    if (!progress->chosen)
        return;
    const uf_kernels *kernels = e->graph->kernels;
    const uf_op *softmax = a->scores + 1, *output = a->scores + 2;
    const size_t heads = (size_t)a->scores->heads, part = task % a->head_parts, width = output->block;
    const size_t group = heads / (size_t)e->graph->ops.items[output->in[1]].heads; /* heads that share keys */
    const size_t first = heads * part / a->head_parts, end = heads * (part + 1) / a->head_parts;
    uf_scratch *s = &e->scratch.items[worker];
    const float **keys = e->offload ? progress->key_rows : s->key_rows;
    uf_region region = {
        e, s, .keys = e->offload ? progress->keys : uf_find_keys(e, a->scores->in[1], progress, keys)};
    if (!e->offload)
        uf_find_keys(e, output->in[1], progress, keys + region.keys);
    for (size_t head = first; head < end; head++) {
        if (head == first || head % group == 0) {
            kernels->pack_rows(s->keys.panels, keys, region.keys, head / group * width, width);
            kernels->pack_columns(s->values.panels, keys + region.keys, region.keys, head / group * width,
                                  width);
            s->keys.summarized = s->values.summarized = false;
        }
        if (softmax->weights != UF_NONE)
            draw_bias_line(e->graph, softmax, head, region.keys, s->bias_line);
        region.head = (uint32_t)head;
        for (size_t r = 0; r < progress->chosen; r += UF_QUERY_ROWS) {
            region.rows = e->chosen.items + progress->first_chosen + r;
            region.count = UF_MIN(UF_QUERY_ROWS, progress->chosen - r);
            attend(a, region);
        }
    }
}

void uf_run_attention(uf_executor *e, const uf_stage *stage) {
    attention a = {e, uf_stage_op(e, stage->first), 1};
    uf_pool *pool = e->chosen.count * e->most_keys * a.scores[2].width < WORTH_SHARING ? NULL : e->batch.pool;
    if (uf_pool_size(pool) > 1)
        a.head_parts =
            UF_MIN((size_t)a.scores->heads, UF_CEIL_DIV(2 * uf_pool_size(pool), e->progress.count));
    uf_parallel(pool, e->progress.count * a.head_parts, run_task, &a);
}
