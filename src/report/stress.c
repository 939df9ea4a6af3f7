#include "report/stress.h"

#include "report/fields.h"
#include "report/page/page.h"
#include "report/terminal.h"
#include "report/words.h"
#include "stats/intervals.h"

bool uf_is_stress_document(const json_t *document) {
    return !strcmp(uf_json_text(document, "format", ""), UF_STRESS_FORMAT);
}

/* The bounds are worked out again, so that they always agree with the counts beside them. */
static bool read_counts(const json_t *json, uf_stress_row *row) {
    static const int64_t MOST_RUNS = (int64_t)1 << 40;
    for (int i = 0; i < UF_STRESS_OUTCOMES; i++) {
        int64_t count;
        if (!uf_json_whole(json_object_get(json_object_get(json, "outcomes"), UF_STRESS_OUTCOME_NAMES[i]), 0,
                           MOST_RUNS, &count))
            return false;
        row->runs += row->outcomes[i] = (double)count;
    }
    if (!row->runs || row->runs != uf_field(json, "runs"))
        return false;
    for (int i = 0; i < UF_STRESS_OUTCOMES; i++)
        row->upper_percent[i] = 100 * uf_upper_95(row->outcomes[i], row->runs);
    const double good = row->outcomes[UF_STRESS_HARMLESS] + row->outcomes[UF_STRESS_CORRECTED];
    row->good_lower_percent = 100 * (1 - uf_upper_95(row->runs - good, row->runs));
    return true;
}

static bool read_row(const uf_report_stress_test *test, const json_t *json, uf_stress_row *row) {
    const json_t *document = test->document;
    const char *protect = uf_json_text(json, "protect", NULL);
    *row = (uf_stress_row){.into = uf_json_text(json, "into", NULL),
                           .isa = uf_json_text(document, "isa", NULL),
                           .bits = uf_json_text(document, "bits", NULL),
                           .isolate = uf_field_is_true(document, "isolate"),
                           .silent_runs = json_object_get(json, "silent_runs")};
    uf_set_axis(&row->at, UF_AXIS_FILE, uf_text_datum(test->file));
    uf_set_axis(&row->at, UF_AXIS_MODEL, uf_text_datum(uf_json_text(document, "model", NULL)));
    uf_set_axis(&row->at, UF_AXIS_DATA, uf_text_datum(uf_json_text(document, "data", NULL)));
    uf_set_axis(&row->at, UF_AXIS_DTYPE, uf_text_datum(uf_json_text(document, "dtype", NULL)));
    uf_set_axis(&row->at, UF_AXIS_PROTECT, uf_text_datum(protect));
    return protect && row->into && row->isa && read_counts(json, row);
}

bool uf_read_stress_test(uf_report_workspace *workspace, uf_report_stress_test *test, const char *file,
                         unflip_error *err) {
    const json_t *rows = json_object_get(test->document, "rows");
    test->file = uf_keep_text(workspace, file, strlen(file));
    UF_TAKE_LIST(workspace, &test->rows, json_array_size(rows));
    for (size_t i = 0; i < test->rows.count; i++)
        if (!read_row(test, json_array_get(rows, i), &test->rows.items[i]))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: row %zu of the stress test is damaged", file, i);
    return uf_workspace_is_whole(workspace, err) &&
           (test->rows.count || uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: the stress test has no rows", file));
}

/* Sums of tests that were made in pieces */

static bool has_same_settings(const json_t *a, const json_t *b) {
    static const char *const keys[] = {"source", "model",   "data", "task", "dtype",
                                       "isa",    "isolate", "bits", "harm", "tolerance"};
    for (size_t i = 0; i < UF_COUNT(keys); i++) {
        const json_t *x = json_object_get(a, keys[i]), *y = json_object_get(b, keys[i]);
        if (x != y && !json_equal(x, y))
            return false;
    }
    return true;
}

/* Pieces with one seed flip the same bits, so their runs are not independent. */
static bool can_add(const json_t *sum, const json_t *piece) {
    const json_t *seeds = json_object_get(sum, "seeds"), *more = json_object_get(piece, "seeds");
    for (size_t i = 0; i < json_array_size(seeds); i++)
        for (size_t j = 0; j < json_array_size(more); j++)
            if (json_equal(json_array_get(seeds, i), json_array_get(more, j)))
                return false;
    return json_array_size(seeds) && json_array_size(more) && has_same_settings(sum, piece);
}

static bool add_count(json_t *sum, const json_t *piece, const char *key) {
    return !json_object_set_new(sum, key,
                                json_integer((json_int_t)(uf_field(sum, key) + uf_field(piece, key))));
}

static bool add_row(json_t *rows, json_t *piece) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *sum = json_array_get(rows, i);
        if (!json_equal(json_object_get(sum, "protect"), json_object_get(piece, "protect")) ||
            !json_equal(json_object_get(sum, "into"), json_object_get(piece, "into")))
            continue;
        bool ok = add_count(sum, piece, "runs");
        for (int outcome = 0; outcome < UF_STRESS_OUTCOMES; outcome++)
            ok &= add_count(json_object_get(sum, "outcomes"), json_object_get(piece, "outcomes"),
                            UF_STRESS_OUTCOME_NAMES[outcome]);
        json_array_extend(json_object_get(sum, "silent_runs"), json_object_get(piece, "silent_runs"));
        return ok;
    }
    return !json_array_append(rows, piece);
}

