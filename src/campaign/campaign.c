/* One campaign: from options to a document of results. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "campaign/calibration.h"
#include "campaign/document.h"
#include "campaign/dry_run.h"
#include "campaign/dtypes.h"
#include "campaign/migration.h"
#include "campaign/ranks.h"
#include "campaign/replay.h"
#include "campaign/results.h"
#include "campaign/scan_size.h"
#include "campaign/schedule.h"
#include "campaign/settings.h"
#include "campaign/worst.h"
#include "source_hash.h"

enum { MOST_PROTECTIONS = 32 };

typedef struct {
    uf_study study;
    uf_fault_options parsed;
    const uf_fault_options *faults; /* NULL for none */
    size_t struck[MOST_PROTECTIONS], struck_count;
    bool wants_bounds;
    uf_scan scan;
    uf_scan_part part;
    json_t *settings;
    uf_results_builder results;
    double started;
} campaign;

static bool name_protections(campaign *c, unflip_error *err) {
    uf_study *s = &c->study;
    for (uf_words words = {s->options->protect ? s->options->protect : "none"}; uf_next_word(&words);) {
        const int method = uf_choice("", words.word, UF_METHOD_NAMES, NULL);
        const char *name = method < 0 ? words.word : UF_METHOD_NAMES[method];
        for (size_t i = 0; i < c->struck_count; i++)
            if (!strcmp(s->protections.items[c->struck[i]].name, name))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "`protect`: %s is named twice", name);
        if (c->struck_count == MOST_PROTECTIONS)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`protect`: more than %d protections", MOST_PROTECTIONS);
        c->struck[c->struck_count++] = method == UF_UNGUARDED ? 0 : s->protections.count;
        c->wants_bounds |= s->options->calibrate && uf_needs_calibration(name);
        if (method != UF_UNGUARDED && !uf_study_name_protection(s, name, err))
            return false;
    }
    return c->struck_count || uf_fail(err, UNFLIP_ERROR_USAGE, "`protect`: the list is empty");
}

/* Makes each protection that is not waiting for calibration. */
static bool make_protections(campaign *c, unflip_error *err) {
    uf_study *s = &c->study;
    const uf_plan *observed = s->observer ? s->observer->plan : NULL;
    for (size_t d = 1; d < s->protections.count; d++) {
        const char *name = s->protections.items[d].name;
        if (s->protections.items[d].protection ||
            (c->wants_bounds && !observed && uf_needs_calibration(name)))
            continue;
        if (!uf_study_set_protection(
                s, d, uf_campaign_protection(s->model, s->options, name, observed, s->pool, err), err))
            return false;
    }
    return true;
}

/* All that is quick, so that a mistake in it is refused before calibrating or fitting. */
static bool open_campaign(campaign *c, unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    c->faults = o->faults ? &c->parsed : NULL;
    if (o->cluster && o->cluster->size > 1 && o->faults && o->faults->log)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`log` needs a single process");
    if (!uf_study_open(&c->study, model, o, err))
        return false;
    c->study.parts = c->part.count;
    if ((o->faults &&
         !uf_read_fault_options(&c->parsed, o->faults, model->loaded, c->study.task->mode, err)) ||
        !name_protections(c, err) || !make_protections(c, err) ||
        !uf_scan_open(&c->scan, &c->study, c->faults, c->struck, c->struck_count, err) ||
        !uf_size_scan(&c->scan, c->faults, err))
        return false;
    c->scan.budget.started = c->started;
    c->scan.budget.seconds /= (double)UF_MAX(c->part.count, 1);
    if (o->dry_run || (o->cluster && o->cluster->rank))
        return true;
    if (!(c->scan.store = uf_store_lock(o->store, err)))
        return false;
    uf_store_use_part(c->scan.store, c->part.number);
    return true;
}

static bool prepare_campaign(campaign *c, unflip_error *err) {
    if (!uf_study_prepare(&c->study, c->wants_bounds, err) || !make_protections(c, err))
        return false;
    c->settings = uf_settings_json(&c->scan, c->faults);
    uf_add_size_settings(&c->scan, &c->settings);
    return uf_json_checked(c->settings, err);
}

