/* The page's tables of evidence. Each number shows its exact value on hover. */
#include "report/page.h"
#include "report/words.h"

typedef struct {
    const char *heading, *key;
    uf_phrase (*text)(double value);
} column;

static bool has_values(const json_t *rows, const char *key) {
    bool any = false;
    for (UF_EACH(row, rows))
        any |= !isnan(uf_field(row.json, key));
    return any;
}

static void put_table(FILE *file, const json_t *rows, unsigned axes, const column *columns) {
    fputs("<div class=\"wide\"><table><thead><tr><th></th>", file);
    for (const column *c = columns; c->key; c++)
        if (has_values(rows, c->key))
            uf_put_element(file, "th", c->heading);
    fputs("</tr></thead><tbody>\n", file);
    for (UF_EACH(row, rows)) {
        fputs("<tr>", file);
        uf_put_element(file, "td",
                       uf_axes_text(row.json, (uf_varying_axes(rows) & axes) | UF_AXIS_PROTECT).text);
        for (const column *c = columns; c->key; c++) {
            const double value = uf_field(row.json, c->key);
            if (has_values(rows, c->key))
                uf_put_element(file, uf_say(isnan(value) ? "td" : "td title=\"%.10g\"", value).text,
                               c->text(value).text);
        }
        fputs("</tr>\n", file);
    }
    fputs("</tbody></table></div>\n", file);
}

/* Says each of the rows' texts under this key once. */
static void put_notes(FILE *file, const json_t *rows, const char *key, const char *format) {
    for (UF_EACH(row, rows)) {
        const char *note = uf_json_text(row.json, key, NULL);
        size_t first = 0;
        while (note && !uf_field_is(json_array_get(rows, first), key, note))
            first++;
        if (note && first == row.index && strcmp(note, UF_NO_PROTECTION) != 0)
            uf_put_markup(file, uf_say(format, note).text);
    }
}

void uf_put_coverage_table(FILE *file, const json_t *settings) {
    static const column columns[] = {{"runs", "runs", uf_count_text},
                                     {"silent runs", "silent", uf_count_text},
                                     {"silent (%)", "silent_percent", uf_number_text},
                                     {"at most (%)", "silent_high", uf_upper_text},
                                     {"harmful unprotected", "dangerous", uf_count_text},
                                     {"of those, covered", "covered", uf_count_text},
                                     {"coverage (%)", "coverage", uf_number_text},
                                     {"at least (%)", "coverage_low", uf_lower_text},
                                     {"silent only if protected", "caused", uf_count_text},
                                     {0}};
    put_table(file, settings, UF_SETTING_AXES, columns);
    fputs("<p class=\"note\">Percentages are weighted, as the last section says, and counts are not. ", file);
    if (has_values(settings, "silent_high"))
        fputs("Bounds are one-sided, at 95% confidence. ", file);
    if (has_values(settings, "dangerous"))
        fputs("From <i>harmful unprotected</i> on, a trial of weight faults counts once. ", file);
    put_notes(file, settings, "silent_note", "Silent harm has no bound, since %s. ");
    put_notes(file, settings, "coverage_method", "Coverage is bounded by the method of %s. ");
    put_notes(file, settings, "coverage_note", "Where coverage has no bound, %s. ");
    fputs("</p>\n", file);
}

bool uf_put_mission(FILE *file, const uf_review *review, unflip_error *err) {
    static const column rates[] = {{"from weights (FIT)", "weights_fit", uf_number_text},
                                   {"from activations (FIT)", "activations_fit", uf_number_text},
                                   {"failure rate (FIT)", "fit", uf_number_text},
                                   {"at most (FIT)", "fit_high", uf_upper_text},
                                   {"of which, for build-up", "overlap_fit", uf_number_text},
                                   {"chance in the mission (%)", "failure_percent", uf_number_text},
                                   {"at most (%)", "failure_percent_high", uf_upper_text},
                                   {0}},
                        sizes[] = {
                            {"bits of weights", "weight_bits", uf_count_text},
                            {"bits of activations alive, on average", "activation_bits", uf_count_text},
                            {"upsets (FIT)", "upset_fit", uf_number_text},
                            {"weight faults between scrubs", "faults_per_scrub", uf_number_text},
                            {"silent results in the mission", "silent_results", uf_number_text},
                            {"faults that lead to a refusal (FIT)", "detected_fit", uf_number_text},
                            {0}};
    if (review->mission.upsets == 0)
        return true;
    json_t *method = uf_json_checked(uf_mission_method(review), err);
    if (!method)
        return false;
    fputs("<h2>Failure rate</h2>\n", file);
    uf_put_element(file, "p", uf_json_text(method, "inputs", ""));
    put_table(file, review->missions, UF_ALL_AXES, rates);
    put_table(file, review->missions, UF_ALL_AXES, sizes);
    fputs("<h3>Formula</h3>\n<pre>", file);
    for (UF_EACH(line, json_object_get(method, "formula"))) {
        uf_put_markup(file, json_string_value(line.json));
        fputc('\n', file);
    }
    fputs("</pre><h3>Assumptions</h3>\n<ol>", file);
    for (UF_EACH(line, json_object_get(method, "assumptions")))
        uf_put_element(file, "li", json_string_value(line.json));
    fputs("</ol>\n", file);
    json_decref(method);
    return true;
}
