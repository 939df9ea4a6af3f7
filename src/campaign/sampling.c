#include "campaign/sampling.h"

#include <string.h>

#include "campaign/round.h"

/* A row's mark holds its stratum and these. */
enum { STRATUM = 0x0F, TO_RUN = 0x20, STORED = 0x40, TAKEN = 0x80 };
enum { LEAST_WAVE_ROWS = 96, FIRST_LEVEL_DIGIT = '#', CHOOSING = 0x726F7773, BREAKING_TIES = 0x74696573 };

static const double WAVE_ENDS[UF_WAVES] = {1 / 32., 1 / 12., 1 / 5., 2 / 5., 2 / 3., 7 / 8., 1};
static const double PILOT_ROWS = 2, PILOT_ROWS_UNRANKED = 12; /* of each stratum, in the first wave */
static const double PILOTS_IN_AN_ONLY_WAVE = 4;
/* Shares of the variance that the target allows. Falling short costs clean runs, so a sample aims lower. */
static const double AIM_OF_A_WAVE = 0.9, AIM_OF_A_TOP_UP = 0.85;
static const double MOST_TOP_UP = 6; /* a round divides the variance by no more, since few rows may mislead */

/* The first cell from this one on that has a sample; the number of cells if there is none. */
static size_t next_sample(const uf_scan *scan, size_t cell) {
    while (cell < scan->grid.cells.count && !scan->progress[cell].sample)
        cell++;
    return cell;
}

#define EACH_SAMPLE(scan, c)                                                                                 \
    size_t c = next_sample(scan, 0);                                                                         \
    (c) < (scan)->grid.cells.count;                                                                          \
    (c) = next_sample(scan, (c) + 1)

/* Waves grow, so that most rows are met with good rates. A ranking cannot be scored before it is whole. */
static size_t wave_end(const uf_task *task, size_t wave) {
    const size_t end = UF_MAX((size_t)(WAVE_ENDS[wave] * (double)task->rows), LEAST_WAVE_ROWS * (wave + 1));
    return task->queries || end + LEAST_WAVE_ROWS / 2 > task->rows ? task->rows : end;
}

static uf_row_list rows_of_wave(const uf_scan *scan, size_t wave) {
    const size_t first = wave ? wave_end(scan->study->task, wave - 1) : 0;
    return (uf_row_list){scan->shuffled + first, wave_end(scan->study->task, wave) - first};
}

static size_t wave_of(const uf_scan *scan, size_t row) {
    size_t wave = 0;
    while (wave_end(scan->study->task, wave) <= scan->position[row])
        wave++;
    return wave;
}

/* Uniform over [0, 1), and the same under every protection, so that their samples pair up. */
static double chance_of(const uf_grid_cell *cell, uint64_t purpose, size_t row) {
    return ldexp((double)(uf_mix(uf_mix(cell->faults.model.seed ^ cell->faults.key, purpose), row) >> 11),
                 -53);
}

static bool note_stored_rows(uf_scan *scan, size_t cell, uint8_t *marks, unflip_error *err) {
    if (!uf_scan_read_trial(scan, cell, 0, err))
        return false;
    /* A log must hold every fault, so nothing is taken as done. */
    for (size_t row = 0; row < scan->study->task->rows; row++)
        marks[row] = scan->trial.present[row] && !scan->worker.log ? STORED : 0;
    return true;
}

static bool begin_sample(uf_scan *scan, size_t cell, size_t waves, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    uf_row_sample *sample = scan->progress[cell].sample = uf_alloc(1, sizeof *sample + 2 * rows, err);
    if (!sample)
        return false;
    sample->levels = (uint8_t *)(sample + 1), sample->marks = sample->levels + rows;
    sample->design.waves = waves;
    sample->rows_left_out = rows;
    for (size_t wave = 0; wave < waves; wave++)
        for (int h = 0; h < UF_STRATA; h++)
            sample->design.rows[wave][h] =
                (double)uf_stratum_rows(rows, uf_cell_ranks_rows(&scan->grid.cells.items[cell]), h) *
                (double)rows_of_wave(scan, wave).count / (double)rows;
    return note_stored_rows(scan, cell, sample->marks, err);
}

