/* What a campaign was, in the sentences that summaries, findings and the page share. */
#include "report/fields.h"
#include "report/source.h"
#include "stats/sample_size.h"

uf_phrase uf_harm_sentence(const uf_report_source *source) {
    static const char format[] = "Judge: %s. A run is harmful if its output is not finite, or %s.";
    char harm[UF_HARM_TEXT_SIZE];
    if (!source->has_judge)
        return *source->dry_run.judge ? uf_say(format, source->dry_run.judge, source->dry_run.harm)
                                      : (uf_phrase){""};
    uf_judge_describe(&source->judge, harm);
    return uf_say(format, uf_judge_name(&source->judge), harm);
}

uf_phrase uf_unfinished_sentence(const uf_report_source *source) {
    if (source->finished || source->dry_run.given)
        return (uf_phrase){""};
    if (!source->cells.count)
        return uf_say("This campaign is unfinished or still running, and has no finished cell to show.");
    if ((double)source->cells.count >= source->planned_cells)
        return uf_say(
            "This campaign is unfinished or still running: it has every cell, but no costs or worst faults.");
    return uf_say("This campaign is unfinished or still running: only %s of its %s %s finished and shown.",
                  uf_count_text((double)source->cells.count).text,
                  uf_counted(source->planned_cells, "cell").text, source->cells.count == 1 ? "is" : "are");
}

uf_phrase uf_redone_sentence(const uf_report_source *source) {
    if (source->superseded)
        return uf_say(
            "The earlier arithmetic had made this campaign, so it was run again. %s keeps the earlier "
            "results.",
            source->superseded);
    if (source->redone_runs > 0)
        return uf_say("An earlier version had made %s, and this scan did that work again.",
                      uf_counted(source->redone_runs, "run").text);
    return (uf_phrase){""};
}

/* The least and the greatest over the cells. Null is infinite. */
static uf_phrase span_text(const json_t *ends) {
    const json_t *low = json_array_get(ends, 0), *high = json_array_get(ends, 1);
    const uf_phrase most = json_is_number(high) ? uf_count_text(json_number_value(high)) : uf_say("infinity");
    return json_equal(low, high) ? most
                                 : uf_say("%s to %s", uf_count_text(json_number_value(low)).text, most.text);
}

uf_phrase uf_size_sentence(const uf_report_source *source) {
    const json_t *size = json_object_get(source->document, "sample_size"),
                 *time = json_object_get(source->document, "time");
    if (time)
        return uf_say("Sampled for %s, of a budget of %s.", uf_duration_text(uf_field(time, "spent")).text,
                      uf_duration_text(uf_field(time, "budget")).text);
    if (!size)
        return (uf_phrase){""};
    const json_t *n = json_object_get(size, "n"), *draws = json_object_get(size, "draws");
    const uf_phrase repeats =
        uf_say(" Faults may repeat in so small a population, so %s are drawn.", span_text(draws).text);
    const uf_phrase population =
        json_is_true(json_object_get(size, "awaits_steps"))
            ? uf_say("or fewer, for a population N that is counted once the clean run has shown the "
                     "decoder's steps")
            : uf_say("for a population N of %s", span_text(json_object_get(size, "population")).text);
    return uf_say("Sample size (Leveugle et al. 2009): " UF_LEVEUGLE_FORMULA " = %s faults a cell, %s, "
                  "an error e of %g%%, %g%% confidence (t = %.4g) and p = 0.5.%s",
                  span_text(n).text, population.text, 100 * uf_field(size, "error"),
                  100 * uf_field(size, "confidence"), uf_field(size, "t"),
                  json_equal(n, draws) ? "" : repeats.text);
}

uf_phrase uf_usual_terms_text(const uf_report_row *setting) {
    const double *percent = setting->outcome_percent;
    if (isnan(setting->sdc_percent + percent[UF_DETECTED]))
        return (uf_phrase){""};
    const uf_phrase factor =
        uf_say("; AVF %s%%, critical AVF %s%%", uf_number_text(setting->avf_percent).text,
               uf_number_text(setting->critical_avf_percent).text);
    return uf_say("critical SDC (silent) %s%%, tolerable SDC %s%%, DUE (detected) %s%%%s",
                  uf_number_text(percent[UF_SILENT]).text, uf_number_text(percent[UF_TOLERABLE]).text,
                  uf_number_text(percent[UF_DETECTED]).text, isnan(setting->avf_percent) ? "" : factor.text);
}

const char *uf_arithmetic_sentence(const uf_report_source *source) {
    return uf_has_old_arithmetic(source)
               ? "These results come from the earlier arithmetic, in which LayerNorm gave NaN when its "
                 "variance "
                 "overflowed. It now gives the bias row, as deployed engines do, so a new scan may find less "
                 "harm and fewer non-finite results."
               : "";
}

const char *uf_nothing_struck_sentence(const uf_report_source *source) {
    for (UF_EACH_ROW(cell, source->cells))
        if (!uf_nothing_struck(cell))
            return "";
    if (!source->cells.count)
        return "";
    return source->asked_for_faults
               ? "Nothing was struck: no fault met any run, so these results say nothing about faults."
               : "Nothing was struck: no faults were asked for.";
}
