#include "campaign/fault_scope.h"

#include <string.h>

#include "fault/list.h"

static const char *const CONTENT_NAMES[UF_CONTENTS] = {
    [UF_HOLDS_ACTIVATIONS] = "activations", [UF_HOLDS_MATRIX] = "weight matrices",
    [UF_HOLDS_TABLE] = "embedding tables",  [UF_HOLDS_GAINS] = "norm weights",
    [UF_HOLDS_BIASES] = "biases",           [UF_HOLDS_SCALES] = "scales"};

/* A place is left out if its type has too few of the chosen bits, unless `any_bit` is set. */
static bool add_places(const uf_fault_options *options, uf_target target, bool any_bit, uf_faults *faults,
                       unflip_error *err) {
    *faults = (uf_faults){.graph = options->graph, .model = uf_placing_model(options, target)};
    faults->model.flips = any_bit ? 0 : faults->model.flips;
    for (size_t site = 0; site < uf_count_sites(options->graph); site++)
        if (!uf_faults_add(faults, options, (int)site, UF_NONE, err))
            return false;
    return true;
}

static bool every_place_of(const uf_study *study, uf_target target, uf_faults *faults, unflip_error *err) {
    uf_fault_options all;
    *faults = (uf_faults){0};
    const bool ok = uf_fault_options_parse(&all, &(unflip_faults){0}, study->graph, study->task->mode, err) &&
                    add_places(&all, target, true, faults, err);
    uf_fault_options_free(&all);
    return ok;
}

bool uf_every_place(const uf_study *study, bool weights, uf_faults *faults, unflip_error *err) {
    return every_place_of(study, weights ? UF_TARGET_WEIGHTS : UF_TARGET_ACTIVATIONS, faults, err);
}

/* Each set of places lies within the one before it. */
typedef enum { IN_MODEL, SELECTED, STRUCK, SETS } place_set;

typedef struct {
    const uf_study *study;
    const uf_fault_options *options;
    bool holds[SETS][UF_TYPES][UF_CONTENTS];
    uint8_t *site_sets;  /* for each site, a bit for each set that it has a place in */
    bool *struck_params; /* for each param */
} scope;

static void note_places(scope *s, place_set set, const uf_faults *faults) {
    for (size_t i = 0; i < faults->places.count; i++) {
        const uf_place *place = &faults->places.items[i];
        s->holds[set][place->type][uf_contents_of(faults->graph, place)] = true;
        s->site_sets[place->op] |= 1U << set;
        if (set == STRUCK && place->param != UF_NONE)
            s->struck_params[place->param] = true;
    }
}

/* Close it after a failure too. */
static bool open_scope(scope *s, const uf_study *study, const uf_fault_options *options, unflip_error *err) {
    *s = (scope){.study = study, .options = options};
    bool ok = (s->site_sets = UF_NEW(uint8_t, uf_count_sites(study->graph), err)) &&
              (s->struck_params = UF_NEW(bool, study->tables.count, err));
    for (uf_target target = 0; target < UF_TARGETS; target++)
        for (place_set set = 0; ok && options->targets[target] && set < SETS; set++) {
            uf_faults faults;
            ok = set == IN_MODEL ? every_place_of(study, target, &faults, err)
                                 : add_places(options, target, set == SELECTED, &faults, err);
            note_places(s, set, &faults);
            free(faults.places.items);
        }
    return ok;
}

static void close_scope(scope *s) {
    free(s->site_sets);
    free(s->struck_params);
}

static size_t count_sites(const scope *s, place_set set) {
    size_t count = 0;
    for (size_t site = 0; site < uf_count_sites(s->study->graph); site++)
        count += s->site_sets[site] >> set != 0;
    return count;
}

static bool holds_type(const scope *s, place_set set, uf_type type) {
    return memchr(s->holds[set][type], true, UF_CONTENTS);
}

static bool is_narrow(const scope *s) {
    return uf_type_of_products(s->study->graph) != UF_F32;
}

