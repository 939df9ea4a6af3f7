#include "campaign/spread.h"

#include <math.h>

#include "campaign/document.h"

/* A long input or a large model is run several times, for some of its sites at a time. */
static const double MOST_RECORDED_VALUES = 16 << 20;

typedef struct {
    size_t values, changed, non_finite, rows, changed_rows;
    double greatest, squared_change, squared_size;
} site_change;

static void compare_row(site_change *change, const uf_recorded_row *clean, const uf_recorded_row *faulty) {
    const size_t first = UF_MAX(clean->first, faulty->first), end = UF_MIN(clean->end, faulty->end);
    size_t changed = 0, non_finite = 0;
    double greatest = change->greatest, squared_change = 0, squared_size = 0;
    for (size_t i = first; i < end; i++) {
        const float before = clean->values.items[i], after = faulty->values.items[i];
        squared_size += isfinite(before) ? (double)before * before : 0;
        if (uf_bits_of(before) == uf_bits_of(after) || (isnan(before) && isnan(after)))
            continue;
        const double moved = fabs((double)after - before);
        changed++;
        non_finite += !isfinite(after);
        squared_change += moved * moved;
        greatest = UF_MAX(greatest, moved);
    }
    change->values += end > first ? end - first : 0;
    change->changed += changed, change->non_finite += non_finite;
    change->greatest = greatest;
    change->squared_change += squared_change, change->squared_size += squared_size;
}

static site_change compare_site(const uf_value *value, uf_recorded_rows clean, uf_recorded_rows faulty,
                                size_t most_rows) {
    const size_t heads = uf_recorded_heads(value), rows = UF_MIN(clean.count, faulty.count) / heads;
    site_change change = {0};
    for (size_t row = 0; row < UF_MIN(rows, most_rows); row++) {
        const site_change before = change;
        for (size_t i = row * heads; i < (row + 1) * heads; i++)
            compare_row(&change, &clean.items[i], &faulty.items[i]);
        change.rows += change.values > before.values;
        change.changed_rows += change.changed > before.changed;
    }
    return change;
}

/* Once a decoder has been fed another token, all its values differ, which says nothing more of the fault. */
static size_t first_other_token(const uf_recording *clean, const uf_recording *faulty) {
    for (size_t i = 0; i < UF_MIN(clean->fed.count, faulty->fed.count); i++)
        if (clean->fed.items[i] != faulty->fed.items[i])
            return i;
    return SIZE_MAX;
}

/* Its own values, or those of its weights. */
static size_t struck_values(const uf_single_run *run, size_t number) {
    const uf_op *op = &run->graph->ops.items[number];
    const uf_taps *log = &run->faulty.strike.log;
    size_t count = 0;
    for (size_t i = uf_taps_seek(log->items, log->count, (int)number, 0, 0);
         i < log->count && (size_t)log->items[i].op == number; i++)
        count += log->items[i].phase != UF_AT_CHECK && log->items[i].phase != UF_AT_SECOND;
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(run->graph, op, slot);
        count += param ? run->struck_weights[op->params[slot]] : 0;
        count += param && param->row_scales ? run->struck_weights[param->scales] : 0;
    }
    return count;
}

static json_t *site_json(const uf_op *op, size_t struck, const site_change *change) {
    const double relative = change->changed ? sqrt(change->squared_change / change->squared_size) : 0;
    json_t *json = json_object();
    uf_json_set(&json, "site", uf_json_string(op->name));
    uf_json_set(&json, "stack", uf_json_string(op->stack));
    uf_json_set(&json, "role", uf_json_string(op->role));
    uf_json_set(&json, "layer", op->layer == UF_NONE ? json_null() : json_integer(op->layer));
    uf_json_set(&json, "struck", uf_json_count(struck));
    uf_json_set(&json, "values", uf_json_count(change->values));
    uf_json_set(&json, "changed", uf_json_count(change->changed));
    uf_json_set(&json, "rows", uf_json_count(change->rows));
    uf_json_set(&json, "changed_rows", uf_json_count(change->changed_rows));
    uf_json_set(&json, "non_finite", uf_json_count(change->non_finite));
    uf_json_set(&json, "max_change", uf_json_number(change->non_finite ? NAN : change->greatest));
    uf_json_set(&json, "relative_change", uf_json_number(relative));
    return json;
}

static bool add_sites(json_t **sites, uf_single_run *run, size_t first, size_t end, size_t *parted_at,
                      unflip_error *err) {
    uf_recording clean = uf_new_recording(run, first, end), faulty = clean;
    bool ok = uf_run_clean(run, &clean, err) && uf_run_faulty(run, &faulty, err);
    if (ok && run->faulty.strike.log.count)
        uf_taps_sort(run->faulty.strike.log.items, run->faulty.strike.log.count);
    *parted_at = first_other_token(&clean, &faulty);
    for (size_t number = first; ok && number < end; number++) {
        const uf_op *op = &clean.graph->ops.items[number];
        const site_change change =
            compare_site(&op->value, uf_rows_recorded(&clean, number), uf_rows_recorded(&faulty, number),
                         op->stepwise ? *parted_at : SIZE_MAX);
        if (change.values)
            ok = uf_add_item(sites, uf_json_checked(site_json(op, struck_values(run, number), &change), err),
                             err);
    }
    uf_recording_free(&clean);
    uf_recording_free(&faulty);
    return ok;
}

static size_t end_of_share(const uf_single_run *run, size_t first) {
    const uf_graph *graph = uf_single_run_graph(run);
    const double keys = (double)UF_MAX(run->extent.tokens, run->extent.fed);
    double values = 0;
    for (size_t end = first; end < graph->ops.count; end++) {
        const uf_op *op = &graph->ops.items[end];
        values += uf_op_rows(op, (double)(op->stepwise ? run->extent.fed : run->extent.tokens)) *
                  uf_op_row_values(op, keys);
        if (end > first && values > MOST_RECORDED_VALUES)
            return end;
    }
    return graph->ops.count;
}

bool uf_add_spread(json_t **document, uf_single_run *run, unflip_error *err) {
    json_t *sites = uf_json_checked(json_array(), err);
    size_t parted_at = SIZE_MAX;
    bool ok = sites != NULL;
    if (ok && run->extent.choice_tokens && (ok = uf_run_faulty(run, NULL, err)))
        run->choice = run->faulty.strike.first.beam;
    for (size_t first = 0, end; ok && first < run->graph->ops.count; first = end) {
        end = end_of_share(run, first);
        ok = add_sites(&sites, run, first, end, &parted_at, err);
    }
    if (!ok) {
        json_decref(sites);
        return false;
    }
    uf_json_set(document, "parted_at", parted_at == SIZE_MAX ? json_null() : uf_json_count(parted_at));
    return uf_add_member(document, "trace", sites, err);
}
