#include "campaign/fault_sizes.h"

#include <math.h>

#include "campaign/clean_runs.h"
#include "kernels/scalar.h"

enum { LEAST_EXPONENT = -40 }; /* of a sum of squares */

typedef struct {
    uf_worker *w;
    const uf_work_items *rows;
    UF_ARRAY(const uf_faults *) faults; /* of the cells that are ranked */
    uf_job **readers;                   /* for each input: the run whose taps read the values */
    uint8_t *levels;
} sizing;

static bool draw(const sizing *s, const uf_faults *faults, size_t i, uf_strike *strike, unflip_error *err) {
    const size_t per_row = s->w->study->task->row_inputs, row = s->rows->items[i / per_row].row;
    const uf_job *clean = &s->w->clean.items->items[uf_held_input(s->w, row) + i % per_row];
    return uf_strike_begin(strike, faults, 0, row * per_row + i % per_row, &clean->extent, err);
}

static uf_tap reading_of(const uf_tap *tap) {
    return (uf_tap){
        .op = tap->op, .head = tap->head, .row = tap->row, .column = tap->column, .beam = tap->beam};
}

static bool place_readings(void *context, size_t input, size_t thread, unflip_error *err) {
    (void)thread;
    const sizing *s = context;
    uf_strike one = {0}, *all = &s->readers[input]->strike;
    bool ok = true;
    all->logging = true;
    for (size_t c = 0; ok && c < s->faults.count; c++) {
        const uf_faults *faults = s->faults.items[c];
        if (c && uf_draw_same_values(all->faults, faults)) /* as cells that differ only in their bit do */
            continue;
        all->faults = faults;
        ok = draw(s, faults, input, &one, err);
        for (size_t i = 0; ok && i < one.fixed.count; i++)
            ok = UF_PUSH(&all->fixed, reading_of(&one.fixed.items[i]), err);
    }
    uf_taps_sort(all->fixed.items, all->fixed.count);
    uf_strike_free(&one);
    return ok;
}

static uint8_t level_of(double squares) {
    int exponent;
    frexp(squares, &exponent);
    return !isfinite(squares) ? UF_SIZE_LEVELS - 1
           : squares == 0     ? 0
                              : (uint8_t)UF_MAX(1, UF_MIN(UF_SIZE_LEVELS - 2, exponent - LEAST_EXPONENT));
}

/* A fault's values usually lie side by side, so the reading after `last` is tried first. */
static const uf_tap *find_reading(const uf_taps *found, const uf_tap *tap, const uf_tap *last) {
    const uf_tap key = reading_of(tap);
    if (last && last + 1 < found->items + found->count && !uf_tap_compare(last + 1, &key))
        return last + 1;
    return found->count ? bsearch(&key, found->items, found->count, sizeof key, uf_tap_compare) : NULL;
}

static uint8_t size_of(const uf_graph *graph, const uf_taps *faults, const uf_taps *found) {
    const uf_tap *reading = NULL;
    double squares = 0;
    for (const uf_tap *tap = faults->items; tap < faults->items + faults->count; tap++) {
        if (!(reading = find_reading(found, tap, reading)))
            continue;
        const uf_type type = graph->ops.items[tap->op].value.type;
        const double change =
            (double)uf_stored_value(type, uf_struck_bits(reading->before, tap->clear, tap->flip)) -
            uf_stored_value(type, reading->before);
        squares += change * change;
    }
    return level_of(squares);
}

static bool measure_row(void *context, size_t row, size_t thread, unflip_error *err) {
    (void)thread;
    const sizing *s = context;
    const size_t per_row = s->w->study->task->row_inputs;
    uint8_t *levels = s->levels + row * s->faults.count;
    uf_strike one = {0};
    bool ok = true;
    for (size_t input = row * per_row; input < (row + 1) * per_row; input++) {
        uf_strike *readings = &s->readers[input]->strike;
        uf_taps_sort(readings->log.items, readings->log.count);
        for (size_t c = 0; ok && c < s->faults.count && (ok = draw(s, s->faults.items[c], input, &one, err));
             c++) {
            const uint8_t level = size_of(s->w->study->graph, &one.fixed, &readings->log);
            levels[c] = UF_MAX(levels[c], level);
        }
        uf_strike_begin(readings, NULL, 0, 0, NULL, NULL); /* they are no faults of the clean run's */
        readings->logging = false;
    }
    uf_strike_free(&one);
    return ok;
}

/* An encoder's clean run reads the values itself. */
static bool read_in_clean_runs(sizing *s, size_t count, unflip_error *err) {
    const size_t per_row = s->w->study->task->row_inputs;
    for (size_t i = 0; i < count; i++)
        s->readers[i] =
            uf_ready_clean_job(s->w, 0, uf_held_input(s->w, s->rows->items[i / per_row].row) + i % per_row);
    return uf_parallel_try(s->w->study->pool, count, place_readings, s, err) &&
           uf_run_clean_jobs(s->w, s->rows, 0, err);
}

/* A decoder's faults are drawn over the steps of its clean run, which must therefore come first. */
static bool read_after_clean_runs(sizing *s, size_t count, unflip_error *err) {
    uf_worker *w = s->w;
    const size_t per_row = w->study->task->row_inputs;
    uf_scheduler *scheduler = w->study->protections.items->scheduler;
    const uf_job *clean = uf_run_clean_jobs(w, s->rows, 0, err);
    if (!clean || !UF_EXTEND(&w->jobs, count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        const uf_job *own = &clean[uf_held_input(w, s->rows->items[i / per_row].row) + i % per_row];
        uf_job_reset(scheduler, s->readers[i] = &w->jobs.items[i], own->input);
        s->readers[i]->clean = own->keep ? own : NULL;
    }
    return uf_parallel_try(w->study->pool, count, place_readings, s, err) &&
           uf_scheduler_run(scheduler, w->jobs.items, count, NULL, err);
}

bool uf_measure_faults(uf_worker *w, const uf_work_items *rows, uf_bytes *levels, unflip_error *err) {
    const size_t count = rows->count * w->study->task->row_inputs;
    sizing s = {.w = w, .rows = rows};
    bool ok = true;
    for (size_t c = 0; ok && c < w->grid->cells.count; c++)
        ok = !uf_cell_ranks_rows(&w->grid->cells.items[c]) ||
             UF_PUSH(&s.faults, &w->grid->cells.items[c].faults, err);
    ok = ok && (s.readers = UF_NEW(uf_job *, count, err)) &&
         (s.levels = UF_NEW(uint8_t, rows->count * s.faults.count, err)) &&
         (uf_graph_entry(w->study->graph, w->study->task->mode, true) ? read_after_clean_runs(&s, count, err)
                                                                      : read_in_clean_runs(&s, count, err)) &&
         uf_parallel_try(w->study->pool, rows->count, measure_row, &s, err) &&
         uf_append(levels, s.levels, rows->count * s.faults.count, err);
    free(s.faults.items);
    free(s.readers);
    free(s.levels);
    return ok;
}
