/* A stage on the device, op by op:  compute -> check -> round and sign, or a visit to the host. */
#include <string.h>

#include "graph/offload.h"

static uf_param param_there(const uf_graph *graph, int number) {
    uf_param param = number == UF_NONE ? (uf_param){0} : graph->params.items[number];
    param.data = uf_mirrored(&graph->mirror, param.data);
    return param;
}

static uf_launch launch_of(const uf_executor *e, const uf_op *op) {
    const uf_offload *o = e->offload;
    uf_launch l = {*op,
                   param_there(e->graph, op->weights),
                   param_there(e->graph, op->bias),
                   e->watches[uf_op_number(e, op)],
                   .rows = o->rows_there,
                   .count = o->rows.count,
                   .end = op->width,
                   .again = o->again,
                   .flags = o->flags,
                   .errors = o->errors};
    if (!e->guard)
        return l;
    l.watch.checksums = uf_mirrored(&e->guard->mirror, l.watch.checksums);
    l.watch.weight_signatures = uf_mirrored(&e->guard->mirror, l.watch.weight_signatures);
    l.watch.bias_signatures = uf_mirrored(&e->guard->mirror, l.watch.bias_signatures);
    if (l.watch.screen)
        e->guard->calm_range(e->guard, uf_op_number(e, op), &l.low, &l.high);
    return l;
}

static float *row_of(const uf_executor *e, int op, uf_row row) {
    return op == UF_NONE ? NULL : e->row_of.items[uf_cell(e, op, row.of, row.token)];
}

static void send_rows(uf_offload *o) {
    uf_offload_send(o, o->rows_there, o->rows.items, o->rows.count * sizeof *o->rows.items);
}

static uint32_t index_of(const uf_graph *graph, const uf_op *op, uf_row row) {
    return (uint32_t)(op->kind == UF_OP_CONTEXT  ? uf_position(row)
                      : !uf_op_reads_table(op)   ? 0
                      : op->index == UF_BY_FIRST ? row.token
                                                 : uf_table_row(graph, op, row));
}

static void send_chosen(const uf_executor *e, const uf_op *op, int first_input, int second_input) {
    uf_offload *o = e->offload;
    for (size_t i = 0; i < e->chosen.count; i++) {
        const uf_row row = e->chosen.items[i];
        o->rows.items[i] = (uf_device_row){{row_of(e, first_input, row), row_of(e, second_input, row)},
                                           row_of(e, uf_op_number(e, op), row),
                                           index_of(e->graph, op, row),
                                           uf_batch_row(row)};
    }
    o->rows.count = e->chosen.count;
    send_rows(o);
}

static void compute_rows(const uf_executor *e, const uf_op *op) {
    const uf_device_calls *calls = e->offload->calls;
    send_chosen(e, op, op->in[0], op->in[1]);
    uf_launch l = launch_of(e, op);
    calls->compute(&l);
    if (l.watch.weight_signatures)
        calls->check_weights(&l);
    if ((l.second = l.watch.check == UF_CHECK_AGAIN))
        calls->compute(&l);
    if (l.watch.check != UF_CHECK_NONE || l.watch.screen)
        calls->check(&l);
}

static void send_keys(const uf_executor *e, const uf_op *scores) {
    uf_offload *o = e->offload;
    o->keys.count = o->groups.count = 0;
    for (uf_progress *p = e->progress.items; p < e->progress.items + e->progress.count; p++) {
        if (!p->chosen)
            continue;
        const float *const *there = (const float *const *)o->keys_there + o->keys.count;
        p->key_rows = (const float **)o->keys.items + o->keys.count;
        p->keys = uf_find_keys(e, scores->in[1], p, p->key_rows);
        o->keys.count += p->keys + uf_find_keys(e, scores[2].in[1], p, p->key_rows + p->keys);
        for (size_t r = 0; r < p->chosen; r += UF_DEVICE_QUERIES)
            o->groups.items[o->groups.count++] = (uf_queries){
                (uint32_t)(p->first_chosen + r), (uint32_t)UF_MIN(UF_DEVICE_QUERIES, p->chosen - r),
                (uint32_t)p->keys, there, there + p->keys};
    }
    uf_offload_send(o, o->keys_there, o->keys.items, o->keys.count * sizeof *o->keys.items);
    uf_offload_send(o, o->groups_there, o->groups.items, o->groups.count * sizeof *o->groups.items);
}