bool uf_begin_row_samples(uf_scan *scan, size_t *waves, unflip_error *err) {
    *waves = 0;
    for (size_t c = 0; c < scan->grid.cells.count; c++) {
        if (!uf_cell_samples_rows(&scan->grid.cells.items[c]))
            continue;
        *waves = 1 + wave_of(scan, scan->shuffled[scan->study->task->rows - 1]);
        if (!begin_sample(scan, c, *waves, err))
            return false;
    }
    return true;
}

/* Levels */

static void take_levels(uf_scan *scan, uf_row_list rows, const uint8_t *levels, int zero) {
    for (size_t i = 0; i < rows.count; i++)
        for (EACH_SAMPLE(scan, c))
            if (uf_cell_ranks_rows(&scan->grid.cells.items[c])) {
                const uint8_t level = (uint8_t)(*levels++ - zero);
                scan->progress[c].sample->levels[rows.rows[i]] = UF_MIN(level, UF_SIZE_LEVELS - 1);
            }
}

static size_t count_ranked_cells(const uf_scan *scan) {
    size_t count = 0;
    for (EACH_SAMPLE(scan, c))
        count += uf_cell_ranks_rows(&scan->grid.cells.items[c]);
    return count;
}

/* A wave's levels are stored as a character each, so that a resumed scan need not measure them again. */
enum { KEY_SIZE = 32 };
static const char *levels_key(size_t wave, char key[KEY_SIZE]) {
    snprintf(key, KEY_SIZE, "sizes %zu", wave);
    return key;
}

static bool read_levels(uf_scan *scan, size_t wave, bool *found, unflip_error *err) {
    const uf_row_list rows = rows_of_wave(scan, wave);
    json_t *text = uf_store_get(scan->store, levels_key(wave, (char[KEY_SIZE]){0}), err);
    const bool ok = text != NULL;
    if ((*found = json_string_length(text) == rows.count * count_ranked_cells(scan)))
        take_levels(scan, rows, (const uint8_t *)json_string_value(text), FIRST_LEVEL_DIGIT);
    json_decref(text);
    return ok;
}

static bool store_levels(uf_scan *scan, size_t wave, unflip_error *err) {
    const uf_row_list rows = rows_of_wave(scan, wave);
    char *digits = UF_NEW(char, rows.count *count_ranked_cells(scan) + 1, err), *next = digits;
    for (size_t i = 0; digits && i < rows.count; i++)
        for (EACH_SAMPLE(scan, c))
            if (uf_cell_ranks_rows(&scan->grid.cells.items[c]))
                *next++ = (char)(FIRST_LEVEL_DIGIT + scan->progress[c].sample->levels[rows.rows[i]]);
    json_t *text = digits ? uf_json_checked(json_string(digits), err) : NULL;
    const bool ok = text && uf_store_put(scan->store, levels_key(wave, (char[KEY_SIZE]){0}), text, err);
    json_decref(text);
    free(digits);
    return ok;
}

static void count_levels(const uf_scan *scan, uf_row_sample *sample, size_t rows) {
    memset(sample->at_least, 0, sizeof sample->at_least);
    for (size_t i = 0; i < rows; i++)
        sample->at_least[sample->levels[scan->shuffled[i]]]++;
    for (size_t level = UF_SIZE_LEVELS; level-- > 0;)
        sample->at_least[level] += sample->at_least[level + 1];
}

/* By where the row would rank among those of the earlier waves. One that outranks them all is at the top. */
static int stratum_of(const uf_scan *scan, size_t cell, size_t row) {
    const uf_row_sample *sample = scan->progress[cell].sample;
    const uf_grid_cell *own = &scan->grid.cells.items[cell];
    const uint32_t *at_least = &sample->at_least[sample->levels[row]];
    const size_t rows = scan->study->task->rows;
    if (!uf_cell_ranks_rows(own) || !*at_least)
        return 0;
    const double rank = at_least[1] + chance_of(own, BREAKING_TIES, row) * (at_least[0] - at_least[1] + 1);
    int stratum = 0;
    while (stratum < UF_STRATA - 1 &&
           (double)uf_rows_up_to(rows, stratum) <= rank / (sample->at_least[0] + 1) * (double)rows)
        stratum++;
    return stratum;
}

