/* The places that the fault options select. */
#include <string.h>
#include <xxhash.h>

#include "fault/faults.h"
#include "graph/sites.h"

/* Sets the draws in the cache, and those at some steps only, apart from the others at the same sites. */
static uint64_t first_key(const uf_fault_model *model) {
    uint64_t key = model->phase == UF_AT_CACHE;
    for (size_t step = model->steps.first; step < model->steps.end; step++)
        key = uf_has_step(&model->steps, step) ? uf_mix(key, step) : key;
    return key;
}

static bool add_place(uf_faults *faults, int op, int param, int head, unflip_error *err) {
    const uf_type type = uf_format_of(param == UF_NONE ? faults->graph->ops.items[op].value.type
                                                       : faults->graph->params.items[param].type);
    if (__builtin_popcount(faults->model.bits[type]) < faults->model.flips)
        return true;
    for (size_t i = 0; param != UF_NONE && i < faults->places.count; i++)
        if (faults->places.items[i].param == param && faults->places.items[i].head == head)
            return true; /* a tied tensor counts once */
    const char *name =
        param == UF_NONE ? faults->graph->ops.items[op].name : faults->graph->params.items[param].name;
    const uint64_t key =
        uf_mix(XXH3_64bits(name, strlen(name)), 2 * (uint64_t)(head + 1) + (param != UF_NONE));
    faults->key = uf_mix(faults->places.count ? faults->key : first_key(&faults->model), key);
    return UF_PUSH(&faults->places,
                   ((uf_place){.op = op, .param = param, .head = head, .type = type, .key = key}), err);
}

static bool add_weights(uf_faults *faults, uint8_t marks, int number, int head, unflip_error *err) {
    const uf_op *op = &faults->graph->ops.items[number];
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(faults->graph, op, slot);
        if (!(marks & 1U << slot) || !param || param->derived)
            continue;
        int params[1 + UF_MAX_COMPANIONS];
        for (int i = 0, count = uf_slot_params(faults->graph, op, slot, params); i < count; i++)
            if (!add_place(faults, number, params[i], head, err))
                return false;
    }
    return true;
}

/* Keys may be cached after a norm or a rotary step. Their projection's name selects them too. */
static bool selects_cached(const uf_fault_options *o, int number) {
    const uf_op *op = &o->graph->ops.items[number];
    if (!op->cached)
        return false;
    for (; !(o->sites[number] & UF_SITE) && op->inputs && !uf_op_multiplies_weights(op);
         op = &o->graph->ops.items[number])
        number = op->in[0];
    return o->sites[number] & UF_SITE;
}

static bool add_share(uf_faults *faults, const uf_fault_options *o, int number, int head, unflip_error *err) {
    const uf_fault_model *m = &faults->model;
    if (m->weights)
        return add_weights(faults, o->sites[number], number, head, err);
    const bool selected = m->phase == UF_AT_CACHE
                              ? selects_cached(o, number) && m->steps.end != 1
                              : o->sites[number] & UF_SITE &&
                                    (o->graph->ops.items[number].stepwise || uf_has_step(&m->steps, 0));
    return !selected || add_place(faults, number, UF_NONE, head, err);
}

bool uf_faults_add(uf_faults *faults, const uf_fault_options *o, int number, int head, unflip_error *err) {
    const uf_op *op = &o->graph->ops.items[number];
    if (!(op->modes & 1U << o->mode) || (o->layers && (op->layer == UF_NONE || !o->layers[op->layer])))
        return true;
    if (head == UF_NONE && !o->heads)
        return add_share(faults, o, number, UF_NONE, err);
    for (int h = 0; h < op->value.heads; h++)
        if ((head == UF_NONE || head == h) && (!o->heads || o->heads[h]) &&
            !add_share(faults, o, number, h, err))
            return false;
    return true;
}

bool uf_no_places(const uf_fault_options *o, uf_target target, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_USAGE, "`sites`%s%s%s%s: nothing selected has %s to strike",
                   o->layers ? ", `layers`" : "", o->heads ? ", `heads`" : "",
                   o->graph->type ? ", `bits`" : "",
                   o->steps             ? ", `steps`"
                   : o->model.steps.end ? ", `phase`"
                                        : "",
                   target == UF_TARGET_CACHE ? "cached keys or values" : UF_TARGET_NAMES[target]);
}

bool uf_faults_all(uf_faults *faults, const uf_fault_options *o, unflip_error *err) {
    *faults = (uf_faults){.graph = o->graph, .model = o->model, .list = o->list};
    for (size_t i = 0; !o->list && i < o->graph->ops.count; i++)
        if (!uf_faults_add(faults, o, (int)i, UF_NONE, err))
            return false;
    return o->list || faults->places.count || uf_no_places(o, uf_target_of(&o->model), err);
}
