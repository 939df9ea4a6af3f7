#include "fault/list.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/words.h"
#include "formats/json.h"
#include "formats/lines.h"
#include "graph/sites.h"

enum { MAX_TRIAL = (1 << 24) - 1, MAX_LINE_BYTES = 1 << 16 };

typedef struct {
    const uf_graph *graph;
    const uf_fault_model *defaults;
    uf_fault_list *list;
    json_t *row, *cell; /* the first row's cell */
    unflip_error *err;
} reader;

static const json_t *field(const reader *r, const char *key) {
    const char *name;
    json_t *value;
    json_object_foreach (r->row, name, value) {
        if (!strcasecmp(name, key) && !json_is_null(value))
            return value;
    }
    return NULL;
}

static bool whole(const reader *r, const char *what, const json_t *value, uint64_t limit, uint64_t *out) {
    int64_t number = 0;
    if (value && !uf_json_whole(value, 0, INT64_MAX / 2, &number))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "%s must be a whole number from 0 up, without quotes",
                       what);
    *out = (uint64_t)number;
    return *out < limit || uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                                   "%s %" PRIu64 " is out of range: there are %" PRIu64 ", counted from 0",
                                   what, *out, limit);
}

static bool choice(const reader *r, const char *key, const char *const *names, int *out) {
    const json_t *value = field(r, key);
    uf_words words = {json_is_string(value) ? json_string_value(value) : ""};
    if (value && uf_next_word(&words)) /* which drops the spaces around it */
        *out = uf_choice(key, words.rest ? json_string_value(value) : words.word, names, r->err);
    return *out >= 0;
}

/* The axes of an index: their names, and their sizes. */
typedef struct {
    const char *const *names;
    uf_shape limits;
} axes;

static const char *const NUMBERED_AXES[UF_MAX_RANK] = {"axis 0", "axis 1", "axis 2",
                                                       "axis 3", "axis 4", "axis 5"};

static bool read_index(const reader *r, axes a, size_t *index) {
    const json_t *array = field(r, "index");
    if (json_array_size(array) != (size_t)a.limits.rank) {
        char names[UF_MAX_RANK * 16] = "";
        for (int i = 0; i < a.limits.rank; i++)
            snprintf(names + strlen(names), 16, "%s%s", i ? ", " : "", a.names[i]);
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "\"index\" must be [%s] here", names);
    }
    for (int i = 0; i < a.limits.rank; i++) {
        uint64_t number;
        if (!whole(r, a.names[i], json_array_get(array, (size_t)i), a.limits.sizes[i], &number))
            return uf_fail_at(r->err, "index");
        index[i] = number;
    }
    return true;
}

static axes value_axes(const uf_graph *graph, const uf_op *op, uf_phase phase) {
    static const char *const scores[] = {"head", "query", "key"}, *const tokens[] = {"token", "channel"},
                             *const line[] = {"channel", "x"}, *const map[] = {"channel", "y", "x"};
    const uf_value *value = &op->value;
    const int rank = value->shape.rank, channel_axis = value->channel_axis;
    axes a = {value->by_head                   ? scores
              : rank == 2                      ? (channel_axis ? tokens : line)
              : rank == 3 && channel_axis == 0 ? map
                                               : NUMBERED_AXES,
              value->shape};
    for (int i = 0; i < rank; i++) {
        const bool steps = op->stepwise && (i != channel_axis || op->attributes.causal);
        if (a.limits.sizes[i] == UF_TOKENS)
            a.limits.sizes[i] = steps ? graph->most_steps : graph->most_tokens;
    }
    if (phase == UF_AT_CHECK)
        a.limits.sizes[channel_axis] = 2 * UF_CEIL_DIV(a.limits.sizes[channel_axis], value->block);
    return a;
}

/* A vector may also be indexed as the one row of a matrix. */
static axes param_axes(const uf_param *param, size_t given) {
    static const char *const vector[] = {"channel"}, *const matrix[] = {"out", "in"},
                             *const line[] = {"out", "in", "x"}, *const map[] = {"out", "in", "y", "x"};
    const int rank = param->shape.rank;
    if (rank)
        return (axes){rank == 3 ? line : rank == 4 ? map : NUMBERED_AXES, param->shape};
    return param->rows == 1 && given != 2 ? (axes){vector, {1, {param->columns}}}
                                          : (axes){matrix, {2, {param->rows, param->columns}}};
}

