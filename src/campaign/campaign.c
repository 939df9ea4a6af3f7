/* unflip_scan: from options to a document of results. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "campaign/document.h"
#include "campaign/replay.h"
#include "campaign/settings.h"
#include "source_hash.h"

enum { MOST_PROTECTIONS = 32 };

typedef struct {
    uf_study study;
    uf_fault_options parsed;
    const uf_fault_options *faults; /* NULL for none */
    size_t struck[MOST_PROTECTIONS], struck_count;
    bool wants_bounds;
    uf_scan scan;
    uf_output log;
    json_t *settings;
    double started;
} campaign;

static bool name_protections(campaign *c, unflip_error *err) {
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
        c->wants_bounds |= s->options->calibrate && uf_needs_calibration(name);
        if (method != UF_UNGUARDED && !uf_study_name_defence(s, name, err))
            return false;
    }
    return c->struck_count || uf_fail(err, UNFLIP_ERROR_USAGE, "--protect: the list is empty");
}

/* Makes each protection that is not waiting for calibration. */
static bool arm_protections(campaign *c, unflip_error *err) {
    uf_study *s = &c->study;
    const uf_plan *observed = s->observer ? s->observer->plan : NULL;
    for (size_t d = 1; d < s->defences.count; d++) {
        const char *name = s->defences.items[d].name;
        if (s->defences.items[d].protection || (c->wants_bounds && !observed && uf_needs_calibration(name)))
            continue;
        if (!uf_study_arm(s, d,
                          uf_protect(s->model->loaded, name, s->options->guard_sites, observed, s->pool, err),
                          err))
            return false;
    }
    return true;
}

/* All that is quick, so that a mistake in it is refused before calibrating or fitting. */
static bool open_campaign(campaign *c, unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    c->faults = o->faults ? &c->parsed : NULL;
    if (o->cluster && o->cluster->size > 1 && o->faults && o->faults->log)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "--log-faults needs a single process");
    if (!uf_study_open(&c->study, model, o, err) ||
        (o->faults &&
         !uf_fault_options_parse(&c->parsed, o->faults, c->study.graph, c->study.task->mode, err)) ||
        !name_protections(c, err) || !arm_protections(c, err) ||
        !uf_scan_open(&c->scan, &c->study, c->faults, c->struck, c->struck_count, err))
        return false;
    return o->dry_run || (o->cluster && o->cluster->rank) ||
           ((!o->faults || !o->faults->log || uf_output_open(&c->log, o->faults->log, err)) &&
            (c->scan.store = uf_store_lock(o->store, err)));
}

static bool prepare_campaign(campaign *c, unflip_error *err) {
    return uf_study_prepare(&c->study, c->wants_bounds, err) && arm_protections(c, err) &&
           (c->settings = uf_json_checked(uf_settings_json(&c->scan, c->faults), err));
}

