#include "campaign/results.h"

#include "campaign/document.h"
#include "campaign/exposure.h"
#include "campaign/fault_scope.h"
#include "campaign/scan_size.h"
#include "campaign/tally.h"
#include "campaign/worst.h"

size_t uf_results_cell_count(const uf_results_builder *r) {
    return r->faults ? r->scan->grid.cells.count - r->scan->grid.first_struck : r->protection_count;
}

static bool was_asked_for(const uf_results_builder *r, size_t protection) {
    for (size_t i = 0; i < r->protection_count; i++)
        if (r->protections[i] == protection)
            return true;
    return false;
}

static bool takes_samples(const uf_grid *grid) {
    for (size_t i = 0; i < grid->cells.count; i++)
        if (grid->cells.items[i].sampling != UF_RUN_ALL)
            return true;
    return false;
}

static json_t *heading_json(const uf_results_builder *r) {
    const uf_study *s = r->scan->study;

    char harm[UF_HARM_TEXT_SIZE];
    uf_judge_describe(&s->judge, harm);
    json_t *json = json_object();
    uf_json_set(&json, "model", uf_json_string(s->options->model_name));
    uf_json_set(&json, "dtype", json_string(unflip_model_describe(s->model).dtype));
    uf_json_set(&json, "task", json_string(s->task->name));
    uf_json_set(&json, "metric", json_string(s->task->metric));
    uf_json_set(&json, "range",
                json_pack("[oo]", uf_json_number(s->task->least), uf_json_number(s->task->most)));
    uf_json_set(&json, "data",
                uf_json_string(s->options->data_name ? s->options->data_name : s->options->data));
    uf_json_set(&json, "columns", uf_json_string(s->task->columns));
    uf_json_set(&json, "prefix", uf_json_string(s->prefix));
    uf_json_set(&json, "rows", uf_json_count(s->task->rows));
    uf_json_set(&json, "inputs", uf_json_count(s->inputs));
    uf_json_set(&json, "truncated", uf_json_count(s->truncated));
    uf_json_set(&json, "judge", json_string(uf_judge_name(&s->judge)));
    uf_json_set(&json, "tolerance",
                uf_json_number(uf_judge_has_tolerance(&s->judge) ? s->judge.tolerance : NAN));
    uf_json_set(&json, "harm", json_string(harm));
    uf_json_set(&json, "struck", json_boolean(r->faults));
    uf_json_set(&json, "sampled", json_boolean(takes_samples(&r->scan->grid)));
    uf_add_sample_size(r->scan, &json);
    return json;
}

static json_t *metrics_json(const uf_scan *scan, unflip_error *err) {
    uf_metric metrics[UF_MAX_METRICS];
    size_t count;
    if (!uf_task_metrics(scan->study->task, scan->clean.observations, metrics, &count, err))
        return NULL;
    json_t *json = json_object();
    for (size_t i = 0; i < count; i++)
        uf_json_set(&json, metrics[i].name, uf_json_number(metrics[i].value));
    return uf_json_checked(json, err);
}

static bool add_clean_results(uf_results_builder *r, unflip_error *err) {
    json_t *protections = json_object();
    for (size_t i = 0; i < r->protection_count; i++) /* in the order asked for, however they finish */
        uf_json_set(&protections, r->scan->study->protections.items[r->protections[i]].name, json_object());
    uf_json_set(&r->document, "protections", protections);
    uf_json_set(&r->document, "clean", uf_json_number(r->scan->clean_score));
    uf_json_set(&r->document, "settings", json_incref(r->settings));
    uf_json_set(&r->document, "planned_cells", uf_json_count(uf_results_cell_count(r)));
    return uf_add_member(&r->document, "clean_metrics", metrics_json(r->scan, err), err) &&
           uf_add_member(&r->document, "exposure", uf_model_exposure(r->scan, err), err);
}

/* A plan's path may hold bytes that its key does not. NULL if memory is short. */
static json_t *protection_entry(const uf_results_builder *r, size_t protection) {
    json_t *key = uf_json_string(r->scan->study->protections.items[protection].name);
    json_t *entry = json_object_get(json_object_get(r->document, "protections"), json_string_value(key));
    json_decref(key);
    return entry;
}