/* Choosing rows */

/* Takes the row into the sample if its rate says so. True if it must then be run. */
static bool take_row(uf_scan *scan, size_t cell, size_t wave, size_t row) {
    uf_row_sample *sample = scan->progress[cell].sample;
    uint8_t *mark = &sample->marks[row];
    if (*mark & TAKEN || chance_of(&scan->grid.cells.items[cell], CHOOSING, row) >=
                             sample->design.rates[wave][*mark & STRATUM])
        return false;
    *mark |= *mark & STORED ? TAKEN : TAKEN | TO_RUN;
    sample->rows_left_out--;
    return *mark & TO_RUN;
}

typedef struct {
    uf_scan *scan;
    size_t wave;
    uint8_t *clean_marks; /* [cells without faults, rows]; NULL once those have been run */
    bool *needed;         /* [rows] */
} pass;

static void choose_rows(pass *p, uf_row_list rows) {
    for (EACH_SAMPLE(p->scan, c)) {
        uf_row_sample *sample = p->scan->progress[c].sample;
        for (size_t i = 0; i < rows.count; i++) {
            const int stratum = stratum_of(p->scan, c, rows.rows[i]);
            sample->marks[rows.rows[i]] |= (uint8_t)stratum;
            sample->design.rows[p->wave][stratum]++;
            p->needed[rows.rows[i]] |= take_row(p->scan, c, p->wave, rows.rows[i]);
        }
    }
}

static void only_take_levels(void *context, uf_row_list chunk, const uint8_t *levels) {
    take_levels(((pass *)context)->scan, chunk, levels, 0);
}

static void choose_by_levels(void *context, uf_row_list chunk, const uint8_t *levels) {
    only_take_levels(context, chunk, levels);
    choose_rows(context, chunk);
}

static bool list_rows(void *context, size_t cell, uf_row_list chunk, uf_work_items *items,
                      unflip_error *err) {
    const pass *p = context;
    const uf_scan *scan = p->scan;
    uf_row_sample *sample = scan->progress[cell].sample;
    uint8_t *marks = sample ? sample->marks
                     : p->clean_marks && cell < scan->grid.first_struck
                         ? p->clean_marks + cell * scan->study->task->rows
                         : NULL;
    for (size_t i = 0; marks && i < chunk.count; i++) {
        const uint32_t row = chunk.rows[i];
        if (!(marks[row] & TO_RUN))
            continue;
        marks[row] &= (uint8_t)~TO_RUN;
        const size_t class = sample ? uf_sample_class(wave_of(scan, row), marks[row] & STRATUM) : 0;
        if (!UF_PUSH(items, ((uf_work_item){.cell = (uint32_t)cell, .row = row, .stratum = (uint16_t) class}),
                     err))
            return false;
    }
    return true;
}

static bool run_needed_rows(pass *p, uf_round round, unflip_error *err) {
    uint32_t *rows = UF_NEW(uint32_t, round.rows.count, err);
    size_t count = 0;
    for (size_t i = 0; rows && i < round.rows.count; i++)
        if (p->needed[round.rows.rows[i]])
            rows[count++] = round.rows.rows[i];
    round.rows = (uf_row_list){rows, count};
    const bool ok = rows && uf_run_round(p->scan, &round, err);
    free(rows);
    return ok;
}

/* Planning */

