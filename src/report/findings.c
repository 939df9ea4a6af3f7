/* What the campaigns show, in sentences. */
#include "report/review.h"
#include "report/terminal.h"

enum { MOST_NAMED = 3 };
static const double SLIGHT_DROP = 1; /* points from the clean score */

/* Writes one finding at a time: a leading sentence, and then its detail. */
typedef struct {
    uf_review *review;
    const char *about;
    FILE *text;
    uf_bytes bytes;   /* behind `text` */
    long lead_length; /* 0 while there is no detail */
} author;

static void end_lead(author *a) {
    a->lead_length = ftell(a->text);
}

/* An empty finding is dropped. */
static void finish(author *a, const char *kind) {
    uf_report_workspace *workspace = &a->review->workspace;
    if (fflush(a->text) || ferror(a->text)) {
        workspace->exhausted = true;
    } else if (a->bytes.count) {
        const size_t all = a->bytes.count, lead = a->lead_length > 0 ? (size_t)a->lead_length : all,
                     detail = UF_MIN(all, lead + 1);
        const uf_finding finding = {.about = a->about,
                                    .kind = kind,
                                    .text = uf_keep_text(workspace, a->bytes.items, lead),
                                    .detail = uf_keep_text(workspace, a->bytes.items + detail, all - detail)};
        workspace->exhausted |= !UF_PUSH(&a->review->findings, finding, NULL);
    }
    rewind(a->text);
    a->lead_length = 0;
}

/* A sentence of detail, unless it is empty. */
static void add_sentence(author *a, const char *sentence) {
    fprintf(a->text, "%s%s", *sentence ? " " : "", sentence);
}

static void tell_alone(author *a, const char *kind, const char *sentence) {
    fputs(sentence, a->text);
    finish(a, kind);
}

static uf_phrase under(const uf_coordinates *at) {
    return uf_is_unprotected(at) ? uf_say("Without protection")
                                 : uf_say("Under %s", uf_value_text(at, UF_AXIS_PROTECT).text);
}

static uf_phrase faults_text(const uf_report_row *setting) {
    const uf_coordinates *at = &setting->at;
    if (!uf_draws_faults(at))
        return uf_say("the listed faults");
    const double flips = uf_axis_number(at, UF_AXIS_FLIPS);
    const uf_phrase form = uf_axes_text(at, setting->source->form_axes);
    return uf_say(*form.text ? "%s%s%s faults (%s)" : "%s%s%s faults",
                  uf_axis_is(at, UF_AXIS_DURATION, "permanent") ? "permanent " : "",
                  flips > 1 ? uf_say("%.0f-bit ", flips).text : "",
                  uf_strikes_weights(at)                    ? "weight"
                  : uf_axis_is(at, UF_AXIS_TARGET, "cache") ? "KV cache"
                                                            : "activation",
                  form.text);
}

static const char *rate_name(const uf_report_row *setting) {
    return uf_rate_axis(&setting->at) == UF_AXIS_BER ? "bit error rate" : "rate";
}

static uf_phrase score_text(const uf_report_row *row) {
    return uf_score_with_interval(row->score, row->low, row->high);
}

static uf_phrase was_or_were(double count) {
    return count == 0 ? uf_say("none was")
                      : uf_say("%s %s", uf_count_text(count).text, count == 1 ? "was" : "were");
}

/* Harm */

static void tell_non_finite(author *a, double silent, double non_finite) {
    if (!(silent > 0) || isnan(non_finite))
        return;
    if (non_finite == 0 || non_finite == silent)
        fprintf(a->text, " %s silent result %s.", silent == 1 ? "The" : "Every",
                non_finite == 0 ? "was finite" : "held a NaN or an infinity");
    else
        fprintf(a->text, " Of the %s, %s finite and %s held a NaN or an infinity.",
                uf_counted(silent, "silent result").text, was_or_were(silent - non_finite).text,
                uf_count_text(non_finite).text);
}

