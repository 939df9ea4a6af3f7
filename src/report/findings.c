/* What the campaigns show, in sentences. */
#include "report/review.h"
#include "report/terminal.h"
#include "report/words.h"

enum { MOST_NAMED = 3 };
static const double HOLDS = 1; /* points from the clean score */

typedef struct {
    uf_review *review;
    const char *about;
    FILE *text; /* the sentences in hand */
    uf_bytes bytes;
    long lead; /* the length of the first, if the others are detail */
} author;

static void end_lead(author *a) {
    a->lead = ftell(a->text);
}

/* Ends a finding. An empty one is dropped. */
static void finish(author *a, const char *kind) {
    if (fflush(a->text) || ferror(a->text)) {
        uf_json_append(&a->review->findings, NULL);
    } else if (a->bytes.count) {
        const size_t all = a->bytes.count, lead = a->lead > 0 ? (size_t)a->lead : all,
                     rest = UF_MIN(all, lead + 1);
        uf_json_append(&a->review->findings,
                       json_pack("{ss ss ss% ss%}", "about", a->about, "kind", kind, "text", a->bytes.items,
                                 lead, "detail", a->bytes.items + rest, all - rest));
    }
    rewind(a->text);
    a->lead = 0;
}

static uf_phrase under(const json_t *row) {
    return uf_field_is(row, "protect", "none") ? uf_say("Without protection")
                                               : uf_say("Under %s", uf_value_text(row, UF_AXIS_PROTECT).text);
}

static uf_phrase faults_text(const json_t *row) {
    if (!json_object_get(row, "target"))
        return uf_say("the listed faults");
    const uf_phrase flips =
        uf_field(row, "flips") > 1 ? uf_say("%.0f-bit ", uf_field(row, "flips")) : uf_say("%s", "");
    return uf_say("%s%s faults", flips.text, uf_strikes_weights(row) ? "weight" : "activation");
}

static uf_phrase interval_text(const json_t *row) {
    return uf_field(row, "low") < uf_field(row, "high")
               ? uf_say("%s (95%% interval %s to %s)", uf_score_text(uf_field(row, "score")).text,
                        uf_score_text(uf_field(row, "low")).text, uf_score_text(uf_field(row, "high")).text)
               : uf_score_text(uf_field(row, "score"));
}

static void tell_silent(author *a, const json_t *setting) {
    const uf_phrase runs = uf_counted(uf_field(setting, "runs"), "run");
    fprintf(a->text, "%s, %s silently harmed ", under(setting).text, faults_text(setting).text);
    if (uf_field(setting, "silent") == 0)
        fprintf(a->text, "none of %s.", runs.text);
    else
        fprintf(a->text, "%s%s%% of results.", uf_is_sampled(setting) ? "about " : "",
                uf_number_text(uf_field(setting, "silent_percent")).text);
    end_lead(a);
    if (!isnan(uf_field(setting, "silent_high")))
        fprintf(a->text, " At 95%% confidence the share is at most %s%%, from ",
                uf_upper_text(uf_field(setting, "silent_high")).text);
    else
        fputs(uf_is_sampled(setting) ? " That is from a sample, which gives no bound, of " : " That is over ",
              a->text);
    fputs(runs.text, a->text);
    if (uf_strikes_weights(setting))
        fprintf(a->text, " in %s",
                uf_counted(uf_sum_of(json_object_get(setting, "_cells"), "trials"), "trial").text);
    fputc('.', a->text);
    if (uf_field(setting, "not_landed") > 0)
        fprintf(a->text, " In %s no fault landed.", uf_counted(uf_field(setting, "not_landed"), "run").text);
}

