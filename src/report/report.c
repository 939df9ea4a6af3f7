/* unflip_report: from options to a page, a table, a figure or a summary. */
#include <locale.h>

#include "base/file.h"
#include "base/words.h"
#include "report/figure.h"
#include "report/tables.h"
#include "report/terminal.h"

static const char *const FORMATS[] = {"text", "json", "csv", "html", "svg", "summary", NULL};

typedef struct {
    uf_report_format format;
    int table; /* or -1 */
} request;

static int choose_format(const unflip_report_options *o, unflip_error *err) {
    static const char *const suffixes[] = {".txt", ".json", ".csv", ".html", ".svg"};
    if (o->format)
        return uf_choice("--format", o->format, FORMATS, err);
    if (!o->output)
        return o->figure ? UF_AS_SVG : UF_AS_TEXT;
    for (size_t i = 0; i < UF_COUNT(suffixes); i++)
        if (uf_has_suffix(o->output, suffixes[i]))
            return (int)i;
    uf_fail(err, UNFLIP_ERROR_USAGE,
            "-o %s: end the name in .html, .csv, .json, .svg or .txt, or give --format", o->output);
    return -1;
}

static bool misused(bool wrong, const char *message, unflip_error *err) {
    return wrong && !uf_fail(err, UNFLIP_ERROR_USAGE, "%s", message);
}

static bool read_request(const unflip_report_options *o, request *r, unflip_error *err) {
    const int format = choose_format(o, err);
    if (format < 0 || (o->table && (r->table = uf_choice("--table", o->table, UF_TABLE_NAMES, err)) < 0))
        return false;
    r->format = (uf_report_format)format;
    if (!o->table)
        r->table = format == UF_AS_CSV || (format == UF_AS_TEXT && o->over) ? UF_TABLE_CELLS : -1;
    return !misused(!o->file_count && !o->document_count, "there is nothing to report on", err) &&
           !misused(format == UF_AS_SVG && !o->figure, "an SVG file needs --figure, as in heat:role,layer",
                    err) &&
           !misused(format != UF_AS_SVG && (o->figure || o->value || o->whiskers),
                    "--figure, --value and --whiskers are for an SVG file", err) &&
           !misused(format >= UF_AS_HTML && o->table, "--table is for CSV, JSON or text", err) &&
           !misused(format == UF_AS_SUMMARY && (o->where || o->over),
                    "a summary is of whole campaigns, without --where or --over", err) &&
           !misused(o->over && r->table > UF_TABLE_CELLS, "--over is for the table of cells", err) &&
           !misused(!(o->tolerance >= 0 && o->tolerance <= 1), "--tolerance is a cosine, from 0 to 1", err);
}

static bool read_over(uf_review *review, unflip_error *err) {
    for (uf_words words = {review->options->over}; uf_next_word(&words);) {
        const int axis = uf_choice("--over", words.word, UF_AXIS_NAMES, err);
        bool known = false;
        if (axis < 0 || misused(1U << axis & (UF_AXIS_TASK | UF_AXIS_METRIC),
                                "--over: scores of different tasks have no mean", err))
            return false;
        for (UF_EACH(cell, review->cells))
            known |= json_object_get(cell.json, UF_AXIS_NAMES[axis]) != NULL;
        if (!known)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "--over: no cell has a %s", UF_AXIS_NAMES[axis]);
        review->over |= 1U << axis | (1U << axis & UF_CAMPAIGN_AXES ? UF_AXIS_FILE : 0);
    }
    return true;
}

/* A table or a figure has no place to say that something is missing from it. */
static bool check_contents(const uf_review *review, const request *r, unflip_error *err) {
    for (size_t i = 0; (r->table >= 0 || r->format >= UF_AS_SVG) && i < review->sources.count; i++) {
        const json_t *about = review->sources.items[i].about;
        if (!review->sources.items[i].cells)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: the campaign is unfinished; resume it with %s",
                           uf_json_text(about, "file", ""), uf_json_text(about, "command", "the same call"));
    }
    return !misused(r->table == UF_TABLE_PLACEMENT && !json_array_size(review->plans),
                    "--table placement needs a plan from harden", err) &&
           !misused(r->table >= 0 && r->table != UF_TABLE_PLACEMENT && !review->sources.count,
                    "a plan has no cells; its table is --table placement", err) &&
           !misused(r->table == UF_TABLE_MISSION && review->mission.upsets == 0,
                    "--table mission needs an upset rate, --inference-rate and --mission", err);
}

static bool put_summaries(FILE *file, const json_t *documents, unflip_error *err) {
    for (UF_EACH(document, documents)) {
        fputs(document.index ? "\n" : "", file);
        if (json_object_get(document.json, "search"))
            uf_put_placement(file, document.json);
        else if (!uf_put_summary(file, document.json, err))
            return false;
    }
    return true;
}

static bool put_request(FILE *file, const uf_review *review, request r, unflip_error *err) {
    if (r.table >= 0)
        return uf_put_table(file, review, (uf_table_kind)r.table, r.format, err);
    switch (r.format) {
    case UF_AS_JSON: return uf_put_document(file, review, err);
    case UF_AS_HTML: return uf_put_page(file, review, err);
    case UF_AS_SUMMARY: return put_summaries(file, review->originals, err);
    case UF_AS_SVG: return uf_put_figure(file, review, err);
    default: return uf_put_findings(file, review, err);
    }
}

static bool put_outputs(FILE *file, const uf_review *review, request r, bool json, unflip_error *err) {
    const unflip_report_options *o = review->options;
    uf_output output = {0};
    const bool ok = (!o->output ||
                     (uf_output_open(&output, o->output, err) && put_request(output.file, review, r, err))) &&
                    uf_report(&o->progress, "writing", 1, 1, err) &&
                    (!o->output || uf_output_commit(&output, err));
    uf_output_discard(&output);
    return ok && (!file || put_request(file, review,
                                       o->output ? (request){json ? UF_AS_JSON : UF_AS_TEXT, -1} : r, err));
}

bool uf_run_review(const unflip_report_options *o, FILE *file, bool json, unflip_error *missed,
                   unflip_error *err) {
    /* A program that has set its locale would get decimal commas in CSV, JSON and SVG. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return uf_fail_memory(err);
    locale_t callers = uselocale(plain);
    uf_review review = {o};
    request r;
    const bool ok = read_request(o, &r, err) &&
                    unflip_check_outputs(&(unflip_campaign){0}, o->output, o->files, o->file_count, err) &&
                    (r.format != UF_AS_SUMMARY || uf_json_checked(review.originals = json_array(), err)) &&
                    uf_read_mission(&review, err) && uf_read_sources(&review, err) &&
                    check_contents(&review, &r, err) && read_over(&review, err) &&
                    uf_gather_evidence(&review, err) && uf_work_out_coverage(&review, err) &&
                    uf_work_out_missions(&review, err) && uf_check_requirements(&review, missed, err) &&
                    uf_write_findings(&review, err) && put_outputs(file, &review, r, json, err);
    json_t *made[] = {review.coverage, review.missions, review.requirements, review.findings,
                      review.originals};
    for (size_t i = 0; i < UF_COUNT(made); i++)
        json_decref(made[i]);
    uf_close_sources(&review);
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
