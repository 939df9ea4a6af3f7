#include "campaign/ranks.h"

#include <string.h>

/* A work unit travels as its items, then one more that says whether it only measures. No bytes at all dismiss
 * a rank. A reply starts with an error, whose code is UNFLIP_OK where pieces follow. A rank's first reply
 * comes unasked, and holds its settings in place of pieces. */

static bool lost_contact(unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_IO, "lost contact with another rank");
}

char *uf_receive_reply(const unflip_cluster *cluster, int *rank, uf_bytes *rest, unflip_error *err) {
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
    char *reply = uf_receive_reply(cluster, &rank, &text, err);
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

bool uf_send_unit(const unflip_cluster *cluster, int rank, uf_work_unit *unit, unflip_error *err) {
    return UF_PUSH(&unit->work, ((uf_work_item){.cell = unit->measures}), err) &&
           (cluster->send(cluster->context, rank, unit->work.items,
                          unit->work.count * sizeof(uf_work_item)) ||
            lost_contact(err));
}

bool uf_serve_rank_0(uf_worker *worker, unflip_error *err) {
    const unflip_cluster *cluster = worker->study->options->cluster;
    uf_bytes reply = {0};
    bool ok = true;
    for (size_t size = 1; ok && size;) {
        int rank;
        uf_work_item *items = cluster->receive(cluster->context, &rank, &size);
        unflip_error error = {0};
        reply.count = 0;
        ok = (items || lost_contact(err)) && uf_append(&reply, &error, sizeof error, err);
        if (ok && size) {
            const size_t count = size / sizeof *items - 1;
            if (!uf_report_progress(&worker->study->options->progress, "runs", 0, 0, &error) ||
                !uf_worker_run(worker, &(uf_work_unit){.work = {items, count}, .measures = items[count].cell},
                               &reply, &error))
                memcpy(reply.items, &error, sizeof error);
            ok = cluster->send(cluster->context, 0, reply.items, reply.count) || lost_contact(err);
        }
        free(items);
    }
    free(reply.items);
    return ok;
}

void uf_dismiss_ranks(const unflip_cluster *cluster) {
    for (int rank = 1; cluster && !cluster->rank && rank < cluster->size; rank++)
        cluster->send(cluster->context, rank, "", 0);
}
