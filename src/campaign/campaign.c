/* unflip_scan: from options to a document of results. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "campaign/settings.h"
#include "source_hash.h"

enum { MOST_PROTECTIONS = 32 };

typedef struct {
    uf_study study;
    uf_fault_options parsed;
    const uf_fault_options *faults; /* NULL for none */
    size_t struck[MOST_PROTECTIONS], struck_count;
    uf_scan scan;
    uf_output log;
    json_t *settings;
    double started;
} campaign;

static bool add_protections(campaign *c, unflip_error *err) {
    uf_study *s = &c->study;
    for (uf_words words = {s->options->protect ? s->options->protect : "none"}; uf_next_word(&words);) {
        const int method = uf_choice("", words.word, UF_METHOD_NAMES, NULL);
        const char *name = method < 0 ? words.word : UF_METHOD_NAMES[method];
        for (size_t i = 0; i < c->struck_count; i++)
            if (!strcmp(s->defences.items[c->struck[i]].name, name))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "--protect: %s is named twice", name);
        if (c->struck_count == MOST_PROTECTIONS)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "--protect: more than %d protections", MOST_PROTECTIONS);
        c->struck[c->struck_count++] = method == UF_UNGUARDED ? 0 : s->defences.count;
        if (method != UF_UNGUARDED &&
            !uf_study_defend(s, name,
                             uf_protect(s->model->loaded, name, s->options->guard_sites,
                                        s->observer ? s->observer->plan : NULL, s->pool, err),
                             err))
            return false;
    }
    return true;
}

static bool check_options(const campaign *c, unflip_error *err) {
    const unflip_campaign *o = c->study.options;
    if (o->cluster && o->cluster->size > 1 && c->faults && o->faults->log)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "--log-faults needs a single process");
    return true;
}

