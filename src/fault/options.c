/* Parses the fault options. */
#include <string.h>

#include "base/words.h"
#include "fault/list.h"
#include "graph/sites.h"

enum { MAX_COUNT = 1 << 20, MAX_SHAPE_SIZE = 1 << 20, MAX_TRIALS = 1 << 24 };

const char *const UF_TARGET_NAMES[] = {"activations", "weights", "cache", NULL};
const char *const UF_SHAPE_NAMES[] = {"value", "row", "burst", "column", "tile", "lane", NULL};
const char *const UF_KIND_NAMES[] = {"flip", "stuck0", "stuck1", "zero", "random", NULL};
const char *const UF_PHASE_NAMES[] = {"compute", "check", "memory", "second", "cache", NULL};

static bool parse_bits(const char *list, uint32_t bits[UF_TYPES], unflip_error *err) {
    for (uf_words words = {list ? list : "0-31"}; uf_next_word(&words);) {
        const int field = uf_choice("", words.word, UF_FIELD_NAMES, NULL);
        size_t first = 0, last = 0;
        if (field < 0 && !uf_range("`bits`", words.word, UF_WORD_BITS, &first, &last, err))
            return false;
        for (uf_type type = 0; type < UF_TYPES; type++)
            bits[type] |= field >= 0 ? uf_field_mask(type, (uf_bit_field)field)
                                     : (uint32_t)((2ULL << last) - (1ULL << first)) & uf_all_bits(type);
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

/* Whole numbers from 1 to `most`; or if that is 0, probabilities. */
static bool parse_axis(const char *option, const char *list, uint64_t most, double *values, size_t *count,
                       unflip_error *err) {
    for (uf_words words = {list}; uf_next_word(&words);) {
        uint64_t number = 0;
        if (*count == UF_MAX_AXIS_VALUES)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: more than %d values", option, UF_MAX_AXIS_VALUES);
        if (most ? !uf_whole_number(option, words.word, 1, most, &number, err)
                 : !uf_number(option, words.word, 0, 1, &values[*count], err))
            return false;
        if (most)
            values[*count] = (double)number;
        size_t same = 0;
        while (values[same] != values[*count])
            same++;
        *count += same == *count;
    }
    return true;
}

uf_shape_name uf_name_fault_shape(const uf_fault_model *m) {
    uf_shape_name name;
    if (m->shape == UF_SHAPE_TILE)
        snprintf(name.text, sizeof name.text, "tile:%dx%d", m->tile_rows, m->tile_columns);
    else if (m->burst || m->lanes)
        snprintf(name.text, sizeof name.text, "%s:%d", UF_SHAPE_NAMES[m->shape], m->burst + m->lanes);
    else
        snprintf(name.text, sizeof name.text, "%s", UF_SHAPE_NAMES[m->shape]);
    return name;
}

static bool parse_size(const char *what, const char *word, int *size, unflip_error *err) {
    uint64_t number = 0;
    const bool ok = uf_whole_number(what, word, 1, MAX_SHAPE_SIZE, &number, err);
    *size = (int)number;
    return ok;
}

static bool parse_shape(char *word, uf_fault_model *model, unflip_error *err) {
    static const char *const forms[] = {"value", "row", "burst:N", "column", "tile:RxC", "lane:N", NULL};
    char *const colon = strchr(word, ':'), *const times = colon ? strpbrk(colon, "xX") : NULL;
    int shape = 0;
    while (forms[shape] && strncasecmp(word, forms[shape], strcspn(forms[shape], ":") + 1) != 0)
        shape++;
    if (!forms[shape] && (shape = uf_choice("`shape`", word, forms, err)) < 0)
        return false;
    *model = (uf_fault_model){.shape = (uf_fault_shape)shape};
    if (!colon)
        return true;
    if (shape != UF_SHAPE_TILE)
        return shape == UF_SHAPE_LANE ? parse_size("`shape` lane", colon + 1, &model->lanes, err)
                                      : parse_size("`shape` burst", colon + 1, &model->burst, err);
    if (!times)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`shape` %s: give a tile's rows and columns, as tile:4x8",
                       word);
    *times = '\0';
    return parse_size("`shape` tile", colon + 1, &model->tile_rows, err) &&
           parse_size("`shape` tile", times + 1, &model->tile_columns, err);
}

static bool parse_shapes(uf_fault_options *o, const char *list, unflip_error *err) {
    if (!(o->shapes = UF_NEW(uf_fault_model, UF_MAX_AXIS_VALUES, err)))
        return false;
    for (uf_words words = {list ? list : "value"}; uf_next_word(&words);) {
        if (o->shape_count == UF_MAX_AXIS_VALUES)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`shape`: more than %d values", UF_MAX_AXIS_VALUES);
        if (!parse_shape(words.word, &o->shapes[o->shape_count], err))
            return false;
        const uf_shape_name name = uf_name_fault_shape(&o->shapes[o->shape_count]);
        size_t same = 0;
        while (strcmp(uf_name_fault_shape(&o->shapes[same]).text, name.text) != 0)
            same++;
        o->shape_count += same == o->shape_count;
    }
    return true;
}

static bool parse_kinds(uf_fault_options *o, const char *list, unflip_error *err) {
    unsigned seen = 0;
    for (uf_words words = {list ? list : "flip"}; uf_next_word(&words);) {
        const int kind = uf_choice("`kind`", words.word, UF_KIND_NAMES, err);
        if (kind < 0)
            return false;
        if (!(seen & 1U << kind))
            o->kinds[o->kind_count++] = (uf_fault_kind)kind;
        seen |= 1U << kind;
    }
    return true;
}

static bool parse_targets(uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    static const char *const strikes[] = {"compute", "memory", NULL};
    for (uf_words words = {f->target ? f->target : "activations"}; uf_next_word(&words);) {
        const int target = uf_choice("`target`", words.word, UF_TARGET_NAMES, err);
        if (target < 0)
            return false;
        o->targets[target] = true;
    }
    const int at_rest = f->strike ? uf_choice("`strike`", f->strike, strikes, err) : 0;
    o->strike = at_rest ? UF_AT_MEMORY : UF_AT_COMPUTE;
    return at_rest >= 0;
}

static bool parse_counts(uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    if (f->count && f->counts)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "give `count` as one number or as a list, not both");
    o->counts[0] = (double)f->count;
    o->count_count = f->count > 0;
    return parse_axis("`count`", f->counts, MAX_COUNT, o->counts, &o->count_count, err);
}