static void tell_coverage(author *a, const json_t *setting) {
    const char *noun = uf_field(setting, "count") == 1 ? "fault"
                       : uf_strikes_weights(setting)   ? "trial"
                                                       : "run";
    const bool bounded = !isnan(uf_field(setting, "coverage_low"));
    fprintf(a->text, "%s, the diagnostic coverage of %s is %s%s%%", under(setting).text,
            faults_text(setting).text, uf_is_sampled(setting) ? "about " : "",
            uf_number_text(uf_field(setting, "coverage")).text);
    if (bounded)
        fprintf(a->text, ", and at least %s%% at 95%% confidence",
                uf_lower_text(uf_field(setting, "coverage_low")).text);
    fputc('.', a->text);
    end_lead(a);
    fprintf(a->text, " Of the %s that did harm without it, it corrected or detected %s.",
            uf_counted(uf_field(setting, "dangerous"), noun).text,
            uf_count_text(uf_field(setting, "covered")).text);
    if (fabs(uf_field(setting, "coverage") -
             100 * uf_field(setting, "covered") / uf_field(setting, "dangerous")) > 1e-6)
        fputs(" The percentage is weighted.", a->text);
    if (uf_field_is(setting, "coverage_method", "Hoeffding"))
        fputs(" A scan --by none would give a tighter bound.", a->text);
    if (!bounded)
        fprintf(a->text, " There is no lower bound, since %s.", uf_json_text(setting, "coverage_note", ""));
    finish(a, "coverage");
}

/* Names the few places that give most of the harm. */
static void tell_shares(author *a, const json_t *setting, unsigned axes, const char *noun) {
    json_t *places = uf_merge_rows(json_object_get(setting, "_cells"), axes);
    const size_t count = json_array_size(places);
    double told = 0;
    for (size_t i = 0; count > 1 && i < UF_MIN(MOST_NAMED, count - 1) && told < 0.8; i++) {
        size_t most = 0;
        for (UF_EACH(place, places))
            most = uf_field(place.json, "_harm") > uf_field(json_array_get(places, most), "_harm")
                       ? place.index
                       : most;
        const double share = uf_field(json_array_get(places, most), "_harm") / uf_field(setting, "_harm");
        if (!i)
            fprintf(a->text, " By %s, the largest share of the harm is that of ", noun);
        fprintf(a->text, "%s%s (%.0f%%)", i ? ", then " : "",
                uf_axes_text(json_array_get(places, most), axes).text, 100 * share);
        json_array_remove(places, most);
        told += share;
    }
    fputs(told > 0 ? "." : "", a->text);
    if (!places)
        uf_json_append(&a->review->findings, NULL);
    json_decref(places);
}

static void tell_worst_cell(author *a, const json_t *cells, unsigned axes) {
    const json_t *worst = uf_first(cells);
    for (UF_EACH(cell, cells))
        worst = uf_field(cell.json, "drop") > uf_field(worst, "drop") ? cell.json : worst;
    if (json_array_size(cells) == 1 && !uf_field_is(worst, "task", "fidelity"))
        fprintf(a->text, " The score is %s.", interval_text(worst).text);
    else if (json_array_size(cells) > 1 && uf_field(worst, "drop") >= 0.005)
        fprintf(a->text, " The worst of %s scores %s: %s.%s",
                uf_counted((double)json_array_size(cells), "cell").text, interval_text(worst).text,
                uf_axes_text(worst, axes).text,
                uf_is_sampled(worst) ? " The worst of many estimates tends to overstate the harm." : "");
}

static void tell_setting(author *a, const json_t *setting) {
    const json_t *cells = json_object_get(setting, "_cells");
    tell_silent(a, setting);
    if (uf_field(setting, "_harm") > 0) {
        tell_shares(a, setting, UF_AXIS_STACK | UF_AXIS_ROLE, "site");
        tell_shares(a, setting, UF_AXIS_TYPE | UF_AXIS_BIT, "bit");
    }
    tell_worst_cell(a, cells, UF_PLACE_AXES);
    finish(a, "harm");
    if (uf_field(setting, "dangerous") > 0)
        tell_coverage(a, setting);
}

