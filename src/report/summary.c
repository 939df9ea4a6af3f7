/* A scan's results on one screen: what was struck, where the harm lies, and what each protection makes of it.
 */
#include "report/source.h"
#include "report/terminal.h"

enum { ROWS_SHOWN = 12, BAR = 20, NAME_WIDTH = 26 };

/* Where the harm lies */

/* "encoder attn.v layer 3" */
static uf_phrase place_name(const uf_coordinates *at) {
    uf_phrase name = {""};
    for (unsigned axis = UF_AXIS_STACK; axis & UF_PLACE_AXES; axis *= 2)
        if (uf_axis_value(at, axis).kind > UF_DATUM_NULL)
            name = uf_say("%s%s%s", name.text, *name.text ? " " : "", uf_axes_text(at, axis).text);
    return uf_shown(*name.text ? name.text : "the other sites");
}

static void put_percent(FILE *file, int width, double percent) {
    if (isnan(percent))
        fprintf(file, " %*s", width, "-");
    else
        fprintf(file, " %*.2f%%", width - 1, percent);
}

/* A bit for each of sign, exponent and mantissa that was struck; none unless there are two to tell apart. */
static unsigned fields_to_show(const uf_report_row *setting) {
    unsigned fields = 0;
    for (int f = 0; f < UF_FIELDS; f++)
        fields |= isnan(setting->silent_percent_by_field[f]) ? 0 : 1U << f;
    return fields & (fields - 1) ? fields : 0;
}

static void put_fields(FILE *file, const uf_report_row *setting) {
    const unsigned fields = fields_to_show(setting);
    const char *before = "  silent, by the bit flipped:";
    for (int f = 0; f < UF_FIELDS; f++)
        if (fields & 1U << f) {
            fprintf(file, "%s %s %.2f%%", before, UF_FIELD_NAMES[f], setting->silent_percent_by_field[f]);
            before = ",";
        }
    fputs(fields ? "\n" : "", file);
}

static void put_place(FILE *file, const uf_report_row *place, double all_harm, double most_harm,
                      unsigned fields) {
    fprintf(file, "  %-*s %5.1f%% %-*.*s", NAME_WIDTH, place_name(&place->at).text,
            100 * place->harm / all_harm, BAR, (int)fmax(0, fmin(BAR, ceil(BAR * place->harm / most_harm))),
            "####################");
    put_percent(file, 9, uf_silent_percent(place));
    put_percent(file, 10, place->silent_non_finite_percent);
    for (int f = 0; f < UF_FIELDS; f++)
        if (fields & 1U << f)
            put_percent(file, 9, place->silent_percent_by_field[f]);
    fprintf(file, " %11.2f\n", place->source->lower_is_better ? place->greatest : place->least);
}

static void put_places(FILE *file, const uf_report_row *setting, uf_report_rows places, const char *heading,
                       unsigned fields) {
    size_t harmed = 0, unstruck = 0;
    for (UF_EACH_ROW(place, places))
        harmed += place->harm > 0, unstruck += uf_struck_runs(place) == 0 && !(place->harm > 0);
    if (places.count < 2 || !harmed)
        return;
    uf_sort_by_harm(places);
    fprintf(file, "\n  %-*s %-*s %9s %10s", NAME_WIDTH, heading, BAR + 7, "share of expected harm", "silent",
            "not finite");
    for (int f = 0; f < UF_FIELDS; f++)
        if (fields & 1U << f)
            fprintf(file, " %9s", UF_FIELD_NAMES[f]);
    fprintf(file, " %11s\n", "worst score");
    for (size_t i = 0; i < UF_MIN(harmed, ROWS_SHOWN); i++)
        put_place(file, places.items[i], setting->harm, places.items[0]->harm, fields);
    if (harmed > ROWS_SHOWN)
        fprintf(file, "  and %zu with less\n", harmed - ROWS_SHOWN);
    if (harmed + unstruck < places.count)
        fprintf(file, "  and %zu with no silent harm\n", places.count - harmed - unstruck);
    if (unstruck)
        fprintf(file, "  and %zu that no fault met\n", unstruck);
}

