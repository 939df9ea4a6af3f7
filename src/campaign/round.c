/* A round is cut into orders of a second or two. This process works through them, and a second thread hands
 * them to the other ranks as those become free. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "campaign/scan.h"

enum { FIRST_ORDER_RUNS = 8, MOST_ORDER_RUNS = 4096 }; /* for each thread */
static const double ORDER_SECONDS = 1.5, COMMIT_SECONDS = 1;

typedef struct {
    uf_scan *scan;
    const char *what;
    pthread_mutex_t lock; /* over the rest, and the store */
    size_t first_row, end_row, next_series;
    const bool *needed; /* by some series, for each row */
    bool failed;
    bool unwritable; /* SQLite has rolled back, and later pieces would go in outside any transaction */
    unflip_error error;
} round_state;

static bool fill_order(round_state *r, uf_order *order, unflip_error *err) {
    const uf_scan *scan = r->scan;
    const uf_task *task = scan->study->task;
    order->entries.count = 0;
    while (!order->entries.count && r->first_row < task->rows) {
        order->first_row = (uint32_t)r->first_row, order->end_row = (uint32_t)r->end_row;
        for (; r->next_series < scan->series.count &&
               (double)(order->entries.count * task->row_inputs) < scan->order_runs;
             r->next_series++) {
            const uf_series *series = &scan->series.items[r->next_series];
            for (uint32_t row = order->first_row; row < order->end_row; row++)
                if (series->marks[row] & UF_TO_RUN &&
                    !UF_PUSH(&order->entries,
                             ((uf_entry){series->cell, series->trial, row, series->marks[row] & ~UF_TO_RUN}),
                             err))
                    return false;
        }
        if (r->next_series == scan->series.count) {
            r->next_series = 0;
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

static bool next_order(round_state *r, uf_order *order) {
    pthread_mutex_lock(&r->lock);
    r->failed = r->failed || !fill_order(r, order, &r->error);
    const bool found = !r->failed && order->entries.count;
    pthread_mutex_unlock(&r->lock);
    return found;
}

static bool store_pieces(uf_scan *scan, const uf_bytes *pieces, unflip_error *err) {
    uf_piece piece;
    for (size_t offset = 0; uf_next_piece(pieces, &offset, &piece); scan->runs_done += piece.header.runs)
        if (!uf_store_add(scan->store, &piece, err))
            return false;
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

/* Sizes the next orders by how long this one took. Results do not depend on it. */
static bool pace(round_state *r, const uf_order *order, double seconds, unflip_error *err) {
    uf_scan *scan = r->scan;
    const double runs = (double)(order->entries.count * scan->study->task->row_inputs);
    pthread_mutex_lock(&r->lock);
    if (runs >= scan->order_runs || seconds > ORDER_SECONDS)
        scan->order_runs = fmin(runs * fmin(4, ORDER_SECONDS / seconds),
                                MOST_ORDER_RUNS * (double)uf_pool_size(scan->study->pool));
    const uint64_t done = scan->runs_done;
    pthread_mutex_unlock(&r->lock);
    return uf_report(&scan->study->options->progress, r->what, done, scan->runs_planned, err);
}

/* An order travels as its entries, then one more that holds its rows. No bytes at all dismiss a rank. A reply
 * starts with an error, whose code is UNFLIP_OK where pieces follow. A rank's first reply comes unasked, and
 * holds its settings in place of pieces. */

static bool lost_contact(unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_IO, "lost contact with another rank");
}

/* Rank 0 only. The caller frees the reply; `rest` points into it. *rank is 0 if contact was lost. */
static char *receive_reply(const unflip_cluster *cluster, int *rank, uf_bytes *rest, unflip_error *err) {
    size_t size;
    char *reply = cluster->receive(cluster->context, rank, &size);
    if (!reply || size < sizeof *err) {
        *rank = 0;
        lost_contact(err);
    } else if (((unflip_error *)reply)->code) {
        uf_fail(err, ((unflip_error *)reply)->code, "rank %d: %s", *rank, ((unflip_error *)reply)->message);
    } else {
        *rest = (uf_bytes){reply + sizeof *err, size - sizeof *err};
        return reply;
    }
    free(reply);
    return NULL;
}

static bool introduce(const unflip_cluster *cluster, const json_t *settings, unflip_error *err) {
    uf_bytes reply = {0};
    char *text = settings ? json_dumps(settings, JSON_COMPACT) : NULL;
    const unflip_error error = settings ? (unflip_error){0} : *err;
    const bool ok = (text || !settings || uf_fail_memory(err)) &&
                    uf_append(&reply, &error, sizeof error, err) &&
                    (!text || uf_append(&reply, text, strlen(text), err)) &&
                    (cluster->send(cluster->context, 0, reply.items, reply.count) || lost_contact(err));
    free(text);
    free(reply.items);
    return ok && settings;
}

static bool admit_rank(const unflip_cluster *cluster, json_t *settings, unflip_error *err) {
    int rank;
    uf_bytes text;
    char *reply = receive_reply(cluster, &rank, &text, err);
    json_t *theirs = reply ? uf_json_checked(json_loadb(text.items, text.count, 0, NULL), err) : NULL;
    const char *key = uf_differing_setting(settings, theirs);
    const bool ok = theirs && (!key || uf_fail(err, UNFLIP_ERROR_FORMAT,
                                               "rank %d differs from rank 0 in \"%s\"", rank, key));
    json_decref(theirs);
    free(reply);
    return ok;
}

bool uf_meet_ranks(const unflip_cluster *cluster, json_t *settings, unflip_error *err) {
    if (cluster && cluster->rank)
        return introduce(cluster, settings, err);
    bool ok = settings != NULL;
    for (int i = 1; ok && cluster && i < cluster->size; i++)
        ok = admit_rank(cluster, settings, err);
    return ok;
}

static bool send_order(round_state *r, int rank, uf_order *order) {
    const unflip_cluster *cluster = r->scan->study->options->cluster;
    unflip_error error;
    if (!next_order(r, order))
        return false;
    if (UF_PUSH(&order->entries, ((uf_entry){order->first_row, order->end_row}), &error) &&
        (cluster->send(cluster->context, rank, order->entries.items,
                       order->entries.count * sizeof(uf_entry)) ||
         lost_contact(&error)))
        return true;
    fail(r, &error);
    return false;
}

static void *feed_ranks(void *context) {
    round_state *r = context;
    const unflip_cluster *cluster = r->scan->study->options->cluster;
    uf_order order = {0};
    int busy = 0;
    while (busy + 1 < cluster->size && send_order(r, busy + 1, &order))
        busy++;
    while (busy) {
        int rank;
        uf_bytes pieces;
        unflip_error error;
        char *reply = receive_reply(cluster, &rank, &pieces, &error);
        if (!reply)
            fail(r, &error);
        if (!rank)
            break;
        busy -= !send_order(r, rank, &order);
        if (reply)
            deliver(r, &pieces);
        free(reply);
    }
    free(order.entries.items);
    return NULL;
}

bool uf_serve_rank_0(uf_scan *scan, unflip_error *err) {
    const unflip_cluster *cluster = scan->study->options->cluster;
    uf_bytes reply = {0};
    bool ok = true;
    for (size_t size = 1; ok && size;) {
        int rank;
        uf_entry *entries = cluster->receive(cluster->context, &rank, &size);
        unflip_error error = {0};
        reply.count = 0;
        ok = (entries || lost_contact(err)) && uf_append(&reply, &error, sizeof error, err);
        if (ok && size) {
            const size_t count = size / sizeof *entries - 1;
            if (!uf_report(&scan->study->options->progress, "runs", 0, 0, &error) ||
                !uf_work(&scan->worker,
                         &(uf_order){entries[count].cell, entries[count].trial, {entries, count}}, &reply,
                         &error))
                memcpy(reply.items, &error, sizeof error);
            ok = cluster->send(cluster->context, 0, reply.items, reply.count) || lost_contact(err);
        }
        free(entries);
    }
    free(reply.items);
    return ok;
}

void uf_dismiss_ranks(const unflip_cluster *cluster) {
    for (int rank = 1; cluster && !cluster->rank && rank < cluster->size; rank++)
        cluster->send(cluster->context, rank, "", 0);
}

static void work_here(round_state *r) {
    uf_order order = {0};
    uf_bytes pieces = {0};
    unflip_error error;
    while (next_order(r, &order)) {
        const double started = uf_seconds();
        pieces.count = 0;
        const bool done = uf_work(&r->scan->worker, &order, &pieces, &error);
        if (done)
            deliver(r, &pieces);
        if (!done || !pace(r, &order, uf_seconds() - started, &error))
            fail(r, &error);
    }
    free(order.entries.items);
    free(pieces.items);
}

bool uf_run_round(uf_scan *scan, const char *what, unflip_error *err) {
    const unflip_cluster *cluster = scan->study->options->cluster;
    const size_t rows = scan->study->task->rows;
    memset(scan->needed, false, rows);
    for (size_t i = 0; i < scan->series.count; i++)
        for (size_t row = 0; row < rows; row++)
            scan->needed[row] |= scan->series.items[i].marks[row] >= UF_TO_RUN;
    round_state r = {scan, what, PTHREAD_MUTEX_INITIALIZER, .needed = scan->needed};
    r.end_row = uf_chunk_end(&scan->worker, 0, r.needed);
    scan->order_runs = FIRST_ORDER_RUNS * (double)uf_pool_size(scan->study->pool);
    pthread_t feeder;
    const bool shared = cluster && cluster->size > 1;
    if (shared && pthread_create(&feeder, NULL, feed_ranks, &r))
        return uf_fail_memory(err);
    work_here(&r);
    if (shared)
        pthread_join(feeder, NULL);
    if (!r.unwritable && !uf_store_commit(scan->store, err))
        return false;
    return !r.failed || uf_fail(err, r.error.code, "%s", r.error.message);
}