/* `settings` differ only in their rate. */
static void tell_rates(author *a, const json_t *settings) {
    const json_t *highest = uf_first(settings), *holds = NULL;
    double fails = INFINITY;
    for (UF_EACH(setting, settings)) {
        highest = uf_field(setting.json, "rate") > uf_field(highest, "rate") ? setting.json : highest;
        if (!(fmax(uf_drop_to(setting.json, uf_field(setting.json, "least")),
                   uf_drop_to(setting.json, uf_field(setting.json, "greatest"))) <= HOLDS))
            fails = fmin(fails, uf_field(setting.json, "rate"));
    }
    for (UF_EACH(setting, settings))
        if (uf_field(setting.json, "rate") < fails &&
            !(uf_field(setting.json, "rate") < uf_field(holds, "rate")))
            holds = setting.json;
    const bool many = uf_field(highest, "cells") > 1;
    fprintf(a->text, "%s, %s at a rate of %s leave a %sscore of %s.", under(highest).text,
            faults_text(highest).text, uf_value_text(highest, UF_AXIS_RATE).text, many ? "mean " : "",
            interval_text(highest).text);
    end_lead(a);
    if (many)
        tell_worst_cell(a, json_object_get(highest, "_cells"), UF_PLACE_AXES);
    if (holds && json_array_size(settings) > 1)
        fprintf(a->text, " Up to %s, no measured score is over a point worse than the clean one.",
                uf_value_text(holds, UF_AXIS_RATE).text);
    else if (!holds && json_array_size(settings) > 1)
        fprintf(a->text, " Even the lowest rate tested costs more than a point%s.",
                many ? " in some cell" : "");
    fprintf(a->text, " Of %s%s, %s silently harmed.", uf_counted(uf_sum_of(settings, "runs"), "run").text,
            json_array_size(settings) > 1 ? " at all rates" : "",
            uf_sum_of(settings, "silent") == 0
                ? "none was"
                : uf_say("%s %s", uf_count_text(uf_sum_of(settings, "silent")).text,
                         uf_sum_of(settings, "silent") == 1 ? "was" : "were")
                      .text);
    finish(a, "harm");
}

static void tell_cost(author *a, const json_t *setting) {
    if (uf_field_is(setting, "protect", "none"))
        return;
    fprintf(a->text, "Without faults, %s costs %s and raises %s",
            uf_value_text(setting, UF_AXIS_PROTECT).text,
            uf_overhead_text(uf_field(setting, "overhead_percent")).text,
            uf_field(setting, "false_alarms") > 0
                ? uf_counted(uf_field(setting, "false_alarms"), "false alarm").text
                : "no false alarm");
    fprintf(a->text, " on %s.", uf_counted(uf_field(setting, "inputs"), "input").text);
    end_lead(a);
    if (uf_field(setting, "harmed") > 0)
        fprintf(a->text, " It harms %s of them itself, and scores %s.",
                uf_count_text(uf_field(setting, "harmed")).text,
                uf_score_text(uf_field(setting, "fault_free_score")).text);
    finish(a, "cost");
}

static void tell_scope(author *a, const uf_report_source *source) {
    const json_t *about = source->about;
    fprintf(a->text, "%s was run on %s from %s", uf_json_text(about, "model", ""),
            uf_counted((double)source->inputs, "input").text, uf_json_text(about, "data", ""));
    if (!uf_field_is(about, "task", "fidelity"))
        fprintf(a->text, ", where its %s without faults is %s", uf_metric_text(about).text,
                uf_score_text(uf_field(about, "clean")).text);
    fputc('.', a->text);
    end_lead(a);
    fprintf(a->text, " %s", uf_json_text(about, "fault_model", ""));
    if (a->review->options->where)
        fprintf(a->text, " Only the cells with %s are reported.", a->review->options->where);
    if (source->recounted)
        fprintf(a->text, " Harm is counted anew, at a cosine of %.10g.", uf_field(about, "tolerance"));
    else if (a->review->options->tolerance > 0 && isnan(uf_field(about, "tolerance")))
        fputs(" Its results are not embeddings, so the tolerance changes nothing.", a->text);
    finish(a, "scope");
}

