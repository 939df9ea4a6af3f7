#include "campaign/migration.h"

#include <string.h>

#include "campaign/document.h"
#include "campaign/settings.h"

enum { MOST_SPOT_CHECKS = 8 };

/* Today's settings, as far as version 1 would have recorded them differently for the same campaign. */
static json_t *settings_in_version_1(const uf_scan *scan, json_t *settings) {
    json_t *old = uf_copy_object(settings);
    const double asked = scan->study->options->tolerance;
    uf_json_set(&old, "model", uf_hash_json(uf_stored_fingerprint(scan->study->model->loaded, 1)));
    uf_json_set(&old, "tolerance", json_real(asked > 0 ? asked : 0.999));
    return old;
}

/* Version 1 read some checkpoints and data differently, so the very same command may now give other hashes.
 */
static bool check_same_campaign(uf_scan *scan, const char *differing, unflip_error *err) {
    if (!differing)
        return true;
    json_t *command = uf_store_get(scan->store, "command", err);
    const char *then = json_string_value(command), *now = scan->study->options->command;
    const bool ok =
        command && ((then && now && !strcmp(then, now)) || uf_store_refuse(scan->store, differing, err));
    json_decref(command);
    return ok;
}

static bool keep_copy(uf_scan *scan, json_t **results, unflip_error *err) {
    const char *own = scan->study->options->store;
    char *path = uf_format(err, "%s.v1", own);
    const bool ok =
        path &&
        (uf_store_copy(scan->store, path, err) ||
         uf_fail_at(err, "an earlier arithmetic made %s, and it cannot be kept as %s before it is run again",
                    own, path)) &&
        uf_add_member(results, "superseded", uf_json_checked(uf_json_string(path), err), err);
    free(path);
    return ok;
}

/* The old LayerNorm differed only by giving NaN, which spreads to the result unless a protection or a
 * decoder's search meets it first. So an unprotected run that ended finite still holds, if it was judged as
 * it is now. A sample is drawn again, since the old results decided its size; and bf16 may have mixed
 * instruction sets. */
static bool may_keep_runs(const uf_scan *scan, const json_t *stored) {
    const uf_study *study = scan->study;
    uf_judge old;
    return uf_judge_read(stored, &old) && old.measure == study->judge.measure &&
           old.tolerance == study->judge.tolerance && study->task->mode != UNFLIP_WRITE &&
           study->options->margin <= 0 && uf_type_of_products(study->graph) == UF_F32;
}

/* Version 1 did not record whether a struck weight was read. */
static bool may_keep_cell(const uf_scan *scan, const uf_grid_cell *cell) {
    const bool weights = uf_cell_strikes_weights(cell);
    for (size_t i = 0; weights && i < cell->faults.places.count; i++)
        if (scan->study->tables.items[cell->faults.places.items[i].param].read)
            return false;
    return cell->struck && cell->protection == 0 && !(weights && cell->faults.list);
}

typedef struct {
    uf_scan *scan;
    uf_bytes kept;        /* pieces of one cell */
    uf_bytes spot_checks; /* pieces of one row each, whose results differ from the clean ones */
    size_t spot_check_count;
} sifting;

static uf_run_piece rows_of(const uf_run_piece *piece, size_t first, size_t end) {
    const size_t per_row = piece->header.runs / piece->header.rows;
    uf_run_piece part = *piece;
    part.header.rows = (uint32_t)(end - first);
    part.header.runs = (uint32_t)((end - first) * per_row);
    part.runs += first * per_row;
    part.observations += first * piece->header.observed;
    return part;
}

static bool all_have_flag(const uf_run_piece *piece, unsigned flag, bool set) {
    for (size_t i = 0; i < piece->header.runs; i++)
        if (!!(piece->runs[i].flags & flag) != set)
            return false;
    return true;
}

