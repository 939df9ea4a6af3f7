#include "fault/csv_file.h"

#include <ctype.h>
#include <string.h>
#include <xxhash.h>

#include "base/words.h"
#include "formats/json.h"
#include "formats/table.h"
#include "graph/sites.h"

enum { INJECTION, LAYER, TENSOR_INDEX, BIT };

static const char WEIGHT[] = ".weight";

/* The length of a tensor's name without ".weight", which leaves its module's. */
static size_t module_length(const char *tensor) {
    return strlen(tensor) - (uf_has_suffix(tensor, WEIGHT) ? strlen(WEIGHT) : 0);
}

static bool same_module(const char *a, const char *b) {
    return module_length(a) == module_length(b) && !strncasecmp(a, b, module_length(a));
}

/* A task's head wraps the base model, as "bert." or "model.", and sentence-transformers wraps it too. */
static const char *unwrapped(const char *name) {
    static const char sentence_wrapper[] = "0.auto_model.";
    if (!strncmp(name, sentence_wrapper, strlen(sentence_wrapper)))
        return name + strlen(sentence_wrapper);
    const size_t length = strcspn(name, ".0123456789");
    return name[length] == '.' ? name + length + 1 : name;
}

typedef struct {
    const uf_graph *graph;
    const uf_param_origin *origins;
    const uf_fault_model *defaults;
    unflip_error *err;
} reader;

/* The first param that lies in the module's tensor, or UF_NONE. */
static int find_module(const reader *r, const char *module) {
    int wrapped = UF_NONE;
    bool ambiguous = false;
    for (size_t i = 0; i < r->graph->params.count; i++) {
        const char *tensor = r->origins[i].tensor;
        if (tensor && same_module(tensor, module))
            return (int)i;
        if (!tensor || (!same_module(unwrapped(tensor), module) && !same_module(tensor, unwrapped(module))))
            continue;
        ambiguous |= wrapped != UF_NONE && strcmp(tensor, r->origins[wrapped].tensor) != 0;
        wrapped = wrapped == UF_NONE ? (int)i : wrapped;
    }
    return ambiguous ? UF_NONE : wrapped;
}

/* An imported graph's sites are named after its modules. */
static int find_site(const reader *r, const char *module) {
    char site[UF_WORD_SIZE];
    snprintf(site, sizeof site, "%.*s", (int)module_length(module), module);
    const int param = uf_find_param(r->graph, site, r->err);
    char tensor[UF_WORD_SIZE + sizeof WEIGHT];
    snprintf(tensor, sizeof tensor, "%s%s", site, WEIGHT);
    uf_nearest nearest = {.word = tensor};
    for (size_t i = 0; param == UF_NONE && i < r->graph->params.count; i++)
        if (r->origins[i].tensor)
            uf_nearest_offer(&nearest, r->origins[i].tensor);
    if (nearest.best)
        uf_set_error(r->err, UNFLIP_ERROR_FORMAT,
                     "the model reads no weights of a module \"%s\"; did you mean \"%.*s\"?", module,
                     (int)module_length(nearest.best), nearest.best);
    return param;
}

/* Reads "(3, 0)", "[3 0]" or "3,0", also as NumPy 2 prints it: "(np.int64(3), np.int64(0))". A spreadsheet's
 * "3.0" is 3. Returns how many numbers there are, or 0 for any other text. */
static size_t read_numbers(const char *cell, size_t *numbers, size_t most) {
    size_t count = 0;
    while (*(cell += strspn(cell, "()[],; \t"))) {
        char *end = NULL;
        if (!strncmp(cell, "np.", 3) && strchr(cell, '(')) {
            cell = strchr(cell, '(');
            continue;
        }
        if (!isdigit((unsigned char)*cell) || count == most)
            return 0;
        numbers[count++] = (size_t)strtoull(cell, &end, 10);
        cell = *end == '.' ? end + 1 + strspn(end + 1, "0") : end;
        if (isdigit((unsigned char)*cell))
            return 0;
    }
    return count;
}

static bool read_index(const reader *r, const char *cell, const uf_shape *shape, size_t *index) {
    const size_t rank = read_numbers(cell, index, UF_MAX_RANK);
    bool fits = rank == (size_t)shape->rank;
    char sizes[UF_MAX_RANK * 24] = "";
    for (int axis = 0; axis < shape->rank; axis++)
        fits = fits && index[axis] < shape->sizes[axis];
    for (int axis = 0; !fits && axis < shape->rank; axis++)
        snprintf(sizes + strlen(sizes), 24, "%s%zu", axis ? ", " : "", shape->sizes[axis]);
    return fits || uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                           "TensorIndex \"%s\" is not an index into the shape (%s)", cell, sizes);
}

