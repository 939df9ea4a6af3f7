#include "campaign/settings.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/words.h"
#include "campaign/document.h"
#include "fault/list.h"

json_t *uf_hash_json(uint64_t hash) {
    return json_sprintf("%016" PRIx64, hash);
}

/* Options that are at their defaults leave the hash as it is, as stores from before those options have it. */
static uint64_t hash_further_options(uint64_t hash, const uf_fault_model *m) {
    const uint64_t numbers[] = {
        m->per_bit,         m->permanent,      (uint64_t)m->tile_rows, (uint64_t)m->tile_columns,
        (uint64_t)m->lanes, m->custom != NULL, m->custom_sites};
    for (size_t i = 0; i < UF_COUNT(numbers); i++)
        hash = numbers[i] ? uf_mix(uf_mix(hash, i), numbers[i]) : hash;
    return hash;
}

static uint64_t hash_cells(const uf_grid *grid) {
    uint64_t hash = 0;
    for (size_t i = grid->first_struck; i < grid->cells.count; i++) {
        const uf_grid_cell *cell = &grid->cells.items[i];
        const uf_fault_model *m = &cell->faults.model;
        const uf_type type = uf_type_of_products(cell->faults.graph);
        const double numbers[] = {(double)cell->protection,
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
        hash = hash_further_options(hash, m);
    }
    return hash;
}

static uint64_t hash_plan(const uf_plan *plan) {
    uint64_t hash = 2 * (uint64_t)plan->finite + plan->twice;
    for (size_t i = 0; i < uf_count_sites(plan->graph); i++) {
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

static const char *targets_text(const uf_fault_options *o) {
    if (o->targets[UF_TARGET_ACTIVATIONS] + o->targets[UF_TARGET_WEIGHTS] + o->targets[UF_TARGET_CACHE] == 1)
        return UF_TARGET_NAMES[uf_target_of(&o->model)];
    return o->targets[UF_TARGET_CACHE] ? "several" : "both";
}

static json_t *shape_json(const uf_fault_model *m) {
    return json_string(m->custom                 ? "custom"
                       : uf_spans_rows(m->shape) ? uf_name_fault_shape(m).text
                                                 : UF_SHAPE_NAMES[m->shape]);
}

static json_t *steps_json(const unflip_faults *flags) {
    if (flags->steps)
        return uf_json_string(flags->steps);
    return json_string(strcasecmp(flags->phase, "decode") ? "prefill" : "decode");
}

/* The hash of the cells covers most of these. They come before it, so that a refusal names the option. Where
 * count, shape or kind is a list, this has its first value, and each cell its own. */
static void add_fault_options(json_t **json, const uf_fault_options *o, const unflip_faults *flags) {
    const uf_fault_model *m = &o->model;
    uf_json_set(json, "seed", uf_json_count(m->seed));
    if (m->custom)
        uf_json_set(json, "fault_model",
                    json_pack("{so so}", "name", uf_json_string(m->custom->name), "version",
                              uf_json_string(m->custom->version)));
    uf_json_set(json, "target", json_string(targets_text(o)));
    uf_json_set(json, "bits", json_sprintf("%08" PRIx32, m->bits[UF_F32]));
    uf_json_set(json, m->per_bit ? "ber" : "rate", numbers_json(o->rates, o->rate_count));
    uf_json_set(json, "count", uf_json_count(uf_given_count(m)));
    uf_json_set(json, "flips", numbers_json(o->flips, o->flips_count));
    uf_json_set(json, "shape", shape_json(m));
    uf_json_set(json, "kind", uf_json_string(m->custom ? m->custom->name : UF_KIND_NAMES[m->kind]));
    uf_json_set(json, "strike",
                json_string(UF_PHASE_NAMES[m->phase == UF_AT_CACHE ? UF_AT_MEMORY : o->strike]));
    if (o->list ? uf_count_listed(o->list).permanent > 0 : m->permanent)
        uf_json_set(json, "permanent", json_true());
    if (m->steps.end)
        uf_json_set(json, "steps", steps_json(flags));
    uf_json_set(json, "trials", uf_json_count(o->trials));
}

static void add_guard_versions(json_t **json, const uf_study *s) {
    for (size_t i = 0; i < s->protections.count; i++) {
        const unflip_guard *guard = s->protections.items[i].protection->guard.custom;
        if (!guard)
            continue;
        char key[UF_WORD_SIZE];
        snprintf(key, sizeof key, "version of %s", guard->name);
        uf_json_set(json, key, uf_json_string(guard->version));
    }
}

static json_t *protections_json(const uf_study *s) {
    json_t *json = json_array();
    for (const uf_named_protection *d = s->protections.items; d < s->protections.items + s->protections.count;
         d++)
        uf_json_append(
            &json, json_pack("[oo]", uf_json_string(d->name), uf_hash_json(hash_plan(d->protection->plan))));
    return json;
}

/* Other types give the same bits everywhere. So does bf16, except where the hardware multiplies it itself. */
static const char *bf16_arithmetic(const char *isa) {
    return strcmp(isa, "avx512bf16") != 0 && strcmp(isa, "cuda") != 0 ? "portable" : isa;
}

json_t *uf_settings_json(const uf_scan *scan, const uf_fault_options *faults) {
    const uf_study *s = scan->study;
    const unflip_campaign *o = s->options;
    json_t *json = json_object();
    uf_json_set(&json, "model", uf_hash_json(uf_stored_fingerprint(s->model->loaded, UF_STORE_VERSION)));
    uf_json_set(&json, "dtype", json_string(unflip_model_describe(s->model).dtype));
    if (s->parts > 1)
        uf_json_set(&json, "parts", uf_json_count(s->parts));
    uf_json_set(&json, "arithmetic", json_integer(UF_ARITHMETIC + uf_graph_keeps_outliers(s->graph)));
    if (uf_type_of_products(s->graph) == UF_BF16)
        uf_json_set(&json, "isa", json_string(bf16_arithmetic(unflip_model_describe(s->model).isa)));
    uf_json_set(&json, "task", json_string(s->task->name));
    uf_json_set(&json, "mode", json_integer(s->task->mode));
    uf_json_set(&json, "data", uf_hash_json(s->task->hash));
    uf_json_set(&json, "tokens", uf_hash_json(s->tokens_hash));
    uf_json_set(&json, "decoding", uf_hash_json(uf_scheduler_decoding_hash(s->protections.items->scheduler)));
    uf_json_set(&json, "protect", protections_json(s));
    add_guard_versions(&json, s);
    uf_json_set(&json, "margin", json_real(o->margin));
    uf_judge_record(&s->judge, &json);
    uf_json_set(&json, "struck", json_boolean(faults));
    if (faults)
        add_fault_options(&json, faults, o->faults);
    uf_json_set(&json, "faults", uf_hash_json(hash_cells(&scan->grid)));
    return json;
}
