/* The fault options, and the places that they select. */
#include <string.h>
#include <xxhash.h>

#include "base/words.h"
#include "fault/list.h"
#include "graph/sites.h"

enum { MAX_COUNT = 1 << 20, MAX_BURST = 1 << 20, MAX_TRIALS = 1 << 24 };

const char *const UF_TARGET_NAMES[] = {"activations", "weights", NULL};
const char *const UF_KIND_NAMES[] = {"flip", "stuck0", "stuck1", NULL};
const char *const UF_PHASE_NAMES[] = {"compute", "check", "memory", "second", NULL};

static bool parse_bits(const char *list, uint32_t bits[UF_TYPES], unflip_error *err) {
    for (uf_words words = {list ? list : "0-31"}; uf_next_word(&words);) {
        const int field = uf_choice("", words.word, UF_FIELD_NAMES, NULL);
        size_t first = 0, last = 0;
        if (field < 0 && !uf_range("`bits`", words.word, UF_WORD_BITS, &first, &last, err))
            return false;
        for (uf_type type = 0; type < UF_TYPES; type++)
            bits[type] |=
                field >= 0
                    ? uf_field_mask(type, (uf_bit_field)field)
                    : (uint32_t)(((2ULL << last) - (1ULL << first)) & ((1ULL << uf_type_bits(type)) - 1));
    }
    return true;
}

static bool parse_set(const char *option, const char *list, size_t limit, bool **set, unflip_error *err) {
    if (list && !(*set = UF_NEW(bool, limit, err)))
        return false;
    for (uf_words words = {list}; list && uf_next_word(&words);) {
        size_t first, last;
        if (!uf_range(option, words.word, limit, &first, &last, err))
            return false;
        memset(*set + first, true, last - first + 1);
    }
    return true;
}

static bool parse_axis(const char *option, const char *list, bool whole, double *values, size_t *count,
                       unflip_error *err) {
    for (uf_words words = {list}; uf_next_word(&words);) {
        uint64_t number = 0;
        if (*count == UF_MAX_AXIS_VALUES)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: more than %d values", option, UF_MAX_AXIS_VALUES);
        if (whole ? !uf_whole_number(option, words.word, 1, UF_WORD_BITS, &number, err)
                  : !uf_number(option, words.word, 0, 1, &values[*count], err))
            return false;
        if (whole)
            values[*count] = (double)number;
        size_t same = 0;
        while (values[same] != values[*count])
            same++;
        *count += same == *count;
    }
    return true;
}

static bool parse_shape(const char *word, uf_fault_model *model, unflip_error *err) {
    static const char *const names[] = {"value", "row", "burst:N", NULL};
    uint64_t length = 0;
    const bool burst = !strncasecmp(word, "burst:", 6);
    const int shape = burst ? UF_SHAPE_BURST : uf_choice("`shape`", word, names, err);
    if (shape < 0 || (burst && !uf_whole_number("`shape` burst", word + 6, 1, MAX_BURST, &length, err)))
        return false;
    model->shape = (uf_fault_shape)shape;
    model->burst = (int)length;
    return true;
}

static bool parse_model(uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    static const char *const strikes[] = {"compute", "memory", NULL};
    for (uf_words words = {f->target ? f->target : "activations"}; uf_next_word(&words);) {
        int target = uf_choice("`target`", words.word, UF_TARGET_NAMES, err);
        if (target < 0)
            return false;
        o->targets[target] = true;
    }
    const int kind = f->kind ? uf_choice("`kind`", f->kind, UF_KIND_NAMES, err) : UF_FLIP;
    const int at_rest = f->strike && kind >= 0 ? uf_choice("`strike`", f->strike, strikes, err) : 0;
    uf_fault_model *m = &o->model;
    if (kind < 0 || at_rest < 0 || !parse_bits(f->bits, m->bits, err) ||
        (f->shape && !parse_shape(f->shape, m, err)) ||
        !parse_axis("`rate`", f->rate, false, o->rates, &o->rate_count, err) ||
        !parse_axis("`flips`", f->flips ? f->flips : "1", true, o->flips, &o->flips_count, err))
        return false;
    m->weights = !o->targets[0];
    m->count = f->rate ? 0 : UF_MAX(f->count, 1);
    m->rate = o->rates[0];
    m->flips = (int)o->flips[0];
    m->kind = (uf_fault_kind)kind;
    m->phase = at_rest ? UF_AT_MEMORY : UF_AT_COMPUTE;
    m->seed = f->seed;
    return true;
}