static void tell_unstruck(author *a, double runs) {
    if (runs > 0)
        fprintf(a->text, " No fault met another %s, counted apart.", uf_counted(runs, "run").text);
}

static void tell_silent(author *a, const uf_report_row *setting) {
    const uf_phrase runs = uf_counted(uf_struck_runs(setting), "run");
    fprintf(a->text, "%s, %s silently harmed ", under(&setting->at).text, faults_text(setting).text);
    if (setting->outcomes[UF_SILENT] == 0)
        fprintf(a->text, "none of %s.", runs.text);
    else
        fprintf(a->text, "%s%s%% of results.", setting->sampled ? "about " : "",
                uf_number_text(uf_silent_percent(setting)).text);
    end_lead(a);
    if (!isnan(setting->silent_high.percent))
        fprintf(a->text, " At 95%% confidence the share is at most %s%%, from %s",
                uf_upper_text(setting->silent_high.percent).text, runs.text);
    else
        fprintf(a->text, setting->sampled ? " That is from a sample of %s" : " That is over %s", runs.text);
    if (uf_strikes_weights(&setting->at))
        fprintf(a->text, " in %s", uf_counted(uf_independent_faults(setting), "trial").text);
    fputs(setting->sampled ? ", which gives no bound." : ".", a->text);
    tell_unstruck(a, setting->outcomes[UF_NOT_LANDED]);
    tell_non_finite(a, setting->outcomes[UF_SILENT], setting->silent_non_finite);
}

static void tell_coverage(author *a, const uf_report_row *setting) {
    const char *noun = uf_axis_number(&setting->at, UF_AXIS_COUNT) == 1 ? "fault"
                       : uf_strikes_weights(&setting->at)               ? "trial"
                                                                        : "run";
    const uf_percent_bound low = setting->coverage_low;
    fprintf(a->text, "%s, the diagnostic coverage of %s is %s%s%%", under(&setting->at).text,
            faults_text(setting).text, setting->sampled ? "about " : "",
            uf_number_text(setting->coverage).text);
    if (!isnan(low.percent))
        fprintf(a->text, ", and at least %s%% at 95%% confidence", uf_lower_text(low.percent).text);
    fputc('.', a->text);
    end_lead(a);
    fprintf(a->text, " Of the %s that did harm without it, it corrected or detected %s.",
            uf_counted(setting->dangerous, noun).text, uf_count_text(setting->covered).text);
    if (fabs(setting->coverage - 100 * setting->covered / setting->dangerous) > 1e-6)
        add_sentence(a, "The percentage is weighted, since larger sites meet more faults.");
    if (low.method && !strcmp(low.method, "Hoeffding"))
        add_sentence(a,
                     "The same runs in a single cell, not split by site or bit, would give a tighter bound.");
    if (low.note)
        fprintf(a->text, " There is no lower bound, since %s.", low.note);
    finish(a, "coverage");
}

/* Names the few places that give most of the harm. */
static void tell_shares(author *a, const uf_report_row *setting, unsigned axes, const char *noun) {
    const uf_report_rows places = uf_pool_cells(&a->review->workspace, setting->cells, axes);
    uf_sort_by_harm(places);
    double told = 0;
    for (size_t i = 0; i < MOST_NAMED && i + 1 < places.count && told < 0.8; i++) {
        const double share = places.items[i]->harm / setting->harm;
        if (!i)
            fprintf(a->text, " By %s, the largest share of the harm comes from ", noun);
        fprintf(a->text, "%s%s (%.0f%%)", i ? ", then " : "", uf_axes_text(&places.items[i]->at, axes).text,
                100 * share);
        told += share;
    }
    fputs(told > 0 ? "." : "", a->text);
}

