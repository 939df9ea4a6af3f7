#include "campaign/fault_scope.h"

#include <string.h>

#include "fault/list.h"

static const char *const CONTENT_NAMES[UF_CONTENTS] = {
    [UF_HOLDS_ACTIVATIONS] = "activations", [UF_HOLDS_MATRIX] = "weight matrices",
    [UF_HOLDS_TABLE] = "embedding tables",  [UF_HOLDS_GAINS] = "norm weights",
    [UF_HOLDS_BIASES] = "biases",           [UF_HOLDS_SCALES] = "scales"};

/* A place is left out if its type has too few of the chosen bits, unless `any_bit` is set. */
static bool add_places(const uf_fault_options *options, bool weights, bool any_bit, uf_faults *faults,
                       unflip_error *err) {
    *faults = (uf_faults){.graph = options->graph, .model = options->model};
    faults->model.weights = weights;
    for (size_t i = 0; i < options->flips_count; i++)
        faults->model.flips = UF_MAX(faults->model.flips, (int)options->flips[i]);
    faults->model.flips = any_bit ? 0 : faults->model.flips;
    for (size_t site = 0; site < uf_count_sites(options->graph); site++)
        if (!uf_faults_add(faults, options, (int)site, UF_NONE, err))
            return false;
    return true;
}

bool uf_every_place(const uf_study *study, bool weights, uf_faults *faults, unflip_error *err) {
    uf_fault_options all;
    *faults = (uf_faults){0};
    const bool ok = uf_fault_options_parse(&all, &(unflip_faults){0}, study->graph, study->task->mode, err) &&
                    add_places(&all, weights, true, faults, err);
    uf_fault_options_free(&all);
    return ok;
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
    for (int weights = 0; weights < 2; weights++)
        for (place_set set = 0; ok && options->targets[weights] && set < SETS; set++) {
            uf_faults faults;
            ok = set == IN_MODEL ? uf_every_place(study, weights, &faults, err)
                                 : add_places(options, weights, set == SELECTED, &faults, err);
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

static void describe_places(FILE *text, const scope *s) {
    const uf_fault_options *o = s->options;
    const unflip_faults *flags = s->study->options->faults;
    const size_t selected = count_sites(s, SELECTED), struck = count_sites(s, STRUCK);
    if (is_narrow(s))
        describe_contents(text, s);
    else
        fputs(o->targets[0] && o->targets[1] ? "activations or weights" : UF_TARGET_NAMES[o->targets[1]],
              text);
    if (struck < selected)
        fprintf(text, " of %zu of the %zu%s%s sites", struck, selected, flags->sites ? " " : "",
                flags->sites ? flags->sites : "");
    else
        fprintf(text, " of %s sites", flags->sites ? flags->sites : "all");
    if (flags->layers)
        fprintf(text, ", layers %s", flags->layers);
    if (flags->heads)
        fprintf(text, ", heads %s", flags->heads);
}

static void describe_bits(FILE *text, const scope *s) {
    const uf_fault_model *m = &s->options->model;
    const unflip_faults *flags = s->study->options->faults;
    const bool numbered = flags->bits && strpbrk(flags->bits, "0123456789");
    const bool one_choice = __builtin_popcount(m->bits[UF_F32]) == 1 && (numbered || !is_narrow(s));
    fprintf(text, ". A fault %s ",
            m->kind == UF_FLIP     ? "flips"
            : m->kind == UF_STUCK0 ? "holds at 0"
                                   : "holds at 1");
    if (m->shape == UF_SHAPE_BURST)
        fprintf(text, "%d adjacent bits, starting at %s", m->burst, one_choice ? "" : "one of ");
    else if (!one_choice)
        fprintf(text, "%s of ", flags->flips && strcmp(flags->flips, "1") != 0 ? flags->flips : "one");
    if (one_choice)
        fprintf(text, "bit %d", __builtin_ctz(m->bits[UF_F32]));
    else if (!flags->bits)
        fputs(is_narrow(s) ? "a value's bits" : "the 32 bits", text);
    else
        fprintf(text, numbered ? "bits %s" : "the %s bits", flags->bits);
}

static void describe_draws(FILE *text, const scope *s) {
    const uf_fault_options *o = s->options;
    const uf_fault_model *m = &o->model;
    if (m->count)
        fprintf(text, "%zu fault%s %s, drawn evenly over the ", m->count, m->count > 1 ? "s" : "",
                !o->targets[1]  ? "an input"
                : o->targets[0] ? "an input or a trial"
                                : "a trial");
    else
        fprintf(text, "Each value is struck with probability %s, in the ", s->study->options->faults->rate);
    describe_places(text, s);
    describe_bits(text, s);
    fputs(m->shape == UF_SHAPE_ROW     ? ", in every value of one row"
          : m->shape == UF_SHAPE_VALUE ? ", in one value"
                                       : "",
          text);
    fputs(!o->targets[0] ? "." : m->phase == UF_AT_MEMORY ? ", at rest." : ", as it is computed.", text);
    for (uf_type type = 0; type < UF_TYPES; type++)
        if (holds_type(s, SELECTED, type) && !holds_type(s, STRUCK, type))
            fprintf(text, " No %s value was struck, since that type has too few of those bits.",
                    UF_TYPE_NAMES[type]);
}

static json_t *sentences(const scope *s) {
    const uf_fault_list *list = s->options ? s->options->list : NULL;
    uf_bytes bytes = {0};
    FILE *text = open_memstream(&bytes.items, &bytes.count);
    if (!text)
        return NULL;
    if (!s->options)
        fputs("No faults were asked for, so nothing was struck.", text);
    else if (list)
        fprintf(text,
                list->taps.count || list->weights.count ? "The faults listed in %s."
                                                        : "%s lists no faults, so nothing was struck.",
                s->study->options->faults->list);
    else
        describe_draws(text, s);
    fprintf(text, " The model runs in %s.", UF_TYPE_NAMES[uf_type_of_products(s->study->graph)]);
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
    if (!o->targets[0] || !o->targets[1])
        uf_json_append(&list, json_string(UF_TARGET_NAMES[o->targets[0]]));
    if (o->targets[0])
        uf_json_append(&list, json_string(o->model.phase == UF_AT_MEMORY ? "activations as they are computed"
                                                                         : "activations at rest"));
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
