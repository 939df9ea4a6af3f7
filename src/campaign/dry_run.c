#include "campaign/dry_run.h"

#include <string.h>

#include "campaign/clean_runs.h"
#include "campaign/document.h"
#include "runtime/runner.h"

enum { STRETCH = 8 }; /* neighbouring trials, which share work as they do in the scan */
enum { ROUNDING_NOISE_RUNS = 80, USUAL_CALIBRATION_INPUTS = 1000, LONGEST_LIKELY_TEXT = 256 };
static const double SECONDS = 2;
/* In multiply-adds: what a dry run may spend on the scan's own runs; and a token of a model so large that one
 * trial of weight faults may take seconds to undo. */
static const double MOST_TIMED_WORK = 4e11, MOST_TIMED_TOKEN = 4e8;
/* A written token in prompt tokens: in a batch, and alone, where it waits for the weights to be read. */
static const double WRITTEN_TOKEN = 3, LONE_WRITTEN_TOKEN = 30;
static const double LONG_SCAN = 18 * 3600, SLOWEST_MACHINE = 2e9; /* seconds; multiply-adds a second */

/* Counting */

typedef struct {
    double most, likely; /* runs with faults */
} run_counts;

/* As on STS12 with MiniLM, at a margin of 1. A cell without harm needs 3.7 trials for each point of its
 * range. */
static double likely_rows(const uf_scan *scan, const uf_grid_cell *cell) {
    const uf_task *task = scan->study->task;
    const double rows = (double)task->rows, margin = scan->study->options->margin;
    if (cell->sampling == UF_RUN_ALL || !(margin > 0))
        return INFINITY;
    if (!uf_cell_strikes_weights(cell))
        return 40 + 150 / (margin * margin);
    const double trials = fmax(32, 4 * (isinf(task->most) ? 100 : task->most - task->least) / margin);
    return trials * (!scan->takes_looks ? rows : task->pass_rate ? 2 : task->separable ? 6 : rows / 8);
}

static run_counts count_runs(const uf_scan *scan) {
    const uf_task *task = scan->study->task;
    run_counts counts = {0};
    for (size_t c = scan->grid.first_struck; c < scan->grid.cells.count; c++) {
        const uf_grid_cell *cell = &scan->grid.cells.items[c];
        const size_t last = scan->progress[c].last_trial_rows;
        const double rows = scan->rows_asked_for && cell->sampling != UF_RUN_ALL
                                ? (double)scan->rows_asked_for
                                : (double)(cell->trials * task->rows - (last ? task->rows - last : 0));
        counts.most += rows * (double)task->row_inputs;
        counts.likely += fmin(rows, likely_rows(scan, cell)) * (double)task->row_inputs;
    }
    return counts;
}

/* A translation is taken to be as long as its source, and other texts to reach their limit. */
static double written_tokens(const uf_study *s) {
    const uf_generation *g = &s->protections.items->scheduler->generation;
    const double tokens = uf_study_mean_tokens(s);
    const bool translates = uf_graph_entry(s->graph, UNFLIP_WRITE, false) != NULL;
    const double limit =
        g->max_new_tokens ? (double)g->max_new_tokens : (double)g->max_length - (translates ? 0 : tokens);
    return s->task->mode != UNFLIP_WRITE
               ? 0
               : fmax(1, fmin(limit, translates ? tokens : LONGEST_LIKELY_TEXT)) * g->beams;
}

/* An input's work, in tokens of a prompt. */
static double input_tokens(const uf_study *s) {
    return uf_study_mean_tokens(s) + WRITTEN_TOKEN * written_tokens(s);
}

static double preparing_inputs(const uf_study *s, bool calibrates) {
    const size_t limit = s->options->calibrate_limit;
    return (double)s->task->train_count +
           (uf_type_of_products(s->graph) != UF_F32 ? ROUNDING_NOISE_RUNS : 0) +
           (double)(!calibrates ? 0
                    : limit     ? limit
                                : USUAL_CALIBRATION_INPUTS);
}

/* Timing */

/* Seconds for an input of the mean length. */
typedef struct {
    double clean, faulty; /* the first under all the protections */
    double preparing;     /* for the whole scan */
} pace;

static double seconds_for(const uf_scan *scan, pace p, double runs) {
    return p.preparing + p.clean * (double)scan->study->inputs + p.faulty * runs;
}

static pace pace_from_tokens(const uf_scan *scan, bool calibrates, double token_seconds) {
    const uf_study *s = scan->study;
    const double input = token_seconds * input_tokens(s);
    const uf_grid_cell *last = &scan->grid.cells.items[scan->grid.cells.count - 1];
    return (pace){.clean = input * (double)s->protections.count,
                  .faulty = input * (s->options->no_skip ? 1 : uf_row_work(last)),
                  .preparing = input * preparing_inputs(s, calibrates)};
}

