/* unflip_report: from options to a page, a table, a figure or a summary. */
#include <locale.h>

#include "base/file.h"
#include "base/words.h"
#include "report/charts/figure.h"
#include "report/page/page.h"
#include "report/tables.h"

static const char *const FORMATS[] = {"text", "json", "csv", "html", "svg", "pdf", "summary", NULL};

enum { NO_TABLE = -1 };

typedef struct {
    uf_report_format format;
    int table; /* a uf_table_kind, or NO_TABLE */
} request;

static int choose_format(const unflip_report_options *o, unflip_error *err) {
    static const char *const suffixes[] = {".txt", ".json", ".csv", ".html", ".svg", ".pdf"};
    if (o->format)
        return uf_choice("`format`", o->format, FORMATS, err);
    if (!o->output)
        return o->figure ? UF_AS_SVG : UF_AS_TEXT;
    for (size_t i = 0; i < UF_COUNT(suffixes); i++)
        if (uf_has_suffix(o->output, suffixes[i]))
            return (int)i;
    uf_fail(err, UNFLIP_ERROR_USAGE,
            "%s: end the name in .html, .csv, .json, .svg, .pdf or .txt, or give `format`", o->output);
    return -1;
}

static bool misused(bool wrong, const char *message, unflip_error *err) {
    return wrong && !uf_fail(err, UNFLIP_ERROR_USAGE, "%s", message);
}

static bool is_figure(const request *r) {
    return r->format == UF_AS_SVG || r->format == UF_AS_PDF;
}

static bool read_request(const unflip_report_options *o, request *r, unflip_error *err) {
    const int format = choose_format(o, err);
    if (format < 0 || (o->table && (r->table = uf_choice("`table`", o->table, UF_TABLE_NAMES, err)) < 0))
        return false;
    r->format = (uf_report_format)format;
    if (!o->table)
        r->table = format == UF_AS_CSV || (format == UF_AS_TEXT && o->over) ? UF_TABLE_CELLS : NO_TABLE;
    return !misused(!o->file_count && !o->document_count, "there is nothing to report on", err) &&
           !misused(!is_figure(r) && (o->figure || o->value || o->whiskers),
                    "`figure`, `value` and `whiskers` are for an SVG or a PDF file", err) &&
           !misused(!is_figure(r) && (o->small_plots || o->plot_size),
                    "`small_plots` and `plot_size` are for an SVG or a PDF file", err) &&
           !misused(format == UF_AS_PDF && !o->output, "a PDF file needs `output`", err) &&
           !misused(format != UF_AS_PDF && o->font, "`font` is for a PDF file", err) &&
           !misused(format >= UF_AS_HTML && o->table, "`table` is for CSV, JSON or text", err) &&
           !misused(format == UF_AS_SUMMARY && (o->where || o->over),
                    "a summary is of whole campaigns, without `where` or `over`", err) &&
           !misused(o->over && r->table > UF_TABLE_CELLS, "`over` is for the table of cells", err) &&
           !misused(!(o->tolerance >= 0 && o->tolerance <= 1), "`tolerance` is a number from 0 to 1", err);
}

/* Tolerances that were widened for a number type's rounding differ by design. */
static const char *why_incomparable(const uf_report_source *a, const uf_report_source *b) {
    if (a->arithmetic != b->arithmetic)
        return "were made by different arithmetics; scan the earlier one again";
    if (a->judge.measure != b->judge.measure)
        return "have different judges";
    return a->judge.tolerance != b->judge.tolerance && a->judge.rounding_noise + b->judge.rounding_noise == 0
               ? "have different tolerances; give one `tolerance` for both"
               : NULL;
}

static bool check_pooled_files(uf_review *review, unflip_error *err) {
    const uf_row_groups pools =
        uf_group_rows(&review->workspace, review->cells, UF_ALL_AXES & ~review->over_axes);
    for (size_t i = 0; i < pools.count; i++)
        for (UF_EACH_ROW(cell, pools.items[i])) {
            const uf_report_source *first = pools.items[i].items[0]->source;
            const char *reason = why_incomparable(first, cell->source);
            if (reason)
                return uf_fail(err, UNFLIP_ERROR_USAGE, "`over`: %s and %s %s", first->file,
                               cell->source->file, reason);
        }
    return true;
}

