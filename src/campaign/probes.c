#include "campaign/probes.h"

#include <string.h>

#include "campaign/round.h"
#include "campaign/sample_estimate.h"

enum { LEAST_PANEL_ROWS = 16, BIAS_PANELS = 512, PLACING = 0x70616E6C, PROBING = 0x70726F62 };
static const double MOST_BIAS = 0.03;       /* of a panel's score, as a share of the whole set's */
static const double SURE_RISK = 0.5;        /* a probe that moved so far is always followed up */
static const double LEAST_CHANCE = 1 / 64.; /* of following up a probe, in a long panel */
/* A cell tends to stop just when its variance looks small, so intervals allow for more. */
static const double STOPPING_ALLOWANCE = 1.25;

/* Rows that lie side by side in the shuffled order, which is taken as a ring. */
typedef struct {
    size_t first, count;
} panel;

static uint32_t row_of(const uf_scan *scan, panel p, size_t i) {
    return scan->shuffled[(p.first + i) % scan->study->task->rows];
}

static bool score_panel(uf_scan *scan, panel p, const float *observations, double *score, unflip_error *err) {
    const uf_task *task = scan->study->task;
    if (p.count == task->rows)
        return uf_task_score(task, observations, NULL, score, err);
    memset(scan->weights, 0, task->rows * sizeof *scan->weights);
    for (size_t i = 0; i < p.count; i++)
        scan->weights[row_of(scan, p, i)] = 1;
    return uf_task_score(task, observations, scan->weights, score, err);
}

/* A correlation, BLEU or average precision of a few rows is biased. The clean run shows by how much. */
static bool measure_bias(uf_scan *scan, size_t rows, double *bias, unflip_error *err) {
    const size_t all = scan->study->task->rows;
    double sum = 0, score;
    for (size_t i = 0; i < BIAS_PANELS; i++) {
        if (!score_panel(scan, (panel){i * all / BIAS_PANELS, rows}, scan->clean.observations, &score, err))
            return false;
        sum += score;
    }
    *bias = sum == BIAS_PANELS * scan->clean_score ? 0 : fabs(sum / BIAS_PANELS / scan->clean_score - 1);
    return true;
}

bool uf_choose_panels(uf_scan *scan, unflip_error *err) {
    const uf_task *task = scan->study->task;
    scan->panel_rows = task->pass_rate ? 1 : LEAST_PANEL_ROWS;
    for (; !task->pass_rate; scan->panel_rows *= 2) {
        if (!task->separable || 2 * scan->panel_rows > task->rows) {
            scan->panel_rows = task->rows, scan->panel_bias = 0;
            break;
        }
        if (!measure_bias(scan, scan->panel_rows, &scan->panel_bias, err))
            return false;
        if (scan->panel_bias <= MOST_BIAS)
            break;
    }
    return true;
}

/* Looks */

/* All cells look at the same rows, and so share their clean runs. */
typedef struct {
    uint32_t trial;
    panel panel, probe;
    double chance; /* uniform over (0, 1): it is followed up if its probe's rate is higher */
} look;

static look look_at(const uf_scan *scan, const uf_probes *probes, size_t number) {
    const size_t trial = number % probes->most_trials, turn = number / probes->most_trials,
                 rows = scan->study->task->rows;
    uf_random placing = uf_random_at(scan->seed, PLACING, trial, 0, 0),
              probing = uf_random_at(scan->seed, PROBING, trial, turn, 0);
    const size_t first = (uf_random_below(&placing, rows) + turn * scan->panel_rows) % rows,
                 probe = (first + uf_random_below(&probing, scan->panel_rows)) % rows;
    return (look){.trial = (uint32_t)trial,
                  .panel = {first, scan->panel_rows},
                  .probe = {probe, 1},
                  .chance = uf_random_unit(&probing)};
}

/* With this row of scan->trial as the probe. At the least rate, one row's loss counts for its whole panel's.
 */
static double follow_up_rate(const uf_scan *scan, size_t row) {
    return fmin(1,
                fmax(uf_row_risk(scan, row) / SURE_RISK, fmax(1 / (double)scan->panel_rows, LEAST_CHANCE)));
}