/* "f32 scales, f32 biases and int8 weight matrices" */
static void describe_contents(FILE *text, const scope *s) {
    size_t left = 0;
    for (size_t i = 0; i < (size_t)UF_TYPES * UF_CONTENTS; i++)
        left += s->holds[STRUCK][i / UF_CONTENTS][i % UF_CONTENTS];
    for (size_t i = 0; left; i++)
        if (s->holds[STRUCK][i / UF_CONTENTS][i % UF_CONTENTS]) {
            left--;
            fprintf(text, "%s %s%s", UF_TYPE_NAMES[i / UF_CONTENTS], CONTENT_NAMES[i % UF_CONTENTS],
                    left > 1 ? ", "
                    : left   ? " and "
                             : "");
        }
}

static void describe_targets(FILE *text, const uf_fault_options *o) {
    static const char *const names[] = {"activations", "weights", "cached keys and values"};
    const char *before = "";
    for (uf_target target = 0; target < UF_TARGETS; target++)
        if (o->targets[target]) {
            fprintf(text, "%s%s", before, names[target]);
            before = " or ";
        }
}

static void describe_places(FILE *text, const scope *s) {
    const uf_fault_options *o = s->options;
    const unflip_faults *flags = s->study->options->faults;
    const char *sites = uf_sites_option(flags);
    const size_t selected = count_sites(s, SELECTED), struck = count_sites(s, STRUCK);
    if (is_narrow(s) && !o->targets[UF_TARGET_CACHE])
        describe_contents(text, s);
    else
        describe_targets(text, o);
    if (struck < selected)
        fprintf(text, " of %zu of the %zu%s%s sites", struck, selected, sites ? " " : "", sites ? sites : "");
    else
        fprintf(text, " of %s sites", sites ? sites : "all");
    if (flags->layers)
        fprintf(text, ", layers %s", flags->layers);
    if (flags->heads)
        fprintf(text, ", heads %s", flags->heads);
    if (flags->steps)
        fprintf(text, ", at steps %s", flags->steps);
    if (flags->phase && o->model.steps.end)
        fputs(o->model.steps.first ? ", after the prefill" : ", in the prefill", text);
}

static void describe_bits(FILE *text, const scope *s, const uf_fault_model *m) {
    const unflip_faults *flags = s->study->options->faults;
    const bool numbered = flags->bits && strpbrk(flags->bits, "0123456789");
    const bool one_choice = __builtin_popcount(m->bits[UF_F32]) == 1 && (numbered || !is_narrow(s));
    if (m->shape == UF_SHAPE_BURST && s->options->shape_count == 1)
        fprintf(text, "%d adjacent bits, starting at %s", m->burst, one_choice ? "" : "one of ");
    else if (m->per_bit)
        fputs(one_choice ? "" : "any of ", text);
    else if (!one_choice)
        fprintf(text, "%s of ", flags->flips && strcmp(flags->flips, "1") != 0 ? flags->flips : "one");
    if (one_choice)
        fprintf(text, "bit %d", __builtin_ctz(m->bits[UF_F32]));
    else if (!flags->bits)
        fputs(is_narrow(s) ? "a value's bits" : "the 32 bits", text);
    else
        fprintf(text, numbered ? "bits %s" : "the %s bits", flags->bits);
}

static void describe_kinds(FILE *text, const scope *s) {
    static const char *const verbs[] = {"flips ", "holds at 0 ", "holds at 1 ", "writes 0",
                                        "writes random bits"};
    const uf_fault_options *o = s->options;
    for (size_t i = 0; i < o->kind_count; i++) {
        fprintf(text, "%s%s", i ? ", or " : "", verbs[o->kinds[i]]);
        if (!uf_replaces_value(o->kinds[i]))
            describe_bits(text, s, &o->model);
    }
}

static void describe_shape(FILE *text, const uf_fault_model *m) {
    switch (m->shape) {
    case UF_SHAPE_VALUE: fputs("one value", text); break;
    case UF_SHAPE_ROW: fputs("every value of one row", text); break;
    case UF_SHAPE_BURST: fprintf(text, "a burst of %d bits", m->burst); break;
    case UF_SHAPE_COLUMN: fputs("one column of every row", text); break;
    case UF_SHAPE_TILE: fprintf(text, "a tile of %d by %d values", m->tile_rows, m->tile_columns); break;
    case UF_SHAPE_LANE: fprintf(text, "one column in %d of every row", m->lanes); break;
    }
}