static void tell_worst_cell(author *a, uf_report_rows cells) {
    const uf_report_row *worst = cells.items[0];
    for (UF_EACH_ROW(cell, cells))
        worst = cell->drop > worst->drop ? cell : worst;
    if (cells.count == 1 && !worst->source->is_fidelity)
        fprintf(a->text, " The score is %s.", score_text(worst).text);
    else if (cells.count > 1 && worst->drop >= 0.005)
        fprintf(a->text, " The worst of %s scores %s: %s.%s", uf_counted((double)cells.count, "cell").text,
                score_text(worst).text, uf_axes_text(&worst->at, UF_PLACE_AXES).text,
                worst->sampled ? " The worst of many estimates tends to overstate the harm." : "");
}

static void tell_setting(author *a, const uf_report_row *setting) {
    if (uf_nothing_struck(setting)) {
        fprintf(a->text, "%s, %s met no run.", under(&setting->at).text, faults_text(setting).text);
        finish(a, "harm");
        return;
    }
    tell_silent(a, setting);
    if (setting->harm > 0) {
        tell_shares(a, setting, UF_AXIS_STACK | UF_AXIS_ROLE, "site");
        tell_shares(a, setting, UF_AXIS_TYPE | UF_AXIS_BIT, "bit");
    }
    tell_worst_cell(a, setting->cells);
    const uf_phrase terms = uf_usual_terms_text(setting);
    if (*terms.text)
        fprintf(a->text, " In the field's terms: %s.", terms.text);
    finish(a, "harm");
    if (setting->dangerous > 0)
        tell_coverage(a, setting);
}

static double rate_of(const uf_report_row *setting) {
    return uf_axis_number(&setting->at, uf_rate_axis(&setting->at));
}

/* The highest rate up to which no cell's drop is more than slight, or NULL. */
static const uf_report_row *last_harmless_rate(uf_report_rows sweep) {
    const uf_report_row *last = NULL;
    double first_harmful = INFINITY;
    for (UF_EACH_ROW(setting, sweep))
        if (!(fmax(uf_drop_to(setting, setting->least), uf_drop_to(setting, setting->greatest)) <=
              SLIGHT_DROP))
            first_harmful = fmin(first_harmful, rate_of(setting));
    for (UF_EACH_ROW(setting, sweep))
        if (rate_of(setting) < first_harmful && (!last || rate_of(setting) > rate_of(last)))
            last = setting;
    return last;
}

static void tell_sweep_limit(author *a, uf_report_rows sweep, bool pooled) {
    const uf_report_row *harmless = last_harmless_rate(sweep);
    if (!harmless)
        fprintf(a->text, " Even the lowest rate tested costs more than a point%s.",
                pooled ? " in some cell" : "");
    else if (uf_nothing_struck(harmless))
        fprintf(a->text, " At a rate of %s, nothing was struck.",
                uf_value_text(&harmless->at, uf_rate_axis(&harmless->at)).text);
    else
        fprintf(a->text,
                " At rates up to %s, no measured score is more than one point worse than the clean one.",
                uf_value_text(&harmless->at, uf_rate_axis(&harmless->at)).text);
}

/* The settings of a sweep differ only in their rate. */
static void tell_sweep(author *a, uf_report_rows sweep) {
    const uf_report_row *highest = sweep.items[0];
    double struck = 0, unstruck = 0, silent = 0, non_finite = 0;
    for (UF_EACH_ROW(setting, sweep)) {
        highest = rate_of(setting) > rate_of(highest) ? setting : highest;
        struck += uf_struck_runs(setting), unstruck += setting->outcomes[UF_NOT_LANDED];
        silent += setting->outcomes[UF_SILENT], non_finite += setting->silent_non_finite;
    }
    const bool pooled = highest->cell_count > 1;
    fprintf(a->text, "%s, %s at a %s of %s leave a %sscore of %s.", under(&highest->at).text,
            faults_text(highest).text, rate_name(highest),
            uf_value_text(&highest->at, uf_rate_axis(&highest->at)).text, pooled ? "mean " : "",
            score_text(highest).text);
    end_lead(a);
    if (pooled)
        tell_worst_cell(a, highest->cells);
    if (sweep.count > 1)
        tell_sweep_limit(a, sweep, pooled);
    fprintf(a->text, " Of the %s that a fault met%s, %s silently harmed.", uf_counted(struck, "run").text,
            sweep.count > 1 ? " at any rate" : "", was_or_were(silent).text);
    tell_unstruck(a, unstruck);
    tell_non_finite(a, silent, non_finite);
    finish(a, "harm");
}