/* Only what a report shows is added. Pieces may meet the same inputs, so the greater count stands. */
static bool add_document(json_t *sum, json_t *piece) {
    const json_t *rows = json_object_get(piece, "rows");
    bool ok = !json_array_extend(json_object_get(sum, "seeds"), json_object_get(piece, "seeds")) &&
              (!(uf_field(piece, "inputs") > uf_field(sum, "inputs")) ||
               !json_object_set(sum, "inputs", json_object_get(piece, "inputs")));
    for (size_t i = 0; ok && i < json_array_size(rows); i++)
        ok = add_row(json_object_get(sum, "rows"), json_array_get(rows, i));
    return ok;
}

bool uf_sum_stress_tests(uf_report_workspace *workspace, uf_report_stress_test *tests, size_t *count,
                         unflip_error *err) {
    const uf_report_stress_test *last = &tests[*count - 1];
    for (uf_report_stress_test *sum = tests; sum < last; sum++) {
        if (!can_add(sum->document, last->document))
            continue;
        if (!add_document(sum->document, last->document))
            return uf_fail_memory(err);
        json_decref(last->document);
        --*count;
        char *files = uf_format(err, "%s + %s", sum->file, last->file);
        const bool ok = files && uf_read_stress_test(workspace, sum, files, err);
        free(files);
        return ok;
    }
    return true;
}

/* What both the terminal and the page say */

static uf_phrase title_of(const uf_report_stress_test *test) {
    const uf_stress_row *row = test->rows.items;
    return uf_say("Stress test of %s in %s, with %s%s", uf_json_text(test->document, "model", "a model"),
                  uf_json_text(test->document, "dtype", "its type"), row->isa,
                  row->isolate ? ", isolated" : "");
}

static uf_phrase method_of(const uf_report_stress_test *test) {
    const char *bits = test->rows.items->bits;
    const size_t pieces = json_array_size(json_object_get(test->document, "seeds"));
    const double inputs = uf_field(test->document, "inputs");
    return uf_say("%sEach run had one flip, at a random instant of an inference on %s%s%s.",
                  pieces > 1 ? uf_say("This is the sum of %zu tests. ", pieces).text : "",
                  pieces > 1   ? "one of at least "
                  : inputs > 1 ? "one of "
                               : "",
                  uf_counted(inputs, "input").text,
                  bits ? uf_say("; outside the general registers, only in bits %s of a word", bits).text
                       : "");
}

static uf_phrase harm_of(const uf_report_stress_test *test) {
    return uf_say("A run is silent if the caller was not told, and its output is not finite or %s.",
                  uf_json_text(test->document, "harm", "is harmed"));
}

static const char BOUNDS_NOTE[] = "Harmless and corrected runs are good. Each bound is one-sided, at 95%.";

enum {
    LABELS = 2,
    FIRST_OUTCOME = LABELS + 1,
    SILENT_BOUND = FIRST_OUTCOME + UF_STRESS_OUTCOMES,
    COLUMNS = SILENT_BOUND + 2
};