/* Scores and weights never leave their block, so attention is checked as a whole, by computing it again. */
static void compute_attention(const uf_executor *e, const uf_op *scores) {
    const uf_offload *o = e->offload;
    const uf_watch *watches = &e->watches[uf_op_number(e, scores)];
    send_chosen(e, scores + 2, scores->in[0], UF_NONE);
    send_keys(e, scores);
    const uf_launch softmax = launch_of(e, scores + 1);
    uf_attention_launch a = {launch_of(e, scores + 2),
                             o->groups_there,
                             o->groups.count,
                             e->graph->ops.items[scores[2].in[1]].heads,
                             scores->causal,
                             .wary = watches[0].check || watches[2].check,
                             scores->type,
                             softmax.op.type,
                             softmax.op.scale,
                             softmax.low,
                             softmax.high,
                             softmax.watch.screen,
                             softmax.weights,
                             .scratch = o->scratch,
                             o->scratch_blocks,
                             uf_padded(e->most_keys)};
    memcpy(a.buckets, e->graph->buckets[e->part], sizeof a.buckets);
    o->calls->attend(&a);
    if (softmax.watch.weight_signatures)
        o->calls->check_weights(&softmax);
    if (!a.wary && !softmax.watch.check)
        return;
    a.context.second = true;
    a.context.watch.check = UF_CHECK_AGAIN;
    o->calls->attend(&a);
    o->calls->check(&a.context);
}

static bool mark_taps(const uf_executor *e, uf_progress *p, int first_op, int last_op) {
    const uf_sequence *sequence = p->sequence;
    const size_t first = uf_taps_seek(sequence->taps, sequence->tap_count, first_op, 0, 0);
    size_t i = first;
    for (; i < sequence->tap_count && sequence->taps[i].op <= last_op; i++) {
        const uf_row row = {p, sequence->taps[i].token - sequence->past};
        if (row.token < sequence->tokens)
            *uf_seen_flag(e->offload, row) |= UF_FLAG_TAPPED;
    }
    return i > first;
}

static bool input_flagged(const uf_executor *e, const uf_progress *p, int op) {
    const float *errors = (const float *)e->offload->seen.memory + e->rows + p->row;
    float squares = 0;
    for (size_t t = 0; t < p->chosen; t++)
        squares += errors[t] * errors[t];
    return e->watches[op].screen || e->guard->flag(e->guard, op, sqrtf(squares));
}

/* Takes the rows that need the host out of the device's. Returns whether a check failed that no tap explains.
 */
static bool choose_visitors(const uf_executor *e, int first_op, int last_op) {
    uf_offload *o = e->offload;
    bool failed = false;
    o->rows.count = 0;
    for (size_t i = 0; i < e->progress.count; i++) {
        uf_progress *p = &e->progress.items[i];
        const bool tapped = p->chosen && p->tapped && mark_taps(e, p, first_op, last_op);
        const bool all = p->chosen && e->watches[first_op].check == UF_CHECK_INPUT &&
                         (tapped || input_flagged(e, p, first_op));
        for (size_t r = p->first_chosen; r < p->first_chosen + p->chosen; r++) {
            const uint32_t flag = *uf_seen_flag(o, e->chosen.items[r]);
            if ((flag & (UF_FLAG_FAILED | UF_FLAG_TAPPED)) == UF_FLAG_FAILED)
                failed = o->suspect.items[i] = true;
            if (flag || all)
                o->visitors.items[o->visitors.count++] = e->chosen.items[r];
            else
                o->rows.items[o->rows.count++] = o->rows.items[r];
        }
    }
    return failed;
}

static void find_visitors(const uf_executor *e, const uf_op *first, const uf_op *last) {
    uf_offload *o = e->offload;
    bool watched = false;
    for (const uf_op *op = first; op <= last; op++)
        watched |= e->watches[uf_op_number(e, op)].check || e->watches[uf_op_number(e, op)].screen;
    if (!o->careful || (!watched && !e->tapped) || (watched && !uf_offload_read_flags(e)))
        return;
    if (!watched)
        memset(o->seen.memory, 0, e->rows * sizeof *o->flags);
    if (choose_visitors(e, uf_op_number(e, first), uf_op_number(e, last)) && !o->injected) {
        /* The device's copies may be what is damaged. */
        const uf_mirror *guards = &e->guard->mirror;
        if (uf_op_refresh(e->graph, first == last ? first : first + 1, &o->error))
            uf_mirror_refresh(guards, guards->host, guards->size, &o->error);
    }
    if (o->visitors.count)
        send_rows(o);
}

