#include "campaign/dry_run.h"

#include "campaign/document.h"

enum { STRETCH = 8 }; /* neighbouring trials, which share work as they do in the scan */
static const double SECONDS = 2;

static uint64_t count_trials(const uf_scan *scan) {
    uint64_t count = 0;
    for (size_t c = scan->grid.first_struck; c < scan->grid.cells.count; c++)
        count += scan->grid.cells.items[c].trials;
    return count;
}

static bool add_trial(const uf_scan *scan, uint64_t number, uf_work_unit *unit, unflip_error *err) {
    size_t c = scan->grid.first_struck;
    for (; number >= scan->grid.cells.items[c].trials; c++)
        number -= scan->grid.cells.items[c].trials;
    for (uint32_t row = unit->first_row; row < unit->end_row; row++)
        if (!UF_PUSH(&unit->work,
                     ((uf_work_item){.cell = (uint32_t)c, .trial = (uint32_t)number, .row = row}), err))
            return false;
    return true;
}

/* Seconds for one chunk: its clean runs, and all trials, of which it times an evenly spread few.
 */
static bool time_chunk(uf_scan *scan, uf_work_unit *unit, double *seconds, unflip_error *err) {
    const uint64_t trials = count_trials(scan), stretches = UF_CEIL_DIV(trials, STRETCH);
    uf_bytes pieces = {0};
    bool ok = true;
    for (size_t c = 0; ok && c < scan->grid.first_struck; c++)
        ok = UF_PUSH(&unit->work, ((uf_work_item){.cell = (uint32_t)c, .row = unit->first_row}), err);
    double started = uf_seconds(), timed = 0;
    ok = ok && uf_worker_run(&scan->worker, unit, &pieces, err);
    *seconds = uf_seconds() - started;
    started += *seconds;
    for (uint64_t i = 0; ok && i < stretches && (i < 4 || uf_seconds() < started + SECONDS); i++) {
        const uint64_t first =
            STRETCH *
            (stretches <= 4 ? i : (uint64_t)(fmod(0.5 + 0.6180339887 * (double)i, 1) * (double)stretches));
        const uint64_t end = UF_MIN(trials, first + (*seconds * STRETCH > SECONDS ? 1 : STRETCH));
        unit->work.count = pieces.count = 0;
        for (uint64_t number = first; ok && number < end; number++)
            ok = add_trial(scan, number, unit, err);
        ok = ok && uf_worker_run(&scan->worker, unit, &pieces, err);
        timed += (double)(end - first);
    }
    *seconds += trials ? (uf_seconds() - started) * (double)trials / timed : 0;
    free(pieces.items);
    return ok;
}

json_t *uf_dry_run(uf_scan *scan, size_t cells, unflip_error *err) {
    const uf_study *s = scan->study;
    const size_t first = s->task->rows / 2, per_row = s->task->row_inputs;
    uf_work_unit unit = {.first_row = (uint32_t)first,
                         .end_row = (uint32_t)uf_chunk_end(&scan->worker, first, NULL)};
    double seconds, tokens = 0;
    for (size_t i = unit.first_row * per_row; i < unit.end_row * per_row; i++)
        tokens += s->tokens[i];
    bool ok = time_chunk(scan, &unit, &seconds, err);
    free(unit.work.items);
    if (!ok)
        return NULL;
    json_t *json = json_object();
    uf_json_set(&json, "cells", uf_json_count(cells));
    uf_json_set(&json, "runs", uf_json_count(UF_MAX(count_trials(scan), cells) * s->inputs));
    uf_json_set(&json, "seconds",
                uf_json_number(seconds * uf_study_mean_tokens(s) * (double)s->inputs / tokens));
    uf_json_set(&json, "at_most", json_boolean(s->options->margin > 0));
    return uf_json_checked(json, err);
}