/* The design with which a sample would reach the goal, or come a step nearer. */
static uf_sample_design plan(const uf_scan *scan, const uf_row_sample *sample, double goal) {
    const uf_sample_estimate *estimate = &sample->estimate;
    uf_sample_design design = sample->design;
    if (design.waves_run < design.waves) {
        const double sure_drop = fmax(0, fabs(estimate->drop) - estimate->half_width / 2);
        const double deviation = uf_target_width(scan, sure_drop, goal) / UF_SAMPLE_CUTOFF;
        uf_allocate_rates(&design, &estimate->effects, AIM_OF_A_WAVE * deviation * deviation);
        return design;
    }
    const double excess = estimate->half_width / uf_target_width(scan, estimate->drop, goal);
    const double variance =
        uf_usual_variance(&design, &estimate->effects) + uf_unseen_variance(&design, &estimate->effects);
    if (!sample->settled && excess > 1)
        uf_allocate_rates(&design, &estimate->effects,
                          variance / fmin(MOST_TOP_UP, excess * excess / AIM_OF_A_TOP_UP));
    return design;
}

double uf_row_samples_work(const uf_scan *scan, double goal) {
    double work = 0, unmet = 0, late = 0;
    for (EACH_SAMPLE(scan, c)) {
        const uf_sample_design *now = &scan->progress[c].sample->design,
                               then = plan(scan, scan->progress[c].sample, goal);
        unmet = 0;
        for (size_t wave = 0; wave < then.waves; wave++)
            for (int h = 0; h < UF_STRATA; h++) {
                const bool run = wave < then.waves_run;
                const double added =
                    then.rows[wave][h] * (then.rates[wave][h] - (run ? now->rates[wave][h] : 0));
                work += added * uf_row_work(&scan->grid.cells.items[c]);
                *(run ? &late : &unmet) += run ? added : then.rows[wave][h];
            }
    }
    const double met = fmax(1, (double)scan->study->task->rows - unmet);
    return work + unmet - met * expm1(-late / met); /* rows that several cells add share a clean run */
}

/* Only the wave's own rates are kept. Earlier waves are topped up at the end, all in one round. */
static void plan_wave(const uf_scan *scan, size_t cell, double goal) {
    uf_row_sample *sample = scan->progress[cell].sample;
    const size_t wave = sample->design.waves_run;
    const double pilot =
        (uf_cell_ranks_rows(&scan->grid.cells.items[cell]) ? PILOT_ROWS : PILOT_ROWS_UNRANKED) *
        (sample->design.waves > 1 ? 1 : PILOTS_IN_AN_ONLY_WAVE);
    const uf_sample_design planned = plan(scan, sample, goal);
    for (int h = 0; h < UF_STRATA; h++) {
        const double rate = fmax(planned.rates[wave][h], wave ? 0 : pilot / fmax(pilot, planned.rows[0][h]));
        sample->design.rates[wave][h] = rate;
        sample->design.rows[wave][h] = 0;
    }
}

static bool assess(uf_scan *scan, size_t cell, unflip_error *err) {
    uf_row_sample *sample = scan->progress[cell].sample;
    const uf_task *task = scan->study->task;
    if (!uf_scan_read_trial(scan, cell, 0, err))
        return false;
    for (size_t row = 0; row < task->rows; row++) /* a resumed store may hold later rounds too */
        if (scan->trial.present[row] && !(sample->marks[row] & TAKEN)) {
            scan->trial.present[row] = false;
            memcpy(scan->trial.observations + row * task->observed,
                   scan->clean.observations + row * task->observed, task->observed * sizeof(float));
        }
    if (!uf_estimate_from_sample(scan, &sample->design, false, &sample->estimate, err))
        return false;
    sample->settled = sample->design.waves_run == sample->design.waves &&
                      (!sample->rows_left_out ||
                       !(sample->estimate.half_width > uf_target_width(scan, sample->estimate.drop, 0)));
    scan->progress[cell].rows_left = !sample->settled;
    return uf_report_progress(&scan->study->options->progress, "sampling",
                              wave_end(task, sample->design.waves_run - 1), task->rows, err);
}

/* Running */

static bool mark_clean_rows(pass *p, uf_row_list rows, unflip_error *err) {
    uf_scan *scan = p->scan;
    for (size_t cell = 0; cell < scan->grid.first_struck; cell++) {
        uint8_t *marks = p->clean_marks + cell * scan->study->task->rows;
        if (!note_stored_rows(scan, cell, marks, err))
            return false;
        for (size_t i = 0; i < rows.count; i++) {
            const bool stored = marks[rows.rows[i]];
            marks[rows.rows[i]] = stored ? 0 : TO_RUN;
            p->needed[rows.rows[i]] |= !stored;
            scan->progress[cell].rows_left -= stored;
        }
    }
    return true;
}