/* Ranks must agree in their sources too. A store need not: it is resumed by later builds. */
static bool meet_ranks(const campaign *c, const unflip_cluster *cluster, unflip_error *err) {
    json_t *identity = json_copy(c->settings);
    if (c->settings)
        uf_add_member(&identity, "build", uf_json_checked(json_string(UF_SOURCE_HASH), err), err);
    const bool ok = uf_meet_ranks(cluster, identity, err);
    json_decref(identity);
    return ok;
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

/* Without faults, there is one for each protection. */
static size_t count_cells(const campaign *c) {
    return c->faults ? c->scan.grid.cells.count - c->scan.grid.first_struck : c->struck_count;
}

static json_t *cells_json(campaign *c, unflip_error *err) {
    const uf_grid *grid = &c->scan.grid;
    const size_t count = count_cells(c);
    json_t *cells = uf_json_checked(json_array(), err);
    for (size_t i = 0; cells && i < count; i++) {
        const size_t number = c->faults ? grid->first_struck + i : c->struck[i];
        json_t *cell = uf_report(&c->study.options->progress, "scoring", i, count, err)
                           ? uf_tally_cell(&c->scan, number, err)
                           : NULL;
        if (cell)
            uf_add_member(&cell, "id", uf_json_checked(uf_json_count(number), err), err);
        uf_add_item(&cells, cell, err);
    }
    return cells;
}

static json_t *heading_json(const campaign *c, unflip_error *err) {
    const uf_study *s = &c->study;
    json_t *json = json_object();
    uf_json_set(&json, "model", uf_json_string(s->options->model_name));
    uf_json_set(&json, "task", json_string(s->task->name));
    uf_json_set(&json, "metric", json_string(s->task->metric));
    uf_json_set(&json, "data",
                uf_json_string(s->options->data_name ? s->options->data_name : s->options->data));
    uf_json_set(&json, "columns", uf_json_string(s->task->columns));
    uf_json_set(&json, "prefix", uf_json_string(s->prefix));
    uf_json_set(&json, "rows", uf_json_count(s->task->rows));
    uf_json_set(&json, "inputs", uf_json_count(s->inputs));
    uf_json_set(&json, "truncated", uf_json_count(s->truncated));
    uf_json_set(&json, "struck", json_boolean(c->faults));
    uf_json_set(&json, "sampled", json_boolean(uf_study_samples(s)));
    uf_json_set(&json, "fault_model", uf_fault_model_json(c->faults, s->options->faults));
    uf_json_set(&json, "untested", uf_untested_json(&c->scan, c->faults));
    return uf_json_checked(json, err);
}

static bool add_results(campaign *c, json_t **document, unflip_error *err) {
    const unflip_campaign *o = c->study.options;
    json_t *protections = uf_json_checked(json_object(), err);
    for (size_t i = 0; protections && i < c->struck_count; i++)
        uf_add_member(&protections, c->study.defences.items[c->struck[i]].name,
                      protection_json(c, c->struck[i], err), err);
    return uf_add_member(document, "protections", protections, err) &&
           uf_add_member(document, "clean", uf_json_checked(uf_json_number(c->scan.clean_score), err), err) &&
           uf_add_member(document, "clean_metrics", metrics_json(&c->scan, err), err) &&
           uf_add_member(document, "settings", json_incref(c->settings), err) &&
           uf_add_member(document, "cells", cells_json(c, err), err) &&
           (!o->store || uf_add_member(document, "worst", uf_worst_runs(&c->scan, err), err)) &&
           uf_add_member(document, "seconds", uf_json_checked(json_real(uf_seconds() - c->started), err),
                         err);
}

/* Every build that has had a hand in the file. */
static bool note_build(const campaign *c, unflip_error *err) {
    json_t *builds = uf_store_get(c->scan.store, "builds", err);
    if (!builds)
        return false;
    if (json_is_null(builds))
        builds = json_array();
    json_t *own = json_pack("{ss ss ss}", "version", UNFLIP_VERSION, "source", UF_SOURCE_HASH, "isa",
                            unflip_model_describe(c->study.model).isa);
    if (!json_equal(own, json_array_get(builds, json_array_size(builds) - 1)))
        uf_json_append(&builds, json_incref(own));
    const bool ok = uf_json_checked(builds, err) && uf_store_put(c->scan.store, "builds", builds, err);
    json_decref(own);
    json_decref(builds);
    return ok;
}

static bool begin_store(const campaign *c, unflip_error *err) {
    uf_store *store = c->scan.store;
    json_t *command = uf_json_checked(uf_json_string(c->study.options->command), err);
    const bool ok = command && uf_store_begin(store, c->settings, err) &&
                    uf_store_put(store, "command", command, err) && note_build(c, err) &&
                    uf_store_commit(store, err);
    json_decref(command);
    return ok;
}

static bool run(campaign *c, json_t **document, unflip_error *err) {
    const unflip_campaign *o = c->study.options;
    uf_scan *scan = &c->scan;
    if (!begin_store(c, err))
        return false;
    scan->worker.log = c->log.file;
    if (!uf_scan_run(scan, err) || (c->log.file && !uf_output_commit(&c->log, err)))
        return false;
    scan->worker.log = NULL;
    return add_results(c, document, err) &&
           (!o->store ||
            (uf_store_put(scan->store, "results", *document, err) && uf_store_commit(scan->store, err)));
}

static void close_campaign(campaign *c) {
    json_decref(c->settings);
    uf_output_discard(&c->log);
    uf_scan_close(&c->scan);
    uf_fault_options_free(&c->parsed);
    uf_study_close(&c->study);
}

char *unflip_scan(unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    campaign c = {.started = uf_seconds()};
    json_t *document = NULL;
    char *text = NULL;
    unflip_error unasked;
    err = err ? err : &unasked; /* a rank sends its error to rank 0 */
    if (open_campaign(&c, model, o, err))
        prepare_campaign(&c, err);
    const bool opened = meet_ranks(&c, o->cluster, err);
    if (opened && o->cluster && o->cluster->rank)
        text = uf_serve_rank_0(&c.scan, err) ? uf_copy_text("", 0, err) : NULL;
    else if (opened && (document = heading_json(&c, err)) &&
             (o->dry_run ? uf_add_member(&document, "dry_run", uf_dry_run(&c.scan, count_cells(&c), err), err)
                         : run(&c, &document, err)))
        text = uf_json_dump(document, err);
    uf_dismiss_ranks(o->cluster);
    json_decref(document);
    close_campaign(&c);
    return text;
}

/* `run` gets the cell, the trial and the input. */
static bool find_run(const campaign *c, const char *which, uint32_t run[3], unflip_error *err) {
    const uf_grid *grid = &c->scan.grid;
    uf_words words = {which};
    if (!c->faults)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "--replay: this command injects no faults");
    for (int i = 0; i < 3; i++) {
        const size_t end = i == 0   ? grid->cells.count
                           : i == 1 ? grid->cells.items[*run].trials
                                    : c->study.inputs;
        uint64_t number;
        if (!uf_next_word(&words) || (i == 2 && words.rest))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "--replay: write CELL,TRIAL,INPUT");
        if (!uf_whole_number((const char *[]){"--replay's cell", "--replay's trial", "--replay's input"}[i],
                             words.word, i ? 0 : grid->first_struck, end - 1, &number, err))
            return false;
        run[i] = (uint32_t)number;
    }
    return true;
}

json_t *uf_replay(unflip_model *model, const unflip_campaign *given, const char *which, unflip_error *err) {
    unflip_campaign o = *given;
    campaign c = {0};
    uint32_t run[3];
    o.store = NULL, o.cluster = NULL, o.dry_run = true; /* which opens neither a store nor a log */
    json_t *json =
        open_campaign(&c, model, &o, err) && find_run(&c, which, run, err) && prepare_campaign(&c, err)
            ? uf_show_run(&c.scan, run[0], run[1], run[2], err)
            : NULL;
    close_campaign(&c);
    return json;
}
