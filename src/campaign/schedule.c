#include "campaign/schedule.h"

#include "campaign/probes.h"
#include "campaign/sampling.h"
#include "campaign/scan_size.h"
#include "campaign/trials.h"

enum { FIRST_WEIGHT_TRIALS = 32, FIRST_ACTIVATION_ROWS = 64 }; /* before a margin is first checked */
static const double LEAST_GROWTH = 1.2, MOST_GROWTH = 4;
/* Of the time that is left. Steps take a part of it, since their time is only an estimate. */
static const double SHARE_OF_WAVES = 0.9, SHARE_OF_A_STEP = 0.7;

/* Cells that sample trials. They grow in steps, by whole trials or by looks. */

static bool is_growing(const uf_scan *scan, size_t cell) {
    return scan->grid.cells.items[cell].sampling == UF_SAMPLE_TRIALS && scan->progress[cell].rows_left;
}

static size_t size_of(const uf_cell_progress *progress) {
    return progress->probes ? progress->probes->drops.count : progress->trials_run;
}

/* The size at which the cell may meet the goal, if it grows by `most_growth` at most. */
static size_t size_for(const uf_scan *scan, size_t cell, double goal, double most_growth) {
    const uf_cell_progress *progress = &scan->progress[cell];
    const size_t size = size_of(progress), trials = scan->grid.cells.items[cell].trials,
                 rows = scan->rows_asked_for;
    if (rows) /* at the cost of its looks so far */
        return size + UF_CEIL_DIV((rows - progress->probes->rows) * size, progress->probes->rows);
    const double excess = progress->reach / uf_target_width(scan, progress->drop, goal);
    const size_t wanted =
        excess > 1 ? (size_t)ceil((double)size * fmin(most_growth, fmax(LEAST_GROWTH, excess))) : size;
    return wanted <= trials                     ? wanted
           : progress->probes && size >= trials ? UF_ROUND_UP(wanted, trials)
                                                : trials;
}

/* A trial's panels do not overlap. */
static bool outgrows_looks(const uf_scan *scan, const uf_probes *probes, size_t looks) {
    return looks > probes->most_trials * (scan->study->task->rows / scan->panel_rows);
}

static double trials_work(const uf_scan *scan, size_t cell, double goal) {
    const uf_probes *probes = scan->progress[cell].probes;
    const size_t size = size_of(&scan->progress[cell]), wanted = size_for(scan, cell, goal, 1e6);
    const double rows = (double)scan->study->task->rows;
    const double added = !probes ? (double)(wanted - size) * rows
                         : outgrows_looks(scan, probes, wanted)
                             ? (double)probes->most_trials * rows
                             : (double)(wanted - size) * (double)probes->rows / (double)size;
    return added * uf_row_work(&scan->grid.cells.items[cell]);
}

static bool grow(uf_scan *scan, size_t cell, double goal) {
    uf_cell_progress *progress = &scan->progress[cell];
    const size_t size = size_of(progress), wanted = size_for(scan, cell, goal, MOST_GROWTH);
    if (progress->probes && outgrows_looks(scan, progress->probes, wanted)) {
        progress->trials_wanted = progress->probes->most_trials;
        uf_probes_free(progress->probes);
        progress->probes = NULL, progress->was_probed = true;
    } else {
        *(progress->probes ? &progress->probes->wanted_looks : &progress->trials_wanted) = wanted;
    }
    return progress->changed = wanted > size;
}

static void settle(uf_scan *scan, size_t number) {
    uf_grid_cell *cell = &scan->grid.cells.items[number];
    const size_t size = size_of(&scan->progress[number]);
    cell->stopped_early = size < cell->trials;
    cell->trials = UF_MIN(cell->trials, size);
    scan->progress[number].rows_left = 0;
}

static bool assess(uf_scan *scan, size_t cell, unflip_error *err) {
    uf_cell_progress *progress = &scan->progress[cell];
    const size_t rows = scan->rows_asked_for;
    bool done = rows ? progress->probes->rows >= rows
                     : !progress->probes && progress->trials_run == scan->grid.cells.items[cell].trials;
    if (!done && !rows) {
        uf_cell_score score;
        if (progress->probes ? !uf_score_looks(scan, cell, &score, &progress->reach, err)
                             : !uf_score_cell(scan, cell, progress->trials_run, NULL, &score, err))
            return false;
        progress->reach = progress->probes ? progress->reach : uf_interval_reach(score.interval, score.mean);
        /* A drop that looks large by chance must not widen its own target. */
        progress->drop =
            fmax(0, fabs(scan->clean_score - score.mean) - (progress->probes ? progress->reach / 2 : 0));
        done = !(progress->reach > uf_target_width(scan, progress->drop, 0));
    }
    if (done)
        settle(scan, cell);
    progress->changed = false;
    return true;
}

/* Runs what the cells want. Trials run first, since the clean run may be among them. */
static bool run_trials_and_looks(uf_scan *scan, unflip_error *err) {
    const size_t rows = scan->rows_asked_for;
    bool ok = uf_run_trials(scan, err) && uf_scan_read_clean(scan, err) &&
              (!scan->takes_looks || ((scan->panel_rows || uf_choose_panels(scan, err)) &&
                                      uf_take_looks(scan, rows ? rows : SIZE_MAX, err)));
    for (size_t c = 0; ok && c < scan->grid.cells.count; c++)
        ok = !scan->progress[c].changed || assess(scan, c, err);
    return ok;
}