static bool read_masks(const reader *r, uf_type type, uint32_t *clear, uint32_t *flip) {
    const json_t *bits = field(r, "bit") ? field(r, "bit") : field(r, "bits");
    int kind = (int)r->defaults->kind;
    uint32_t mask = 0;
    for (size_t i = 0; bits && i < (json_is_array(bits) ? json_array_size(bits) : 1); i++) {
        uint64_t bit;
        if (!whole(r, "bit", json_is_array(bits) ? json_array_get(bits, i) : bits, uf_type_bits(type), &bit))
            return false;
        mask |= 1U << bit;
    }
    if (!mask || (field(r, "bit") && field(r, "bits")))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a fault needs either \"bit\" or \"bits\"");
    if (!choice(r, "kind", UF_KIND_NAMES, &kind))
        return false;
    uf_set_masks((uf_fault_kind)kind, mask, clear, flip);
    return true;
}

static int read_site(const reader *r, int (*find)(const uf_graph *, const char *, unflip_error *)) {
    const char *name = json_string_value(field(r, "site"));
    if (name)
        return find(r->graph, name, r->err);
    uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a fault needs a \"site\"");
    return UF_NONE;
}

static bool read_tap(const reader *r, uf_listed *fault) {
    const int number = read_site(r, uf_find_site);
    int phase = (int)r->defaults->phase;
    if (number == UF_NONE || !choice(r, "strike", UF_PHASE_NAMES, &phase))
        return false;
    if (!field(r, "input"))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a fault in activations needs an \"input\"");
    const uf_op *op = &r->graph->ops.items[number];
    size_t index[UF_MAX_RANK] = {0};
    uint64_t beam, pass, attempt;
    axes a = value_axes(r->graph, op, (uf_phase)phase);
    for (int i = 0; r->graph->sizes_vary && i < a.limits.rank; i++)
        a.limits.sizes[i] = UF_MAX_VALUE_ROWS;
    if (!read_index(r, a, index))
        return uf_fail_at(r->err, "%s", op->name);
    for (int i = 0; i < a.limits.rank; i++)
        fault->index[i] = (uint32_t)index[i];
    if (!whole(r, "input", field(r, "input"), UINT64_MAX, &fault->input) ||
        !whole(r, "beam", field(r, "beam"), 256, &beam) || !whole(r, "pass", field(r, "pass"), 256, &pass) ||
        !whole(r, "attempt", field(r, "attempt"), 256, &attempt))
        return false;
    const uf_element element = uf_value_element(&op->value, index);
    fault->tap = (uf_tap){.op = number,
                          .head = (uint32_t)element.head,
                          .row = (uint32_t)element.row,
                          .column = (uint32_t)element.column,
                          .phase = (uint8_t)phase,
                          .attempt = (uint8_t)attempt,
                          .pass = (uint8_t)pass,
                          .beam = (uint8_t)beam,
                          .follows = json_is_true(field(r, "follows"))};
    return read_masks(r, phase == UF_AT_CHECK ? UF_F32 : op->value.type, &fault->tap.clear,
                      &fault->tap.flip) &&
           UF_PUSH(&r->list->taps, *fault, r->err);
}

static bool read_weight_place(const reader *r, uf_weight_fault *fault) {
    if ((fault->param = read_site(r, uf_find_param)) == UF_NONE)
        return false;
    const uf_param *param = &r->graph->params.items[fault->param];
    const axes a = param_axes(param, json_array_size(field(r, "index")));
    size_t index[UF_MAX_RANK] = {0}, place = 0;
    if (!read_index(r, a, index))
        return uf_fail_at(r->err, "%s", param->name);
    for (int i = 0; i < a.limits.rank; i++)
        place = place * a.limits.sizes[i] + index[i];
    place = param->shape.rank ? uf_layout_to_matrix(&param->layout, place) : place;
    fault->index = uf_param_index(param, place / param->columns, place % param->columns);
    return true;
}

