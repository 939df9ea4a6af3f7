#include "fault/list.h"

static int compare_listed(const void *a, const void *b) {
    const uf_listed *x = a, *y = b;
    if (x->trial != y->trial)
        return x->trial < y->trial ? -1 : 1;
    if (x->input != y->input)
        return x->input < y->input ? -1 : 1;
    return (x->line > y->line) - (x->line < y->line);
}

void uf_fault_list_sort(uf_fault_list *list) {
    if (list->taps.count)
        qsort(list->taps.items, list->taps.count, sizeof(uf_listed), compare_listed);
    if (list->weights.count)
        qsort(list->weights.items, list->weights.count, sizeof(uf_listed), compare_listed);
}

void uf_fault_list_free(uf_fault_list *list) {
    if (!list)
        return;
    free(list->taps.items);
    free(list->weights.items);
    free(list);
}

static size_t seek(const uf_listed *items, size_t count, uint64_t trial, uint64_t input) {
    const uf_listed key = {.trial = trial, .input = input};
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (compare_listed(&items[middle], &key) < 0)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static bool place_in_shape(const uf_graph *graph, const uf_listed *fault, uf_tap *tap, unflip_error *err) {
    const uf_op *op = &graph->ops.items[tap->op];
    const uf_index_axes a = uf_value_axes(graph, op, (uf_phase)tap->phase);
    size_t index[UF_MAX_RANK] = {0};
    for (int i = 0; i < a.limits.rank; i++)
        if ((index[i] = fault->index[i]) >= a.limits.sizes[i])
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "the fault list's line %zu: %s: %s %zu is out of range: its input has %zu",
                           (size_t)fault->line, op->name, a.names[i], index[i], a.limits.sizes[i]);
    const uf_element element = uf_value_element(&op->value, index);
    tap->head = (uint32_t)element.head, tap->row = (uint32_t)element.row,
    tap->column = (uint32_t)element.column;
    return true;
}

bool uf_fault_list_taps(const uf_fault_list *list, const uf_graph *graph, uint64_t trial, uint64_t input,
                        uf_taps *taps, unflip_error *err) {
    const size_t end = seek(list->taps.items, list->taps.count, trial, input + 1);
    for (size_t i = seek(list->taps.items, end, trial, input); i < end; i++)
        if (!UF_PUSH(taps, list->taps.items[i].tap, err) ||
            (graph->sizes_vary &&
             !place_in_shape(graph, &list->taps.items[i], &taps->items[taps->count - 1], err)))
            return false;
    return true;
}

const uf_listed *uf_fault_list_weights(const uf_fault_list *list, uint64_t trial, size_t *count) {
    const size_t first = seek(list->weights.items, list->weights.count, trial, 0);
    *count = seek(list->weights.items, list->weights.count, trial + 1, 0) - first;
    return *count ? list->weights.items + first : NULL;
}

size_t uf_fault_list_beyond(const uf_fault_list *list, uint64_t input) {
    size_t count = 0;
    for (size_t i = 0; i < list->taps.count; i++)
        count += list->taps.items[i].input >= input && !list->taps.items[i].tap.follows;
    return count;
}

uf_list_counts uf_count_listed(const uf_fault_list *list) {
    uf_list_counts counts = {.faults = list->taps.count + list->weights.count};
    for (size_t i = 0; i < list->taps.count; i++)
        counts.permanent += list->taps.items[i].tap.permanent;
    for (size_t i = 0; i < list->weights.count; i++) {
        counts.permanent += list->weights.items[i].weight.permanent;
        counts.stuck_weights += uf_weight_is_stuck(&list->weights.items[i].weight);
    }
    return counts;
}

bool uf_fault_list_visit(const uf_fault_list *list,
                         bool (*visit)(void *context, const uf_listed *fault, bool in_weights,
                                       unflip_error *err),
                         void *context, unflip_error *err) {
    for (size_t t = 0, w = 0; t < list->taps.count || w < list->weights.count;) {
        const bool in_weights =
            t == list->taps.count ||
            (w < list->weights.count && list->weights.items[w].trial <= list->taps.items[t].trial);
        if (!visit(context, in_weights ? &list->weights.items[w++] : &list->taps.items[t++], in_weights, err))
            return false;
    }
    return true;
}

/* The first op that reads the param, or whose weights it scales. */
static int site_of_param(const uf_graph *graph, int number) {
    for (size_t i = 0; number != UF_NONE && i < graph->ops.count; i++)
        for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
            int params[1 + UF_MAX_COMPANIONS];
            for (int k = uf_slot_params(graph, &graph->ops.items[i], slot, params); k-- > 0;)
                if (params[k] == number)
                    return (int)i;
        }
    return UF_NONE;
}

static int single_bit(uint32_t bits) {
    return __builtin_popcount(bits) == 1 ? __builtin_ctz(bits) : UF_NONE;
}

uf_listed_facts uf_facts_of_listed(const uf_graph *graph, const uf_listed *fault, bool in_weights) {
    const uf_tap *tap = &fault->tap;
    const uf_weight_fault *weight = &fault->weight;
    if (!in_weights)
        return (uf_listed_facts){
            .site = tap->op,
            .head = uf_head_of_tap(graph, tap),
            .step = UF_NONE,
            .bit = single_bit(tap->clear | tap->flip),
            .type = tap->phase == UF_AT_CHECK ? UF_F32 : uf_format_of(graph->ops.items[tap->op].value.type)};
    const int site = site_of_param(graph, weight->param);
    return (uf_listed_facts){.site = site,
                             .head = site == UF_NONE ? UF_NONE : uf_head_of_weight(graph, site, weight),
                             .step = UF_NONE,
                             .bit = single_bit(weight->clear | weight->flip),
                             .type = uf_format_of(uf_weight_type(graph, weight))};
}

bool uf_list_part_add(uf_list_part *part, const uf_listed *fault, bool in_weights, unflip_error *err) {
    uf_fault_list *list = &part->list;
    list->trials += !list->trials || fault->trial != part->latest_trial;
    part->latest_trial = fault->trial;
    list->hash = uf_mix(list->hash, fault->line);
    uf_listed own = *fault;
    own.trial = list->trials - 1;
    return in_weights ? UF_PUSH(&list->weights, own, err) : UF_PUSH(&list->taps, own, err);
}
