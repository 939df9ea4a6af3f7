/* The page's tables of evidence. Each number shows its exact value on hover. */
#include <stddef.h>

#include "report/page/page.h"

typedef struct {
    const char *heading;
    size_t offset; /* of a double in the row's struct */
    uf_phrase (*text)(double value);
    bool only_if_positive;
} column;

/* Each row is a struct that starts with its coordinates. */
typedef struct {
    UF_LIST(const void *) rows;
    unsigned label_axes;
} table;

static double value_in(const void *row, const column *c) {
    return *(const double *)((const char *)row + c->offset);
}

static bool has_values(const table *t, const column *c) {
    bool any = false;
    for (size_t i = 0; i < t->rows.count; i++)
        any |=
            c->only_if_positive ? value_in(t->rows.items[i], c) > 0 : !isnan(value_in(t->rows.items[i], c));
    return any;
}

static void put_table(FILE *file, const table *t, const column *columns) {
    fputs("<div class=\"wide\"><table><thead><tr><th></th>", file);
    for (const column *c = columns; c->heading; c++)
        if (has_values(t, c))
            uf_put_element(file, "th", c->heading);
    fputs("</tr></thead><tbody>\n", file);
    for (size_t i = 0; i < t->rows.count; i++) {
        fputs("<tr>", file);
        uf_put_element(file, "td", uf_axes_text(t->rows.items[i], t->label_axes | UF_AXIS_PROTECT).text);
        for (const column *c = columns; c->heading; c++) {
            const double value = value_in(t->rows.items[i], c);
            if (has_values(t, c))
                uf_put_element(file, uf_say(isnan(value) ? "td" : "td title=\"%.10g\"", value).text,
                               c->text(value).text);
        }
        fputs("</tr>\n", file);
    }
    fputs("</tbody></table></div>\n", file);
}

#define SETTING(member) offsetof(uf_report_row, member)
#define MISSION(member) offsetof(uf_mission_row, rate.member)

/* Says each text that the settings hold at this offset once. */
static void put_notes(FILE *file, uf_report_rows settings, size_t offset, const char *format) {
    for (size_t i = 0; i < settings.count; i++) {
        const char *note = *(const char *const *)((const char *)settings.items[i] + offset);
        bool is_new = note && strcmp(note, UF_NO_PROTECTION) != 0;
        for (size_t k = 0; is_new && k < i; k++) {
            const char *earlier = *(const char *const *)((const char *)settings.items[k] + offset);
            is_new = !earlier || strcmp(earlier, note) != 0;
        }
        if (is_new)
            uf_put_markup(file, uf_say(format, note).text);
    }
}

static void put_usual_terms(FILE *file, const table *settings) {
    static const column columns[] = {
        {"critical SDC: silent (%)", SETTING(outcome_percent[UF_SILENT]), uf_number_text},
        {"tolerable SDC (%)", SETTING(outcome_percent[UF_TOLERABLE]), uf_number_text},
        {"DUE: detected (%)", SETTING(outcome_percent[UF_DETECTED]), uf_number_text},
        {"AVF (%)", SETTING(avf_percent), uf_number_text},
        {"critical AVF (%)", SETTING(critical_avf_percent), uf_number_text},
        {0}};
    put_table(file, settings, columns);
    fputs("<p class=\"note\">The same runs in the field's terms: silent data corruption (SDC), detected "
          "unrecoverable errors (DUE), and the architectural vulnerability factor (AVF).</p>\n",
          file);
}