static bool is_lost(const uf_scan *scan, size_t row) {
    const size_t per_row = scan->study->task->row_inputs;
    const uf_run *runs = scan->trial.runs + row * per_row;
    return (runs[0].flags | runs[per_row - 1].flags) & (UF_RUN_BAD | UF_RUN_NOT_FINITE);
}

/* Any of the panel's rows might have been the probe, so the mean of their rates is the chance that the panel
 * was run. Its drop over that chance is unbiased, since a panel that was not run counts as none. */
static bool estimate_drop(uf_scan *scan, panel p, double *drop, unflip_error *err) {
    double rates = 0, faulty, clean = scan->clean_score;
    bool all_lost = true; /* the score then owes nothing to which rows they are */
    for (size_t i = 0; i < p.count; i++) {
        rates += follow_up_rate(scan, row_of(scan, p, i));
        all_lost &= is_lost(scan, row_of(scan, p, i));
    }
    if (!score_panel(scan, p, scan->trial.observations, &faulty, err) ||
        (!all_lost && !score_panel(scan, p, scan->clean.observations, &clean, err)))
        return false;
    *drop = (clean - faulty) * (double)p.count / rates;
    return true;
}

/* Rounds */

/* The rows of one look that a round runs: its probe, or the rest of its panel. */
typedef struct {
    uint32_t cell, number; /* of the look */
    look look;
    bool stored;
} request;

typedef struct {
    uf_scan *scan;
    UF_ARRAY(request) requests;
    bool follows_up;
} looking;

static bool holds(const uf_scan *scan, panel p, size_t position) {
    return (position >= p.first ? position - p.first : position + scan->study->task->rows - p.first) <
           p.count;
}

static panel rows_asked(const looking *l, const request *r) {
    return l->follows_up ? r->look.panel : r->look.probe;
}

static bool list_rows(void *context, size_t entry, uf_row_list chunk, uf_work_items *items,
                      unflip_error *err) {
    const looking *l = context;
    const uf_scan *scan = l->scan;
    const request *r = &l->requests.items[entry];
    const panel asked = rows_asked(l, r);
    const size_t first = scan->position[chunk.rows[0]], last = scan->position[chunk.rows[chunk.count - 1]];
    if (r->stored || !(holds(scan, asked, first) || (first <= asked.first && asked.first <= last)))
        return true;
    for (size_t i = 0; i < chunk.count; i++) {
        const size_t position = scan->position[chunk.rows[i]];
        const uf_work_item item = {.cell = r->cell,
                                   .trial = r->look.trial,
                                   .row = chunk.rows[i],
                                   .stratum = l->follows_up ? UF_FOLLOW_UP : UF_PROBE,
                                   .logs_weights = !l->follows_up && r->number == r->look.trial};
        if (holds(scan, asked, position) && l->follows_up != (position == r->look.probe.first) &&
            !UF_PUSH(items, item, err))
            return false;
    }
    return true;
}

static int by_cell_and_trial(const void *a, const void *b) {
    const request *x = a, *y = b;
    const int64_t order[] = {(int64_t)x->cell - y->cell, (int64_t)x->look.trial - y->look.trial,
                             (int64_t)x->number - y->number};
    const int64_t first = order[0] ? order[0] : order[1] ? order[1] : order[2];
    return (first > 0) - (first < 0);
}

static bool run_requests(looking *l, unflip_error *err) {
    uf_scan *scan = l->scan;
    const uf_task *task = scan->study->task;
    uint32_t *rows = UF_NEW(uint32_t, task->rows, err); /* first whether each position is needed */
    if (!rows)
        return false;
    if (l->requests.count)
        qsort(l->requests.items, l->requests.count, sizeof(request), by_cell_and_trial);
    scan->runs_planned = scan->runs_done;
    for (const request *r = l->requests.items; r < l->requests.items + l->requests.count; r++) {
        const panel asked = rows_asked(l, r);
        for (size_t i = 0; !r->stored && i < asked.count; i++)
            rows[(asked.first + i) % task->rows] = true;
        scan->runs_planned += r->stored ? 0 : (asked.count - l->follows_up) * task->row_inputs;
    }
    size_t count = 0;
    for (size_t position = 0; position < task->rows; position++)
        if (rows[position])
            rows[count++] = scan->shuffled[position];
    const uf_round round = {.what = l->follows_up ? "following up" : "probing",
                            .rows = {rows, count},
                            .entries = l->requests.count,
                            .list = list_rows,
                            .context = l};
    const bool ok = uf_run_round(scan, &round, err);
    free(rows);
    return ok;
}