static bool read_over(uf_review *review, unflip_error *err) {
    for (uf_words words = {.rest = review->options->over}; uf_next_word(&words);) {
        const int choice = uf_choice("`over`", words.word, UF_AXIS_NAMES, err);
        if (choice < 0)
            return false;
        const unsigned axis = 1U << choice;
        bool known = false;
        for (UF_EACH_ROW(cell, review->cells))
            known |= uf_has_axis(&cell->at, axis);
        if (axis & (UF_AXIS_TASK | UF_AXIS_METRIC))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`over`: scores of different tasks have no mean");
        if (axis & UF_AXIS_DURATION)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`over`: permanent and transient faults have no mean");
        if (!known)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`over`: no cell has a %s", uf_axis_name(axis));
        review->over_axes |= axis | (axis & UF_FILE_AXES ? UF_AXIS_FILE : 0);
    }
    return !(review->over_axes & UF_AXIS_FILE) || check_pooled_files(review, err);
}

static bool has_only_traces(const uf_review *review) {
    return review->traces.count && !review->sources.count && !review->plans.count &&
           !review->stress_tests.count;
}

/* A table or a figure marks the cells of an unfinished campaign, but has no place for one that has none. */
static bool check_contents(const uf_review *review, const request *r, unflip_error *err) {
    for (size_t i = 0; (r->table != NO_TABLE || r->format >= UF_AS_SVG) && i < review->sources.count; i++) {
        const uf_report_source *source = &review->sources.items[i];
        if (!source->cells.count && !source->dry_run.given)
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "%s: the campaign is unfinished, and has no finished cell; resume it with %s",
                           source->file, source->command ? source->command : "the same call");
    }
    const unflip_report_options *o = review->options;
    if (review->stress_tests.count && (o->require || o->where || o->over || o->tolerance > 0 || o->figure))
        return uf_fail(
            err, UNFLIP_ERROR_USAGE,
            "%s: `require`, `where`, `over`, `tolerance` and `figure` do not apply to a stress test",
            review->stress_tests.items->file);
    if (misused(is_figure(r) && !o->figure && !review->traces.count,
                "an SVG or a PDF file needs `figure`, as in heat:role,layer", err))
        return false;
    if (r->table == UF_TABLE_TRACE)
        return !misused(!review->traced.count, "`table` trace: " UF_NO_TRACE, err);
    if (has_only_traces(review))
        return !misused(r->table != NO_TABLE, "a trace has no cells; its `table` is trace", err) &&
               !misused(o->require, "`require` does not apply to a trace", err);
    if (r->table == UF_TABLE_STRESS)
        return !misused(!review->stress_tests.count, "`table` stress needs the results of a stress test",
                        err);
    return !misused(r->table != NO_TABLE && !review->sources.count && !review->plans.count,
                    "a stress test has no cells; its `table` is stress", err) &&
           !misused(r->table == UF_TABLE_PLACEMENT && !review->plans.count,
                    "`table` placement needs a plan from harden", err) &&
           !misused(r->table != NO_TABLE && r->table != UF_TABLE_PLACEMENT && !review->sources.count,
                    "a plan has no cells; its `table` is placement", err) &&
           !misused(r->table == UF_TABLE_MISSION && !uf_has_mission(review),
                    "`table` mission needs an upset rate, `inference_rate` and `mission`", err);
}

static bool work_out(uf_review *review, request *r, unflip_error *missed, unflip_error *err) {
    if (!uf_read_renamings(&review->workspace, review->options->names, &review->names, err) ||
        !uf_read_mission(review, err) || !uf_read_sources(review, r->format == UF_AS_SUMMARY, err))
        return false;
    if (r->table == UF_TABLE_CELLS && !review->options->table && !review->sources.count &&
        review->stress_tests.count)
        r->table = UF_TABLE_STRESS;
    if (r->table == UF_TABLE_CELLS && !review->options->table && has_only_traces(review))
        r->table = UF_TABLE_TRACE;
    if (!check_contents(review, r, err) || !read_over(review, err) || !uf_gather_evidence(review, err))
        return false;
    review->settings = uf_settings_of(&review->workspace, review->cells);
    return uf_work_out_missions(review, err) && uf_check_requirements(review, missed, err) &&
           uf_write_findings(review, err);
}