static bool keep_finite_rows(void *context, const uf_run_piece *piece, unflip_error *err) {
    sifting *s = context;
    const uf_task *task = s->scan->study->task;
    const uf_piece_header *h = &piece->header;
    if (h->observed != task->observed || h->runs != h->rows * task->row_inputs)
        return true;
    bool wants_check = s->spot_check_count < MOST_SPOT_CHECKS;
    for (size_t first = 0, end = 0; end <= h->rows; end++) {
        const uf_run_piece row = rows_of(piece, end, UF_MIN(end + 1, h->rows)),
                           stretch = rows_of(piece, first, end);
        if (end == h->rows || !all_have_flag(&row, UF_RUN_NOT_FINITE, false)) {
            if (end > first && !uf_append_piece(&s->kept, &stretch, err))
                return false;
            first = end + 1;
        } else if (wants_check && !all_have_flag(&row, UF_RUN_IDENTICAL, true) &&
                   row.runs->input < s->scan->study->inputs) {
            if (!uf_append_piece(&s->spot_checks, &row, err))
                return false;
            s->spot_check_count++;
            wants_check = false;
        }
    }
    return true;
}

static bool sift_cell(sifting *s, size_t number, unflip_error *err) {
    uf_store *store = s->scan->store;
    const uf_grid_cell *cell = &s->scan->grid.cells.items[number];
    s->kept.count = 0;
    bool ok = (!may_keep_cell(s->scan, cell) ||
               uf_store_visit(store, number, 0, cell->trials, keep_finite_rows, s, err)) &&
              uf_store_drop_runs(store, number, number + 1, err);
    uf_run_piece piece;
    for (size_t offset = 0; ok && uf_next_piece(&s->kept, &offset, &piece);)
        ok = uf_store_add(store, &piece, err);
    return ok;
}

/* A change that no hash covers, such as one to an image's preprocessing, shows when a run is made again. */
static bool spot_check(sifting *s, bool *same, unflip_error *err) {
    uf_worker *worker = &s->scan->worker;
    uf_bytes pieces = {0};
    uf_run_piece old;
    bool ok = true;
    *same = s->spot_check_count > 0;
    for (size_t offset = 0; ok && *same && uf_next_piece(&s->spot_checks, &offset, &old);) {
        uf_work_item item = {
            .cell = old.header.cell, .trial = old.header.trial, .row = old.runs->input / old.header.runs};
        ok = uf_worker_run(worker, &(uf_work_unit){.work = {&item, 1}}, &pieces, err);
        *same = ok && !memcmp((const char *)worker->runs.items, old.runs, old.header.runs * sizeof(uf_run)) &&
                !memcmp((const char *)worker->observations.items, old.observations,
                        old.header.observed * sizeof(float));
    }
    free(pieces.items);
    return ok;
}

static bool drop_affected_runs(uf_scan *scan, bool keep_some, unflip_error *err) {
    sifting s = {.scan = scan};
    bool ok = true;
    for (size_t cell = 0; ok && keep_some && cell < scan->grid.cells.count; cell++)
        ok = sift_cell(&s, cell, err);
    ok = ok && spot_check(&s, &keep_some, err) &&
         uf_store_drop_runs(scan->store, keep_some ? scan->grid.cells.count : 0, UINT32_MAX, err);
    free(s.kept.items);
    free(s.spot_checks.items);
    return ok;
}

bool uf_migrate_store(uf_scan *scan, json_t *settings, json_t **results, unflip_error *err) {
    uf_store *store = scan->store;
    if (uf_store_version(store) > UF_FIRST_STORE_VERSION)
        return true;
    json_t *stored = uf_store_get(store, "settings", err);
    json_t *finished = stored ? uf_store_get(store, "results", err) : NULL;
    json_t *expected = finished ? uf_json_checked(settings_in_version_1(scan, settings), err) : NULL;
    const char *differing = json_object_size(stored) ? uf_differing_setting(stored, expected) : "settings";
    uint64_t before, after;
    const bool ok =
        expected && check_same_campaign(scan, differing, err) &&
        ((json_is_null(finished) && !differing) || keep_copy(scan, results, err)) &&
        uf_store_count_runs(store, &before, err) &&
        drop_affected_runs(scan, !differing && may_keep_runs(scan, stored), err) &&
        uf_store_count_runs(store, &after, err) && uf_store_upgrade(store, settings, err) &&
        uf_add_member(results, "redone", uf_json_checked(uf_json_count(before - after), err), err);
    json_decref(stored);
    json_decref(finished);
    json_decref(expected);
    return ok;
}
