/* Reads a fault list in JSON Lines. */
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/words.h"
#include "fault/list.h"
#include "formats/json.h"
#include "formats/lines.h"
#include "graph/sites.h"

enum { MAX_LINE_BYTES = 1 << 16 };

typedef struct {
    const uf_graph *graph;
    const uf_fault_model *defaults;
    uf_fault_list *list;
    const uf_line *line;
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

static bool read_index(const reader *r, uf_index_axes a, size_t *index) {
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

static bool flag(const reader *r, const char *key, bool *out) {
    const json_t *value = field(r, key);
    *out = value ? json_is_true(value) : *out;
    return !value || json_is_boolean(value) ||
           uf_fail(r->err, UNFLIP_ERROR_FORMAT, "\"%s\" must be true or false, without quotes", key);
}

/* Python writes NaN and Infinity without quotes, and they are parsed as null. */
static const char *bare_value(const reader *r) {
    const char *key =
        json_is_null(json_object_get(r->row, "value")) ? strstr(r->line->text, "\"value\"") : NULL;
    const char *word = key ? key + strlen("\"value\"") : "";
    word += strspn(word, " \t:");
    return *word == 'N' ? "nan" : *word == 'I' ? "inf" : !strncmp(word, "-I", 2) ? "-inf" : NULL;
}

static bool read_value(const reader *r, uf_type type, uf_masks *masks) {
    static const char *const words[] = {"nan", "inf", "infinity", "-inf", "-infinity", NULL};
    static const float meanings[] = {NAN, INFINITY, INFINITY, -INFINITY, -INFINITY};
    const json_t *value = field(r, "value");
    if (json_is_number(value))
        return uf_masks_of_value(type, (float)json_number_value(value), masks, r->err);
    const char *text = json_is_string(value) ? json_string_value(value) : value ? "" : bare_value(r);
    const int word = uf_choice("", text, words, NULL);
    if (word >= 0)
        return uf_masks_of_value(type, meanings[word], masks, r->err);
    char *end = NULL;
    const unsigned long long bits = strncasecmp(text, "0x", 2) ? 0 : strtoull(text, &end, 16);
    *masks = (uf_masks){.clear = uf_all_bits(type), .flip = (uint32_t)bits};
    return (end && !*end && bits <= masks->clear) ||
           uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                   "\"value\" must be a number without quotes, \"nan\", \"inf\", \"-inf\", or %u stored bits "
                   "as \"0x1f\"",
                   uf_type_bits(type));
}

static bool read_bits(const reader *r, uf_type type, uint32_t *mask) {
    const json_t *bits = field(r, "bit") ? field(r, "bit") : field(r, "bits");
    for (size_t i = 0; bits && i < (json_is_array(bits) ? json_array_size(bits) : 1); i++) {
        uint64_t bit;
        if (!whole(r, "bit", json_is_array(bits) ? json_array_get(bits, i) : bits, uf_type_bits(type), &bit))
            return false;
        *mask |= 1U << bit;
    }
    return true;
}

static bool read_masks(const reader *r, uf_type type, uf_masks *masks, bool *replaces) {
    const bool has_value = field(r, "value") || bare_value(r);
    int kind = (int)r->defaults->kind;
    uint32_t bits = 0;
    if (!read_bits(r, type, &bits) || !choice(r, "kind", UF_KIND_NAMES, &kind))
        return false;
    *replaces = has_value || uf_replaces_value((uf_fault_kind)kind);
    if (has_value && (bits || field(r, "kind")))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "a fault that sets a \"value\" takes no \"bit\" and no \"kind\"");
    if (has_value)
        return read_value(r, type, masks);
    if ((!bits && !*replaces) || (field(r, "bit") && field(r, "bits")))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "a fault needs either \"bit\" or \"bits\", or a \"value\"");
    *masks = uf_masks_of((uf_fault_kind)kind, type, *replaces ? (uint32_t)uf_mix(r->defaults->seed, 0) : bits,
                         r->line->number);
    return true;
}

static int read_site(const reader *r, int (*find)(const uf_graph *, const char *, unflip_error *)) {
    const char *name = json_string_value(field(r, "site"));
    if (name)
        return find(r->graph, name, r->err);
    uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a fault needs a \"site\"");
    return UF_NONE;
}

static bool refuse_uncached(const reader *r, const uf_op *op) {
    for (const uf_op *later = op; later < r->graph->ops.items + r->graph->ops.count; later++)
        if (later->cached)
            return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                           "%s is not kept in the cache; the next site that is, is %s", op->name,
                           later->name);
    return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "%s is not kept in a cache", op->name);
}

static bool read_step(const reader *r, uf_tap *tap) {
    const uf_op *op = &r->graph->ops.items[tap->op];
    uint64_t step;
    if (tap->phase != UF_AT_CACHE)
        return !field(r, "step") ||
               uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "only a fault in the cache takes a \"step\"; elsewhere the token says it");
    if (!op->cached)
        return refuse_uncached(r, op);
    if (!whole(r, "step", field(r, "step"), UF_MIN(r->graph->most_steps, UINT16_MAX), &step))
        return false;
    tap->step = (uint16_t)step;
    return step || uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a fault in the cache needs a \"step\", from 1 up");
}

