/* Groups ops into stages, and gives each result a place in memory for as long as it lives. */
#include "graph/run.h"

static bool stands_alone(const uf_executor *e, const uf_op *op) {
    return !uf_op_splits(op) || e->watches[uf_op_number(e, op)].check == UF_CHECK_INPUT;
}

static bool can_join(const uf_executor *e, const uf_op *op) {
    const uf_schedule *s = &e->schedule;
    if (op->kind == UF_OP_SOFTMAX || op->kind == UF_OP_CONTEXT)
        return true;
    if (!s->stages.count || op->kind == UF_OP_SCORES)
        return false;
    const uf_op *last = uf_stage_op(e, s->order.count - 1);
    if (op->kind == UF_OP_SCALE || op->kind == UF_OP_QUANTIZE) /* whole rows follow whole rows */
        return (last->kind == UF_OP_NORM || last->kind == UF_OP_SCALE) &&
               op->output_only == last->output_only;
    if (uf_op_is_attention(last) || stands_alone(e, last) || stands_alone(e, op) ||
        op->block != last->block || op->output_only != last->output_only || op->single != last->single)
        return false;
    /* A product reads whole rows, which other tasks of the stage are still writing. */
    return op->kind != UF_OP_LINEAR || s->lives[op->in[0]].born != s->stages.count - 1;
}

static bool add_op(uf_executor *e, const uf_op *op, unflip_error *err) {
    uf_schedule *s = &e->schedule;
    int number = uf_op_number(e, op);
    if (!can_join(e, op) && !UF_PUSH(&s->stages, (uf_stage){.first = s->order.count}, err))
        return false;
    if (!UF_PUSH(&s->order, number, err))
        return false;
    size_t stage = s->stages.count - 1;
    s->stages.items[stage].end = s->order.count;
    s->lives[number] = (uf_life){.born = stage, .dies = number == e->output ? SIZE_MAX : stage};
    for (int i = 0; i < 2; i++)
        if (op->in[i] != UF_NONE && op->in[i] != e->output && e->graph->ops.items[op->in[i]].part == e->part)
            s->lives[op->in[i]].dies = stage;
    s->widest = UF_MAX(s->widest, uf_op_splits(op) ? UF_REGION_COLUMNS : uf_padded(op->width));
    if (op->kind == UF_OP_LINEAR && e->graph->type != UF_F32)
        s->deepest = UF_MAX(s->deepest, e->graph->params.items[op->weights].columns);
    s->most_blocks = UF_MAX(s->most_blocks, uf_op_blocks(op));
    if (op->kind == UF_OP_CONTEXT)
        s->widest_head = UF_MAX(s->widest_head, op->block);
    s->prunable &= e->watches[number].check != UF_CHECK_INPUT;
    return true;
}

/* The lowest place that no earlier result still holds. */
static void give_slot(uf_executor *e, size_t place) {
    uf_schedule *s = &e->schedule;
    uf_life *life = &s->lives[s->order.items[place]];
    size_t size = uf_stage_op(e, place)->stride;
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = 0; i < place; i++) {
            const uf_life *other = &s->lives[s->order.items[i]];
            size_t end = other->slot + uf_stage_op(e, i)->stride;
            if (other->dies >= life->born && life->slot < end && other->slot < life->slot + size) {
                life->slot = end;
                moved = true;
            }
        }
    }
    s->slots_size = UF_MAX(s->slots_size, life->slot + size);
}

static bool list_dying(uf_executor *e, size_t number, unflip_error *err) {
    uf_schedule *s = &e->schedule;
    uf_stage *stage = &s->stages.items[number];
    const uf_op *leader = uf_stage_op(e, stage->first);
    stage->first_dying = s->dying.count;
    stage->verifies = !uf_op_is_attention(leader) && leader->kind != UF_OP_POOL;
    for (size_t place = 0; place < stage->end; place++) {
        const uf_op *op = uf_stage_op(e, place);
        const int op_number = s->order.items[place];
        if (s->lives[op_number].dies != number || !e->watches[op_number].sign || !op->width)
            continue;
        stage->verifies &= op->output_only == leader->output_only;
        if (!UF_PUSH(&s->dying, op_number, err))
            return false;
    }
    stage->end_dying = s->dying.count;
    return true;
}

bool uf_schedule_plan(uf_executor *e, unflip_mode mode, unflip_error *err) {
    uf_schedule *s = &e->schedule;
    s->prunable = true;
    s->lives = UF_NEW(uf_life, e->graph->ops.count, err);
    if (!s->lives)
        return false;
    for (size_t i = 0; i < e->graph->ops.count; i++) {
        const uf_op *op = &e->graph->ops.items[i];
        if (op->part == e->part && op->modes & 1U << mode && !add_op(e, op, err))
            return false;
    }
    for (size_t place = 0; place < s->order.count; place++)
        give_slot(e, place);
    for (size_t stage = 0; stage < s->stages.count; stage++)
        if (!list_dying(e, stage, err))
            return false;
    return true;
}