static void tell_campaign(author *a, const json_t *settings) {
    const uf_report_source *source = uf_source_of(a->review, uf_first(settings));
    json_t *sweeps = uf_group_rows(settings, UF_SETTING_AXES & ~UF_AXIS_RATE),
           *protections = uf_group_rows(settings, UF_AXIS_PROTECT);
    a->about = uf_json_text(source->about, "file", "");
    tell_scope(a, source);
    for (UF_EACH(sweep, uf_is_struck(source) ? sweeps : NULL))
        if (json_object_get(uf_first(sweep.json), "rate"))
            tell_rates(a, sweep.json);
        else
            tell_setting(a, uf_first(sweep.json));
    for (UF_EACH(protection, protections))
        tell_cost(a, uf_first(protection.json));
    for (UF_EACH(item, json_object_get(source->about, "untested")))
        fprintf(a->text, "%s%s%s", item.index ? "; " : "Not tested: ",
                json_is_string(item.json) ? json_string_value(item.json) : "",
                item.index + 1 == json_array_size(json_object_get(source->about, "untested")) ? "." : "");
    finish(a, "untested");
    if (!sweeps || !protections)
        uf_json_append(&a->review->findings, NULL);
    json_decref(sweeps);
    json_decref(protections);
}

static void tell_plan(author *a, const json_t *plan) {
    const json_t *search = json_object_get(plan, "search"), *check = json_object_get(search, "check"),
                 *rounds = json_object_get(search, "rounds");
    a->about = uf_json_text(plan, "file", "");
    fprintf(a->text, "A greedy search on %s placed %s on ", uf_json_text(plan, "model", ""),
            uf_json_text(search, "method", ""));
    for (UF_EACH(round, rounds))
        fprintf(a->text, "%s%s", round.index ? ", then " : "", uf_json_text(round.json, "chosen", ""));
    fputs(json_array_size(rounds) ? "." : "no site.", a->text);
    end_lead(a);
    fprintf(a->text,
            " On %s with %s faults, the plan scores %s, against %s unprotected and %s without faults. ",
            json_is_true(json_object_get(check, "held_out")) ? "held-out inputs" : "the same inputs",
            json_is_true(json_object_get(check, "fresh_faults")) ? "fresh" : "the listed",
            interval_text(json_object_get(check, "protected")).text,
            uf_score_text(uf_field(json_object_get(check, "unprotected"), "score")).text,
            uf_score_text(uf_field(check, "clean")).text);
    fprintf(a->text, "It costs %.2f%% more operations and %s.", uf_field(check, "cost_percent"),
            uf_overhead_text(uf_field(check, "overhead_percent")).text);
    finish(a, "placement");
}

static void tell_failure_rate(author *a, const json_t *row) {
    const uf_phrase length = uf_duration_text(a->review->mission.length);
    const bool bounded = !isnan(uf_field(row, "fit_high"));
    fprintf(a->text, "upsets in the tested %s give %s %s FIT of silent failures: a chance of %s%% in %s.",
            uf_json_text(row, "targets", ""), bounded ? "at most" : "an estimated",
            (bounded ? uf_upper_text(uf_field(row, "fit_high")) : uf_number_text(uf_field(row, "fit"))).text,
            (bounded ? uf_upper_text(uf_field(row, "failure_percent_high"))
                     : uf_number_text(uf_field(row, "failure_percent")))
                .text,
            length.text);
    end_lead(a);
    if (!bounded)
        fprintf(a->text, " There is no upper bound, since %s.", uf_json_text(row, "note", ""));
    else if (uf_field(row, "fit") == 0)
        fputs(" That is at 95% confidence. No silent failure was seen, and more runs would lower the bound.",
              a->text);
    else
        fprintf(a->text, " That is at 95%% confidence; the estimate is %s FIT, or %s%%.",
                uf_number_text(uf_field(row, "fit")).text,
                uf_number_text(uf_field(row, "failure_percent")).text);
    fputs(" Sites and bits that were not struck are not counted.", a->text);
    if (uf_field(row, "overlap_fit") > uf_field(row, "fit_high") / 2)
        fputs(" Most of the bound is for faults that build up in the weights, which a more frequent scrub "
              "would prevent.",
              a->text);
    if (uf_sum_of(json_object_get(row, "_settings"), "harmed") > 0)
        fputs(" The harm that this protection does without any fault comes on top of this.", a->text);
}