static bool want_first_trials(uf_scan *scan, size_t number, unflip_error *err) {
    const uf_grid_cell *cell = &scan->grid.cells.items[number];
    uf_cell_progress *progress = &scan->progress[number];
    const size_t rows = uf_counted_rows(scan);
    if (scan->grid.omits_protected_clean && !cell->struck && cell->protection)
        return true;
    const bool weights = uf_cell_strikes_weights(cell);
    const size_t first =
        UF_MIN(cell->trials, weights ? FIRST_WEIGHT_TRIALS : UF_CEIL_DIV(FIRST_ACTIVATION_ROWS, rows));
    progress->rows_left =
        cell->trials * rows - (progress->last_trial_rows ? rows - progress->last_trial_rows : 0);
    progress->changed = cell->sampling == UF_SAMPLE_TRIALS;
    if (!progress->changed || !weights || !scan->takes_looks) {
        progress->trials_wanted = progress->changed ? first : cell->sampling == UF_RUN_ALL ? cell->trials : 0;
        return true;
    }
    if ((progress->probes = UF_NEW(uf_probes, 1, err)))
        *progress->probes = (uf_probes){.most_trials = cell->trials, .wanted_looks = first};
    return progress->probes != NULL;
}

/* Steps */

static double wave_work(const void *context, double goal) {
    return uf_row_samples_work(context, goal);
}

static double step_work(const void *context, double goal) {
    const uf_scan *scan = context;
    double work = 0;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        work += is_growing(scan, c) ? trials_work(scan, c, goal) : 0;
    return work + fmin(2 * work, (double)scan->study->task->rows) + uf_row_samples_work(scan, goal);
}

typedef struct {
    double seconds, work;
} stopwatch;

static stopwatch start_step(const uf_scan *scan) {
    return (stopwatch){uf_seconds(), scan->work_done};
}

static void end_step(uf_scan *scan, stopwatch start) {
    uf_note_pace(&scan->budget, scan->work_done - start.work, uf_seconds() - start.seconds);
}

static bool next_goal(uf_scan *scan, uf_demand demand, double *goal, unflip_error *err) {
    demand.context = scan;
    return uf_next_goal(&scan->budget, &demand, goal, err) &&
           uf_budget_write(&scan->budget, scan->store, err);
}

/* Cells that sample trials have not begun yet, and are left their part of the time. */
static bool pass_waves(uf_scan *scan, unflip_error *err) {
    size_t waves, sampling_rows = 0, sampling = 0;
    if (!uf_begin_row_samples(scan, &waves, err))
        return false;
    for (size_t c = 0; c < scan->grid.cells.count; c++) {
        sampling_rows += uf_cell_samples_rows(&scan->grid.cells.items[c]);
        sampling += scan->grid.cells.items[c].sampling != UF_RUN_ALL;
    }
    for (size_t wave = 0; wave < waves; wave++) {
        const uf_demand demand = {.work_for = wave_work,
                                  .share = SHARE_OF_WAVES * (double)sampling_rows / (double)sampling};
        const stopwatch start = start_step(scan);
        double goal;
        if (!next_goal(scan, demand, &goal, err) || !uf_run_wave(scan, wave, goal, err))
            return false;
        end_step(scan, start);
    }
    for (size_t c = 0; waves && c < scan->grid.first_struck; c++)
        scan->progress[c].trials_run = 1;
    return true;
}

static bool take_step(uf_scan *scan, bool *taken, unflip_error *err) {
    const stopwatch start = start_step(scan);
    const bool replayed = uf_is_replaying(&scan->budget);
    bool grown = false;
    double goal;
    if (!next_goal(scan, (uf_demand){.work_for = step_work, .share = SHARE_OF_A_STEP}, &goal, err) ||
        !uf_top_up_samples(scan, goal, taken, err))
        return false;
    for (size_t c = 0; c < scan->grid.cells.count; c++)
        grown |= is_growing(scan, c) && grow(scan, c, goal);
    if (grown && !run_trials_and_looks(scan, err))
        return false;
    end_step(scan, start);
    *taken |= grown || replayed;
    if (!*taken)
        uf_take_back_goal(&scan->budget);
    return true;
}

/* A decoder's faults can be counted only once its clean run has shown its steps. */
static bool count_steps_first(uf_scan *scan, unflip_error *err) {
    scan->progress->rows_left = uf_counted_rows(scan), scan->progress->trials_wanted = 1;
    for (size_t c = 1; c < scan->grid.cells.count; c++)
        scan->progress[c].rows_left = 1;
    if (!uf_run_trials(scan, err) || !uf_scan_read_clean(scan, err))
        return false;
    uf_size_by_population(scan);
    return true;
}

bool uf_scan_run(uf_scan *scan, unflip_error *err) {
    bool ok = (scan->store || (scan->store = uf_store_open(NULL, json_true(), err))) &&
              (!uf_population_awaits_steps(scan) || count_steps_first(scan, err));
    for (size_t c = 0; ok && c < scan->grid.cells.count; c++)
        ok = scan->progress[c].trials_run || want_first_trials(scan, c, err);
    ok = ok && pass_waves(scan, err);
    const stopwatch start = start_step(scan);
    ok = ok && run_trials_and_looks(scan, err);
    end_step(scan, start);
    for (bool taken = true; ok && taken;)
        ok = take_step(scan, &taken, err);
    for (size_t c = 0; ok && c < scan->grid.cells.count; c++) /* time has run out for these */
        if (is_growing(scan, c))
            settle(scan, c);
    return ok;
}