/* A log must hold every fault, so a probe is never taken as done. */
static bool ask_for(looking *l, request r, unflip_error *err) {
    const panel asked = rows_asked(l, &r);
    r.stored = l->follows_up || !l->scan->worker.log;
    for (size_t i = 0; i < asked.count; i++)
        r.stored &= l->scan->trial.present[row_of(l->scan, asked, i)];
    return UF_PUSH(&l->requests, r, err);
}

/* Asks for the probe of each look that the cell wants; or, once those have been run, for the follow-ups. */
static bool ask_for_looks(looking *l, size_t cell, size_t most_rows, unflip_error *err) {
    uf_scan *scan = l->scan;
    uf_probes *probes = scan->progress[cell].probes;
    for (size_t number = probes->drops.count; number < probes->wanted_looks && probes->rows < most_rows;
         number++) {
        const request r = {
            .cell = (uint32_t)cell, .number = (uint32_t)number, .look = look_at(scan, probes, number)};
        if (!uf_scan_read_trial(scan, cell, r.look.trial, err))
            return false;
        const bool asked =
            !l->follows_up || r.look.chance < follow_up_rate(scan, row_of(scan, r.look.probe, 0));
        if ((asked && !ask_for(l, r, err)) || (l->follows_up && !UF_PUSH(&probes->drops, 0, err)))
            return false;
        probes->rows += !l->follows_up ? 0 : asked ? scan->panel_rows : 1;
    }
    return true;
}

static bool run_looks(looking *l, bool follows_up, size_t most_rows, unflip_error *err) {
    l->follows_up = follows_up;
    l->requests.count = 0;
    for (size_t cell = 0; cell < l->scan->grid.cells.count; cell++)
        if (l->scan->progress[cell].probes && !ask_for_looks(l, cell, most_rows, err))
            return false;
    return !l->requests.count || run_requests(l, err);
}

bool uf_take_looks(uf_scan *scan, size_t most_rows, unflip_error *err) {
    looking l = {.scan = scan};
    bool ok = run_looks(&l, false, most_rows, err) && run_looks(&l, true, most_rows, err);
    for (size_t i = 0; ok && i < l.requests.count; i++) {
        const request *r = &l.requests.items[i];
        ok = uf_scan_read_trial(scan, r->cell, r->look.trial, err) &&
             estimate_drop(scan, r->look.panel, &scan->progress[r->cell].probes->drops.items[r->number], err);
    }
    free(l.requests.items);
    return ok;
}

/* Scores */

enum { SIZES = 3, LEAST_OF_A_SIZE = 8, MOST_SIZED_TRIALS = 10000, MOST_SIZED_FAULTS = 1 << 20 };

/* Sizes trials up to `end`, or as many as is quick. That takes a draw and no run. */
static bool size_trials(const uf_grid_cell *cell, uf_probes *probes, size_t end, unflip_error *err) {
    for (size_t faults = 0, count; probes->sizes.count < end && faults < MOST_SIZED_FAULTS; faults += count) {
        double change;
        if (!uf_weights_preview(&cell->faults, probes->sizes.count, &change, &count, err) ||
            !UF_PUSH(&probes->sizes, (uint8_t)((change >= 1) + (change >= 256)), err))
            return false;
    }
    return true;
}

/* Whether a trial is ruinous depends most on the size of its change, which is known for many more trials than
 * were run. So each size counts for its share of those, and chance has little say in how many large ones were
 * met. `scores` gets the moments of as many even draws as would have the same mean and variance. */