/* One setting */

static void put_outcomes(FILE *file, const uf_report_row *setting) {
    bool sampled_rows = false;
    for (UF_EACH_ROW(cell, setting->cells))
        sampled_rows |= cell->sampled_rows;
    fprintf(file, "  %s%s, %s:", uf_counted(setting->runs, "run").text,
            sampled_rows ? " (a sample that favours large faults)" : "",
            uf_counted(setting->faults, "fault").text);
    for (int o = 0; o < UF_NOT_LANDED; o++)
        fprintf(file, "%s %s %s", o ? "," : "", uf_count_text(setting->outcomes[o]).text,
                UF_OUTCOME_NAMES[o]);
    if (setting->outcomes[UF_SILENT] == 0 && !isnan(setting->silent_high.percent))
        fprintf(file, " (under %s%%, at 95%% confidence)", uf_upper_text(setting->silent_high.percent).text);
    fputc('\n', file);
}

static void put_remarks(FILE *file, const uf_report_row *setting) {
    const double silent = setting->outcomes[UF_SILENT], unstruck = setting->outcomes[UF_NOT_LANDED];
    if (unstruck > 0 && unstruck < setting->runs)
        fprintf(file, "  no fault met %s of the runs, counted apart as not_landed\n",
                uf_count_text(unstruck).text);
    if (silent > 0 && !isnan(setting->silent_non_finite))
        fprintf(file, "  silent results: %s finite, %s not finite (a NaN or an infinity)\n",
                uf_count_text(silent - setting->silent_non_finite).text,
                uf_count_text(setting->silent_non_finite).text);
    if (setting->non_finite > 0 && setting->non_finite != setting->silent_non_finite)
        fprintf(file, "  in all, %s held a NaN or an infinity\n",
                uf_counted(setting->non_finite, "output").text);
    if (setting->missed > 0)
        fprintf(file, "  %s more did not land: the run never reached their input, token or beam\n",
                uf_count_text(setting->missed).text);
    if (setting->reloads > 0)
        fprintf(file, "  in %s the code could not restore the weights, and the checkpoint was read again\n",
                uf_counted(setting->reloads, "trial").text);
}

static void put_score(FILE *file, const uf_report_row *cell) {
    fprintf(file, "  %s %.2f", uf_shown(cell->source->metric).text, cell->score);
    if (!isnan(cell->low))
        fprintf(file, " (95%%: %s)", uf_interval_text(cell->low, cell->high).text);
    if (cell->trials > 1)
        fprintf(file, ", the mean of %s", uf_counted(cell->trials, "trial").text);
    fputc('\n', file);
}

static const char *axis_text_or(const uf_coordinates *at, unsigned axis, const char *fallback) {
    return uf_axis_value(at, axis).kind == UF_DATUM_TEXT ? uf_axis_value(at, axis).text : fallback;
}

static void put_setting_name(FILE *file, const uf_report_row *setting) {
    const uf_coordinates *at = &setting->at;
    fputs("\nProtection: ", file);
    uf_put_text(file, axis_text_or(at, UF_AXIS_PROTECT, ""));
    if (uf_draws_faults(at))
        fprintf(file, "; %s", uf_shown(axis_text_or(at, UF_AXIS_TARGET, "")).text);
    if (uf_rate_axis(at))
        fprintf(file, " at %srate %g", uf_rate_axis(at) == UF_AXIS_BER ? "bit error " : "",
                uf_axis_number(at, uf_rate_axis(at)));
    if (setting->source->form_axes)
        fprintf(file, ", %s", uf_shown(uf_axes_text(at, setting->source->form_axes).text).text);
    if (uf_axis_number(at, UF_AXIS_FLIPS) > 1)
        fprintf(file, ", %.0f flips", uf_axis_number(at, UF_AXIS_FLIPS));
    fputc('\n', file);
}

