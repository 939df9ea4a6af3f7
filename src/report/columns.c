#include "report/columns.h"

#include <stddef.h>

uf_datum uf_column_value(const uf_report_column *column, const void *row) {
    const void *member = (const char *)row + column->offset;
    if (column->kind == UF_DATUM_ABSENT)
        return *(const uf_datum *)member;
    if (column->kind == UF_DATUM_TEXT)
        return uf_text_datum(*(const char *const *)member);
    const double number = column->kind == UF_DATUM_FLAG ? *(const bool *)member : *(const double *)member;
    return (uf_datum){.kind = isfinite(number) ? column->kind : UF_DATUM_NULL, .number = number};
}

/* ROW is the struct of the table in hand. */
#define NAMED(text, type, member)                                                                            \
    { .name = (text), .kind = UF_DATUM_##type, .offset = offsetof(ROW, member) }
#define COLUMN(type, member) NAMED(#member, type, member)
#define DATUM(member) NAMED(#member, ABSENT, member)
#define OPTIONAL(text, type, member)                                                                         \
    { .name = (text), .kind = UF_DATUM_##type, .offset = offsetof(ROW, member), .optional = true }

#define ROW uf_report_row

#define OUTCOME_COLUMNS                                                                                      \
    NAMED("masked", WHOLE, outcomes[UF_MASKED]), NAMED("tolerable", WHOLE, outcomes[UF_TOLERABLE]),          \
        NAMED("corrected", WHOLE, outcomes[UF_CORRECTED]), NAMED("detected", WHOLE, outcomes[UF_DETECTED]),  \
        NAMED("silent", WHOLE, outcomes[UF_SILENT]), COLUMN(WHOLE, silent_non_finite),                       \
        NAMED("not_landed", WHOLE, outcomes[UF_NOT_LANDED]),                                                 \
        NAMED("silent_percent", REAL, outcome_percent[UF_SILENT]), COLUMN(REAL, silent_finite_percent),      \
        COLUMN(REAL, silent_non_finite_percent), NAMED("silent_percent_low", REAL, silent_interval.low),     \
        NAMED("silent_percent_high", REAL, silent_interval.high)

#define POOL_COLUMNS                                                                                         \
    NAMED("cells", WHOLE, cell_count), COLUMN(REAL, clean), COLUMN(REAL, score), COLUMN(REAL, low),          \
        COLUMN(REAL, high), COLUMN(REAL, least), COLUMN(REAL, greatest), COLUMN(REAL, drop),                 \
        COLUMN(REAL, drop_percent), COLUMN(FLAG, sampled), COLUMN(WHOLE, runs), OUTCOME_COLUMNS

#define CAMPAIGN_COLUMNS COLUMN(FLAG, finished), COLUMN(WHOLE, arithmetic)

const uf_report_column UF_CELL_COLUMNS[] = {
    NAMED("cell", WHOLE, id),
    COLUMN(WHOLE, rows),
    COLUMN(REAL, clean),
    COLUMN(REAL, score),
    COLUMN(REAL, low),
    COLUMN(REAL, high),
    COLUMN(REAL, sd),
    COLUMN(REAL, drop),
    COLUMN(REAL, drop_percent),
    COLUMN(FLAG, sampled),
    COLUMN(WHOLE, trials),
    COLUMN(WHOLE, runs),
    OUTCOME_COLUMNS,
    NAMED("silent_percent_sign", REAL, silent_percent_by_field[UF_SIGN]),
    NAMED("silent_percent_exponent", REAL, silent_percent_by_field[UF_EXPONENT]),
    NAMED("silent_percent_mantissa", REAL, silent_percent_by_field[UF_MANTISSA]),
    COLUMN(WHOLE, faults),
    COLUMN(WHOLE, missed),
    COLUMN(WHOLE, guard_faults),
    COLUMN(WHOLE, alarms),
    COLUMN(WHOLE, non_finite),
    COLUMN(WHOLE, reloads),
    COLUMN(REAL, values),
    COLUMN(REAL, bits_at_risk),
    OPTIONAL("unread_bits", REAL, unread_bits),
    COLUMN(REAL, lifetime),
    COLUMN(REAL, unevenness),
    OPTIONAL("dangerous", WHOLE, dangerous),
    OPTIONAL("covered", WHOLE, covered),
    OPTIONAL("caused", WHOLE, caused),
    CAMPAIGN_COLUMNS,
    {0}};

const uf_report_column UF_POOL_COLUMNS[] = {POOL_COLUMNS, CAMPAIGN_COLUMNS, {0}};

const uf_report_column UF_SETTING_COLUMNS[] = {
    POOL_COLUMNS,
    NAMED("silent_high", REAL, silent_high.percent),
    NAMED("silent_method", TEXT, silent_high.method),
    NAMED("silent_note", TEXT, silent_high.note),
    NAMED("masked_percent", REAL, outcome_percent[UF_MASKED]),
    NAMED("tolerable_percent", REAL, outcome_percent[UF_TOLERABLE]),
    NAMED("corrected_percent", REAL, outcome_percent[UF_CORRECTED]),
    NAMED("detected_percent", REAL, outcome_percent[UF_DETECTED]),
    COLUMN(REAL, sdc_percent),
    NAMED("critical_sdc_percent", REAL, outcome_percent[UF_SILENT]),
    NAMED("due_percent", REAL, outcome_percent[UF_DETECTED]),
    COLUMN(REAL, avf_percent),
    COLUMN(REAL, critical_avf_percent),
    COLUMN(WHOLE, dangerous),
    COLUMN(WHOLE, covered),
    COLUMN(WHOLE, caused),
    COLUMN(REAL, coverage),
    NAMED("coverage_low", REAL, coverage_low.percent),
    NAMED("coverage_method", TEXT, coverage_low.method),
    NAMED("coverage_note", TEXT, coverage_low.note),
    COLUMN(WHOLE, inputs),
    NAMED("fault_free_score", REAL, cost.score),
    NAMED("false_alarms", WHOLE, cost.false_alarms),
    NAMED("harmed", WHOLE, cost.harmed),
    NAMED("overhead_percent", REAL, cost.overhead_percent),
    CAMPAIGN_COLUMNS,
    {0}};

#undef ROW
#define ROW uf_run_row

const uf_report_column UF_RUN_COLUMNS[] = {COLUMN(WHOLE, cell),
                                           COLUMN(WHOLE, trial),
                                           COLUMN(WHOLE, input),
                                           COLUMN(TEXT, outcome),
                                           COLUMN(FLAG, harmful),
                                           COLUMN(FLAG, alarm),
                                           COLUMN(FLAG, finite),
                                           COLUMN(REAL, distance),
                                           COLUMN(REAL, margin),
                                           COLUMN(WHOLE, faults),
                                           COLUMN(WHOLE, missed),
                                           COLUMN(WHOLE, flipped_bit),
                                           COLUMN(REAL, weight),
                                           COLUMN(FLAG, finished),
                                           COLUMN(TEXT, site),
                                           COLUMN(TEXT, index),
                                           NAMED("old", TEXT, old_bits),
                                           NAMED("new", TEXT, new_bits),
                                           DATUM(old_value),
                                           DATUM(new_value),
                                           COLUMN(REAL, score),
                                           COLUMN(REAL, clean_score),
                                           DATUM(became_wrong),
                                           COLUMN(TEXT, output),
                                           COLUMN(TEXT, clean_output),
                                           {0}};

#undef ROW
#define ROW uf_trace_row

const uf_report_column UF_TRACE_COLUMNS[] = {COLUMN(WHOLE, run),
                                             COLUMN(WHOLE, order),
                                             COLUMN(TEXT, site),
                                             COLUMN(WHOLE, struck),
                                             COLUMN(WHOLE, values),
                                             COLUMN(WHOLE, changed),
                                             COLUMN(REAL, changed_percent),
                                             COLUMN(WHOLE, rows),
                                             COLUMN(WHOLE, changed_rows),
                                             COLUMN(WHOLE, non_finite),
                                             COLUMN(REAL, max_change),
                                             COLUMN(REAL, relative_change),
                                             {0}};

#undef ROW
#define ROW uf_mission_row
#define RATE(member) OPTIONAL(#member, REAL, rate.member)
#define BOUND(member) NAMED(#member, REAL, rate.member)

const uf_report_column UF_MISSION_COLUMNS[] = {COLUMN(TEXT, targets),
                                               RATE(weight_bits),
                                               RATE(activation_bits),
                                               RATE(upset_fit),
                                               RATE(faults_per_scrub),
                                               RATE(weights_fit),
                                               RATE(activations_fit),
                                               RATE(fit),
                                               BOUND(fit_high),
                                               BOUND(tested_fit_high),
                                               BOUND(untested_fit),
                                               BOUND(untested_percent),
                                               BOUND(constants_fit),
                                               BOUND(overlap_fit),
                                               RATE(failure_percent),
                                               BOUND(failure_percent_high),
                                               RATE(silent_results),
                                               RATE(detected_fit),
                                               COLUMN(TEXT, note),
                                               CAMPAIGN_COLUMNS,
                                               {0}};

#undef ROW
#define ROW uf_placement_row

const uf_report_column UF_PLACEMENT_COLUMNS[] = {COLUMN(WHOLE, round),
                                                 COLUMN(FLAG, chosen),
                                                 COLUMN(REAL, score),
                                                 COLUMN(REAL, cost_percent),
                                                 COLUMN(REAL, clean),
                                                 COLUMN(REAL, unprotected),
                                                 {0}};

#undef ROW
#define ROW uf_stress_row

#define STRESS_OUTCOME(text, outcome)                                                                        \
    NAMED(text, WHOLE, outcomes[outcome]), NAMED(text "_upper_percent", REAL, upper_percent[outcome])

const uf_report_column UF_STRESS_COLUMNS[] = {
    COLUMN(TEXT, isa),
    COLUMN(FLAG, isolate),
    OPTIONAL("bits", TEXT, bits),
    COLUMN(TEXT, into),
    COLUMN(WHOLE, runs),
    NAMED("harmless", WHOLE, outcomes[UF_STRESS_HARMLESS]),
    NAMED("corrected", WHOLE, outcomes[UF_STRESS_CORRECTED]),
    COLUMN(REAL, good_lower_percent),
    STRESS_OUTCOME("refused", UF_STRESS_REFUSED),
    STRESS_OUTCOME("silent", UF_STRESS_SILENT),
    STRESS_OUTCOME("crashed", UF_STRESS_CRASHED),
    STRESS_OUTCOME("hung", UF_STRESS_HUNG),
    {0},
};