/* A tensor that packs several matrices has a param for each. */
static bool find_in_tensor(const reader *r, int first, size_t place, uf_weight_fault *fault) {
    for (size_t i = (size_t)first; i < r->graph->params.count; i++) {
        const uf_param_origin *origin = &r->origins[i];
        const uf_param *param = &r->graph->params.items[i];
        const size_t own = (origin->stride ? place % origin->stride : place) - origin->first;
        if (!origin->tensor || strcmp(origin->tensor, r->origins[first].tensor) != 0 ||
            own >= param->rows * (origin->stride ? 1 : param->columns) ||
            (origin->stride && place / origin->stride >= param->columns))
            continue;
        const uf_shape shape = uf_weight_shape(param);
        size_t index[UF_MAX_RANK];
        uf_unflatten_index(&shape, own, index);
        fault->param = (int)i;
        fault->index = origin->stride ? uf_param_index(param, own, place / origin->stride)
                                      : uf_weight_in_memory(param, index);
        return true;
    }
    return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "the model does not read that part of %s",
                   r->origins[first].tensor);
}

static bool read_place(const reader *r, const uf_cells *row, uf_weight_fault *fault) {
    uf_words layer = {row->cells[LAYER]};
    uf_next_word(&layer); /* which drops the spaces around it */
    int param = find_module(r, layer.word);
    size_t index[UF_MAX_RANK];
    if (param != UF_NONE)
        return read_index(r, row->cells[TENSOR_INDEX], &r->origins[param].shape, index) &&
               find_in_tensor(r, param, uf_flatten_index(&r->origins[param].shape, index), fault);
    if ((param = fault->param = find_site(r, layer.word)) == UF_NONE)
        return false;
    const uf_shape shape = uf_weight_shape(&r->graph->params.items[param]);
    if (!read_index(r, row->cells[TENSOR_INDEX], &shape, index))
        return false;
    fault->index = uf_weight_in_memory(&r->graph->params.items[param], index);
    return true;
}

static bool read_bits(const reader *r, const uf_cells *row, uf_weight_fault *fault) {
    const uf_type type = uf_weight_type(r->graph, fault);
    size_t bits[UF_WORD_BITS];
    const size_t count = read_numbers(row->cells[BIT], bits, UF_WORD_BITS);
    uint32_t mask = 0;
    bool fits = count > 0;
    for (size_t i = 0; i < count && (fits = bits[i] < uf_type_bits(type)); i++)
        mask |= 1U << bits[i];
    if (!fits)
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT,
                       "Bit \"%s\" must be from 0 to %u, since this tensor is in %s", row->cells[BIT],
                       uf_type_bits(type) - 1, UF_TYPE_NAMES[type]);
    fault->replaces = uf_replaces_value(r->defaults->kind);
    const uf_masks masks = uf_masks_of(
        r->defaults->kind, type, fault->replaces ? (uint32_t)uf_mix(r->defaults->seed, 0) : mask, row->line);
    fault->clear = masks.clear, fault->flip = masks.flip;
    return true;
}

static bool read_row(const reader *r, const uf_cells *row, uf_fault_list *list) {
    uf_listed fault = {.line = row->line, .weight = {.permanent = r->defaults->permanent}};
    size_t injection;
    if (!read_numbers(row->cells[INJECTION], &injection, 1))
        return uf_fail(r->err, UNFLIP_ERROR_FORMAT, "Injection \"%s\" must be a whole number from 0 up",
                       row->cells[INJECTION]);
    fault.trial = injection;
    if (!read_place(r, row, &fault.weight) || !read_bits(r, row, &fault.weight))
        return false;
    const uint64_t facts[] = {injection, (uint64_t)fault.weight.param, fault.weight.index, fault.weight.clear,
                              fault.weight.flip};
    list->hash = XXH3_64bits_withSeed(facts, sizeof facts, list->hash);
    return (list->weights.count < UF_MAX_LISTED_TRIALS ||
            uf_fail(r->err, UNFLIP_ERROR_LIMIT, "the list has more than %d rows", UF_MAX_LISTED_TRIALS)) &&
           UF_PUSH(&list->weights, fault, r->err);
}

/* A sample of a longer list has gaps in its numbers, which are no trials. */
static void number_trials(uf_fault_list *list) {
    uf_fault_list_sort(list);
    uint64_t injection = 0;
    for (size_t i = 0; i < list->weights.count; i++) {
        list->trials += !i || list->weights.items[i].trial != injection;
        injection = list->weights.items[i].trial;
        list->weights.items[i].trial = list->trials - 1;
    }
}