static bool check_sense(const uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    if (f->count && f->rate)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "give `count` or `rate`, not both");
    if (f->count > MAX_COUNT || f->trials > MAX_TRIALS)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`count` is limited to %d, and `trials` to %d", MAX_COUNT,
                       MAX_TRIALS);
    if (f->list && (f->sites || f->target || f->layers || f->heads || f->bits || f->rate || f->flips ||
                    f->shape || f->count))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`list` replays a list, and does not go with options that draw faults");
    for (size_t i = 0; i < o->flips_count; i++) {
        if (o->flips[i] > __builtin_popcount(o->model.bits[UF_F32]))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`flips` %g is more than the `bits` to choose from",
                           o->flips[i]);
        if (o->flips[i] > 1 && o->model.shape == UF_SHAPE_BURST)
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "`flips` does not go with a burst, whose length says how many");
    }
    return true;
}

bool uf_fault_options_parse(uf_fault_options *o, const unflip_faults *f, const uf_graph *graph,
                            unflip_mode mode, unflip_error *err) {
    *o = (uf_fault_options){.graph = graph, .mode = mode, .trials = f->trials};
    int layers = 0, heads = 0;
    for (size_t i = 0; i < graph->ops.count; i++) {
        layers = UF_MAX(layers, graph->ops.items[i].layer + 1);
        heads = UF_MAX(heads, graph->ops.items[i].value.heads);
    }
    return parse_model(o, f, err) && check_sense(o, f, err) &&
           (o->sites = uf_select_sites(graph, f->sites ? f->sites : "all", err)) &&
           parse_set("`layers`", f->layers, (size_t)layers, &o->layers, err) &&
           parse_set("`heads`", f->heads, (size_t)heads, &o->heads, err) &&
           (!f->list || (o->list = uf_fault_list_read(f->list, graph, &o->model, err)));
}

void uf_fault_options_free(uf_fault_options *o) {
    free(o->sites);
    free(o->layers);
    free(o->heads);
    uf_fault_list_free(o->list);
}

bool uf_is_one_fault_model(const uf_fault_options *o, unflip_error *err) {
    return (o->rate_count <= 1 && o->flips_count == 1 && o->targets[0] != o->targets[1]) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`target`, `rate` and `flips` take lists only in eval and scan");
}

static bool add_place(uf_faults *faults, int op, int param, int head, unflip_error *err) {
    const uf_type type =
        param == UF_NONE ? faults->graph->ops.items[op].value.type : faults->graph->params.items[param].type;
    if (__builtin_popcount(faults->model.bits[type]) < faults->model.flips)
        return true;
    for (size_t i = 0; param != UF_NONE && i < faults->places.count; i++)
        if (faults->places.items[i].param == param && faults->places.items[i].head == head)
            return true; /* a tied tensor counts once */
    const char *name =
        param == UF_NONE ? faults->graph->ops.items[op].name : faults->graph->params.items[param].name;
    const uint64_t key =
        uf_mix(XXH3_64bits(name, strlen(name)), 2 * (uint64_t)(head + 1) + (param != UF_NONE));
    faults->key = uf_mix(faults->key, key);
    return UF_PUSH(&faults->places,
                   ((uf_place){.op = op, .param = param, .head = head, .type = type, .key = key}), err);
}

static bool add_share(uf_faults *faults, uint8_t marks, int number, int head, unflip_error *err) {
    const uf_op *op = &faults->graph->ops.items[number];
    if (!faults->model.weights)
        return !(marks & UF_SITE) || add_place(faults, number, UF_NONE, head, err);
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(faults->graph, op, slot);
        if (!(marks & 1U << slot) || !param || param->derived)
            continue;
        if (!add_place(faults, number, op->params[slot], head, err) ||
            (param->type == UF_INT8 && !add_place(faults, number, param->scales, head, err)))
            return false;
    }
    return true;
}

bool uf_faults_add(uf_faults *faults, const uf_fault_options *o, int number, int head, unflip_error *err) {
    const uf_op *op = &o->graph->ops.items[number];
    if (!(op->modes & 1U << o->mode) || (o->layers && (op->layer == UF_NONE || !o->layers[op->layer])))
        return true;
    if (head == UF_NONE && !o->heads)
        return add_share(faults, o->sites[number], number, UF_NONE, err);
    for (int h = 0; h < op->value.heads; h++)
        if ((head == UF_NONE || head == h) && (!o->heads || o->heads[h]) &&
            !add_share(faults, o->sites[number], number, h, err))
            return false;
    return true;
}

bool uf_no_places(const uf_fault_options *o, bool weights, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_USAGE, "`sites`%s%s%s: nothing selected has %s to strike",
                   o->layers ? ", `layers`" : "", o->heads ? ", `heads`" : "",
                   o->graph->type ? ", `bits`" : "", UF_TARGET_NAMES[weights]);
}

bool uf_faults_all(uf_faults *faults, const uf_fault_options *o, unflip_error *err) {
    *faults = (uf_faults){.graph = o->graph, .model = o->model, .list = o->list};
    for (size_t i = 0; !o->list && i < o->graph->ops.count; i++)
        if (!uf_faults_add(faults, o, (int)i, UF_NONE, err))
            return false;
    return o->list || faults->places.count || uf_no_places(o, o->model.weights, err);
}