static void describe_effect(FILE *text, const scope *s) {
    const uf_fault_options *o = s->options;
    fputs(". A fault ", text);
    describe_kinds(text, s);
    for (size_t i = 0; i < o->shape_count && (o->shape_count > 1 || o->model.shape != UF_SHAPE_BURST); i++) {
        fputs(i ? " or " : ", in ", text);
        describe_shape(text, &o->shapes[i]);
    }
}

static void describe_counts(FILE *text, const uf_fault_options *o) {
    for (size_t i = 0; i < UF_MAX(o->count_count, 1); i++)
        fprintf(text, "%s%.0f", !i ? "" : i + 1 < o->count_count ? ", " : " or ", fmax(o->counts[i], 1));
}

static void describe_draws(FILE *text, const scope *s) {
    const uf_fault_options *o = s->options;
    const unflip_faults *flags = s->study->options->faults;
    const uf_fault_model *m = &o->model;
    const char *unit = !o->targets[UF_TARGET_WEIGHTS] ? "an input"
                       : o->targets[UF_TARGET_ACTIVATIONS] || o->targets[UF_TARGET_CACHE]
                           ? "an input or a trial"
                           : "a trial";
    if (m->custom) {
        fprintf(text, "The fault model \"%s\"%s%s draws the faults of %s at ", m->custom->name,
                m->custom->version ? " version " : "", m->custom->version ? m->custom->version : "", unit);
        if (m->custom_sites)
            describe_counts(text, o);
        fprintf(text, "%s of a cell's sites, in the ", m->custom_sites ? "" : "each");
    } else if (m->count) {
        describe_counts(text, o);
        fprintf(text, " fault%s %s, drawn evenly over the ", m->count > 1 || o->count_count > 1 ? "s" : "",
                unit);
    } else {
        fprintf(text, "Each %s is struck with probability %s%s, in the ", m->per_bit ? "bit" : "value",
                m->per_bit ? flags->ber : flags->rate, m->phase == UF_AT_CACHE ? " at each step" : "");
    }
    describe_places(text, s);
    if (!m->custom)
        describe_effect(text, s);
    if (o->targets[UF_TARGET_ACTIVATIONS])
        fputs(o->strike == UF_AT_MEMORY ? ", at rest" : ", as it is computed", text);
    else if (o->targets[UF_TARGET_CACHE])
        fputs(", between two steps", text);
    fputc('.', text);
    for (uf_type type = 0; type < UF_TYPES; type++)
        if (holds_type(s, SELECTED, type) && !holds_type(s, STRUCK, type))
            fprintf(text, " No %s value was struck, since that type has too few of those bits.",
                    UF_TYPE_NAMES[type]);
}

static bool draws_stuck_weights(const uf_fault_options *o) {
    bool stuck = false;
    for (size_t i = 0; i < o->kind_count; i++)
        stuck |= o->kinds[i] == UF_STUCK0 || o->kinds[i] == UF_STUCK1;
    return stuck && o->targets[UF_TARGET_WEIGHTS];
}

/* Without this, a guard that retries would seem to correct a broken multiplier. */
static void describe_permanence(FILE *text, const uf_fault_options *o) {
    const uf_list_counts counts = o->list ? uf_count_listed(o->list)
                                          : (uf_list_counts){.faults = 1,
                                                             .permanent = o->model.permanent,
                                                             .stuck_weights = draws_stuck_weights(o)};
    if (counts.permanent == counts.faults) {
        fputs(" Faults are permanent: each comes back in every retry, rerun and second computation.", text);
        return;
    }
    if (counts.permanent)
        fprintf(text, " %zu of its %zu lines are permanent faults, and the others are", counts.permanent,
                counts.faults);
    else
        fputs(" Faults are", text);
    fputs(" transient: none comes back in a retry or a rerun", text);
    fputs(counts.stuck_weights ? ", except that a stuck bit in a weight stays until the guard moves it."
                               : ".",
          text);
}