bool uf_read_csv_list(uf_fault_list *list, const char *path, const uf_graph *graph,
                      const uf_param_origin *origins, const uf_fault_model *defaults, unflip_error *err) {
    static const char *const layouts[] = {"Injection,Layer,TensorIndex,Bit", NULL};
    const reader r = {.graph = graph, .origins = origins, .defaults = defaults, .err = err};
    uf_table *table = uf_table_open(path, &(uf_columns){.usual = layouts, .quoting = "csv"}, err);
    bool ok = table != NULL;
    for (uf_cells row; ok && (ok = uf_table_next(table, &row, err)) && row.count;)
        if (!read_row(&r, &row, list)) {
            ok = uf_fail_at(err, "%s:%zu", uf_table_name(table), row.line);
            if (err && err->code == UNFLIP_ERROR_USAGE)
                err->code = UNFLIP_ERROR_FORMAT; /* the file is wrong, and not the command */
        }
    uf_table_close(table);
    number_trials(list);
    return ok;
}

/* Writing */

typedef struct {
    FILE *csv;
    char separator;
    const uf_graph *graph;
    const uf_param_origin *origins;
    json_t *latest; /* the last line that was written */
    size_t injections;
} writer;

static bool same_member(const json_t *a, const json_t *b, const char *key) {
    const json_t *x = json_object_get(a, key), *y = json_object_get(b, key);
    return x == y || json_equal(x, y);
}

static void put_row(const writer *w, int number, const json_t *fault, json_int_t bit) {
    const uf_param *param = &w->graph->params.items[number];
    const uf_param_origin *origin = &w->origins[number];
    uf_shape shape = uf_weight_shape(param);
    size_t index[UF_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        index[axis] =
            (size_t)json_integer_value(json_array_get(json_object_get(fault, "index"), (size_t)axis));
    if (origin->tensor) {
        const size_t place =
            origin->stride ? index[0] * origin->stride + index[1] : uf_flatten_index(&shape, index);
        shape = origin->shape;
        uf_unflatten_index(&shape, origin->first + place, index);
    }
    const char *name = origin->tensor ? origin->tensor : param->name;
    fprintf(w->csv, "%zu%c%.*s%c\"(", w->injections - 1, w->separator, (int)module_length(name), name,
            w->separator);
    for (int axis = 0; axis < shape.rank; axis++)
        fprintf(w->csv, "%s%zu", axis ? ", " : "", index[axis]);
    fprintf(w->csv, "%s)\"%c%d\n", shape.rank == 1 ? "," : "", w->separator, (int)bit);
}

static bool put_fault(writer *w, json_t *fault, unflip_error *err) {
    const char *target = uf_json_text(fault, "target", "");
    const json_t *bits = json_object_get(fault, "bits");
    if (!strcmp(target, "guard"))
        return true;
    if (strcmp(target, "weights") != 0 || json_object_get(fault, "kind") || json_object_get(fault, "value"))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s", UF_CSV_HOLDS_ONLY_FLIPS);
    const int param = uf_find_param(w->graph, uf_json_text(fault, "site", ""), err);
    if (param == UF_NONE)
        return false;
    const char *name =
        w->origins[param].tensor ? w->origins[param].tensor : w->graph->params.items[param].name;
    if (strpbrk(name, ",\"\t") || strspn(name, "=+-@")) /* a spreadsheet would split it, or run it */
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`log`: the name \"%s\" does not suit a CSV file; name a .jsonl file", name);
    w->injections +=
        !w->latest || !same_member(fault, w->latest, "trial") || !same_member(fault, w->latest, "cell");
    json_decref(w->latest);
    w->latest = json_incref(fault);
    for (size_t i = 0; i < (bits ? json_array_size(bits) : 1); i++)
        put_row(w, param, fault,
                json_integer_value(bits ? json_array_get(bits, i) : json_object_get(fault, "bit")));
    return true;
}

bool uf_write_csv_list(FILE *log, FILE *csv, char separator, const uf_graph *graph,
                       const uf_param_origin *origins, unflip_error *err) {
    writer w = {.csv = csv, .separator = separator, .graph = graph, .origins = origins};
    char *line = NULL;
    size_t capacity = 0;
    bool ok = !ferror(log) && !fseek(log, 0, SEEK_SET);
    if (!ok)
        return uf_fail_errno(err, "the log's temporary file");
    fprintf(csv, "Injection%cLayer%cTensorIndex%cBit\n", separator, separator, separator);
    for (ssize_t length; ok && (length = getline(&line, &capacity, log)) > 0;) {
        json_t *fault = uf_json_parse(line, (size_t)length, 0, NULL, err);
        ok = fault && put_fault(&w, fault, err);
        json_decref(fault);
    }
    free(line);
    json_decref(w.latest);
    return ok && (feof(log) || uf_fail_errno(err, "the log's temporary file"));
}
