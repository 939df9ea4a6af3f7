#include "campaign/fault_sizes.h"

#include <string.h>

#include "kernels/scalar.h"

enum { LEVELS = 256, RANKING = 0x73697A65 };

typedef struct {
    uf_scan *scan;
    uf_job *probes;
    size_t first_row;
} sizing;

static bool wants_sizes(const uf_scan *scan, const uf_planned_trial *planned) {
    return !planned->settled && uf_cell_ranks_rows(&scan->grid.cells.items[planned->cell]);
}

static bool draw(const sizing *s, const uf_planned_trial *planned, size_t local, uf_strike *strike,
                 unflip_error *err) {
    const size_t input = s->first_row * s->scan->study->task->row_inputs + local;
    const uf_extent extent = uf_stored_extent(s->scan, input);
    return uf_strike_begin(strike, &s->scan->grid.cells.items[planned->cell].faults, planned->trial, input,
                           &extent, err);
}

static uf_tap probe_of(const uf_tap *tap) {
    return (uf_tap){
        .op = tap->op, .head = tap->head, .row = tap->row, .column = tap->column, .beam = tap->beam};
}

static bool place_probes(void *context, size_t local, size_t thread, unflip_error *err) {
    (void)thread;
    const sizing *s = context;
    uf_strike one = {0}, *all = &s->probes[local].strike;
    const uf_planned_trial *last = NULL;
    bool ok = true;
    all->logging = true;
    for (const uf_planned_trial *planned = s->scan->planned.items;
         ok && planned < s->scan->planned.items + s->scan->planned.count; planned++) {
        const uf_faults *faults = &s->scan->grid.cells.items[planned->cell].faults;
        /* Cells that differ in their bit strike the same values, unless a burst then reaches further. */
        if (!wants_sizes(s->scan, planned) ||
            (last && last->trial == planned->trial && all->faults->key == faults->key &&
             faults->model.shape != UF_SHAPE_BURST))
            continue;
        last = planned, all->faults = faults;
        ok = draw(s, planned, local, &one, err);
        for (size_t i = 0; ok && i < one.fixed.count; i++)
            ok = UF_PUSH(&all->fixed, probe_of(&one.fixed.items[i]), err);
    }
    uf_taps_sort(all->fixed.items, all->fixed.count);
    uf_strike_free(&one);
    return ok;
}

/* Half-octaves from 2^-64 up; what is not finite is greatest. */
static uint8_t level_of(double squares) {
    int exponent;
    frexp(squares, &exponent);
    return !isfinite(squares) ? LEVELS - 1
           : squares == 0     ? 0
                              : (uint8_t)UF_MAX(1, UF_MIN(LEVELS - 2, exponent + LEVELS / 2));
}

static uint8_t size_of(const uf_graph *graph, const uf_taps *faults, const uf_taps *found) {
    double squares = 0;
    for (const uf_tap *tap = faults->items; tap < faults->items + faults->count; tap++) {
        const uf_tap key = probe_of(tap), *probe = found->count ? bsearch(&key, found->items, found->count,
                                                                          sizeof key, uf_tap_compare)
                                                                : NULL;
        const uf_type type = uf_facts_of_site(graph, (size_t)tap->op).type;
        const double change =
            probe ? (double)uf_stored_value(type, uf_struck_bits(probe->before, tap->clear, tap->flip)) -
                        uf_stored_value(type, probe->before)
                  : 0;
        squares += change * change;
    }
    return level_of(squares);
}

static bool measure_row(void *context, size_t row, size_t thread, unflip_error *err) {
    (void)thread;
    const sizing *s = context;
    const size_t per_row = s->scan->study->task->row_inputs;
    uf_strike one = {0};
    bool ok = true;
    for (size_t local = row * per_row; local < (row + 1) * per_row; local++) {
        const uf_taps *found = &s->probes[local].strike.log;
        uf_taps_sort(found->items, found->count);
        for (const uf_planned_trial *planned = s->scan->planned.items;
             ok && planned < s->scan->planned.items + s->scan->planned.count; planned++)
            if (wants_sizes(s->scan, planned) && (ok = draw(s, planned, local, &one, err))) {
                const uint8_t level = size_of(s->scan->study->graph, &one.fixed, found);
                planned->marks[s->first_row + row] = UF_MAX(planned->marks[s->first_row + row], level);
            }
    }
    uf_strike_free(&one);
    return ok;
}

static bool measure_chunk(uf_scan *scan, size_t first_row, size_t end_row, unflip_error *err) {
    const uf_study *study = scan->study;
    const size_t count = (end_row - first_row) * study->task->row_inputs,
                 first = first_row * study->task->row_inputs;
    uf_scheduler *scheduler = study->protections.items->scheduler;
    uf_batch *slice = &scan->worker.batch;
    scan->worker.end_row = 0; /* its slice is borrowed */
    if (!uf_batch_fill(slice, study->model->loaded, scheduler, study->task->inputs + first, count, first,
                       study->pool, err))
        return false;
    sizing s = {.scan = scan, .probes = slice->jobs.items, .first_row = first_row};
    return uf_parallel_try(study->pool, count, place_probes, &s, err) &&
           uf_scheduler_run(scheduler, s.probes, count, NULL, err) &&
           uf_parallel_try(study->pool, end_row - first_row, measure_row, &s, err);
}

/* Turns levels into strata. Rows of one level are taken in a shuffled order. */
static void rank(const uf_scan *scan, const uf_planned_trial *planned, const uint32_t *shuffled) {
    const size_t rows = scan->study->task->rows;
    size_t above[LEVELS + 1] = {0};
    for (size_t row = 0; row < rows; row++)
        above[planned->marks[row]]++;
    for (size_t level = LEVELS; level-- > 0;)
        above[level] += above[level + 1];
    for (size_t i = 0; i < rows; i++) {
        uint8_t *mark = &planned->marks[shuffled[i]];
        const size_t place = above[*mark + 1]++;
        for (*mark = 0; uf_rows_up_to(rows, *mark) <= place;)
            ++*mark;
    }
}

bool uf_rank_rows_by_fault_size(uf_scan *scan, unflip_error *err) {
    enum { CHUNK_ROWS = 16 }; /* for each thread; the probes of a large grid take memory */
    const uf_study *study = scan->study;
    const size_t rows = study->task->rows;
    const size_t step = UF_MAX(1, UF_MIN(CHUNK_ROWS * uf_pool_size(study->pool),
                                         uf_batch_capacity(study->model->loaded, study->pool) / 2));
    bool any = false;
    for (size_t i = 0; i < scan->planned.count; i++) {
        memset(scan->planned.items[i].marks, 0, rows);
        any |= wants_sizes(scan, &scan->planned.items[i]);
    }
    uint32_t *shuffled = UF_NEW(uint32_t, rows, err);
    bool ok = shuffled != NULL;
    for (size_t row = 0; ok && any && row < rows; row += step)
        ok = uf_report_progress(&study->options->progress, "sizing faults", row, rows, err) &&
             measure_chunk(scan, row, UF_MIN(rows, row + step), err);
    if (ok)
        uf_shuffle(shuffled, rows, uf_random_at(0, RANKING, 0, 0, 0));
    for (size_t i = 0; ok && i < scan->planned.count; i++)
        if (wants_sizes(scan, &scan->planned.items[i]))
            rank(scan, &scan->planned.items[i], shuffled);
    free(shuffled);
    return ok;
}
