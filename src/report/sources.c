/* Reads campaigns and plans, and lays each cell out as a flat row. */
#include <unistd.h>

#include "base/file.h"
#include "campaign/document.h"
#include "kernels/types.h"
#include "report/review.h"
#include "report/shell.h"

/* A JSON file's numbers are all read as reals. Axes and counts are made whole again here. */
static void copy_keys(json_t **to, const json_t *from, const char *const *keys) {
    for (int64_t whole; *keys; keys++) {
        json_t *value = json_object_get(from, *keys);
        if (json_is_real(value) && uf_json_whole(value, 0, INT64_MAX, &whole))
            uf_json_set(to, *keys, json_integer(whole));
        else if (value)
            uf_json_set(to, *keys, json_incref(value));
    }
}

static void copy_reals(json_t **to, const json_t *from, const char *const *keys) {
    for (; *keys; keys++)
        uf_json_set(to, *keys, uf_json_number(uf_field(from, *keys)));
}

static json_t *axes_of(const uf_report_source *source, const json_t *cell) {
    const json_t *settings = json_object_get(source->about, "settings");
    json_t *row = uf_axes_of(source->about, UF_AXIS_DTYPE - 1);
    copy_keys(&row, settings, (const char *const[]){"dtype", NULL});
    if (json_object_get(cell, "target"))
        copy_keys(&row, settings, (const char *const[]){"shape", "kind", "strike", NULL});
    if (json_object_get(cell, "target") && !json_object_get(cell, "rate"))
        copy_keys(&row, settings, (const char *const[]){"count", NULL});
    copy_keys(&row, cell, UF_AXIS_NAMES + __builtin_ctz(UF_AXIS_TARGET));
    return row;
}

/* For files that do not record it. In a type narrower than fp32, this may be more than there are. */
static double bits_at_risk(const uf_report_source *source, const json_t *cell) {
    const unsigned long mask =
        strtoul(uf_json_text(json_object_get(source->about, "settings"), "bits", ""), NULL, 16);
    return uf_field(cell, "values") * (json_object_get(cell, "bit") ? 1 : __builtin_popcountl(mask));
}

static json_t *flatten(const uf_report_source *source, size_t number, const json_t *cell) {
    json_t *row = axes_of(source, cell);
    uf_json_set(&row, "cell", uf_json_whole_number(uf_field(cell, "id")));
    copy_keys(&row, source->about, (const char *const[]){"rows", NULL});
    copy_reals(&row, source->about, (const char *const[]){"clean", NULL});
    copy_reals(&row, cell, (const char *const[]){"score", "low", "high", "sd", NULL});
    uf_set_drop(&row);
    copy_keys(&row, cell, (const char *const[]){"sampled", "trials", "runs", NULL});
    for (int i = 0; i < UF_OUTCOMES; i++)
        uf_json_set(&row, UF_OUTCOME_NAMES[i],
                    uf_json_whole_number(uf_outcome_count(cell, UF_OUTCOME_NAMES[i])));
    copy_reals(&row, cell, (const char *const[]){"silent_percent", NULL});
    for (int i = 0; i < UF_FIELDS; i++) {
        char key[32];
        snprintf(key, sizeof key, "silent_percent_%s", UF_FIELD_NAMES[i]);
        uf_json_set(
            &row, key,
            uf_json_number(uf_field(json_object_get(cell, "silent_percent_by_field"), UF_FIELD_NAMES[i])));
    }
    copy_keys(
        &row, cell,
        (const char *const[]){"faults", "missed", "guard_faults", "alarms", "non_finite", "reloads", NULL});
    copy_reals(&row, cell, (const char *const[]){"values", "bits_at_risk", "lifetime", "unevenness", NULL});
    if (!json_object_get(cell, "bits_at_risk"))
        uf_json_set(&row, "bits_at_risk", uf_json_number(bits_at_risk(source, cell)));
    uf_json_set(&row, "_source", uf_json_count(number));
    return row;
}