/* Line 0 has the headings. */
static uf_phrase entry(const uf_report_stress_test *test, size_t line, int column) {
    static const char *const labels[] = {"protect", "into", "runs"}, *const bounds[] = {"silent, at most",
                                                                                        "good, at least"};
    if (!line)
        return uf_say("%s", column < FIRST_OUTCOME  ? labels[column]
                            : column < SILENT_BOUND ? UF_STRESS_OUTCOME_NAMES[column - FIRST_OUTCOME]
                                                    : bounds[column - SILENT_BOUND]);
    const uf_stress_row *row = &test->rows.items[line - 1];
    if (column < LABELS)
        return column ? uf_say("%s", row->into) : uf_value_text(&row->at, UF_AXIS_PROTECT);
    if (column < SILENT_BOUND)
        return uf_count_text(column < FIRST_OUTCOME ? row->runs : row->outcomes[column - FIRST_OUTCOME]);
    return uf_say("%s%%", column == SILENT_BOUND ? uf_upper_text(row->upper_percent[UF_STRESS_SILENT]).text
                                                 : uf_lower_text(row->good_lower_percent).text);
}

static const char *code_name(const json_t *run, const char *function, const char *address) {
    return uf_json_text(run, function, uf_json_text(run, address, "unknown code"));
}

/* Only the first few under a protection are told: without one, they are everywhere. */
static size_t silent_runs_told(const uf_stress_row *row) {
    enum { MOST_TOLD = 5 };
    return uf_is_unprotected(&row->at) ? 0 : UF_MIN(json_array_size(row->silent_runs), MOST_TOLD);
}

static uf_phrase silent_run_text(const uf_stress_row *row, size_t number) {
    const json_t *run = json_array_get(row->silent_runs, number);
    const uf_phrase memory =
        uf_say("a word in a page that %s uses first", code_name(run, "memory_function", "memory_address"));
    return uf_say("Silent under %s, %s: bit %.0f of %s, during %s (input %.0f, distance %s).",
                  uf_value_text(&row->at, UF_AXIS_PROTECT).text, row->into, uf_field(run, "bit"),
                  uf_json_text(run, "register", memory.text), code_name(run, "function", "address"),
                  uf_field(run, "input"), uf_number_text(uf_field(run, "distance")).text);
}

void uf_put_stress_text(FILE *file, const uf_report_stress_test *test) {
    int widths[COLUMNS] = {0};
    for (size_t line = 0; line <= test->rows.count; line++)
        for (int column = 0; column < COLUMNS; column++)
            widths[column] =
                UF_MAX(widths[column], (int)strlen(uf_shown(entry(test, line, column).text).text));
    uf_put_line(file, "", title_of(test).text);
    uf_put_line(file, "", method_of(test).text);
    uf_put_line(file, "", harm_of(test).text);
    for (size_t line = 0; line <= test->rows.count; line++)
        for (int column = 0; column < COLUMNS; column++)
            fprintf(file, "%s%*s", column ? "  " : "\n", column < LABELS ? -widths[column] : widths[column],
                    uf_shown(entry(test, line, column).text).text);
    uf_put_line(file, "\n\n", BOUNDS_NOTE);
    for (const uf_stress_row *row = test->rows.items; row < test->rows.items + test->rows.count; row++)
        for (size_t i = 0; i < silent_runs_told(row); i++)
            uf_put_line(file, "", silent_run_text(row, i).text);
}

void uf_put_stress_html(FILE *file, const uf_report_stress_test *test) {
    uf_put_element(file, "h2", title_of(test).text);
    uf_put_element(file, "p", method_of(test).text);
    uf_put_element(file, "p", harm_of(test).text);
    fputs("<div class=\"wide\"><table>\n", file);
    for (size_t line = 0; line <= test->rows.count; line++) {
        fputs("<tr>", file);
        for (int column = 0; column < COLUMNS; column++)
            uf_put_element(file, line ? "td" : "th", entry(test, line, column).text);
        fputs("</tr>\n", file);
    }
    fputs("</table></div>\n", file);
    uf_put_element(file, "p class=\"note\"", BOUNDS_NOTE);
    for (const uf_stress_row *row = test->rows.items; row < test->rows.items + test->rows.count; row++)
        for (size_t i = 0; i < silent_runs_told(row); i++)
            uf_put_element(file, "p", silent_run_text(row, i).text);
}