static bool parse_steps(uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    static const char *const phases[] = {"prefill", "decode", NULL};
    const int decodes = f->phase ? uf_choice("`phase`", f->phase, phases, err) : UF_NONE;
    if (f->phase && decodes < 0)
        return false;
    if (o->mode != UNFLIP_WRITE && (decodes > 0 || f->steps || o->targets[UF_TARGET_CACHE]))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s needs a task that writes text; this one reads its input at once",
                       decodes > 0 ? "`phase` decode"
                       : f->steps  ? "`steps`"
                                   : "`target` cache");
    if (o->mode != UNFLIP_WRITE || (!f->phase && !f->steps))
        return true;
    uf_step_set *steps = &o->model.steps;
    if (!parse_set("`steps`", f->steps, o->graph->most_steps + 1, &o->steps, err))
        return false;
    *steps = (uf_step_set){
        .first = decodes > 0, .end = decodes ? o->graph->most_steps + 1 : 1, .listed = o->steps};
    while (!uf_has_step(steps, steps->end - 1) && steps->end > 1)
        steps->end--;
    if (!uf_has_step(steps, steps->end - 1))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`steps` %s has no step of `phase` %s; step 0 is the prefill",
                       f->steps, f->phase);
    return steps->end > 1 || !o->targets[UF_TARGET_CACHE] ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "`target` cache: the cache is empty before step 0, which is the prefill");
}