static bool pass_wave(pass *p, unflip_error *err) {
    uf_scan *scan = p->scan;
    const uf_row_list rows = rows_of_wave(scan, p->wave);
    uf_round round = {.what = "sampling",
                      .rows = rows,
                      .context = p,
                      .counts_rows = true,
                      .rows_before = (size_t)(rows.rows - scan->shuffled)};
    bool known;
    if (!read_levels(scan, p->wave, &known, err) || !mark_clean_rows(p, rows, err))
        return false;
    if (!known && !p->wave) { /* the first wave can only be ranked among itself */
        round.take_levels = only_take_levels;
        if (!uf_run_round(scan, &round, err) || !store_levels(scan, 0, err))
            return false;
        known = true;
    }
    for (EACH_SAMPLE(scan, c))
        count_levels(scan, scan->progress[c].sample, p->wave ? round.rows_before : rows.count);
    round.entries = scan->grid.cells.count, round.list = list_rows;
    round.take_levels = known ? NULL : choose_by_levels;
    if (!known)
        return uf_run_round(scan, &round, err) && store_levels(scan, p->wave, err);
    choose_rows(p, rows);
    return run_needed_rows(p, round, err);
}

bool uf_run_wave(uf_scan *scan, size_t wave, double goal, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    for (EACH_SAMPLE(scan, c))
        plan_wave(scan, c, goal);
    pass p = {.scan = scan, .wave = wave};
    bool ok = (p.needed = UF_NEW(bool, rows, err)) &&
              (p.clean_marks = UF_NEW(uint8_t, scan->grid.first_struck * rows, err)) && pass_wave(&p, err) &&
              (wave_end(scan->study->task, wave) < rows ? uf_scan_read_clean_so_far(scan, err)
                                                        : uf_scan_read_clean(scan, err));
    for (EACH_SAMPLE(scan, c)) {
        scan->progress[c].sample->design.waves_run++;
        ok = ok && assess(scan, c, err);
    }
    free(p.needed);
    free(p.clean_marks);
    return ok;
}

static bool top_up(pass *p, size_t cell, double goal) {
    uf_scan *scan = p->scan;
    uf_row_sample *sample = scan->progress[cell].sample;
    const uf_sample_design planned = plan(scan, sample, goal);
    bool raised = false;
    for (size_t wave = 0; wave < planned.waves; wave++)
        for (int h = 0; h < UF_STRATA; h++)
            raised |= planned.rates[wave][h] > sample->design.rates[wave][h];
    sample->design = planned;
    for (size_t wave = 0; raised && wave < planned.waves; wave++) {
        const uf_row_list rows = rows_of_wave(scan, wave);
        for (size_t i = 0; i < rows.count; i++)
            if (take_row(scan, cell, wave, rows.rows[i])) {
                p->needed[rows.rows[i]] = true;
                scan->runs_planned += scan->study->task->row_inputs;
            }
    }
    return raised;
}

bool uf_top_up_samples(uf_scan *scan, double goal, bool *any, unflip_error *err) {
    const size_t rows = scan->study->task->rows;
    pass p = {.scan = scan, .needed = UF_NEW(bool, rows + scan->grid.cells.count, err)};
    if (!p.needed)
        return false;
    bool *grown = p.needed + rows;
    *any = false;
    scan->runs_planned = scan->runs_done;
    for (EACH_SAMPLE(scan, c))
        *any |= grown[c] = top_up(&p, c, goal);
    const uf_round round = {.what = "topping up",
                            .rows = {scan->shuffled, rows},
                            .entries = scan->grid.cells.count,
                            .list = list_rows,
                            .context = &p};
    bool ok = !*any || run_needed_rows(&p, round, err);
    for (EACH_SAMPLE(scan, c))
        ok = ok && (!grown[c] || assess(scan, c, err));
    free(p.needed);
    return ok;
}