/* Files that were edited or damaged get no further than this. */
static bool check_results(uf_report_source *source, const json_t *cells, unflip_error *err) {
    int64_t rows = 0, inputs = 0, number;
    bool ok = uf_json_whole(json_object_get(source->about, "rows"), 1, UINT32_MAX, &rows) &&
              uf_json_whole(json_object_get(source->about, "inputs"), rows, 2 * rows, &inputs) &&
              inputs % rows == 0 && !isnan(uf_setting(source, "tolerance")) &&
              uf_setting(source, "mode") >= 0 && uf_setting(source, "mode") <= UNFLIP_SCORE &&
              json_array_size(cells);
    for (UF_EACH(cell, cells))
        ok = ok && uf_json_whole(json_object_get(cell.json, "id"), 0, UINT32_MAX, &number) &&
             uf_json_whole(json_object_get(cell.json, "trials"), 1, UINT32_MAX, &number) &&
             uf_json_whole(json_object_get(cell.json, "runs"), 1, number * inputs, &number) &&
             json_is_string(json_object_get(cell.json, "protect"));
    source->rows = (size_t)rows, source->inputs = (size_t)inputs;
    return ok || uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: its results are damaged",
                         uf_json_text(source->about, "file", ""));
}

static bool is_sampled(const uf_report_source *source, const json_t *cell) {
    if (uf_strikes_weights(cell))
        return uf_setting(source, "margin") > 0;
    return json_object_get(cell, "target") && json_is_true(json_object_get(source->about, "sampled"));
}

static bool set_tolerance(const uf_review *review, uf_report_source *source, json_t *cells,
                          unflip_error *err) {
    const double stored = uf_setting(source, "tolerance"), asked = review->options->tolerance;
    const unflip_mode mode = (unflip_mode)uf_setting(source, "mode");
    source->recounted = mode == UNFLIP_EMBED && asked > 0 && asked != stored;
    source->limit = uf_harm_limit(mode, source->recounted ? asked : stored);
    if (source->recounted && !source->store)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s: --tolerance needs the runs, which only a campaign's file holds",
                       uf_json_text(source->about, "file", ""));
    uf_json_set(&source->about, "tolerance",
                uf_json_number(mode != UNFLIP_EMBED ? NAN
                               : source->recounted  ? asked
                                                    : stored));
    return uf_json_checked(source->about, err) &&
           (!source->recounted || uf_recount(source, cells, &review->options->progress, err));
}

static bool add_replays(uf_report_source *source, const json_t *cells, unflip_error *err) {
    json_t *shown = json_array();
    for (UF_EACH(run, json_object_get(source->about, "worst"))) {
        const json_t *faulty = json_object_get(run.json, "faulty");
        double id = NAN;
        for (UF_EACH(cell, cells))
            if (uf_same_axes(cell.json, json_object_get(run.json, "cell"), UF_ALL_AXES))
                id = uf_field(cell.json, "id");
        if (isnan(id) || (uf_field(run.json, "distance") <= source->limit && !json_is_null(faulty)))
            continue;
        json_t *own = uf_copy_object(run.json);
        uf_json_set(&own, "id", uf_json_whole_number(id));
        uf_json_set(&own, "replay",
                    uf_replay_command(uf_json_text(source->about, "command", ""), id,
                                      uf_field(run.json, "trial"), uf_field(run.json, "input"),
                                      source->recounted ? uf_field(source->about, "tolerance") : 0));
        uf_json_append(&shown, own);
    }
    uf_json_set(&source->about, "worst", shown);
    return uf_json_checked(source->about, err);
}

static bool keep_original(const uf_review *review, json_t *document, unflip_error *err) {
    return !review->originals || !json_array_append(review->originals, document) || uf_fail_memory(err);
}

static bool take_results(uf_review *review, uf_report_source *source, json_t *results, unflip_error *err) {
    json_t *cells = json_object_get(results, "cells");
    const char *key;
    json_t *value;
    json_object_foreach (results, key, value) {
        if (value != cells && !json_object_get(source->about, key) &&
            json_object_set(source->about, key, value))
            return uf_fail_memory(err);
    }
    if (!check_results(source, cells, err))
        return false;
    for (UF_EACH(cell, cells))
        if (json_object_set(cell.json, "sampled", json_boolean(is_sampled(source, cell.json))))
            return uf_fail_memory(err);
    if (!set_tolerance(review, source, cells, err) || !add_replays(source, cells, err))
        return false;
    source->cells = json_array();
    for (UF_EACH(cell, cells)) {
        uf_json_append(&source->cells, flatten(source, (size_t)(source - review->sources.items), cell.json));
        if (!review->originals) /* a large grid is not held twice */
            json_array_set_new(cells, cell.index, json_null());
    }
    return uf_json_checked(source->cells, err) && keep_original(review, results, err);
}

static uf_report_source *new_source(uf_review *review, const char *name, unflip_error *err) {
    if (!UF_PUSH(&review->sources, ((uf_report_source){0}), err))
        return NULL;
    uf_report_source *source = &review->sources.items[review->sources.count - 1];
    source->about = json_pack("{so sb}", "file", uf_json_string(name), "finished", true);
    return uf_json_checked(source->about, err) ? source : NULL;
}

