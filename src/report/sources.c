/* Opens a report's operands: campaigns' files, saved results, plans and traces. */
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

static uf_report_source *next_source(uf_review *review) {
    return &review->sources.items[review->sources.count++];
}

/* `parts` gets how many the file has. Each has a connection of its own. */
static bool read_store_part(uf_review *review, const char *path, size_t part, size_t *parts,
                            unflip_error *err) {
    static const char *const keys[] = {"settings", "builds", "command"};
    uf_report_source *source = next_source(review);
    if (!(source->store = uf_store_read(path, err)) ||
        (!part && !uf_store_count_parts(source->store, parts, err)))
        return false;
    uf_store_use_part(source->store, part);
    if (!(source->document = uf_store_results(source->store, err)))
        return false;
    if (json_is_null(source->document))
        source->document = uf_json_checked(json_object(), err);
    else if (!json_object_get(source->document, "cells"))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: its results are damaged", path);
    for (size_t i = 0; source->document && i < UF_COUNT(keys); i++)
        uf_add_member(&source->document, keys[i], uf_store_get(source->store, keys[i], err), err);
    return source->document && read_source(review, source, path, err);
}

static bool read_store(uf_review *review, const char *path, unflip_error *err) {
    for (size_t part = 0, parts = 1; part < parts; part++)
        if (!read_store_part(review, path, part, &parts, err))
            return false;
    return true;
}

static bool is_results(const json_t *document, bool takes_dry_runs) {
    return json_object_get(document, "dry_run")
               ? takes_dry_runs
               : json_object_get(document, "cells") && json_object_get(document, "settings");
}

static bool read_results(uf_review *review, const char *name, json_t *document, unflip_error *err) {
    uf_report_source *source = next_source(review);
    source->document = json_incref(document);
    json_object_del(document, "command");
    return read_source(review, source, name, err);
}

/* A scan of several number types has a whole document for each. */
static bool read_campaigns(uf_review *review, const char *name, json_t *document, bool takes_dry_runs,
                           unflip_error *err) {
    const json_t *parts = json_object_get(document, "campaigns");
    const size_t count = parts ? json_array_size(parts) : 1;
    bool ok = true, known = count > 0 && count <= UF_MOST_STORE_PARTS;
    for (size_t i = 0; ok && known && i < count; i++) {
        json_t *part = parts ? json_array_get(parts, i) : document;
        ok = !(known = is_results(part, takes_dry_runs)) || read_results(review, name, part, err);
    }
    return ok &&
           (known || uf_fail(err, UNFLIP_ERROR_FORMAT,
                             "%s: this is neither a campaign's results nor a plan that harden made", name));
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
    if (json_array_size(json_object_get(document, "trace"))) {
        uf_report_trace *trace = &review->traces.items[review->traces.count++];
        *trace = (uf_report_trace){.document = document,
                                   .run = uf_read_shown_run(&review->workspace, document, false)};
        return true;
    }
    const bool ok = read_campaigns(review, name, document, takes_dry_runs, err);
    json_decref(document);
    return ok;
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

/* Beside cells that have the axis, the others say that they are the usual. */
static void name_the_usual(uf_report_rows cells, unsigned axis, const char *usual) {
    if (!(uf_varying_axes(cells) & axis))
        return;
    for (UF_EACH_ROW(cell, cells))
        if (!uf_has_axis(&cell->at, axis))
            uf_set_axis(&cell->at, axis, uf_text_datum(usual));
}

static bool is_reported(const uf_review *review, const uf_report_row *wanted) {
    for (UF_EACH_ROW(cell, review->cells))
        if (cell == wanted)
            return true;
    return false;
}

static void show_run(uf_review *review, uf_shown_run *run, size_t number) {
    run->number = number;
    for (size_t i = 0; i < run->trace.count; i++)
        run->trace.items[i].run = (double)number;
    if (run->trace.count && review->traced.items)
        review->traced.items[review->traced.count++] = run;
}

static void number_shown_runs(uf_review *review) {
    size_t room = review->traces.count, shown = 0;
    for (size_t i = 0; i < review->sources.count; i++)
        room += review->sources.items[i].worst.count;
    review->traced.items = uf_take(&review->workspace, room, sizeof *review->traced.items);
    for (size_t i = 0; i < review->traces.count; i++)
        show_run(review, &review->traces.items[i].run, ++shown);
    for (const uf_report_source *source = review->sources.items;
         source < review->sources.items + review->sources.count; source++)
        for (size_t i = 0; i < source->worst.count; i++)
            if (is_reported(review, source->worst.items[i].cell))
                show_run(review, &source->worst.items[i], ++shown);
}

bool uf_read_sources(uf_review *review, bool takes_dry_runs, unflip_error *err) {
    const unflip_report_options *o = review->options;
    const size_t operands = o->file_count + o->document_count;
    review->sources.items =
        uf_take(&review->workspace, operands * UF_MOST_STORE_PARTS, sizeof *review->sources.items);
    review->traces.items = uf_take(&review->workspace, operands, sizeof *review->traces.items);
    review->plans.items = uf_take(&review->workspace, operands, sizeof *review->plans.items);
    review->stress_tests.items = uf_take(&review->workspace, operands, sizeof *review->stress_tests.items);
    if (!review->sources.items || !review->traces.items || !review->plans.items ||
        !review->stress_tests.items)
        return uf_fail_memory(err);
    for (size_t i = 0; i < operands; i++)
        if (!(i < o->file_count ? read_file(review, i, takes_dry_runs, err)
                                : read_text(review, i - o->file_count, takes_dry_runs, err)))
            return false;
    review->cells = all_cells(review);
    name_the_usual(review->cells, UF_AXIS_DURATION, "transient");
    name_the_usual(review->cells, UF_AXIS_STEPS, "all");
    /* A campaign that is still running may yet get the cells that are asked for. */
    if (!uf_select_rows(&review->workspace, &review->cells,
                        review->cells.count || !review->sources.count ? o->where : NULL, &review->where_axes,
                        err))
        return false;
    number_shown_runs(review);
    return true;
}

void uf_close_sources(uf_review *review) {
    for (size_t i = 0; i < review->sources.count; i++) {
        json_decref(review->sources.items[i].document);
        uf_store_close(review->sources.items[i].store);
    }
    for (size_t i = 0; i < review->traces.count; i++)
        json_decref(review->traces.items[i].document);
    for (size_t i = 0; i < review->plans.count; i++)
        json_decref(review->plans.items[i].document);
    for (size_t i = 0; i < review->stress_tests.count; i++)
        json_decref(review->stress_tests.items[i].document);
}
