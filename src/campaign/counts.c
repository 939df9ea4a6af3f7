#include "campaign/counts.h"

#include "fault/faults.h"

void uf_count_run(uf_counts *c, const uf_run *run, uint32_t weight_bit, double weight, double limit) {
    const uf_outcome outcome = uf_outcome_of(run, limit);
    const uint32_t bit = run->bit != UF_NO_BIT ? run->bit : weight_bit;
    const bool silent = outcome == UF_SILENT, silent_non_finite = silent && run->flags & UF_RUN_NOT_FINITE;
    c->runs++;
    c->silent_non_finite += silent_non_finite;
    c->faults += run->faults, c->guard_faults += run->guard_faults, c->missed += run->missed;
    c->alarms += !!(run->flags & UF_RUN_ALARM), c->non_finite += !!(run->flags & UF_RUN_NOT_FINITE);
    c->outcomes[outcome]++;
    uf_share *shares[] = {&c->all, NULL};
    for (uf_bit_field field = 0; bit < UF_TYPES * UF_WORD_BITS && field < UF_FIELDS; field++)
        if (uf_field_mask(bit / UF_WORD_BITS, field) >> bit % UF_WORD_BITS & 1)
            shares[1] = &c->fields[field];
    for (size_t i = 0; outcome != UF_NOT_LANDED && i < UF_COUNT(shares) && shares[i]; i++) {
        shares[i]->runs += weight;
        shares[i]->silent += silent ? weight : 0;
        shares[i]->silent_non_finite += silent_non_finite ? weight : 0;
    }
}

enum { KEY_SIZE = 32 };
static const char *weights_key(size_t cell, char key[KEY_SIZE]) {
    snprintf(key, KEY_SIZE, "weights %zu", cell);
    return key;
}

bool uf_store_run_weights(uf_store *store, size_t cell, const uf_run_weights *weights, unflip_error *err) {
    if (!weights->count)
        return true;
    json_t *json = json_array();
    for (size_t i = 0; i < weights->count; i++)
        uf_json_append(&json, json_real(weights->of_stratum[i]));
    const bool ok =
        uf_json_checked(json, err) && uf_store_put(store, weights_key(cell, (char[KEY_SIZE]){0}), json, err);
    json_decref(json);
    return ok;
}

bool uf_read_run_weights(uf_store *store, size_t cell, uf_run_weights *weights, unflip_error *err) {
    json_t *json = uf_store_get(store, weights_key(cell, (char[KEY_SIZE]){0}), err);
    const bool ok = json != NULL;
    weights->count = UF_MIN(json_array_size(json), UF_SAMPLE_CLASSES);
    for (size_t i = 0; i < weights->count; i++)
        weights->of_stratum[i] = json_number_value(json_array_get(json, i));
    json_decref(json);
    return ok;
}