static void run_ops(uf_executor *e, const uf_stage *ops) {
    uf_offload *o = e->offload;
    const uf_op *first = uf_stage_op(e, ops->first), *last = uf_stage_op(e, ops->end - 1);
    o->visitors.count = 0;
    if (first->kind == UF_OP_PIXELS || first->kind == UF_OP_POOL) { /* where data comes in, and goes out */
        memcpy(o->visitors.items, e->chosen.items, e->chosen.count * sizeof *e->chosen.items);
        o->visitors.count = e->chosen.count;
    } else {
        (uf_op_is_attention(first) ? compute_attention : compute_rows)(e, first);
        find_visitors(e, first, last);
        const uf_launch l = launch_of(e, last);
        if (l.watch.sign || last->type == UF_BF16)
            o->calls->seal(&l);
    }
    if (o->visitors.count && !o->error.code)
        uf_visit(e, ops);
}

static void verify_dying(const uf_executor *e, const uf_stage *s) {
    uf_offload *o = e->offload;
    uf_progress *const end = e->progress.items + e->progress.count;
    size_t verified = 0;
    for (size_t i = s->first_dying; i < s->end_dying; i++, verified += o->rows.count) {
        const int op = e->schedule.dying.items[i];
        o->rows.count = 0;
        for (uf_row row = {e->progress.items}; row.of < end; row.of++)
            for (row.token = 0;
                 !row.of->resolved && row.token < uf_rows_of(&e->graph->ops.items[op], row.of->sequence);
                 row.token++)
                if (e->own.items[uf_cell(e, op, row.of, row.token)])
                    o->rows.items[o->rows.count++] =
                        (uf_device_row){.out = row_of(e, op, row), .flag = uf_batch_row(row)};
        send_rows(o);
        const uf_launch l = launch_of(e, &e->graph->ops.items[op]);
        o->calls->verify(&l);
    }
    if (!verified || !o->careful || !uf_offload_read_flags(e))
        return;
    for (uf_row row = {e->progress.items}; row.of < end; row.of++)
        for (row.token = 0; row.token < row.of->sequence->tokens; row.token++)
            if (*uf_seen_flag(o, row))
                uf_raise_alarm(row.of->sequence, UF_RERUN);
}

void uf_offload_stage(uf_executor *e, size_t stage) {
    const uf_stage *s = &e->schedule.stages.items[stage];
    const size_t together = uf_op_is_attention(uf_stage_op(e, s->first)) ? s->end - s->first : 1;
    for (size_t place = s->first; e->chosen.count && place < s->end && !e->offload->error.code;
         place += together)
        run_ops(e, &(uf_stage){place, place + together});
    verify_dying(e, s);
}

void uf_offload_compare(uf_executor *e, const uf_op *op) {
    uf_offload *o = e->offload;
    o->rows.count = 0;
    for (const uf_row *row = e->chosen.items; row < e->chosen.items + e->chosen.count; row++)
        if (row->of->sequence->clean)
            o->rows.items[o->rows.count++] =
                (uf_device_row){{row->of->sequence->clean[row->token] + op->offset},
                                row_of(e, uf_op_number(e, op), *row),
                                .flag = uf_batch_row(*row)};
    if (!o->rows.count)
        return;
    send_rows(o);
    const uf_launch l = launch_of(e, op);
    o->calls->compare(&l);
    uf_offload_read_flags(e);
}

void uf_offload_redo(const uf_region *block) {
    uf_executor *e = block->executor;
    uf_offload *o = e->offload;
    uf_device_row *row = (uf_device_row *)o->redo_rows.memory + (block->scratch - e->scratch.items);
    *row = (uf_device_row){{block->in[0][0]}, block->out[0]};
    uf_launch l = launch_of(e, block->op);
    l.rows = row, l.count = 1, l.first = block->first, l.end = block->first + block->width;
    unflip_error error;
    o->calls->use(o->device->number);
    o->calls->compute(&l);
    if (uf_device_wait(o->device, &error))
        return;
    pthread_mutex_lock(&e->landing);
    o->error = error;
    pthread_mutex_unlock(&e->landing);
}