static bool read_store(uf_review *review, const char *path, unflip_error *err) {
    static const char *const keys[] = {"settings", "builds", "command"};
    uf_report_source *source = new_source(review, path, err);
    if (!source || !(source->store = uf_store_read(path, err)))
        return false;
    for (size_t i = 0; i < UF_COUNT(keys); i++)
        if (!uf_add_member(&source->about, keys[i], uf_store_get(source->store, keys[i], err), err))
            return false;
    uf_json_set(&source->about, "command", uf_safe_command(uf_json_text(source->about, "command", "")));
    json_t *results =
        uf_json_checked(source->about, err) ? uf_store_get(source->store, "results", err) : NULL;
    const bool ok = json_is_null(results) ? uf_add_member(&source->about, "finished", json_false(), err)
                                          : results && take_results(review, source, results, err);
    json_decref(results);
    return ok;
}

/* Takes the document. */
static bool read_document(uf_review *review, const char *name, json_t *document, unflip_error *err) {
    json_t *search = json_object_get(document, "search");
    bool ok = false;
    if (json_is_object(search) && uf_field_is(document, "format", "unflip plan")) {
        json_t *plan =
            json_object_set_new(search, "command", uf_safe_command(uf_json_text(search, "command", "")))
                ? NULL
                : json_pack("{so}", "file", uf_json_string(name));
        copy_keys(&plan, document, (const char *const[]){"model", "fingerprint", "search", NULL});
        uf_json_set(&plan, "guarded_sites",
                    uf_json_count(json_object_size(json_object_get(document, "sites"))));
        ok = uf_add_item(&review->plans, uf_json_checked(plan, err), err) &&
             keep_original(review, document, err);
    } else if (json_object_get(document, "dry_run") && review->originals) {
        ok = keep_original(review, document, err);
    } else if (json_object_get(document, "cells") && json_object_get(document, "settings")) {
        uf_report_source *source = new_source(review, name, err);
        json_object_del(document, "command");
        ok = source && take_results(review, source, document, err);
    } else if (document) {
        uf_fail(err, UNFLIP_ERROR_FORMAT,
                "%s: this is neither a campaign's results nor a plan that harden made", name);
    }
    json_decref(document);
    return ok;
}

static bool read_operand(uf_review *review, size_t number, unflip_error *err) {
    const char *const *files = review->options->files, *path = files[number];
    if (access(path, R_OK))
        return uf_fail_errno(err, path);
    for (size_t i = 0; i < number; i++)
        if (uf_same_file(files[i], path))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: this file is named twice", path);
    if (uf_is_file(path) && uf_is_store(path))
        return read_store(review, path, err);
    json_t *document = uf_json_load_saved(path, err);
    if (!document && err->code == UNFLIP_ERROR_FORMAT && !uf_has_suffix(path, ".json"))
        return uf_fail(err, err->code, "%s: not a campaign's file, nor a plan", path);
    return read_document(review, path, document, err);
}

static bool read_text(uf_review *review, size_t number, unflip_error *err) {
    char name[32];
    snprintf(name, sizeof name, review->options->document_count > 1 ? "results %zu" : "results", number + 1);
    const char *text = review->options->documents[number];
    json_t *document = uf_json_parse(text, strlen(text), 0, NULL, err);
    return document ? read_document(review, name, document, err) : uf_fail_at(err, "%s", name);
}

bool uf_read_sources(uf_review *review, unflip_error *err) {
    const unflip_report_options *o = review->options;
    json_t *all = json_array();
    bool ok = uf_json_checked(review->plans = json_array(), err) && uf_json_checked(all, err);
    for (size_t i = 0; ok && i < o->file_count + o->document_count; i++)
        ok = i < o->file_count ? read_operand(review, i, err) : read_text(review, i - o->file_count, err);
    for (size_t i = 0; ok && i < review->sources.count; i++)
        ok = !review->sources.items[i].cells || !json_array_extend(all, review->sources.items[i].cells) ||
             uf_fail_memory(err);
    ok = ok && (review->cells = uf_select_rows(all, o->where, err));
    json_decref(all);
    return ok;
}

void uf_close_sources(uf_review *review) {
    for (size_t i = 0; i < review->sources.count; i++) {
        json_decref(review->sources.items[i].about);
        json_decref(review->sources.items[i].cells);
        uf_store_close(review->sources.items[i].store);
    }
    free(review->sources.items);
    json_decref(review->plans);
    json_decref(review->cells);
}
