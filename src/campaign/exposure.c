#include "campaign/exposure.h"

#include "campaign/fault_scope.h"

enum { MOST_INPUTS = 1000 };

/* Weights, or the mean over inputs spread through the data. */
static double values_at(const uf_scan *scan, const uf_faults *faults, size_t place) {
    uf_faults one = *faults;
    one.places.items += place, one.places.count = 1;
    if (one.model.weights)
        return (double)uf_weight_values(&one);
    const size_t inputs = scan->study->inputs, count = UF_MIN(inputs, MOST_INPUTS);
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const uf_extent extent = uf_stored_extent(scan, i * inputs / count);
        total += (double)uf_activation_values(&one, &extent);
    }
    return total / (double)count;
}

/* A cached value is counted once for each step, so each count stands for one step's share of the run. */
static double share_of_one_step(const uf_scan *scan) {
    double steps = 0;
    for (size_t i = 0; i < scan->study->inputs; i++) {
        const uf_extent extent = uf_stored_extent(scan, i);
        steps += (double)(extent.fed - UF_MIN(extent.fed, extent.prompt) + 1);
    }
    return (double)scan->study->inputs / steps;
}

static double unread_share(const uf_study *study, const uf_place *place) {
    const uf_table_use *use = place->param == UF_NONE ? NULL : &study->tables.items[place->param];
    return use && use->read ? (double)(use->rows - use->rows_read) / (double)use->rows : 0;
}

typedef struct {
    double values, bits, unread_values, unread_bits;
    double exposure;           /* bits, each times its lifetime */
    double greatest_per_value; /* the exposure of one value, at the place where that is greatest */
} at_risk;

static at_risk measure(const uf_scan *scan, const uf_faults *faults) {
    const uf_study *study = scan->study;
    const double tokens = uf_study_mean_tokens(study);
    const uf_target target = uf_target_of(&faults->model);
    const double stored_lifetime = target == UF_TARGET_CACHE ? share_of_one_step(scan) : 1;
    at_risk sum = {0};
    for (size_t i = 0; i < faults->places.count; i++) {
        const uf_place *place = &faults->places.items[i];
        const double values = values_at(scan, faults, i), unread = round(values * unread_share(study, place));
        const double width = __builtin_popcount(faults->model.bits[place->type]);
        const double lifetime = target == UF_TARGET_ACTIVATIONS
                                    ? uf_site_lifetime(study->graph, place->op, study->task->mode, tokens)
                                    : stored_lifetime;
        sum.values += values;
        sum.bits += values * width;
        sum.unread_values += unread;
        sum.unread_bits += unread * width;
        sum.exposure += values * width * lifetime;
        sum.greatest_per_value = fmax(sum.greatest_per_value, width * lifetime);
    }
    return sum;
}

void uf_set_exposure(const uf_scan *scan, const uf_grid_cell *cell, json_t **json) {
    const bool drawn = uf_cell_is_drawn(cell);
    const at_risk risk = drawn ? measure(scan, &cell->faults) : (at_risk){0};
    const struct {
        const char *key;
        double value;
    } figures[] = {{"values", risk.values},
                   {"bits_at_risk", risk.bits},
                   {"unread_values", risk.unread_values},
                   {"unread_bits", risk.unread_bits},
                   {"lifetime", risk.exposure / risk.bits},
                   {"unevenness", risk.greatest_per_value * risk.values / risk.exposure}};
    for (size_t i = 0; i < UF_COUNT(figures); i++)
        uf_json_set(json, figures[i].key, uf_json_number(drawn ? figures[i].value : NAN));
}

json_t *uf_model_exposure(const uf_scan *scan, unflip_error *err) {
    json_t *json = json_object();
    size_t constant_bytes;
    bool ok = uf_count_constants(scan->study->model->loaded, &constant_bytes, err);
    uf_json_set(&json, "constants", uf_json_number(8 * (double)constant_bytes));
    for (int weights = 0; ok && weights < 2; weights++) {
        uf_faults all;
        if ((ok = uf_every_place(scan->study, weights, &all, err)))
            uf_json_set(&json, UF_TARGET_NAMES[weights], uf_json_number(measure(scan, &all).exposure));
        free(all.places.items);
    }
    if (ok)
        return uf_json_checked(json, err);
    json_decref(json);
    return NULL;
}