/* Campaigns */

static void tell_cost(author *a, const uf_report_row *setting) {
    if (uf_is_unprotected(&setting->at) || !uf_protection_of(setting)->measured)
        return;
    const uf_protection_cost cost = setting->cost;
    fprintf(a->text, "Without faults, %s costs %s and raises %s on %s.",
            uf_value_text(&setting->at, UF_AXIS_PROTECT).text, uf_overhead_text(cost.overhead_percent).text,
            cost.false_alarms > 0 ? uf_counted(cost.false_alarms, "false alarm").text : "no false alarm",
            uf_counted(setting->inputs, "input").text);
    end_lead(a);
    if (cost.harmed > 0)
        fprintf(a->text, " It harms %s of them itself, and scores %s.", uf_count_text(cost.harmed).text,
                uf_score_text(cost.score).text);
    finish(a, "cost");
}

static void tell_what_a_cell_is(author *a, unsigned axes) {
    for (const char *before = " Results are split into cells, one for each "; axes; axes &= axes - 1) {
        fprintf(a->text, "%s%s", before, uf_axis_name(axes));
        before = __builtin_popcount(axes) == 2 ? " and " : ", ";
    }
    fputc('.', a->text);
}

static void tell_scope(author *a, const uf_report_source *source) {
    const unflip_report_options *o = a->review->options;
    fprintf(a->text, "%s was run in %s on %s from %s", source->model, source->dtype,
            uf_counted((double)source->inputs, "input").text, source->data);
    if (!source->is_fidelity)
        fprintf(a->text, ", where its %s without faults is %s", uf_metric_name(source->metric),
                uf_score_text(source->clean).text);
    fputc('.', a->text);
    end_lead(a);
    add_sentence(a, source->fault_model);
    add_sentence(a, uf_harm_sentence(source).text);
    if (source->asked_for_faults)
        add_sentence(a, "Harm is silent if the caller was not told of it.");
    if (source->asked_for_faults && uf_varying_axes(source->cells) & UF_PLACE_AXES)
        tell_what_a_cell_is(a, uf_varying_axes(source->cells) & UF_PLACE_AXES);
    if (source->recounted)
        add_sentence(a, "Harm was counted anew at that tolerance.");
    else if (o->tolerance > 0 && !uf_judge_has_tolerance(&source->judge))
        add_sentence(a, "This judge has no tolerance, so the one given changes nothing.");
    if (o->where)
        fprintf(a->text, " Only the cells with %s are reported.", o->where);
    add_sentence(a, uf_size_sentence(source).text);
    add_sentence(a, uf_redone_sentence(source).text);
    finish(a, "scope");
    tell_alone(a, "arithmetic", uf_arithmetic_sentence(source));
    tell_alone(a, "unstruck", uf_nothing_struck_sentence(source));
}