static bool read_weight(const reader *r, bool guard, uf_listed *fault) {
    static const char *const guard_axes[] = {"span", "word"};
    size_t index[2] = {0};
    if (field(r, "input"))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "a fault in weights strikes every input, and takes no \"input\"");
    if (guard && !read_index(r, (axes){guard_axes, {2, {256, SIZE_MAX}}}, index))
        return false;
    fault->weight = (uf_weight_fault){
        .param = UF_NONE, .span = index[0], .index = index[1], .follows = json_is_true(field(r, "follows"))};
    return (guard || read_weight_place(r, &fault->weight)) &&
           read_masks(r, uf_weight_type(r->graph, &fault->weight), &fault->weight.clear,
                      &fault->weight.flip) &&
           UF_PUSH(&r->list->weights, *fault, r->err);
}

static bool check_row(reader *r) {
    static const char *const keys[] = {"input",  "target", "site",  "index",   "bit",     "bits",    "kind",
                                       "strike", "beam",   "trial", "pass",    "attempt", "follows", "cell",
                                       "old",    "new",    "note",  "version", NULL};
    const char *key;
    json_t *value;
    json_object_foreach (r->row, key, value) {
        if (uf_choice("key", key, keys, r->err) < 0)
            return false;
    }
    if (field(r, "version") && json_number_value(field(r, "version")) != UF_FAULT_LIST_VERSION)
        return uf_fail(r->err, UNFLIP_ERROR_UNSUPPORTED,
                       "the list is of a later version than this unflip reads");
    json_t *cell = (json_t *)field(r, "cell");
    if (cell && r->cell && !json_equal(cell, r->cell))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "the list holds several cells of a scan; keep the lines of one \"cell\"");
    if (!r->cell)
        r->cell = json_incref(cell);
    return true;
}

static bool read_line(reader *r, const uf_line *line) {
    static const char *const targets[] = {"activations", "weights", "guard", NULL};
    if (line->length > MAX_LINE_BYTES)
        return uf_fail(r->err, UNFLIP_ERROR_LIMIT, "the line is longer than %d bytes", MAX_LINE_BYTES);
    if (!(r->row = uf_json_parse(line->text, line->length, JSON_REJECT_DUPLICATES, NULL, r->err)))
        return uf_fail_at(r->err, "a list has one JSON object a line");
    uf_listed fault = {.line = line->number};
    int target = 0;
    bool ok = (json_is_object(r->row) ||
               uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a list has one JSON object a line, and this is none")) &&
              check_row(r) && choice(r, "target", targets, &target) &&
              whole(r, "trial", field(r, "trial"), MAX_TRIAL, &fault.trial) &&
              (target ? read_weight(r, target == 2, &fault) : read_tap(r, &fault));
    r->list->trials = UF_MAX(r->list->trials, fault.trial + 1);
    r->list->hash = XXH3_64bits_withSeed(line->text, line->length, r->list->hash);
    json_decref(r->row);
    return ok;
}

static int compare_listed(const void *a, const void *b) {
    const uf_listed *x = a, *y = b;
    if (x->trial != y->trial)
        return x->trial < y->trial ? -1 : 1;
    if (x->input != y->input)
        return x->input < y->input ? -1 : 1;
    return (x->line > y->line) - (x->line < y->line);
}

uf_fault_list *uf_fault_list_read(const char *path, const uf_graph *graph, const uf_fault_model *defaults,
                                  unflip_error *err) {
    reader r = {.graph = graph, .defaults = defaults, .list = UF_NEW(uf_fault_list, 1, err), .err = err};
    uf_lines *lines = r.list ? uf_lines_open(path, err) : NULL;
    bool ok = lines != NULL;
    for (uf_line line; ok && (ok = uf_lines_next(lines, &line, err)) && line.text;)
        if (line.text[strspn(line.text, " \t")] && !read_line(&r, &line)) {
            ok = uf_fail_at(err, "%s:%zu", uf_lines_name(lines), line.number);
            if (err && err->code == UNFLIP_ERROR_USAGE)
                err->code = UNFLIP_ERROR_FORMAT; /* the file is wrong, and not the command */
        }
    uf_lines_close(lines);
    json_decref(r.cell);
    if (!ok) {
        uf_fault_list_free(r.list);
        return NULL;
    }
    if (r.list->taps.count)
        qsort(r.list->taps.items, r.list->taps.count, sizeof(uf_listed), compare_listed);
    if (r.list->weights.count)
        qsort(r.list->weights.items, r.list->weights.count, sizeof(uf_listed), compare_listed);
    return r.list;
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
    const axes a = value_axes(graph, op, (uf_phase)tap->phase);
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
