#include "campaign/round.h"

#include <pthread.h>

#include "campaign/clean_runs.h"
#include "campaign/ranks.h"

enum { FIRST_UNIT_RUNS = 8, MOST_UNIT_RUNS = 4096 }; /* for each thread */
static const double UNIT_SECONDS = 1.5, COMMIT_SECONDS = 1;

/* How far the listing of a chunk has come. */
typedef struct {
    uf_row_list chunk;
    size_t next_entry;
    bool measuring; /* its levels are awaited */
} cursor;

typedef struct {
    uf_scan *scan;
    const uf_round *round;
    pthread_mutex_t lock; /* over the rest, and the store */
    size_t rows_begun;
    cursor *cursors; /* one for each rank where chunks are measured; else all share the first */
    bool failed;
    bool unwritable; /* SQLite has rolled back, and later pieces would go in outside any transaction */
    unflip_error error;
} round_state;

static cursor *cursor_of(const round_state *r, int rank) {
    return &r->cursors[r->round->take_levels ? rank : 0];
}

static bool begin_chunk(round_state *r, cursor *at, uf_work_unit *unit, unflip_error *err) {
    const uint32_t *rows = r->round->rows.rows + r->rows_begun;
    const size_t count = uf_chunk_length(&r->scan->worker, rows, r->round->rows.count - r->rows_begun);
    *at = (cursor){.chunk = {rows, count}, .measuring = r->round->take_levels != NULL};
    r->rows_begun += count;
    r->scan->work_done += (double)count;
    unit->measures = at->measuring;
    for (size_t i = 0; unit->measures && i < count; i++)
        if (!UF_PUSH(&unit->work, ((uf_work_item){.row = rows[i]}), err))
            return false;
    return true;
}

