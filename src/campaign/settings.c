#include "campaign/settings.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "campaign/document.h"
#include "fault/list.h"

static json_t *hash_json(uint64_t hash) {
    return json_sprintf("%016" PRIx64, hash);
}

static uint64_t hash_cells(const uf_grid *grid) {
    uint64_t hash = 0;
    for (size_t i = grid->first_struck; i < grid->cells.count; i++) {
        const uf_cell *cell = &grid->cells.items[i];
        const uf_fault_model *m = &cell->faults.model;
        const uf_type type = cell->faults.graph->type;
        const double numbers[] = {(double)cell->defence,
                                  (double)cell->trials,
                                  m->weights,
                                  m->bits[UF_F32] + (type ? 0x1p32 * m->bits[type] : 0),
                                  (double)m->count,
                                  m->rate,
                                  m->flips,
                                  m->burst,
                                  m->shape,
                                  m->kind,
                                  m->phase};
        hash = XXH3_64bits_withSeed(
            numbers, sizeof numbers,
            uf_mix(hash, cell->faults.list ? cell->faults.list->hash : cell->faults.key));
    }
    return hash;
}

static uint64_t hash_plan(const uf_plan *plan) {
    uint64_t hash = 2 * (uint64_t)plan->finite + plan->twice;
    for (size_t i = 0; i < plan->graph->ops.count; i++) {
        const uf_site_plan *site = &plan->sites[i];
        hash = XXH3_64bits_withSeed(&site->threshold, sizeof site->threshold, uf_mix(hash, site->method));
        if (site->channels)
            hash = XXH3_64bits_withSeed(site->low, 2 * site->channels * sizeof(float), hash);
    }
    return hash;
}

static json_t *numbers_json(const double *numbers, size_t count) {
    json_t *json = json_array();
    for (size_t i = 0; i < count; i++)
        uf_json_append(&json, json_real(numbers[i]));
    return json;
}

/* The hash of the cells covers most of these. They come before it, so that a refusal names the flag. */
static void add_fault_flags(json_t **json, const uf_fault_options *o) {
    static const char *const shapes[] = {"value", "row", "burst"};
    const uf_fault_model *m = &o->model;
    uf_json_set(json, "seed", uf_json_count(m->seed));
    uf_json_set(json, "target",
                json_string(o->targets[0] && o->targets[1] ? "both" : UF_TARGET_NAMES[o->targets[1]]));
    uf_json_set(json, "bits", json_sprintf("%08" PRIx32, m->bits[UF_F32]));
    uf_json_set(json, "rate", numbers_json(o->rates, o->rate_count));
    uf_json_set(json, "count", uf_json_count(m->count));
    uf_json_set(json, "flips", numbers_json(o->flips, o->flips_count));
    uf_json_set(json, "shape", json_string(shapes[m->shape]));
    uf_json_set(json, "kind", json_string(UF_KIND_NAMES[m->kind]));
    uf_json_set(json, "strike", json_string(UF_PHASE_NAMES[m->phase]));
    uf_json_set(json, "trials", uf_json_count(o->trials));
}

static json_t *protections_json(const uf_study *s) {
    json_t *json = json_array();
    for (const uf_defence *d = s->defences.items; d < s->defences.items + s->defences.count; d++)
        uf_json_append(&json,
                       json_pack("[oo]", uf_json_string(d->name), hash_json(hash_plan(d->protection->plan))));
    return json;
}

json_t *uf_settings_json(const uf_scan *scan, const uf_fault_options *faults) {
    const uf_study *s = scan->study;
    const unflip_campaign *o = s->options;
    json_t *json = json_object();
    uf_json_set(&json, "model", hash_json(uf_model_fingerprint(s->model->loaded)));
    uf_json_set(&json, "dtype", json_string(unflip_model_describe(s->model).dtype));
    uf_json_set(&json, "task", json_string(s->task->name));
    uf_json_set(&json, "mode", json_integer(s->task->mode));
    uf_json_set(&json, "data", hash_json(s->task->hash));
    uf_json_set(&json, "tokens", hash_json(s->tokens_hash));
    uf_json_set(&json, "decoding", hash_json(uf_team_decoding_hash(s->defences.items->team)));
    uf_json_set(&json, "protect", protections_json(s));
    uf_json_set(&json, "margin", json_real(o->margin));
    uf_json_set(&json, "tolerance", json_real(o->tolerance > 0 ? o->tolerance : UF_USUAL_TOLERANCE));
    uf_json_set(&json, "struck", json_boolean(faults));
    if (faults)
        add_fault_flags(&json, faults);
    uf_json_set(&json, "faults", hash_json(hash_cells(&scan->grid)));
    return json;
}