static void tell_campaign(author *a, uf_report_rows settings) {
    uf_report_workspace *workspace = &a->review->workspace;
    const uf_report_source *source = settings.items[0]->source;
    const uf_row_groups sweeps = uf_group_rows(workspace, settings, UF_SETTING_AXES & ~UF_RATE_AXES),
                        protections = uf_group_rows(workspace, settings, UF_AXIS_PROTECT);
    const bool struck = !*uf_nothing_struck_sentence(source);
    a->about = source->file;
    tell_scope(a, source);
    for (size_t i = 0; struck && i < sweeps.count; i++)
        if (uf_rate_axis(&sweeps.items[i].items[0]->at))
            tell_sweep(a, sweeps.items[i]);
        else
            tell_setting(a, sweeps.items[i].items[0]);
    for (size_t i = 0; i < protections.count; i++)
        tell_cost(a, protections.items[i].items[0]);
    for (size_t i = 0; i < source->untested.count; i++)
        fprintf(a->text, "%s%s%s", i ? "; " : "Not tested: ", source->untested.items[i],
                i + 1 == source->untested.count ? "." : "");
    finish(a, "untested");
}

static void tell_unfinished(author *a, const uf_report_source *source) {
    a->about = source->file;
    fputs(uf_unfinished_sentence(source).text, a->text);
    end_lead(a);
    if (!source->cells.count && uf_has_old_arithmetic(source))
        add_sentence(a, "It was begun with the earlier arithmetic, in which LayerNorm gave NaN on overflow.");
    fprintf(a->text, " Resume it with %s", source->command ? source->command : "the same call.");
    finish(a, "unfinished");
}

static void tell_plan(author *a, const uf_report_plan *plan) {
    a->about = plan->file;
    fprintf(a->text, "A greedy search on %s placed %s on ", plan->model, plan->method);
    for (size_t i = 0; i < plan->rounds.count; i++)
        fprintf(a->text, "%s%s", i ? ", then " : "", plan->rounds.items[i].chosen.role);
    fputs(plan->rounds.count ? "." : "no site.", a->text);
    end_lead(a);
    fprintf(a->text, " On %s with %s, the plan scores %s, against %s unprotected and %s without faults.",
            plan->check.inputs, plan->check.faults,
            uf_score_with_interval(plan->check.score, plan->check.low, plan->check.high).text,
            uf_score_text(plan->check.unprotected).text, uf_score_text(plan->check.clean).text);
    fprintf(a->text, " It costs %.2f%% more operations and %s.", plan->check.cost_percent,
            uf_overhead_text(plan->check.overhead_percent).text);
    finish(a, "placement");
}

/* Missions */

static void tell_bounded_rate(author *a, const uf_mission_row *row) {
    const uf_failure_rate *rate = &row->rate;
    const uf_review *review = a->review;
    fprintf(a->text, "upsets in the %s give at most %s FIT of silent failures: a chance of %s%% in %s.",
            review->where_axes & UF_PLACE_AXES ? "chosen cells"
            : row->lacks_a_target              ? "weights and activations"
                                               : row->targets,
            uf_upper_text(rate->fit_high).text, uf_upper_text(rate->failure_percent_high).text,
            uf_duration_text(review->mission.length).text);
    end_lead(a);
    add_sentence(a, "That is at 95% confidence.");
    if (rate->untested_fit > 0)
        fprintf(
            a->text,
            " Bits that were not tested take %s%% of the upsets, and each of those counts as a failure. The "
            "tested %s alone give at most %s FIT.",
            uf_number_text(rate->untested_percent).text, row->targets,
            uf_upper_text(rate->tested_fit_high).text);
    if (rate->constants_fit > 0)
        fprintf(a->text,
                " The bound includes %s FIT for the graph and the tokenizer, which only repair guards.",
                uf_upper_text(rate->constants_fit).text);
    if (rate->fit == 0)
        add_sentence(a, "No silent failure was seen, and more runs would lower the bound.");
    else
        fprintf(a->text, " The estimate%s is %s FIT, or %s%%.", rate->untested_fit > 0 ? " for them" : "",
                uf_number_text(rate->fit).text, uf_number_text(rate->failure_percent).text);
    if (rate->overlap_fit > rate->fit_high / 2)
        add_sentence(a, "Most of the bound is for faults that build up in the weights, which a more frequent "
                        "scrub would prevent.");
}