static void put_summaries(FILE *file, uf_review *review) {
    for (size_t i = 0; i < review->sources.count + review->plans.count; i++) {
        fputs(i ? "\n" : "", file);
        if (i < review->sources.count)
            uf_put_source_summary(file, &review->workspace, &review->sources.items[i]);
        else
            uf_put_plan_summary(file, &review->plans.items[i - review->sources.count]);
    }
}

static void put_stress_tests(FILE *file, const uf_review *review) {
    for (size_t i = 0; i < review->stress_tests.count; i++) {
        fputs(i || review->sources.count || review->plans.count ? "\n" : "", file);
        uf_put_stress_text(file, &review->stress_tests.items[i]);
    }
}

static void put_traces(FILE *file, const uf_review *review) {
    for (size_t i = 0; i < review->traces.count; i++) {
        fputs(i || !has_only_traces(review) ? "\n" : "", file);
        uf_put_shown_run(file, &review->traces.items[i].run);
    }
}

static bool put_request(FILE *file, uf_review *review, request r, unflip_error *err) {
    bool ok = true;
    if (r.table != NO_TABLE)
        ok = uf_put_table(file, review, (uf_table_kind)r.table, r.format, err);
    else if (r.format == UF_AS_JSON && has_only_traces(review) && review->traces.count == 1)
        ok = uf_put_json(file, json_incref(review->traces.items->document), err);
    else if (r.format == UF_AS_JSON)
        ok = uf_put_document(file, review, err);
    else if (r.format == UF_AS_HTML)
        ok = uf_put_page(file, review, err);
    else if (is_figure(&r))
        ok = uf_put_figure(file, review, r.format == UF_AS_PDF, err);
    else if (r.format == UF_AS_SUMMARY)
        put_summaries(file, review);
    else
        uf_put_findings(file, review);
    if (r.table == NO_TABLE && (r.format == UF_AS_TEXT || r.format == UF_AS_SUMMARY)) {
        put_stress_tests(file, review);
        put_traces(file, review);
    }
    fputs(r.format == UF_AS_JSON ? "\n" : "", file);
    return ok && uf_workspace_is_whole(&review->workspace, err);
}

static bool put_outputs(FILE *file, uf_review *review, request r, bool json, unflip_error *err) {
    const unflip_report_options *o = review->options;
    const request beside_output = {.format = json ? UF_AS_JSON : UF_AS_TEXT, .table = NO_TABLE};
    uf_output output = {0};
    const bool ok = (!o->output ||
                     (uf_output_open(&output, o->output, err) && put_request(output.file, review, r, err))) &&
                    uf_report_progress(&o->progress, "writing", 1, 1, err) &&
                    (!o->output || uf_output_commit(&output, err));
    uf_output_discard(&output);
    return ok && (!file || put_request(file, review, o->output ? beside_output : r, err));
}

bool uf_run_review(const unflip_report_options *o, FILE *file, bool json, unflip_error *missed,
                   unflip_error *err) {
    /* A program that has set its locale would get decimal commas in CSV, JSON and SVG. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return uf_fail_memory(err);
    locale_t callers = uselocale(plain);
    uf_review review = {.options = o};
    request r;
    const bool ok = read_request(o, &r, err) &&
                    unflip_check_outputs(&(unflip_campaign){0}, o->output, o->files, o->file_count, err) &&
                    work_out(&review, &r, missed, err) && put_outputs(file, &review, r, json, err);
    uf_close_sources(&review);
    free(review.findings.items);
    uf_arena_free(&review.workspace.arena);
    uselocale(callers);
    freelocale(plain);
    return ok;
}

char *unflip_report(const unflip_report_options *options, bool *met, unflip_error *err) {
    unflip_error unasked, missed = {0};
    uf_bytes text = {0};
    err = err ? err : &unasked;
    FILE *file = open_memstream(&text.items, &text.count);
    bool ok = (file || uf_fail_memory(err)) &&
              uf_run_review(options, options->output ? NULL : file, false, &missed, err);
    if (file && (ferror(file) | fclose(file) || !text.items))
        ok = ok && uf_fail_memory(err);
    if (met)
        *met = ok && missed.code == UNFLIP_OK;
    if (ok)
        return text.items;
    free(text.items);
    return NULL;
}