static bool fill_unit(round_state *r, cursor *at, uf_work_unit *unit, unflip_error *err) {
    const uf_round *round = r->round;
    const double most_items = r->scan->unit_runs / (double)r->scan->study->task->row_inputs;
    unit->work.count = 0;
    unit->measures = false;
    while (!unit->work.count) {
        while (at->chunk.count && at->next_entry < round->entries && (double)unit->work.count < most_items)
            if (!round->list(round->context, at->next_entry++, at->chunk, &unit->work, err))
                return false;
        if (unit->work.count || r->rows_begun == round->rows.count)
            break;
        if (!begin_chunk(r, at, unit, err))
            return false;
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

static bool next_unit(round_state *r, int rank, uf_work_unit *unit) {
    pthread_mutex_lock(&r->lock);
    r->failed = r->failed || !fill_unit(r, cursor_of(r, rank), unit, &r->error);
    const bool found = !r->failed && unit->work.count;
    pthread_mutex_unlock(&r->lock);
    return found;
}

static bool commit(uf_scan *scan, unflip_error *err) {
    return uf_budget_write(&scan->budget, scan->store, err) && uf_store_commit(scan->store, err);
}

static bool store_pieces(uf_scan *scan, const uf_bytes *pieces, unflip_error *err) {
    uf_run_piece piece;
    for (size_t offset = 0; uf_next_piece(pieces, &offset, &piece);) {
        if (!uf_store_add(scan->store, &piece, err))
            return false;
        scan->runs_done += piece.header.runs;
        const uf_grid_cell *cell = &scan->grid.cells.items[piece.header.cell];
        scan->work_done += piece.header.rows * uf_row_work(cell);
        if (cell->sampling == UF_RUN_ALL) /* a sample ends when it settles */
            scan->progress[piece.header.cell].rows_left -= piece.header.rows;
    }
    if (uf_seconds() < scan->committed + COMMIT_SECONDS)
        return true;
    scan->committed = uf_seconds();
    return commit(scan, err);
}

/* Runs are kept even once the round has failed, so that a resumed scan need not repeat them. */
static void deliver(round_state *r, int rank, const uf_bytes *reply) {
    cursor *at = cursor_of(r, rank);
    pthread_mutex_lock(&r->lock);
    if (at->measuring)
        r->round->take_levels(r->round->context, at->chunk, (const uint8_t *)reply->items);
    else
        r->unwritable = r->unwritable || !store_pieces(r->scan, reply, &r->error);
    at->measuring = false;
    r->failed |= r->unwritable;
    pthread_mutex_unlock(&r->lock);
}

static bool report_progress(round_state *r, unflip_error *err) {
    const uf_scan *scan = r->scan;
    const uf_round *round = r->round;
    pthread_mutex_lock(&r->lock);
    const uint64_t done = round->counts_rows ? round->rows_before + r->rows_begun : scan->runs_done;
    pthread_mutex_unlock(&r->lock);
    return uf_report_progress(&scan->study->options->progress, round->what, done,
                              round->counts_rows ? scan->study->task->rows : scan->runs_planned, err);
}

/* Sizes the next work units by how long this one took. Results do not depend on it. */
static bool pace(round_state *r, const uf_work_unit *unit, double seconds, unflip_error *err) {
    uf_scan *scan = r->scan;
    const double runs = (double)(unit->work.count * scan->study->task->row_inputs);
    pthread_mutex_lock(&r->lock);
    if (!unit->measures && (runs >= scan->unit_runs || seconds > UNIT_SECONDS))
        scan->unit_runs = fmin(runs * fmin(4, UNIT_SECONDS / seconds),
                               MOST_UNIT_RUNS * (double)uf_pool_size(scan->study->pool));
    pthread_mutex_unlock(&r->lock);
    return report_progress(r, err);
}

static bool send_unit(round_state *r, int rank, uf_work_unit *unit) {
    const unflip_cluster *cluster = r->scan->study->options->cluster;
    unflip_error error;
    if (!next_unit(r, rank, unit))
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
        const bool next_depends_on_it = r->round->take_levels != NULL;
        if (reply && next_depends_on_it)
            deliver(r, rank, &pieces);
        busy -= !send_unit(r, rank, &unit);
        if (reply && !next_depends_on_it)
            deliver(r, rank, &pieces);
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
        pthread_mutex_unlock(&r->lock);
        unflip_error error;
        if (due && !report_progress(r, &error))
            fail(r, &error);
    }
}

static void work_here(round_state *r) {
    uf_work_unit unit = {0};
    uf_bytes pieces = {0};
    unflip_error error;
    while (next_unit(r, 0, &unit)) {
        const double started = uf_seconds();
        pieces.count = 0;
        const bool done = uf_worker_run(&r->scan->worker, &unit, &pieces, &error);
        if (done)
            deliver(r, 0, &pieces);
        if (!done || !pace(r, &unit, uf_seconds() - started, &error))
            fail(r, &error);
        announce_finished_cells(r);
    }
    free(unit.work.items);
    free(pieces.items);
}

bool uf_run_round(uf_scan *scan, const uf_round *round, unflip_error *err) {
    const unflip_cluster *cluster = scan->study->options->cluster;
    const bool shared = cluster && cluster->size > 1;
    round_state r = {.scan = scan, .round = round, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!(r.cursors = UF_NEW(cursor, shared ? (size_t)cluster->size : 1, err)))
        return false;
    scan->unit_runs = FIRST_UNIT_RUNS * (double)uf_pool_size(scan->study->pool);
    pthread_t feeder;
    if (shared && pthread_create(&feeder, NULL, feed_ranks, &r)) {
        free(r.cursors);
        return uf_fail_memory(err);
    }
    work_here(&r);
    if (shared)
        pthread_join(feeder, NULL);
    free(r.cursors);
    announce_finished_cells(&r);
    if (!r.unwritable && !commit(scan, err))
        return false;
    return !r.failed || uf_fail(err, r.error.code, "%s", r.error.message);
}