static json_t *sentences(const scope *s) {
    const uf_fault_list *list = s->options ? s->options->list : NULL;
    const bool strikes = list ? list->taps.count || list->weights.count : s->options != NULL;
    uf_bytes bytes = {0};
    FILE *text = open_memstream(&bytes.items, &bytes.count);
    if (!text)
        return NULL;
    if (!s->options)
        fputs("No faults were asked for, so nothing was struck.", text);
    else if (list)
        fprintf(text, strikes ? "The faults listed in %s." : "%s lists no faults, so nothing was struck.",
                s->study->options->faults->list);
    else
        describe_draws(text, s);
    if (strikes)
        describe_permanence(text, s->options);
    fprintf(text, " The model runs in %s.", unflip_model_describe(s->study->model).dtype);
    json_t *json = fclose(text) || !bytes.items ? NULL : uf_json_string(bytes.items);
    free(bytes.items);
    return json;
}

json_t *uf_fault_model_json(const uf_study *study, const uf_fault_options *options, unflip_error *err) {
    scope s = {.study = study, .options = options};
    const bool ok = !options || options->list || open_scope(&s, study, options, err);
    json_t *json = ok ? uf_json_checked(sentences(&s), err) : NULL;
    close_scope(&s);
    return json;
}

static void add_untested_bits(json_t **list, const scope *s) {
    for (uf_type type = 0; type < UF_TYPES; type++) {
        const unsigned all = uf_type_bits(type),
                       left = all - (unsigned)__builtin_popcount(s->options->model.bits[type]);
        if (holds_type(s, IN_MODEL, type) && !holds_type(s, STRUCK, type))
            uf_json_append(list, json_sprintf("every %s value", UF_TYPE_NAMES[type]));
        else if (holds_type(s, STRUCK, type) && left)
            uf_json_append(list, json_sprintf("%u of the %u bits%s%s", left, all, is_narrow(s) ? " of " : "",
                                              is_narrow(s) ? UF_TYPE_NAMES[type] : ""));
    }
}

static void add_unread_rows(json_t **list, const scope *s) {
    for (size_t param = 0; param < s->study->tables.count; param++) {
        const uf_table_use *use = &s->study->tables.items[param];
        if (s->struck_params[param] && use->read && use->rows_read < use->rows)
            uf_json_append(list,
                           json_sprintf("%zu of the %zu rows of %s (the data reads %zu)",
                                        use->rows - use->rows_read, use->rows, use->name, use->rows_read));
    }
}

static json_t *untested(const scope *s) {
    const uf_fault_options *o = s->options;
    const size_t sites = count_sites(s, IN_MODEL), struck = count_sites(s, STRUCK);
    json_t *list = json_array();
    if (!o->targets[UF_TARGET_ACTIVATIONS])
        uf_json_append(&list, json_string(o->targets[UF_TARGET_CACHE] ? "activations outside the cache"
                                                                      : "activations"));
    if (!o->targets[UF_TARGET_WEIGHTS])
        uf_json_append(&list, json_string("weights"));
    if (o->targets[UF_TARGET_ACTIVATIONS])
        uf_json_append(&list, json_string(o->strike == UF_AT_MEMORY ? "activations as they are computed"
                                                                    : "activations at rest"));
    if (o->steps)
        uf_json_append(&list, json_sprintf("any step other than %s", s->study->options->faults->steps));
    else if (o->model.steps.end && o->targets[UF_TARGET_ACTIVATIONS])
        uf_json_append(&list,
                       json_string(o->model.steps.first ? "the prefill" : "the steps after the prefill"));
    if (struck < sites)
        uf_json_append(&list, json_sprintf("%zu of the %zu sites", sites - struck, sites));
    if (o->heads)
        uf_json_append(&list, json_sprintf("any head other than %s", s->study->options->faults->heads));
    add_untested_bits(&list, s);
    add_unread_rows(&list, s);
    uf_json_append(&list, json_string("code, pointers and counters"));
    return list;
}

json_t *uf_untested_json(const uf_study *study, const uf_fault_options *options, unflip_error *err) {
    if (!options || options->list)
        return uf_json_checked(json_array(), err);
    scope s;
    json_t *json = open_scope(&s, study, options, err) ? uf_json_checked(untested(&s), err) : NULL;
    close_scope(&s);
    return json;
}