static void put_setting(FILE *file, uf_report_workspace *workspace, const uf_report_row *setting) {
    put_setting_name(file, setting);
    if (uf_nothing_struck(setting)) {
        fprintf(file, "  nothing was struck in %s\n", uf_counted(setting->runs, "run").text);
        put_remarks(file, setting);
        return;
    }
    if (setting->cells.count == 1)
        put_score(file, setting->cells.items[0]);
    put_outcomes(file, setting);
    uf_put_line(file, "  over all cells, weighted: ", uf_usual_terms_text(setting).text);
    put_remarks(file, setting);
    const uf_report_rows sites =
        uf_pool_cells(workspace, setting->cells, UF_AXIS_STACK | UF_AXIS_ROLE | UF_AXIS_LAYER);
    if (sites.count == 1 && setting->harm > 0 && !uf_rate_axis(&setting->at))
        put_fields(file, setting);
    put_places(file, setting, sites, "site", fields_to_show(setting));
    put_places(file, setting, uf_pool_cells(workspace, setting->cells, UF_AXIS_HEAD), "head",
               fields_to_show(setting));
    put_places(file, setting, uf_pool_cells(workspace, setting->cells, UF_AXIS_STEP), "step",
               fields_to_show(setting));
    put_places(file, setting, uf_pool_cells(workspace, setting->cells, UF_AXIS_TYPE | UF_AXIS_BIT), "bit", 0);
}

/* Rates side by side */

/* Not where a setting's own paragraph has something to add. */
static bool suits_comparison(uf_report_rows settings) {
    bool suits = settings.count > 1;
    for (UF_EACH_ROW(setting, settings))
        suits &= uf_rate_axis(&setting->at) && !setting->source->form_axes && setting->cells.count == 1 &&
                 !setting->sampled && setting->reloads == 0;
    return suits;
}

static void put_comparison(FILE *file, const uf_report_source *source) {
    fprintf(file, "\n  %-10s %-11s %6s %5s %10s %17s %7s %8s %9s %8s %10s %7s\n", "protection", "target",
            uf_axis_name(uf_rate_axis(&source->cells.items[0]->at)), "flips", uf_shown(source->metric).text,
            "95% interval", "runs", "no fault", "corrected", "detected", "not finite", "silent");
    for (UF_EACH_ROW(cell, source->cells))
        fprintf(file, "  %-10s %-11s %6g %5s %10.2f %17s %7.0f %8.0f %9.0f %8.0f %10s %7.0f\n",
                uf_shown(axis_text_or(&cell->at, UF_AXIS_PROTECT, "")).text,
                uf_shown(axis_text_or(&cell->at, UF_AXIS_TARGET, "-")).text,
                uf_axis_number(&cell->at, uf_rate_axis(&cell->at)),
                uf_count_text(uf_axis_number(&cell->at, UF_AXIS_FLIPS)).text, cell->score,
                uf_interval_text(cell->low, cell->high).text, cell->runs, cell->outcomes[UF_NOT_LANDED],
                cell->outcomes[UF_CORRECTED], cell->outcomes[UF_DETECTED],
                uf_count_text(cell->silent_non_finite).text, cell->outcomes[UF_SILENT]);
    fputs("  \"no fault\" counts the runs that no fault met, and \"not finite\" is a part of \"silent\".\n"
          "  In the field's terms, \"silent\" is critical SDC and \"detected\" is DUE.\n",
          file);
}

/* The whole */