size_t uf_fault_model_numbers(const uf_fault_options *o) {
    return UF_TARGETS * UF_MAX(o->rate_count, 1) * UF_MAX(o->count_count, 1) * o->shape_count *
           o->kind_count * o->flips_count;
}

/* Takes the lowest digit off a number. */
static size_t take_digit(size_t *number, size_t base) {
    const size_t digit = *number % UF_MAX(base, 1);
    *number /= UF_MAX(base, 1);
    return digit;
}

static void aim(uf_fault_model *m, const uf_fault_options *o, uf_target target) {
    m->weights = target == UF_TARGET_WEIGHTS;
    m->phase = target == UF_TARGET_CACHE ? UF_AT_CACHE : o->strike;
}

bool uf_fault_model_at(const uf_fault_options *o, size_t number, uf_fault_model *m) {
    const size_t flips = take_digit(&number, o->flips_count), kind = take_digit(&number, o->kind_count);
    const uf_fault_model *shape = &o->shapes[take_digit(&number, o->shape_count)];
    const size_t count = (size_t)o->counts[take_digit(&number, o->count_count)];
    *m = o->model;
    m->rate = o->rates[take_digit(&number, o->rate_count)];
    m->count = o->rate_count ? 0 : m->custom ? 1 : UF_MAX(count, 1);
    m->custom_sites = m->custom ? count : 0;
    m->shape = shape->shape, m->burst = shape->burst, m->lanes = shape->lanes;
    m->tile_rows = shape->tile_rows, m->tile_columns = shape->tile_columns;
    m->kind = o->kinds[kind];
    m->flips = uf_replaces_value(m->kind) ? 1 : (int)o->flips[flips];
    aim(m, o, (uf_target)number);
    return o->targets[number] && !(uf_replaces_value(m->kind) && flips);
}

uf_fault_model uf_placing_model(const uf_fault_options *o, uf_target target) {
    uf_fault_model model = o->model;
    aim(&model, o, target);
    for (size_t i = 0; i < o->flips_count; i++)
        model.flips = UF_MAX(model.flips, (int)o->flips[i]);
    return model;
}

static bool parse_model(uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    o->model = (uf_fault_model){
        .per_bit = f->ber != NULL, .permanent = f->permanent, .seed = f->seed, .custom = f->model};
    if (!parse_targets(o, f, err) || !parse_kinds(o, f->kind, err) ||
        !parse_bits(f->bits, o->model.bits, err) || !parse_shapes(o, f->shape, err) ||
        !parse_counts(o, f, err) || !parse_steps(o, f, err) ||
        !parse_axis(f->ber ? "`ber`" : "`rate`", f->ber ? f->ber : f->rate, 0, o->rates, &o->rate_count,
                    err) ||
        !parse_axis("`flips`", f->flips ? f->flips : "1", UF_WORD_BITS, o->flips, &o->flips_count, err))
        return false;
    uf_fault_model first = o->model;
    for (size_t i = 0; i < uf_fault_model_numbers(o) && !uf_fault_model_at(o, i, &first);)
        i++;
    o->model = first;
    return true;
}

/* What does not go together */

static bool refuse(bool wrong, const char *message, unflip_error *err) {
    return !wrong || uf_fail(err, UNFLIP_ERROR_USAGE, "%s", message);
}

static bool has_shape(const uf_fault_options *o, uf_fault_shape shape) {
    for (size_t i = 0; i < o->shape_count; i++)
        if (o->shapes[i].shape == shape)
            return true;
    return false;
}