/* A text is replaced by a short one, and only one token is written. */
static bool time_a_token(const uf_study *s, double *seconds, unflip_error *err) {
    static const char SHORT_TEXT[] =
        "The first thing to know is how long one short text takes, so that the time of all the others can be "
        "worked out from it, and no one has to wait for them to end before they know what the whole will "
        "cost.";
    const unflip_input *given = &s->task->inputs[s->inputs / 2];
    const unflip_input text = {.text = SHORT_TEXT,
                               .second_text = given->second_text ? "And one more." : NULL};
    const unflip_session_options options = {.max_new_tokens = s->task->mode == UNFLIP_WRITE, .beams = 1};
    uf_scheduler *scheduler =
        uf_scheduler_new(s->model, s->protections.items->protection, s->task->mode, &options, s->pool, err);
    uf_batch batch = {0};
    bool ok = scheduler && uf_batch_fill(&batch, s->model->loaded, scheduler, given->text ? &text : given, 1,
                                         0, s->pool, err);
    *seconds = 0;
    for (int i = 0; ok && i < 2 && *seconds < SECONDS / 2; i++) { /* the first also takes its memory */
        const double started = uf_seconds();
        ok = uf_scheduler_run(scheduler, batch.jobs.items, 1, NULL, err);
        *seconds = uf_seconds() - started;
    }
    *seconds /= ok ? (double)UF_MAX(1, batch.encoded.items->tokens) : 1;
    uf_batch_free(&batch);
    uf_scheduler_free(scheduler);
    return ok;
}

static bool reckon_pace(const uf_scan *scan, bool calibrates, pace *p, unflip_error *err) {
    double seconds;
    if (!time_a_token(scan->study, &seconds, err))
        return false;
    *p = pace_from_tokens(scan, calibrates, seconds);
    return true;
}

bool uf_dry_run_is_timed(const uf_scan *scan, bool calibrates) {
    const uf_study *s = scan->study;
    const double token = uf_work_per_token(s->graph), passes = (double)s->protections.count + 2;
    const double row = input_tokens(s) * (double)s->task->row_inputs + LONE_WRITTEN_TOKEN * written_tokens(s);
    return token <= MOST_TIMED_TOKEN &&
           token * (passes * row + preparing_inputs(s, calibrates) * input_tokens(s)) <= MOST_TIMED_WORK;
}

typedef struct {
    uf_scan *scan;
    const uint32_t *rows;
    size_t row_count;
    uf_work_unit unit;
    uf_bytes pieces;
} timing;

static bool add_trial(timing *t, size_t cell, size_t trial, unflip_error *err) {
    for (size_t i = 0; i < t->row_count; i++)
        if (!UF_PUSH(&t->unit.work,
                     ((uf_work_item){.cell = (uint32_t)cell, .trial = (uint32_t)trial, .row = t->rows[i]}),
                     err))
            return false;
    return true;
}

/* `number` counts through the trials of all the struck cells. */
static bool add_numbered_trial(timing *t, uint64_t number, unflip_error *err) {
    const uf_grid *grid = &t->scan->grid;
    size_t c = grid->first_struck;
    for (; number >= grid->cells.items[c].trials; c++)
        number -= grid->cells.items[c].trials;
    return add_trial(t, c, number, err);
}

static bool run_unit(timing *t, unflip_error *err) {
    const bool ok = uf_worker_run(&t->scan->worker, &t->unit, &t->pieces, err);
    t->unit.work.count = t->pieces.count = 0;
    return ok;
}

/* Seconds for the chunk: its clean runs, and the mean of an evenly spread few of its trials. */
static bool time_chunk(timing *t, pace *p, unflip_error *err) {
    const uf_grid *grid = &t->scan->grid;
    uint64_t trials = 0;
    bool ok = true;
    for (size_t c = 0; c < grid->cells.count; c++) {
        trials += c < grid->first_struck ? 0 : grid->cells.items[c].trials;
        ok = ok && (c >= grid->first_struck || add_trial(t, c, 0, err));
    }
    const uint64_t stretches = UF_CEIL_DIV(trials, STRETCH);
    double started = uf_seconds(), timed = 0;
    ok = ok && run_unit(t, err);
    p->clean = uf_seconds() - started;
    started += p->clean;
    for (uint64_t i = 0; ok && i < stretches && uf_seconds() < started + (i < 4 ? 2 : 1) * SECONDS; i++) {
        const uint64_t first =
            STRETCH *
            (stretches <= 4 ? i : (uint64_t)(fmod(0.5 + 0.6180339887 * (double)i, 1) * (double)stretches));
        const uint64_t end = UF_MIN(trials, first + (p->clean * STRETCH > SECONDS ? 1 : STRETCH));
        for (uint64_t number = first; ok && number < end; number++)
            ok = add_numbered_trial(t, number, err);
        ok = ok && run_unit(t, err);
        timed += (double)(end - first);
    }
    p->faulty = timed > 0 ? (uf_seconds() - started) / timed : 0;
    return ok;
}

