#include "campaign/round.h"

#include <pthread.h>
#include <string.h>

#include "campaign/ranks.h"

enum { FIRST_UNIT_RUNS = 8, MOST_UNIT_RUNS = 4096 }; /* for each thread */
static const double UNIT_SECONDS = 1.5, COMMIT_SECONDS = 1;

typedef struct {
    uf_scan *scan;
    const char *what;
    pthread_mutex_t lock; /* over the rest, and the store */
    size_t first_row, end_row, next_trial;
    const bool *needed; /* by some trial, for each row */
    bool failed;
    bool unwritable; /* SQLite has rolled back, and later pieces would go in outside any transaction */
    unflip_error error;
} round_state;

static bool fill_unit(round_state *r, uf_work_unit *unit, unflip_error *err) {
    const uf_scan *scan = r->scan;
    const uf_task *task = scan->study->task;
    unit->work.count = 0;
    while (!unit->work.count && r->first_row < task->rows) {
        unit->first_row = (uint32_t)r->first_row, unit->end_row = (uint32_t)r->end_row;
        for (; r->next_trial < scan->planned.count &&
               (double)(unit->work.count * task->row_inputs) < scan->unit_runs;
             r->next_trial++) {
            const uf_planned_trial *planned = &scan->planned.items[r->next_trial];
            for (uint32_t row = unit->first_row; row < unit->end_row; row++)
                if (planned->marks[row] & UF_TO_RUN &&
                    !UF_PUSH(&unit->work,
                             ((uf_work_item){.cell = planned->cell,
                                             .trial = planned->trial,
                                             .row = row,
                                             .stratum = planned->marks[row] & ~UF_TO_RUN}),
                             err))
                    return false;
        }
        if (r->next_trial == scan->planned.count) {
            r->next_trial = 0;
            r->first_row = r->end_row;
            r->end_row = uf_chunk_end(&scan->worker, r->first_row, r->needed);
        }
    }
    return true;
}

static void fail(round_state *r, const unflip_error *error) {
    pthread_mutex_lock(&r->lock);
    if (!r->failed)
        r->error = *error;
    r->failed = true;
    pthread_mutex_unlock(&r->lock);
}

static bool next_unit(round_state *r, uf_work_unit *unit) {
    pthread_mutex_lock(&r->lock);
    r->failed = r->failed || !fill_unit(r, unit, &r->error);
    const bool found = !r->failed && unit->work.count;
    pthread_mutex_unlock(&r->lock);
    return found;
}

static bool store_pieces(uf_scan *scan, const uf_bytes *pieces, unflip_error *err) {
    uf_run_piece piece;
    for (size_t offset = 0; uf_next_piece(pieces, &offset, &piece);) {
        if (!uf_store_add(scan->store, &piece, err))
            return false;
        scan->runs_done += piece.header.runs;
        if (!uf_cell_samples_rows(
                &scan->grid.cells.items[piece.header.cell])) /* a sample ends when it settles */
            scan->progress[piece.header.cell].rows_left -= piece.header.rows;
    }
    if (uf_seconds() < scan->committed + COMMIT_SECONDS)
        return true;
    scan->committed = uf_seconds();
    return uf_store_commit(scan->store, err);
}

/* Runs are kept even once the round has failed, so that a resumed scan need not repeat them. */
static void deliver(round_state *r, const uf_bytes *pieces) {
    pthread_mutex_lock(&r->lock);
    r->unwritable = r->unwritable || !store_pieces(r->scan, pieces, &r->error);
    r->failed |= r->unwritable;
    pthread_mutex_unlock(&r->lock);
}

/* Sizes the next work units by how long this one took. Results do not depend on it. */
static bool pace(round_state *r, const uf_work_unit *unit, double seconds, unflip_error *err) {
    uf_scan *scan = r->scan;
    const double runs = (double)(unit->work.count * scan->study->task->row_inputs);
    pthread_mutex_lock(&r->lock);
    if (runs >= scan->unit_runs || seconds > UNIT_SECONDS)
        scan->unit_runs = fmin(runs * fmin(4, UNIT_SECONDS / seconds),
                               MOST_UNIT_RUNS * (double)uf_pool_size(scan->study->pool));
    const uint64_t done = scan->runs_done;
    pthread_mutex_unlock(&r->lock);
    return uf_report_progress(&scan->study->options->progress, r->what, done, scan->runs_planned, err);
}