static bool check_bits(const uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    const int flips = uf_placing_model(o, UF_TARGET_ACTIVATIONS).flips;
    size_t replacing = 0;
    for (size_t i = 0; i < o->kind_count; i++)
        replacing += uf_replaces_value(o->kinds[i]);
    if (flips > __builtin_popcount(o->model.bits[UF_F32]))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`flips` %d is more than the `bits` to choose from", flips);
    return refuse(flips > 1 && has_shape(o, UF_SHAPE_BURST),
                  "`flips` does not go with a burst, whose length says how many", err) &&
           refuse(replacing && has_shape(o, UF_SHAPE_BURST),
                  "`kind` zero and random replace whole values, and do not go with a burst of bits", err) &&
           refuse(replacing == o->kind_count && (f->bits || flips > 1),
                  "`kind` zero and random replace whole values, and do not go with `bits` or `flips`", err) &&
           refuse(f->ber &&
                      (flips > 1 || replacing || o->shape_count > 1 || o->model.shape != UF_SHAPE_VALUE),
                  "`ber` strikes each bit by itself, and does not go with `flips`, `shape`, or `kind` zero "
                  "or random",
                  err);
}

static bool check_sense(const uf_fault_options *o, const unflip_faults *f, unflip_error *err) {
    const bool says_how =
        f->bits || f->rate || f->ber || f->flips || f->shape || f->heads || f->phase || f->steps;
    if (f->count > MAX_COUNT || f->trials > MAX_TRIALS)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`count` is limited to %d, and `trials` to %d", MAX_COUNT,
                       MAX_TRIALS);
    return refuse(o->count_count && f->rate, "give `count` or `rate`, not both", err) &&
           refuse(f->ber && (f->rate || o->count_count), "give `ber` in place of `count` or `rate`", err) &&
           refuse(f->list && (says_how || f->sites || f->target || f->layers || o->count_count || f->model),
                  "`list` replays a list, and does not go with options that draw faults", err) &&
           refuse(f->list && o->kind_count > 1, "`list` takes one `kind`, for the faults that name none",
                  err) &&
           refuse(f->model && (!f->model->name || !*f->model->name || !f->model->draw),
                  "a fault model needs a name and a function that draws", err) &&
           refuse(f->model && (says_how || f->kind || o->targets[UF_TARGET_CACHE]),
                  "a fault model of your own draws its faults itself; it goes only with `sites`, `layers`, "
                  "`count`, `strike`, `permanent`, and `target` activations or weights",
                  err) &&
           refuse(o->targets[UF_TARGET_WEIGHTS] && o->model.steps.end,
                  "a fault in weights is there at every step, and does not go with `phase` or `steps`",
                  err) &&
           check_bits(o, f, err);
}

static bool read_list(uf_fault_options *o, const char *path, unflip_error *err) {
    o->list = uf_names_csv_list(path) ? UF_NEW(uf_fault_list, 1, err)
                                      : uf_fault_list_read(path, o->graph, &o->model, err);
    return o->list != NULL;
}

bool uf_fault_options_parse(uf_fault_options *o, const unflip_faults *f, const uf_graph *graph,
                            unflip_mode mode, unflip_error *err) {
    *o = (uf_fault_options){.graph = graph, .mode = mode, .trials = f->trials};
    const char *sites = uf_sites_option(f);
    int layers = 0, heads = 0;
    for (size_t i = 0; i < graph->ops.count; i++) {
        layers = UF_MAX(layers, graph->ops.items[i].layer + 1);
        heads = UF_MAX(heads, graph->ops.items[i].value.heads);
    }
    return parse_model(o, f, err) && check_sense(o, f, err) &&
           (o->sites = uf_select_sites(graph, sites ? sites : "all", err)) &&
           parse_set("`layers`", f->layers, (size_t)layers, &o->layers, err) &&
           parse_set("`heads`", f->heads, (size_t)heads, &o->heads, err) &&
           (!f->list || read_list(o, f->list, err));
}

void uf_fault_options_free(uf_fault_options *o) {
    free(o->shapes);
    free(o->sites);
    free(o->layers);
    free(o->heads);
    free(o->steps);
    uf_fault_list_free(o->list);
}

bool uf_is_one_fault_model(const uf_fault_options *o, unflip_error *err) {
    return refuse(
        uf_fault_model_numbers(o) > UF_TARGETS || o->targets[0] + o->targets[1] + o->targets[2] > 1,
        "`target`, `rate`, `ber`, `count`, `shape`, `kind` and `flips` take lists only in eval and scan",
        err);
}
