/* What a campaign was, in the sentences that summaries, findings and the page share. */
#include "report/source.h"

uf_phrase uf_harm_sentence(const uf_report_source *source) {
    static const char format[] = "Judge: %s. A run is harmful if its output is not finite, or %s.";
    char harm[UF_HARM_TEXT_SIZE];
    if (!source->has_judge)
        return uf_say(*source->dry_run.judge ? format : "", source->dry_run.judge, source->dry_run.harm);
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
        return uf_say("The earlier arithmetic had made %s, and this scan did that work again.",
                      uf_counted(source->redone_runs, "run").text);
    return (uf_phrase){""};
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