static bool send_unit(round_state *r, int rank, uf_work_unit *unit) {
    const unflip_cluster *cluster = r->scan->study->options->cluster;
    unflip_error error;
    if (!next_unit(r, unit))
        return false;
    if (uf_send_unit(cluster, rank, unit, &error))
        return true;
    fail(r, &error);
    return false;
}

static void *feed_ranks(void *context) {
    round_state *r = context;
    const unflip_cluster *cluster = r->scan->study->options->cluster;
    uf_work_unit unit = {0};
    int busy = 0;
    while (busy + 1 < cluster->size && send_unit(r, busy + 1, &unit))
        busy++;
    while (busy) {
        int rank;
        uf_bytes pieces;
        unflip_error error;
        char *reply = uf_receive_reply(cluster, &rank, &pieces, &error);
        if (!reply)
            fail(r, &error);
        if (!rank)
            break;
        busy -= !send_unit(r, rank, &unit);
        if (reply)
            deliver(r, &pieces);
        free(reply);
    }
    free(unit.work.items);
    return NULL;
}

/* Cells are scored against the clean run, so none is announced before cell 0. A failure here may be the
 * store's, so nothing more is written after it. */
static void announce_finished_cells(round_state *r) {
    uf_scan *scan = r->scan;
    for (size_t cell = 0; scan->cell_finished && cell < scan->grid.cells.count; cell++) {
        pthread_mutex_lock(&r->lock);
        const bool due = !r->failed && !scan->progress[cell].rows_left && !scan->progress[cell].announced &&
                         (!cell || scan->progress->announced);
        if (due) {
            scan->progress[cell].announced = true;
            r->unwritable = (!cell && !uf_scan_read_clean(scan, &r->error)) ||
                            !scan->cell_finished(scan->context, cell, &r->error);
            r->failed = r->unwritable;
        }
        const uint64_t done = scan->runs_done;
        pthread_mutex_unlock(&r->lock);
        unflip_error error;
        if (due &&
            !uf_report_progress(&scan->study->options->progress, r->what, done, scan->runs_planned, &error))
            fail(r, &error);
    }
}

static void work_here(round_state *r) {
    uf_work_unit unit = {0};
    uf_bytes pieces = {0};
    unflip_error error;
    while (next_unit(r, &unit)) {
        const double started = uf_seconds();
        pieces.count = 0;
        const bool done = uf_worker_run(&r->scan->worker, &unit, &pieces, &error);
        if (done)
            deliver(r, &pieces);
        if (!done || !pace(r, &unit, uf_seconds() - started, &error))
            fail(r, &error);
        announce_finished_cells(r);
    }
    free(unit.work.items);
    free(pieces.items);
}

bool uf_run_round(uf_scan *scan, const char *what, unflip_error *err) {
    const unflip_cluster *cluster = scan->study->options->cluster;
    const size_t rows = scan->study->task->rows;
    memset(scan->needed, false, rows);
    for (size_t i = 0; i < scan->planned.count; i++)
        for (size_t row = 0; row < rows; row++)
            scan->needed[row] |= scan->planned.items[i].marks[row] >= UF_TO_RUN;
    round_state r = {.scan = scan, .what = what, .lock = PTHREAD_MUTEX_INITIALIZER, .needed = scan->needed};
    r.end_row = uf_chunk_end(&scan->worker, 0, r.needed);
    scan->unit_runs = FIRST_UNIT_RUNS * (double)uf_pool_size(scan->study->pool);
    pthread_t feeder;
    const bool shared = cluster && cluster->size > 1;
    if (shared && pthread_create(&feeder, NULL, feed_ranks, &r))
        return uf_fail_memory(err);
    work_here(&r);
    if (shared)
        pthread_join(feeder, NULL);
    announce_finished_cells(&r);
    if (!r.unwritable && !uf_store_commit(scan->store, err))
        return false;
    return !r.failed || uf_fail(err, r.error.code, "%s", r.error.message);
}
