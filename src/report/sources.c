/* Opens a report's operands: campaigns' files, saved results and plans. */
#include <unistd.h>

#include "base/file.h"
#include "campaign/document.h"
#include "report/fields.h"
#include "report/review.h"
#include "report/shell.h"

static bool put_key(json_t *object, const char *key, json_t *value, unflip_error *err) {
    return !json_object_set_new(object, key, value) || uf_fail_memory(err);
}

/* A stored command may be anyone's. */
static bool make_command_safe(json_t *object, unflip_error *err) {
    return put_key(object, "command", uf_safe_command(uf_json_text(object, "command", "")), err);
}

static bool apply_tolerance(uf_report_source *source, double asked, unflip_error *err) {
    source->recounted = source->cells.count && asked > 0 && uf_judge_has_tolerance(&source->judge) &&
                        asked != source->judge.tolerance;
    if (source->recounted)
        uf_judge_set_tolerance(&source->judge, asked);
    return !source->recounted || source->store ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "%s: `tolerance` needs the runs, which only a campaign's file holds", source->file);
}

/* Earlier files are counted again too. They took runs that no fault met for masked, and did not tell which
 * silent results were finite. */
static bool read_source(uf_review *review, uf_report_source *source, const char *name, unflip_error *err) {
    if (!put_key(source->document, "file", uf_json_string(name), err) ||
        !make_command_safe(source->document, err) || !uf_read_results(&review->workspace, source, err) ||
        !apply_tolerance(source, review->options->tolerance, err))
        return false;
    const bool recount =
        source->store && source->cells.count && (source->recounted || uf_has_old_arithmetic(source));
    return (!recount || uf_recount(source, &review->options->progress, err)) &&
           uf_read_worst_runs(&review->workspace, source, err);
}

static bool read_store(uf_review *review, const char *path, unflip_error *err) {
    static const char *const keys[] = {"settings", "builds", "command"};
    uf_report_source *source = &review->sources.items[review->sources.count++];
    if (!(source->store = uf_store_read(path, err)) ||
        !(source->document = uf_store_results(source->store, err)))
        return false;
    if (json_is_null(source->document))
        source->document = uf_json_checked(json_object(), err);
    else if (!json_object_get(source->document, "cells"))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: its results are damaged", path);
    for (size_t i = 0; source->document && i < UF_COUNT(keys); i++)
        uf_add_member(&source->document, keys[i], uf_store_get(source->store, keys[i], err), err);
    return source->document && read_source(review, source, path, err);
}

/* Takes the document. */
static bool read_document(uf_review *review, const char *name, json_t *document, bool takes_dry_runs,
                          unflip_error *err) {
    json_t *search = json_object_get(document, "search");
    if (uf_is_stress_document(document)) {
        uf_report_stress_test *test = &review->stress_tests.items[review->stress_tests.count++];
        test->document = document;
        return uf_read_stress_test(&review->workspace, test, name, err) &&
               uf_sum_stress_tests(&review->workspace, review->stress_tests.items,
                                   &review->stress_tests.count, err);
    }
    if (json_is_object(search) && !strcmp(uf_json_text(document, "format", ""), "unflip plan")) {
        uf_report_plan *plan = &review->plans.items[review->plans.count++];
        plan->document = document;
        if (!put_key(document, "file", uf_json_string(name), err) || !make_command_safe(search, err))
            return false;
        uf_read_plan(&review->workspace, plan);
        return true;
    }
    if (json_object_get(document, "dry_run")
            ? takes_dry_runs
            : json_object_get(document, "cells") && json_object_get(document, "settings")) {
        uf_report_source *source = &review->sources.items[review->sources.count++];
        source->document = document;
        json_object_del(document, "command");
        return read_source(review, source, name, err);
    }
    json_decref(document);
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s: this is neither a campaign's results nor a plan that harden made", name);
}

static bool read_file(uf_review *review, size_t number, bool takes_dry_runs, unflip_error *err) {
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
    return document && read_document(review, path, document, takes_dry_runs, err);
}

static bool read_text(uf_review *review, size_t number, bool takes_dry_runs, unflip_error *err) {
    const uf_phrase name =
        uf_say(review->options->document_count > 1 ? "results %zu" : "results", number + 1);
    const char *text = review->options->documents[number];
    json_t *document = uf_json_parse(text, strlen(text), 0, NULL, err);
    return document ? read_document(review, name.text, document, takes_dry_runs, err)
                    : uf_fail_at(err, "%s", name.text);
}

static uf_report_rows all_cells(uf_review *review) {
    size_t count = 0;
    for (size_t i = 0; i < review->sources.count; i++)
        count += review->sources.items[i].cells.count;
    uf_report_rows all = uf_new_rows(&review->workspace, count);
    for (size_t i = 0; i < review->sources.count; i++)
        for (UF_EACH_ROW(cell, review->sources.items[i].cells))
            uf_add_row(&all, cell);
    return all;
}

bool uf_read_sources(uf_review *review, bool takes_dry_runs, unflip_error *err) {
    const unflip_report_options *o = review->options;
    const size_t operands = o->file_count + o->document_count;
    review->sources.items = uf_take(&review->workspace, operands, sizeof *review->sources.items);
    review->plans.items = uf_take(&review->workspace, operands, sizeof *review->plans.items);
    review->stress_tests.items = uf_take(&review->workspace, operands, sizeof *review->stress_tests.items);
    if (!review->sources.items || !review->plans.items || !review->stress_tests.items)
        return uf_fail_memory(err);
    for (size_t i = 0; i < operands; i++)
        if (!(i < o->file_count ? read_file(review, i, takes_dry_runs, err)
                                : read_text(review, i - o->file_count, takes_dry_runs, err)))
            return false;
    review->cells = all_cells(review);
    /* A campaign that is still running may yet get the cells that are asked for. */
    return uf_select_rows(&review->workspace, &review->cells,
                          review->cells.count || !review->sources.count ? o->where : NULL,
                          &review->where_axes, err);
}

void uf_close_sources(uf_review *review) {
    for (size_t i = 0; i < review->sources.count; i++) {
        json_decref(review->sources.items[i].document);
        uf_store_close(review->sources.items[i].store);
    }
    for (size_t i = 0; i < review->plans.count; i++)
        json_decref(review->plans.items[i].document);
    for (size_t i = 0; i < review->stress_tests.count; i++)
        json_decref(review->stress_tests.items[i].document);
}