/* What a protection does without faults. Its cell has just been tallied. */
static bool add_protection(uf_results_builder *r, size_t protection, unflip_error *err) {
    const json_t *cell = r->cells[protection];
    json_int_t harmed = 0;
    for (size_t i = 0; i < r->scan->study->inputs; i++)
        harmed += uf_is_harmful(&r->scan->trial.runs[i], uf_study_harm_limit(r->scan->study));
    json_t *json = json_pack("{sO sO sI sn}", "score", json_object_get(cell, "score"), "false_alarms",
                             json_object_get(cell, "alarms"), "harmed", harmed, "overhead_percent");
    return !json_object_update_new(protection_entry(r, protection), json) || uf_fail_memory(err);
}

static bool add_cell(void *context, size_t number, unflip_error *err) {
    uf_results_builder *r = context;
    uf_scan *scan = r->scan;
    const bool struck = number >= scan->grid.first_struck, keeps = scan->study->options->store != NULL;
    if (number == 0 && !add_clean_results(r, err))
        return false;
    if (struck || was_asked_for(r, number)) {
        json_t **cell = &r->cells[number];
        const uf_run_weights weights = uf_weights_of_cell(scan, number);
        if (!(*cell = uf_tally_cell(scan, number, err)) ||
            !uf_add_member(cell, "id", uf_json_checked(uf_json_count(number), err), err) ||
            (!struck && !add_protection(r, number, err)) ||
            (keeps && !uf_store_run_weights(scan->store, number, &weights, err)) ||
            (keeps && (struck || !r->faults) && !uf_store_put_cell(scan->store, number, *cell, err)))
            return false;
    }
    return struck || !keeps || uf_store_put(scan->store, "heading", r->document, err);
}

bool uf_results_begin(uf_results_builder *r, unflip_error *err) {
    const uf_study *study = r->scan->study;
    r->scan->cell_finished = add_cell;
    r->scan->context = r;
    return (r->cells = UF_NEW(json_t *, r->scan->grid.cells.count, err)) &&
           (r->document = uf_json_checked(heading_json(r), err)) &&
           uf_add_member(&r->document, "fault_model", uf_fault_model_json(study, r->faults, err), err) &&
           uf_add_member(&r->document, "untested", uf_untested_json(study, r->faults, err), err);
}

static bool add_overheads(uf_results_builder *r, unflip_error *err) {
    for (size_t i = 0; i < r->protection_count; i++) {
        double percent;
        if (!uf_study_overhead(r->scan->study, r->protections[i], &percent, err))
            return false;
        if (json_object_set_new(protection_entry(r, r->protections[i]), "overhead_percent",
                                uf_json_number(percent)))
            return uf_fail_memory(err);
    }
    return true;
}

static bool add_cells(uf_results_builder *r, unflip_error *err) {
    const size_t count = uf_results_cell_count(r);
    json_t *cells = uf_json_checked(json_array(), err);
    json_int_t faults = 0;
    bool sampled = false;
    for (size_t i = 0; cells && i < count; i++) {
        const size_t number = r->faults ? r->scan->grid.first_struck + i : r->protections[i];
        const bool scored = r->cells[number] || (uf_report_progress(&r->scan->study->options->progress,
                                                                    "scoring", i, count, err) &&
                                                 add_cell(r, number, err));
        faults += json_integer_value(json_object_get(r->cells[number], "faults"));
        sampled |= json_is_string(json_object_get(r->cells[number], "sampling"));
        uf_add_item(&cells, scored ? json_incref(r->cells[number]) : NULL, err);
    }
    uf_json_set(&r->document, "sampled", json_boolean(sampled));
    uf_json_set(&r->document, "faults", json_integer(faults));
    uf_add_sample_size(r->scan, &r->document);
    return uf_add_member(&r->document, "cells", cells, err);
}

bool uf_results_end(uf_results_builder *r, unflip_error *err) {
    return add_overheads(r, err) && add_cells(r, err) &&
           (!r->scan->study->options->store ||
            uf_add_member(&r->document, "worst", uf_worst_runs(r->scan, err), err));
}

void uf_results_builder_free(uf_results_builder *r) {
    for (size_t i = 0; r->cells && i < r->scan->grid.cells.count; i++)
        json_decref(r->cells[i]);
    free(r->cells);
    json_decref(r->document);
}
