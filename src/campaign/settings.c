#include "campaign/settings.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "fault/list.h"

static json_t *hash_json(uint64_t hash) {
    return json_sprintf("%016" PRIx64, hash);
}

static uint64_t hash_cells(const uf_grid *grid) {
    uint64_t hash = 0;
    for (size_t i = grid->first_struck; i < grid->cells.count; i++) {
        const uf_cell *cell = &grid->cells.items[i];
        const uf_fault_model *m = &cell->faults.model;
        const double numbers[] = {(double)cell->defence,
                                  (double)cell->trials,
                                  m->weights,
                                  m->bits,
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

json_t *uf_settings_json(const uf_scan *scan, const uf_fault_options *faults) {
    const uf_study *s = scan->study;
    const unflip_campaign *o = s->options;
    json_t *protections = json_array();
    for (size_t d = 0; d < s->defences.count; d++)
        uf_json_append(&protections, json_pack("[oo]", uf_json_string(s->defences.items[d].name),
                                               hash_json(hash_plan(s->defences.items[d].protection->plan))));
    return json_pack(
        "{so ss ss si so so so so sI sf sf so}", "model", hash_json(uf_model_fingerprint(s->model->loaded)),
        "dtype", unflip_model_describe(s->model).dtype, "task", s->task->name, "mode", s->task->mode, "data",
        hash_json(s->task->hash), "tokens", hash_json(s->tokens_hash), "protect", protections, "faults",
        hash_json(hash_cells(&scan->grid)), "seed", (json_int_t)(faults ? faults->model.seed : 0), "margin",
        o->margin, "tolerance", o->tolerance > 0 ? o->tolerance : UF_USUAL_TOLERANCE, "decoding",
        hash_json(uf_team_decoding_hash(s->defences.items->team)));
}

static void describe_draws(FILE *text, const uf_fault_options *o, const unflip_faults *flags) {
    const uf_fault_model *m = &o->model;
    const char *effect = m->kind == UF_FLIP ? "flips" : m->kind == UF_STUCK0 ? "holds at 0" : "holds at 1";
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
    if (m->shape == UF_SHAPE_BURST)
        fprintf(text, ". A fault %s %d adjacent bits, starting", effect, m->burst);
    else
        fprintf(text, ". A fault %s %s bit%s", effect, flags->flips ? flags->flips : "1",
                o->flips_count > 1 || m->flips > 1 ? "s" : "");
    fprintf(text, flags->bits ? " among bits %s" : " among all 32", flags->bits);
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
    if (~o->model.bits)
        uf_json_append(&list, json_sprintf("%d of the 32 bits", __builtin_popcount(~o->model.bits)));
    if (o->targets[1] && words)
        uf_json_append(
            &list, json_sprintf("%.0f%% of the word embeddings' rows, which the data never reads",
                                100 - 100.0 * (double)s->words_read / (double)s->model->loaded->vocabulary));
    uf_json_append(&list, json_string("code, pointers and counters"));
    return list;
}
