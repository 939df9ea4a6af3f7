/* Brings some of a device's rows to the host, runs the CPU's loop over them, and takes the results back.
 * Taps, retries and the guard's verdicts are thus the same on both. */
#include "base/map.h"
#include "graph/offload.h"

typedef struct {
    uf_executor *e;
    uf_offload *o;
    uf_map places; /* of the inputs, which runs of one clean run share */
    size_t floats;
} visit;

static bool invite(visit *v, float **where, const uf_op *op, bool fetched, bool returned) {
    uf_guest guest = {where, *where, v->floats, op->stride, fetched, returned};
    if (!returned) {
        const int32_t own = (int32_t)v->o->guests.count,
                      *first = uf_map_insert(&v->places, where, sizeof *where, own, &v->o->error);
        if (!first)
            return false;
        if (*first != own)
            guest.at = v->o->guests.items[*first].at, guest.size = 0;
    }
    v->floats += guest.size;
    return UF_PUSH(&v->o->guests, guest, &v->o->error);
}

static bool invite_input(visit *v, int op, const uf_progress *of, size_t token) {
    return op == UF_NONE || invite(v, &v->e->row_of.items[uf_cell(v->e, op, of, token)],
                                   &v->e->graph->ops.items[op], true, false);
}

/* What an op reads of a whole sequence. */
static bool invite_sequence(visit *v, const uf_op *op, const uf_progress *of) {
    const uf_op *ops = v->e->graph->ops.items;
    bool ok = true;
    for (size_t i = 0; ok && op->kind == UF_OP_SCORES && i < 2 * of->keys; i++)
        ok = invite(v, (float **)&of->key_rows[i], &ops[op[i < of->keys ? 0 : 2].in[1]], true, false);
    for (size_t t = 1;
         ok && op->kind == UF_OP_POOL && !ops[op->in[0]].output_only && t < of->sequence->tokens; t++)
        ok = invite_input(v, op->in[0], of, t);
    return ok;
}

/* A product comes as the device made it. Other ops are computed again: their checks compare bits, and those
 * of a NaN differ between processors. */
static bool invite_rows(visit *v, const uf_op *first, const uf_op *last) {
    const uf_executor *e = v->e;
    const bool product = first->kind == UF_OP_LINEAR,
               reads = !product || e->watches[uf_op_number(e, first)].check != UF_CHECK_NONE;
    for (const uf_row *row = e->chosen.items; row < e->chosen.items + e->chosen.count; row++)
        if ((row == e->chosen.items + row->of->first_chosen && !invite_sequence(v, first, row->of)) ||
            (reads && !invite_input(v, first->in[0], row->of, row->token)) ||
            (first == last && !invite_input(v, first->in[1], row->of, row->token)) ||
            !invite(v, &e->row_of.items[uf_cell(e, uf_op_number(e, last), row->of, row->token)], last,
                    product, true))
            return false;
    return true;
}

static void host_guests(uf_executor *e, const uf_stage *ops) {
    uf_offload *o = e->offload;
    uf_guest *const end = o->guests.items + o->guests.count;
    for (const uf_guest *g = o->guests.items; g < end; g++) {
        *g->where = (float *)o->guest_rows.memory + g->at;
        if (g->fetched && g->size)
            uf_offload_copy(o, *g->where, g->row, g->size);
    }
    uf_offload_flush(o);
    if (uf_offload_wait(o))
        uf_run_here(e, ops);
    for (const uf_guest *g = o->guests.items; g < end; g++) {
        if (g->returned)
            uf_offload_copy(o, g->row, *g->where, g->size);
        *g->where = g->row;
    }
    uf_offload_flush(o);
}

/* The visitors become the chosen rows, or the other way round. */
static void swap_chosen(uf_executor *e) {
    uf_offload *o = e->offload;
    const uf_rows held = e->chosen;
    e->chosen = o->visitors, o->visitors = held;
    for (size_t i = 0, r = 0; i < e->progress.count; i++) {
        uf_progress *p = &e->progress.items[i];
        for (p->first_chosen = r; r < e->chosen.count && e->chosen.items[r].of == p;)
            r++;
        p->chosen = r - p->first_chosen;
    }
}

void uf_visit(uf_executor *e, const uf_stage *ops) {
    visit v = {e, e->offload};
    v.o->guests.count = 0;
    swap_chosen(e);
    if (invite_rows(&v, uf_stage_op(e, ops->first), uf_stage_op(e, ops->end - 1)) &&
        uf_offload_grow(v.o, &v.o->guest_rows, v.floats * sizeof(float)))
        host_guests(e, ops);
    swap_chosen(e);
    uf_map_free(&v.places);
}