static void describe_bits(FILE *text, const uf_fault_options *o, const unflip_faults *flags) {
    const uf_fault_model *m = &o->model;
    const bool one_choice = __builtin_popcount(m->bits[UF_F32]) == 1 && o->graph->type == UF_F32;
    fprintf(text, ". A fault %s ",
            m->kind == UF_FLIP     ? "flips"
            : m->kind == UF_STUCK0 ? "holds at 0"
                                   : "holds at 1");
    if (m->shape == UF_SHAPE_BURST)
        fprintf(text, "%d adjacent bits, starting at %s", m->burst, one_choice ? "" : "one of ");
    else if (!one_choice)
        fprintf(text, "%s of ", flags->flips ? flags->flips : "1");
    if (one_choice)
        fprintf(text, "bit %d", __builtin_ctz(m->bits[UF_F32]));
    else if (!flags->bits)
        fputs(o->graph->type == UF_F32 ? "the 32 bits" : "a value's bits", text);
    else
        fprintf(text, strpbrk(flags->bits, "0123456789") ? "bits %s" : "the %s bits", flags->bits);
}

static void describe_draws(FILE *text, const uf_fault_options *o, const unflip_faults *flags) {
    const uf_fault_model *m = &o->model;
    const char *target =
        o->targets[0] && o->targets[1] ? "activations or weights" : UF_TARGET_NAMES[o->targets[1]];
    if (m->count)
        fprintf(text, "%zu fault%s %s, drawn evenly over the %s", m->count, m->count > 1 ? "s" : "",
                !o->targets[1]  ? "an input"
                : o->targets[0] ? "an input or a trial"
                                : "a trial",
                target);
    else
        fprintf(text, "Each value is struck with probability %s, in the %s", flags->rate, target);
    fprintf(text, " of %s sites", flags->sites ? flags->sites : "all");
    if (flags->layers)
        fprintf(text, ", layers %s", flags->layers);
    if (flags->heads)
        fprintf(text, ", heads %s", flags->heads);
    describe_bits(text, o, flags);
    fputs(m->shape == UF_SHAPE_ROW     ? ", in every value of one row"
          : m->shape == UF_SHAPE_VALUE ? ", in one value"
                                       : "",
          text);
    fputs(!o->targets[0] ? "." : m->phase == UF_AT_MEMORY ? ", at rest." : ", as it is computed.", text);
}

json_t *uf_fault_model_json(const uf_fault_options *options, const unflip_faults *flags) {
    uf_bytes sentence = {0};
    FILE *text = open_memstream(&sentence.items, &sentence.count);
    if (!text)
        return NULL;
    if (!options)
        fputs("No faults.", text);
    else if (options->list)
        fprintf(text, "The faults listed in %s.", flags->list);
    else
        describe_draws(text, options, flags);
    json_t *json = fclose(text) || !sentence.items ? NULL : uf_json_string(sentence.items);
    free(sentence.items);
    return json;
}

json_t *uf_untested_json(const uf_scan *scan, const uf_fault_options *o) {
    const uf_study *s = scan->study;
    json_t *list = json_array();
    if (!o || o->list)
        return list;
    size_t sites = 0, struck = 0;
    bool words = false;
    for (size_t i = 0; i < s->graph->ops.count; i++) {
        const uf_op *op = &s->graph->ops.items[i];
        const bool chosen = o->sites[i] && (!o->layers || (op->layer != UF_NONE && o->layers[op->layer])) &&
                            (!o->heads || op->heads);
        const bool exists = op->modes & 1U << o->mode && (o->targets[0] || op->weights != UF_NONE);
        sites += exists, struck += exists && chosen;
        words |= chosen && op->kind == UF_OP_LOOKUP && op->index == UF_BY_TOKEN &&
                 !s->graph->params.items[op->weights].packed;
    }
    if (!o->targets[0] || !o->targets[1])
        uf_json_append(&list, json_string(UF_TARGET_NAMES[o->targets[0]]));
    if (o->targets[0])
        uf_json_append(&list, json_string(o->model.phase == UF_AT_MEMORY ? "activations as they are computed"
                                                                         : "activations at rest"));
    if (struck < sites)
        uf_json_append(&list, json_sprintf("%zu of the %zu sites", sites - struck, sites));
    if (~o->model.bits[UF_F32])
        uf_json_append(&list, json_sprintf("%d of the 32 bits%s", __builtin_popcount(~o->model.bits[UF_F32]),
                                           o->graph->type == UF_F32 ? "" : " of fp32"));
    if (o->targets[1] && words)
        uf_json_append(
            &list, json_sprintf("%.0f%% of the word embeddings' rows, which the data never reads",
                                100 - 100.0 * (double)s->words_read / (double)s->model->loaded->vocabulary));
    uf_json_append(&list, json_string("code, pointers and counters"));
    return list;
}