static bool time_pace(uf_scan *scan, pace *p, unflip_error *err) {
    const uf_study *s = scan->study;
    const size_t per_row = s->task->row_inputs,
                 chunk = uf_chunk_length(&scan->worker, scan->shuffled, s->task->rows);
    /* Chunks are sized by their prompts alone. */
    const size_t rows = UF_MAX(1, (size_t)((double)chunk * uf_study_mean_tokens(s) / input_tokens(s)));
    timing t = {.scan = scan, .rows = scan->shuffled, .row_count = rows};
    const bool ok = time_chunk(&t, p, err);
    double inputs = 0;
    for (size_t i = 0; i < rows; i++)
        for (size_t k = 0; k < per_row; k++)
            inputs += s->tokens[t.rows[i] * per_row + k];
    inputs /= uf_study_mean_tokens(s);
    p->clean /= inputs, p->faulty /= inputs;
    free(t.unit.work.items);
    free(t.pieces.items);
    return ok;
}

/* Saying it */

/* The least is the clean runs and a first sample, however short the budget. */
static double likely_seconds(const uf_scan *scan, pace p, double runs) {
    const double least = seconds_for(scan, p, 64 * (double)scan->grid.cells.count),
                 all = seconds_for(scan, p, runs);
    return scan->budget.seconds ? fmin(all, fmax(least, scan->budget.seconds)) : all;
}

static const char *advice_for(const uf_scan *scan) {
    const unflip_campaign *o = scan->study->options;
    if (o->time)
        return "Its clean runs and first samples take that long whatever `time` says: use `sample` for fewer "
               "inputs.";
    if (o->margin > 0)
        return "To shorten it, give a wider `margin`, a budget with `time`, fewer inputs with `sample`, or "
               "fewer cells.";
    if (o->runs || o->error)
        return "To shorten it, give fewer `runs`, a wider `error`, fewer inputs with `sample`, or fewer "
               "cells.";
    if (scan->grid.cells.count == scan->grid.first_struck ||
        !uf_cell_is_drawn(&scan->grid.cells.items[scan->grid.first_struck]))
        return "To shorten it, use `sample` for fewer inputs.";
    return "To shorten it, give `margin` 1 to run only a sample, a budget with `time`, fewer inputs with "
           "`sample`, or fewer `trials`.";
}

static bool note_if_long(const uf_scan *scan, double seconds, unflip_error *err) {
    if (seconds < LONG_SCAN || seconds <= scan->budget.seconds)
        return true;
    const double days = seconds / 86400;
    char note[256];
    snprintf(note, sizeof note, UNFLIP_NOTE "this scan will take about %.0f %s. %s",
             days < 2      ? 24 * days
             : days < 1000 ? days
                           : days / 365,
             days < 2      ? "hours"
             : days < 1000 ? "days"
                           : "years",
             advice_for(scan));
    return uf_report_progress(&scan->study->options->progress, note, 0, 0, err);
}

json_t *uf_dry_run(uf_scan *scan, bool calibrates, size_t cells, unflip_error *err) {
    const run_counts runs = count_runs(scan);
    const bool timed = uf_dry_run_is_timed(scan, calibrates),
               samples = scan->worker.revisits_rows && !scan->rows_asked_for;
    pace p = {0};
    if (!(timed ? time_pace(scan, &p, err) : reckon_pace(scan, calibrates, &p, err)))
        return NULL;
    json_t *json = json_object();
    uf_json_set(&json, "cells", uf_json_count(cells));
    uf_json_set(&json, "runs",
                uf_json_count(runs.most > 0 ? (size_t)runs.most : cells * scan->study->inputs));
    uf_json_set(&json, "seconds", uf_json_number(likely_seconds(scan, p, runs.most)));
    uf_json_set(&json, "at_most", json_boolean(samples));
    uf_json_set(&json, "timed", json_boolean(timed));
    if (samples)
        uf_json_set(&json, "likely_seconds", uf_json_number(likely_seconds(scan, p, runs.likely)));
    const double seconds = likely_seconds(scan, p, runs.likely);
    const bool ok = uf_json_checked(json, err) && note_if_long(scan, seconds, err);
    if (!ok)
        json_decref(json);
    return ok ? json : NULL;
}

bool uf_warn_if_long(uf_scan *scan, bool calibrates, unflip_error *err) {
    const unflip_campaign *o = scan->study->options;
    const double ranks = o->cluster ? o->cluster->size : 1;
    double runs = count_runs(scan).likely;
    pace p = pace_from_tokens(scan, calibrates, uf_work_per_token(scan->study->graph) / SLOWEST_MACHINE);
    if (!o->progress.report || (o->cluster && o->cluster->rank) || seconds_for(scan, p, runs) < LONG_SCAN)
        return true;
    uint64_t stored = 0;
    if ((o->store && uf_is_store(o->store) && !uf_store_count_runs(scan->store, &stored, err)) ||
        !reckon_pace(scan, calibrates, &p, err))
        return false;
    p.clean /= ranks, p.faulty /= ranks;
    return note_if_long(scan, likely_seconds(scan, p, fmax(0, runs - (double)stored)), err);
}