static void tell_estimated_rate(author *a, const uf_mission_row *row) {
    fprintf(a->text,
            "upsets in the tested %s give an estimated %s FIT of silent failures: a chance of %s%% in %s.",
            row->targets, uf_number_text(row->rate.fit).text, uf_number_text(row->rate.failure_percent).text,
            uf_duration_text(a->review->mission.length).text);
    end_lead(a);
    fprintf(a->text, " There is no upper bound, since %s.", row->note ? row->note : "its sizes are unknown");
}

static void tell_mission(author *a, const uf_mission_row *row) {
    const uf_phrase which = uf_axes_text(&row->at, uf_varying_mission_axes(a->review) & ~UF_AXIS_PROTECT);
    fprintf(a->text, *which.text ? "%s (%s), " : "%s, ", under(&row->at).text, which.text);
    if (!row->targets || !(row->rate.upset_fit > 0))
        fprintf(a->text, "no failure rate can be given: %s.",
                row->note ? row->note : "its sizes are unknown");
    else if (isnan(row->rate.fit_high))
        tell_estimated_rate(a, row);
    else
        tell_bounded_rate(a, row);
    if ((row->weights && row->weights->cost.harmed > 0) ||
        (row->activations && row->activations->cost.harmed > 0))
        add_sentence(a, "The harm that this protection does without any fault comes on top of this.");
    finish(a, "mission");
}

static void tell_verdict(author *a, const uf_ruling *verdict) {
    fprintf(a->text, "%s is %s: %s.", verdict->requirement, verdict->met ? "met" : "NOT met",
            verdict->reason);
    end_lead(a);
    add_sentence(a, verdict->scope);
    finish(a, verdict->met ? "met" : "missed");
}

static void tell_all(author *a) {
    uf_review *review = a->review;
    const uf_row_groups campaigns = uf_group_rows(&review->workspace, review->settings, UF_SOURCE_AXES);
    a->about = "Requirements";
    for (size_t i = 0; i < review->verdicts.count; i++)
        tell_verdict(a, &review->verdicts.items[i]);
    for (size_t i = 0; i < review->sources.count; i++)
        if (!review->sources.items[i].finished)
            tell_unfinished(a, &review->sources.items[i]);
    a->about = "Mission";
    for (size_t i = 0; i < review->missions.count; i++)
        tell_mission(a, &review->missions.items[i]);
    for (size_t i = 0; i < campaigns.count; i++)
        tell_campaign(a, campaigns.items[i]);
    for (size_t i = 0; i < review->plans.count; i++)
        tell_plan(a, &review->plans.items[i]);
}

bool uf_write_findings(uf_review *review, unflip_error *err) {
    author a = {.review = review};
    if (!(a.text = open_memstream(&a.bytes.items, &a.bytes.count)))
        return uf_fail_memory(err);
    tell_all(&a);
    fclose(a.text);
    free(a.bytes.items);
    return uf_workspace_is_whole(&review->workspace, err);
}

void uf_put_findings(FILE *file, const uf_review *review) {
    for (size_t i = 0; i < review->findings.count; i++) {
        const uf_finding *finding = &review->findings.items[i];
        if (!i || strcmp(finding->about, finding[-1].about) != 0)
            uf_put_line(file, i ? "\n" : "", finding->about);
        uf_put_line(file, "  - ", finding->text);
        uf_put_line(file, "    ", finding->detail);
    }
    if (!uf_has_mission(review))
        return;
    uf_put_line(file, "\n  ", uf_mission_inputs(&review->mission).text);
    for (const char *const *line = UF_MISSION_FORMULA; *line; line++)
        uf_put_line(file, "    ", *line);
    fputs("\nAssumptions\n", file);
    for (const char *const *line = UF_MISSION_ASSUMPTIONS; *line; line++)
        uf_put_line(file, "  - ", *line);
}