static bool read_tap(const reader *r, bool cache, uf_listed *fault) {
    const int number = read_site(r, uf_find_site);
    int phase = (int)r->defaults->phase;
    if (number == UF_NONE || !choice(r, "strike", UF_PHASE_NAMES, &phase))
        return false;
    phase = cache ? UF_AT_CACHE : phase;
    if (!field(r, "input"))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a fault in activations needs an \"input\"");
    const uf_op *op = &r->graph->ops.items[number];
    size_t index[UF_MAX_RANK] = {0};
    uint64_t beam, pass, attempt;
    uf_index_axes a = uf_value_axes(r->graph, op, (uf_phase)phase);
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
                          .follows = json_is_true(field(r, "follows")),
                          .permanent = r->defaults->permanent};
    uf_masks masks;
    bool replaces;
    if (!read_masks(r, phase == UF_AT_CHECK ? UF_F32 : op->value.type, &masks, &replaces) ||
        !read_step(r, &fault->tap) || !flag(r, "permanent", &fault->tap.permanent))
        return false;
    fault->tap.clear = masks.clear, fault->tap.flip = masks.flip;
    if (fault->tap.permanent && (pass || attempt))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "a permanent fault is in every \"pass\" and \"attempt\", and takes neither");
    return UF_PUSH(&r->list->taps, *fault, r->err);
}

static bool read_weight_place(const reader *r, uf_weight_fault *fault) {
    static const char *const matrix[] = {"out", "in"};
    if ((fault->param = read_site(r, uf_find_param)) == UF_NONE)
        return false;
    const uf_param *param = &r->graph->params.items[fault->param];
    const size_t given = json_array_size(field(r, "index"));
    size_t index[UF_MAX_RANK] = {0};
    /* A single row may be indexed as a vector or as a matrix. */
    const bool one_row = !param->shape.rank && param->rows == 1;
    const uf_index_axes a = !one_row     ? uf_weight_axes(param)
                            : given == 2 ? (uf_index_axes){matrix, {2, {1, param->columns}}}
                                         : uf_weight_axes(&(uf_param){.rows = 1, .columns = param->columns});
    if (!read_index(r, a, index))
        return uf_fail_at(r->err, "%s", param->name);
    fault->index = one_row ? uf_param_index(param, 0, index[given - 1]) : uf_weight_in_memory(param, index);
    return true;
}

static bool read_weight(const reader *r, bool guard, uf_listed *fault) {
    static const char *const guard_axes[] = {"span", "word"};
    size_t index[2] = {0};
    if (field(r, "input"))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "a fault in weights strikes every input, and takes no \"input\"");
    if (field(r, "step"))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "a fault in weights is there at every step, and takes no \"step\"");
    if (guard && !read_index(r, (uf_index_axes){guard_axes, {2, {256, SIZE_MAX}}}, index))
        return false;
    uf_weight_fault *weight = &fault->weight;
    *weight = (uf_weight_fault){.param = UF_NONE,
                                .span = index[0],
                                .index = index[1],
                                .follows = json_is_true(field(r, "follows")),
                                .permanent = r->defaults->permanent};
    uf_masks masks;
    if ((!guard && !read_weight_place(r, weight)) ||
        !read_masks(r, uf_weight_type(r->graph, weight), &masks, &weight->replaces) ||
        !flag(r, "permanent", &weight->permanent))
        return false;
    weight->clear = masks.clear, weight->flip = masks.flip;
    return UF_PUSH(&r->list->weights, *fault, r->err);
}

static bool check_row(reader *r) {
    static const char *const keys[] = {"input",   "target", "site",      "index", "bit",  "bits",
                                       "kind",    "strike", "beam",      "trial", "pass", "attempt",
                                       "follows", "cell",   "old",       "new",   "note", "version",
                                       "value",   "step",   "permanent", NULL};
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
    static const char *const targets[] = {"activations", "weights", "cache", "guard", NULL};
    r->line = line;
    if (line->length > MAX_LINE_BYTES)
        return uf_fail(r->err, UNFLIP_ERROR_LIMIT, "the line is longer than %d bytes", MAX_LINE_BYTES);
    if (!(r->row = uf_json_parse(line->text, line->length, JSON_REJECT_DUPLICATES, NULL, r->err)))
        return uf_fail_at(r->err, "a list has one JSON object a line");
    uf_listed fault = {.line = line->number};
    int target = 0;
    bool ok = (json_is_object(r->row) ||
               uf_fail(r->err, UNFLIP_ERROR_FORMAT, "a list has one JSON object a line, and this is none")) &&
              check_row(r) && choice(r, "target", targets, &target) &&
              whole(r, "trial", field(r, "trial"), UF_MAX_LISTED_TRIALS, &fault.trial) &&
              (target == UF_TARGET_ACTIVATIONS || target == UF_TARGET_CACHE
                   ? read_tap(r, target == UF_TARGET_CACHE, &fault)
                   : read_weight(r, target != UF_TARGET_WEIGHTS, &fault));
    r->list->trials = UF_MAX(r->list->trials, fault.trial + 1);
    r->list->hash = XXH3_64bits_withSeed(line->text, line->length, r->list->hash);
    json_decref(r->row);
    return ok;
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
    uf_fault_list_sort(r.list);
    return r.list;
}