static bool weigh_by_size(const uf_scan *scan, const uf_grid_cell *cell, uf_probes *probes,
                          uf_moments *scores, unflip_error *err) {
    const size_t run = probes->drops.count, pool = UF_MIN(probes->most_trials, MOST_SIZED_TRIALS);
    uf_moments of_size[SIZES] = {0};
    if (run >= pool || !size_trials(cell, probes, run, err))
        return run >= pool;
    size_t counts[SIZES] = {0}, group_of[SIZES] = {0}, groups = 1;
    for (size_t trial = 0; trial < run && run <= probes->sizes.count; trial++)
        counts[probes->sizes.items[trial]]++;
    for (size_t size = 1, below = counts[0], left = run - counts[0]; size < SIZES; size++) {
        if (below >= LEAST_OF_A_SIZE && left >= LEAST_OF_A_SIZE && counts[size])
            groups++, below = 0;
        group_of[size] = groups - 1;
        below += counts[size], left -= counts[size];
    }
    if (groups == 1 || !size_trials(cell, probes, pool, err))
        return groups == 1;
    double shares[SIZES] = {0}, mean = 0, variance = 0;
    for (size_t trial = 0; trial < probes->sizes.count; trial++) {
        const size_t group = group_of[probes->sizes.items[trial]];
        shares[group] += 1 / (double)probes->sizes.count;
        if (trial < run)
            uf_moments_add(&of_size[group], scan->clean_score - probes->drops.items[trial]);
    }
    for (size_t group = 0; group < groups; group++)
        mean += shares[group] * of_size[group].mean;
    for (size_t group = 0; group < groups; group++) {
        const uf_moments *m = &of_size[group];
        /* One unseen trial of the group is taken to be like the cell's mean. */
        const double gap = m->mean - mean, count = (double)m->count;
        variance += shares[group] * shares[group] * (m->squares + gap * gap) / count / count +
                    shares[group] * gap * gap / (double)probes->sizes.count;
    }
    *scores = (uf_moments){.count = run, .mean = mean, .squares = variance * (double)run * (double)(run - 1)};
    return true;
}

static uf_interval interval_of(const uf_scan *scan, uf_moments scores) {
    const uf_interval range = uf_range_of(scan->study->task);
    scores.squares *= scan->rows_asked_for ? 1 : STOPPING_ALLOWANCE;
    const uf_interval found =
        uf_score_interval(&(uf_score_evidence){.trials = scores, .range = range, .shared_fault = true});
    const double bias = scan->panel_bias * fabs(scan->clean_score - scores.mean);
    return isnan(found.low)
               ? found
               : (uf_interval){fmax(range.low, found.low - bias), fmin(range.high, found.high + bias)};
}

bool uf_score_looks(uf_scan *scan, size_t cell, uf_cell_score *score, double *reach, unflip_error *err) {
    uf_probes *probes = scan->progress[cell].probes;
    const size_t looks = probes->drops.count, trials = UF_MIN(looks, probes->most_trials);
    uf_moments scores = {0};
    double within = 0;
    for (size_t trial = 0; trial < trials; trial++) {
        uf_moments own = {0};
        for (size_t number = trial; number < looks; number += trials)
            uf_moments_add(&own, scan->clean_score - probes->drops.items[number]);
        uf_moments_add(&scores, own.mean);
        within += own.count > 1 ? own.squares * (double)own.count / (double)(own.count - 1) : 0;
    }
    if (!scan->rows_asked_for && !weigh_by_size(scan, &scan->grid.cells.items[cell], probes, &scores, err))
        return false;
    scores.mean = uf_within(scores.mean, uf_range_of(scan->study->task));
    *score = (uf_cell_score){.mean = scores.mean, .sd = NAN, .interval = interval_of(scan, scores)};
    const uf_moments of_rows = {.count = looks, .mean = scores.mean, .squares = within};
    *reach = uf_interval_reach(looks > trials ? interval_of(scan, of_rows) : score->interval, score->mean);
    return true;
}

void uf_probes_free(uf_probes *probes) {
    if (!probes)
        return;
    free(probes->drops.items);
    free(probes->sizes.items);
    free(probes);
}