static void put_heading(FILE *file, const uf_report_source *source) {
    uf_put_text(file, source->model);
    if (*source->dtype)
        fprintf(file, " in %s", uf_shown(source->dtype).text);
    fprintf(file, ", task %s, %s from ", uf_shown(source->task).text,
            uf_counted((double)source->inputs, "input").text);
    uf_put_text(file, source->data);
    fputs(*source->columns ? ", columns " : "", file);
    uf_put_text(file, source->columns);
    fputs(*source->prefix ? ", each after: " : "", file);
    uf_put_text(file, source->prefix);
    fputc('\n', file);
    uf_put_line(file, "", source->asked_for_faults ? source->fault_model : "");
    uf_put_line(file, "", uf_harm_sentence(source).text);
    uf_put_line(file, "", uf_size_sentence(source).text);
    uf_put_line(file, "", uf_arithmetic_sentence(source));
    uf_put_line(file, "", uf_redone_sentence(source).text);
    uf_put_line(file, "", uf_unfinished_sentence(source).text);
    uf_put_line(file, "", uf_nothing_struck_sentence(source));
}

static void put_costs(FILE *file, const uf_report_source *source) {
    fputs("\nWithout faults:", file);
    for (size_t i = 0; i < source->clean_metrics.count; i++)
        fprintf(file, "  %s %.2f", uf_shown(source->clean_metrics.items[i].name).text,
                source->clean_metrics.items[i].value);
    fputc('\n', file);
    for (size_t i = 0; i < source->protections.count; i++) {
        const uf_report_protection *p = &source->protections.items[i];
        if (p->measured && strcmp(p->name, "none") != 0)
            fprintf(file, "  under %s: %.2f, %s, %s harmed, %s\n", uf_shown(p->name).text, p->cost.score,
                    uf_counted(p->cost.false_alarms, "false alarm").text,
                    uf_counted(p->cost.harmed, "input").text,
                    uf_overhead_text(p->cost.overhead_percent).text);
    }
}

static void put_estimate(FILE *file, const uf_report_source *source) {
    const long seconds = (long)fmax(0, fmin(1e15, ceil(source->dry_run.seconds)));
    const char *bound = source->dry_run.at_most ? "at most " : "";
    fprintf(file, "\n%s, %s%s, %sabout %ld:%02ld:%02ld in one process on this machine.\n",
            uf_counted(source->dry_run.cells, "cell").text, bound,
            uf_counted(source->dry_run.runs, "run").text, bound, seconds / 3600, seconds / 60 % 60,
            seconds % 60);
    if (source->dry_run.likely_seconds < source->dry_run.seconds)
        fprintf(file, "The sample will more likely take about %s.\n",
                uf_duration_text(source->dry_run.likely_seconds).text);
}

static void put_results(FILE *file, uf_report_workspace *workspace, const uf_report_source *source) {
    const uf_report_rows settings = uf_settings_of(workspace, source->cells);
    put_costs(file, source);
    if (suits_comparison(settings))
        put_comparison(file, source);
    else if (source->asked_for_faults)
        for (UF_EACH_ROW(setting, settings))
            put_setting(file, workspace, setting);
    for (size_t i = 0; i < source->untested.count; i++) {
        fputs(i ? "; " : "\nNot tested: ", file);
        uf_put_text(file, source->untested.items[i]);
    }
    fputs(source->untested.count ? ".\n" : "", file);
}

void uf_put_source_summary(FILE *file, uf_report_workspace *workspace, const uf_report_source *source) {
    put_heading(file, source);
    if (source->dry_run.given)
        put_estimate(file, source);
    else
        put_results(file, workspace, source);
}

static bool put_campaign(FILE *file, const json_t *results, unflip_error *err) {
    uf_report_workspace workspace = {0};
    uf_report_source source = {.document = (json_t *)results};
    const bool read = uf_read_results(&workspace, &source, err);
    if (read)
        uf_put_source_summary(file, &workspace, &source);
    uf_arena_free(&workspace.arena);
    return read && uf_workspace_is_whole(&workspace, err);
}

/* A scan of several number types has a whole document for each. */
bool uf_put_summary(FILE *file, const json_t *results, unflip_error *err) {
    const json_t *parts = json_object_get(results, "campaigns");
    bool ok = parts || put_campaign(file, results, err);
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        fputs(i ? "\n" : "", file);
        ok = put_campaign(file, json_array_get(parts, i), err);
    }
    return ok;
}