static bool open_campaign(campaign *c, unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    if (!uf_study_open(&c->study, model, o, err) ||
        (o->faults &&
         !uf_fault_options_parse(&c->parsed, o->faults, c->study.graph, c->study.task->mode, err)))
        return false;
    c->faults = o->faults ? &c->parsed : NULL;
    return check_options(c, err) && uf_study_prepare(&c->study, err) && add_protections(c, err) &&
           uf_scan_open(&c->scan, &c->study, c->faults, c->struck, c->struck_count, err);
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

/* Takes the value. A NULL one has set the error already. */
static bool set(json_t **document, const char *key, json_t *value, unflip_error *err) {
    const bool made = value != NULL;
    uf_json_set(document, key, value);
    return made && uf_json_checked(*document, err);
}

static json_t *protection_json(campaign *c, size_t defence, unflip_error *err) {
    double overhead;
    json_t *cell =
        uf_study_overhead(&c->study, defence, &overhead, err) ? uf_tally_cell(&c->scan, defence, err) : NULL;
    if (!cell)
        return NULL;
    json_int_t harmed = 0;
    for (size_t i = 0; i < c->study.inputs; i++)
        harmed += uf_is_harmful(&c->scan.sample.runs[i], c->scan.worker.limit);
    json_t *json = json_pack("{sO sO sI so}", "score", json_object_get(cell, "score"), "false_alarms",
                             json_object_get(cell, "alarms"), "harmed", harmed, "overhead_percent",
                             uf_json_number(overhead));
    json_decref(cell);
    return uf_json_checked(json, err);
}

static json_t *cells_json(campaign *c, unflip_error *err) {
    const uf_grid *grid = &c->scan.grid;
    const size_t count = c->faults ? grid->cells.count - grid->first_struck : c->struck_count;
    json_t *cells = uf_json_checked(json_array(), err);
    for (size_t i = 0; cells && i < count; i++) {
        const size_t number = c->faults ? grid->first_struck + i : c->struck[i];
        json_t *cell = uf_report(&c->study.options->progress, "scoring", i, count, err)
                           ? uf_tally_cell(&c->scan, number, err)
                           : NULL;
        const bool made = cell && set(&cell, "id", json_integer((json_int_t)number), err);
        uf_json_append(&cells, cell);
        if (made)
            uf_json_checked(cells, err);
    }
    return cells;
}

static json_t *heading_json(const campaign *c, unflip_error *err) {
    const uf_study *s = &c->study;
    return uf_json_checked(json_pack("{so ss ss so ss so sI sI sI sb sb so so}", "model",
                                     uf_json_string(s->options->model_name), "task", s->task->name, "metric",
                                     s->task->metric, "data", uf_json_string(s->options->data), "columns",
                                     s->task->columns, "prefix", uf_json_string(s->prefix), "rows",
                                     (json_int_t)s->task->rows, "inputs", (json_int_t)s->inputs, "truncated",
                                     (json_int_t)s->truncated, "struck", c->faults != NULL, "sampled",
                                     s->options->margin > 0 && s->task->separable, "fault_model",
                                     uf_fault_model_json(c->faults, s->options->faults), "untested",
                                     uf_untested_json(&c->scan, c->faults)),
                           err);
}

static bool add_results(campaign *c, json_t **document, unflip_error *err) {
    const unflip_campaign *o = c->study.options;
    json_t *protections = uf_json_checked(json_object(), err);
    for (size_t i = 0; protections && i < c->struck_count; i++)
        set(&protections, c->study.defences.items[c->struck[i]].name, protection_json(c, c->struck[i], err),
            err);
    return set(document, "protections", protections, err) &&
           set(document, "clean", uf_json_checked(uf_json_number(c->scan.clean_score), err), err) &&
           set(document, "clean_metrics", metrics_json(&c->scan, err), err) &&
           set(document, "settings", json_incref(c->settings), err) &&
           set(document, "cells", cells_json(c, err), err) &&
           (!o->store || set(document, "worst", uf_worst_runs(&c->scan, err), err)) &&
           set(document, "seconds", uf_json_checked(json_real(uf_seconds() - c->started), err), err);
}

static bool put(uf_store *store, const char *key, json_t *value, unflip_error *err) {
    bool ok = uf_json_checked(value, err) && uf_store_put(store, key, value, err);
    json_decref(value);
    return ok;
}

static bool run(campaign *c, json_t **document, unflip_error *err) {
    const unflip_campaign *o = c->study.options;
    uf_scan *scan = &c->scan;
    if (!(c->settings = uf_json_checked(uf_settings_json(scan, c->faults), err)) ||
        !(scan->store = uf_store_open(o->store, c->settings, err)) ||
        !put(scan->store, "command", uf_json_string(o->command), err) ||
        !put(scan->store, "build",
             json_pack("{ss ss ss}", "version", UNFLIP_VERSION, "source", UF_SOURCE_HASH, "isa",
                       c->study.graph->kernels->name),
             err) ||
        (c->faults && o->faults->log && !uf_output_open(&c->log, o->faults->log, err)))
        return false;
    scan->worker.log = c->log.file;
    if (!uf_scan_run(scan, err) || (c->log.file && !uf_output_commit(&c->log, err)))
        return false;
    scan->worker.log = NULL;
    return add_results(c, document, err) &&
           (!o->store ||
            (uf_store_put(scan->store, "results", *document, err) && uf_store_commit(scan->store, err)));
}

char *unflip_scan(unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    campaign c = {.started = uf_seconds()};
    json_t *document = NULL;
    char *text = NULL;
    const bool opened = open_campaign(&c, model, o, err);
    if (opened && o->cluster && o->cluster->rank)
        text = uf_serve_rank_0(&c.scan, err) ? uf_copy_text("", 0, err) : NULL;
    else if (opened && (document = heading_json(&c, err)) &&
             (o->dry_run ? set(&document, "dry_run", uf_dry_run(&c.scan, err), err)
                         : run(&c, &document, err)))
        text = uf_json_dump(document, err);
    uf_dismiss_ranks(o->cluster);
    json_decref(document);
    json_decref(c.settings);
    uf_output_discard(&c.log);
    uf_scan_close(&c.scan);
    uf_fault_options_free(&c.parsed);
    uf_study_close(&c.study);
    return text;
}