static void tell_mission(author *a, const json_t *row) {
    const uf_phrase which = uf_axes_text(row, uf_varying_axes(a->review->missions) & ~UF_AXIS_PROTECT);
    fprintf(a->text, *which.text ? "%s (%s), " : "%s, ", under(row).text, which.text);
    if (isnan(uf_field(row, "fit")))
        fprintf(a->text, "no failure rate can be given: %s.",
                uf_json_text(row, "note", "its sizes are unknown"));
    else
        tell_failure_rate(a, row);
    finish(a, "mission");
}

static void tell_all(author *a, const json_t *campaigns) {
    const uf_review *review = a->review;
    a->about = "Requirements";
    for (UF_EACH(row, review->requirements)) {
        const bool met = json_is_true(json_object_get(row.json, "met"));
        fprintf(a->text, "%s is %s: %s.", uf_json_text(row.json, "require", ""), met ? "met" : "NOT met",
                uf_json_text(row.json, "reason", ""));
        finish(a, met ? "met" : "missed");
    }
    for (size_t i = 0; i < review->sources.count; i++)
        if (!review->sources.items[i].cells) {
            const uf_report_source *s = &review->sources.items[i];
            a->about = uf_json_text(s->about, "file", "");
            fprintf(a->text,
                    "This campaign is unfinished, and none of its runs is counted here. Resume it with %s",
                    uf_json_text(s->about, "command", "the same call."));
            finish(a, "unfinished");
        }
    a->about = "Mission";
    for (UF_EACH(row, review->missions))
        tell_mission(a, row.json);
    for (UF_EACH(settings, campaigns))
        tell_campaign(a, settings.json);
    for (UF_EACH(plan, review->plans))
        tell_plan(a, plan.json);
}

bool uf_write_findings(uf_review *review, unflip_error *err) {
    author a = {review};
    json_t *campaigns = uf_group_rows(review->coverage, UF_AXIS_FILE);
    if (campaigns && (a.text = open_memstream(&a.bytes.items, &a.bytes.count))) {
        review->findings = json_array();
        tell_all(&a, campaigns);
        fclose(a.text);
    }
    free(a.bytes.items);
    json_decref(campaigns);
    return uf_json_checked(review->findings, err);
}

static void put_line(FILE *file, const char *start, const char *text) {
    fputs(start, file);
    uf_put_text(file, text);
    fputc('\n', file);
}

bool uf_put_findings(FILE *file, const uf_review *review, unflip_error *err) {
    const char *about = NULL;
    for (UF_EACH(finding, review->findings)) {
        if (!about || !uf_field_is(finding.json, "about", about))
            put_line(file, about ? "\n" : "", uf_json_text(finding.json, "about", ""));
        about = uf_json_text(finding.json, "about", "");
        put_line(file, "  - ", uf_json_text(finding.json, "text", ""));
        if (!uf_field_is(finding.json, "detail", ""))
            put_line(file, "    ", uf_json_text(finding.json, "detail", ""));
    }
    json_t *method = uf_json_checked(uf_mission_method(review), err);
    if (json_is_object(method))
        put_line(file, "\n  ", uf_json_text(method, "inputs", ""));
    for (UF_EACH(line, json_object_get(method, "formula")))
        put_line(file, "    ", json_string_value(line.json));
    for (UF_EACH(line, json_object_get(method, "assumptions")))
        put_line(file, line.index ? "  - " : "\nAssumptions\n  - ", json_string_value(line.json));
    const bool ok = method != NULL;
    json_decref(method);
    return ok;
}