/* A dry run that is reckoned from one short input needs no preparing, which may be slow. */
static bool ready_campaign(campaign *c, unflip_error *err) {
    if (!c->study.options->dry_run)
        return uf_warn_if_long(&c->scan, c->wants_bounds, err) && prepare_campaign(c, err);
    return uf_dry_run_is_timed(&c->scan, c->wants_bounds)
               ? prepare_campaign(c, err)
               : (c->settings = uf_json_checked(json_object(), err)) != NULL;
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

static bool begin_store(campaign *c, unflip_error *err) {
    uf_store *store = c->scan.store;
    json_t *command = uf_json_checked(uf_json_string(c->study.options->command), err);
    const bool ok =
        command && uf_migrate_store(&c->scan, c->settings, &c->results.document, err) &&
        uf_store_begin(store, c->settings, err) && uf_resume_sampling(&c->scan, &c->results.document, err) &&
        uf_store_put(store, "command", command, err) && note_build(c, err) && uf_store_commit(store, err);
    json_decref(command);
    return ok;
}

/* Taking a finished sample's steps again would give the same results, so they come from the store, under this
 * command's names. A log needs the runs, and a longer time adds to them. */
static bool recall_results(campaign *c, bool *recalled, unflip_error *err) {
    uf_scan *scan = &c->scan;
    *recalled = false;
    if (!scan->worker.revisits_rows || c->part.log || !c->study.options->store ||
        !uf_is_store(c->study.options->store) || uf_store_version(scan->store) == UF_FIRST_STORE_VERSION)
        return true;
    json_t *settings = uf_store_get(scan->store, "settings", err);
    json_t *results = settings ? uf_store_get(scan->store, "results", err) : NULL;
    *recalled = json_is_object(results) && !uf_differing_setting(settings, c->settings) &&
                json_integer_value(json_object_get(settings, "runs")) == (json_int_t)c->study.options->runs &&
                scan->budget.seconds <=
                    json_number_value(json_object_get(json_object_get(results, "time"), "budget"));
    bool ok = results != NULL;
    if (*recalled) {
        uf_json_set(&results, "model", json_incref(json_object_get(c->results.document, "model")));
        uf_json_set(&results, "data", json_incref(json_object_get(c->results.document, "data")));
        json_decref(c->results.document);
        ok = (c->results.document = json_incref(uf_json_checked(results, err))) != NULL;
    }
    json_decref(settings);
    json_decref(results);
    return ok;
}

static bool add_times(campaign *c, unflip_error *err) {
    const uf_budget *budget = &c->scan.budget;
    json_t **document = &c->results.document;
    if (budget->seconds)
        uf_json_set(document, "time",
                    json_pack("{sf sf}", "budget", budget->seconds, "spent", uf_budget_spent(budget)));
    uf_json_set(document, "seconds", json_real(uf_seconds() - c->started));
    return uf_json_checked(*document, err) && uf_budget_write(budget, c->scan.store, err);
}

static bool run(campaign *c, unflip_error *err) {
    uf_scan *scan = &c->scan;
    json_t **document = &c->results.document;
    bool recalled;
    if (!recall_results(c, &recalled, err) || (!recalled && !begin_store(c, err)))
        return false;
    if (recalled)
        return uf_add_member(document, "seconds", uf_json_checked(json_real(uf_seconds() - c->started), err),
                             err);
    scan->worker.log = c->part.log;
    if (!uf_scan_run(scan, err))
        return false;
    scan->worker.log = NULL;
    return uf_results_end(&c->results, err) && add_times(c, err) &&
           (!c->study.options->store || uf_store_finish(scan->store, *document, err));
}

/* What rank 0 does, or a single process. */
static char *lead_campaign(campaign *c, unflip_error *err) {
    uf_results_builder *results = &c->results;
    *results = (uf_results_builder){.scan = &c->scan,
                                    .faults = c->faults,
                                    .protections = c->struck,
                                    .protection_count = c->struck_count,
                                    .settings = c->settings};
    const bool ok =
        uf_results_begin(results, err) &&
        (c->study.options->dry_run
             ? uf_add_member(&results->document, "dry_run",
                             uf_dry_run(&c->scan, c->wants_bounds, uf_results_cell_count(results), err), err)
             : run(c, err));
    return ok ? uf_json_dump(results->document, err) : NULL;
}

static void close_campaign(campaign *c) {
    uf_results_builder_free(&c->results);
    json_decref(c->settings);
    uf_scan_close(&c->scan);
    uf_fault_options_free(&c->parsed);
    uf_study_close(&c->study);
}

bool uf_check_campaign(unflip_model *model, const unflip_campaign *given, unflip_error *err) {
    unflip_campaign o = *given;
    campaign c = {0};
    o.dry_run = true; /* which opens no store */
    const bool ok = open_campaign(&c, model, &o, err);
    close_campaign(&c);
    return ok;
}

char *uf_run_campaign(unflip_model *model, const unflip_campaign *o, uf_scan_part part, unflip_error *err) {
    campaign c = {.part = part, .started = uf_seconds()};

    char *text = NULL;
    unflip_error unasked;
    err = err ? err : &unasked; /* a rank sends its error to rank 0 */
    if (open_campaign(&c, model, o, err))
        ready_campaign(&c, err);
    const bool opened = meet_ranks(&c, o->cluster, err);
    if (opened && o->cluster && o->cluster->rank)
        text = uf_serve_rank_0(&c.scan.worker, err) ? uf_copy_text("", 0, err) : NULL;
    else if (opened)
        text = lead_campaign(&c, err);
    uf_dismiss_ranks(o->cluster);

    close_campaign(&c);
    return text;
}

/* `run` gets the cell, the trial and the input. */
static bool find_run(const campaign *c, const char *which, uint32_t run[3], unflip_error *err) {
    const uf_grid *grid = &c->scan.grid;
    uf_words words = {which};
    if (!c->faults)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`replay`: this command injects no faults");
    for (int i = 0; i < 3; i++) {
        const size_t end = i == 0   ? grid->cells.count
                           : i == 1 ? grid->cells.items[*run].trials
                                    : c->study.inputs;
        uint64_t number;
        if (!uf_next_word(&words) || (i == 2 && words.rest))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`replay`: write CELL,TRIAL,INPUT");
        if (!uf_whole_number((const char *[]){"`replay`'s cell", "`replay`'s trial", "`replay`'s input"}[i],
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