void uf_put_coverage_table(const uf_report_page *page, uf_report_rows settings) {
    static const column columns[] = {
        {"runs", SETTING(runs), uf_count_text},
        {"met no fault", SETTING(outcomes[UF_NOT_LANDED]), uf_count_text, .only_if_positive = true},
        {"silent runs", SETTING(outcomes[UF_SILENT]), uf_count_text},
        {"of those, not finite", SETTING(silent_non_finite), uf_count_text},
        {"silent (%)", SETTING(outcome_percent[UF_SILENT]), uf_number_text},
        {"at most (%)", SETTING(silent_high.percent), uf_upper_text},
        {"harmful unprotected", SETTING(dangerous), uf_count_text},
        {"of those, covered", SETTING(covered), uf_count_text},
        {"coverage (%)", SETTING(coverage), uf_number_text},
        {"at least (%)", SETTING(coverage_low.percent), uf_lower_text},
        {"silent only if protected", SETTING(caused), uf_count_text},
        {0}};
    FILE *file = page->file;
    table t = {.label_axes = uf_varying_axes(settings) & UF_SETTING_AXES};
    bool bounded = false, paired = false;
    UF_TAKE_LIST(&page->review->workspace, &t.rows, settings.count);
    for (size_t i = 0; i < t.rows.count; i++) {
        t.rows.items[i] = settings.items[i];
        bounded |= !isnan(settings.items[i]->silent_high.percent),
            paired |= !isnan(settings.items[i]->dangerous);
    }
    put_table(file, &t, columns);
    fputs("<p class=\"note\">Percentages are of the runs that a fault met, and are weighted as the last "
          "section says. Counts are not weighted. ",
          file);
    fputs(bounded ? "Bounds are one-sided, at 95% confidence. " : "", file);
    fputs(paired ? "From <i>harmful unprotected</i> on, a trial of weight faults counts once. " : "", file);
    put_notes(file, settings, SETTING(silent_high.note), "Where silent harm has no bound, %s. ");
    put_notes(file, settings, SETTING(coverage_low.method), "Coverage is bounded by the method of %s. ");
    put_notes(file, settings, SETTING(coverage_low.note), "Where coverage has no bound, %s. ");
    fputs("</p>\n", file);
    put_usual_terms(file, &t);
}

void uf_put_mission(const uf_report_page *page) {
    static const column rates[] = {
        {"from weights (FIT)", MISSION(weights_fit), uf_number_text},
        {"from activations (FIT)", MISSION(activations_fit), uf_number_text},
        {"tested bits (FIT)", MISSION(fit), uf_number_text},
        {"at most (FIT)", MISSION(tested_fit_high), uf_upper_text},
        {"of which, for build-up", MISSION(overlap_fit), uf_number_text},
        {"untested bits, at most (FIT)", MISSION(untested_fit), uf_upper_text},
        {"graph and tokenizer, at most (FIT)", MISSION(constants_fit), uf_upper_text},
        {"in all, at most (FIT)", MISSION(fit_high), uf_upper_text},
        {"chance in the mission (%)", MISSION(failure_percent), uf_number_text},
        {"in all, at most (%)", MISSION(failure_percent_high), uf_upper_text},
        {0}};
    static const column sizes[] = {
        {"tested bits of weights", MISSION(weight_bits), uf_count_text},
        {"tested bits of activations alive, on average", MISSION(activation_bits), uf_count_text},
        {"upsets in them (FIT)", MISSION(upset_fit), uf_number_text},
        {"weight faults between scrubs", MISSION(faults_per_scrub), uf_number_text},
        {"silent results in the mission", MISSION(silent_results), uf_number_text},
        {"faults that lead to a refusal (FIT)", MISSION(detected_fit), uf_number_text},
        {0}};
    uf_review *review = page->review;
    FILE *file = page->file;
    if (!review->missions.count)
        return;
    table t = {.label_axes = uf_varying_mission_axes(review)};
    UF_TAKE_LIST(&review->workspace, &t.rows, review->missions.count);
    for (size_t i = 0; i < t.rows.count; i++)
        t.rows.items[i] = &review->missions.items[i];
    fputs("<h2>Failure rate</h2>\n", file);
    uf_put_element(file, "p", uf_mission_inputs(&review->mission).text);
    put_table(file, &t, rates);
    put_table(file, &t, sizes);
    fputs("<h3>Formula</h3>\n<pre>", file);
    for (const char *const *line = UF_MISSION_FORMULA; *line; line++) {
        uf_put_markup(file, *line);
        fputc('\n', file);
    }
    fputs("</pre><h3>Assumptions</h3>\n<ol>", file);
    for (const char *const *line = UF_MISSION_ASSUMPTIONS; *line; line++)
        uf_put_element(file, "li", *line);
    fputs("</ol>\n", file);
}
