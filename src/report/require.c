/* Requirements. Each must hold, by its bound, in every row that it is about. What has no bound fails. */
#include "base/words.h"
#include "report/review.h"

typedef enum { COVERAGE, SILENT, FIT, FAILURE, SCORE, DROP, OVERHEAD, FALSE_ALARMS } quantity;

static const char *const NAMES[] = {"coverage", "silent",   "fit",          "failure", "score",
                                    "drop",     "overhead", "false_alarms", NULL};

static const struct {
    const char *what, *unit;
} WORDING[] = {[COVERAGE] = {"the lower bound on coverage", "%"},
               [SILENT] = {"the upper bound on silent harm", "%"},
               [FIT] = {"the upper bound on the failure rate", " FIT"},
               [FAILURE] = {"the upper bound on the chance of a failure", "%"},
               [SCORE] = {"the bound on the score", ""},
               [DROP] = {"the upper bound on the drop", " points"},
               [OVERHEAD] = {"the time added", "%"},
               [FALSE_ALARMS] = {"the number of false alarms", ""}};

typedef struct {
    quantity name;
    bool at_least, strict;
    double limit;
} requirement;

/* What one row gives for a requirement. */
typedef struct {
    const uf_coordinates *at;
    double value;
    const char *note;        /* why the value is NaN */
    double untested_percent; /* of the upsets, which a failure rate's bound counts as failures */
    bool lacks_a_target;
} reading;

static bool parse(char *text, requirement *r, unflip_error *err) {
    char *sign = text + strcspn(text, "<>");
    if (!*sign)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`require`: \"%s\" is not a bound such as 'coverage>=99'; the shell needs the quotes",
                       text);
    r->at_least = *sign == '>', r->strict = sign[1] != '=';
    char *number = sign + 2 - r->strict;
    *sign = number[strcspn(number, "%")] = text[strcspn(text, " ")] = '\0';
    const int name = uf_choice("`require`", text, NAMES, err);
    if (name < 0 || !uf_number("`require`", number, -1e18, 1e18, &r->limit, err))
        return false;
    r->name = (quantity)name;
    return name == SCORE || r->at_least == (name == COVERAGE) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "`require`: %s takes %s", NAMES[name],
                   name == COVERAGE ? ">=" : "<=");
}

static bool is_about_missions(const requirement *r) {
    return r->name == FIT || r->name == FAILURE;
}

/* A campaign without faults still measures what a protection does to the score, and a task's clean score. The
 * clean run's drop and fidelity are perfect by definition. */
static bool measures_score(const requirement *r, const uf_report_row *cell) {
    if (cell->source->asked_for_faults)
        return !uf_nothing_struck(cell);
    return !uf_is_unprotected(&cell->at) || (r->name == SCORE && !cell->source->is_fidelity);
}

/* Where no fault was drawn at random the score is exact. */
static reading read_cell(const requirement *r, const uf_report_row *cell) {
    if (!measures_score(r, cell))
        return (reading){.at = &cell->at, .value = NAN, .note = "nothing was struck"};
    const bool upper = r->name == SCORE ? !r->at_least : cell->source->lower_is_better;
    const double end = !uf_draws_faults(&cell->at) ? cell->score : upper ? cell->high : cell->low;
    return (reading){.at = &cell->at,
                     .value = r->name == SCORE ? end : uf_drop_to(cell, end),
                     .note = isnan(cell->low)
                                 ? "its runs give no interval; run more trials, or without a margin"
                                 : "one fault that was not drawn could raise this score by any amount"};
}

/* A cell that no fault met is left out of its setting's shares, so they do not speak for it. */
static reading read_share(const uf_report_row *setting, uf_percent_bound bound) {
    for (UF_EACH_ROW(cell, setting->cells))
        if (!bound.note && uf_struck_runs(cell) == 0)
            return (reading){
                .at = &cell->at, .value = NAN, .note = "no fault met the runs of one of its cells"};
    return (reading){.at = &setting->at, .value = bound.percent, .note = bound.note};
}

static reading read_setting(const requirement *r, const uf_report_row *setting) {
    if (r->name == COVERAGE || r->name == SILENT)
        return read_share(setting, r->name == COVERAGE ? setting->coverage_low : setting->silent_high);
    return (reading){.at = &setting->at,
                     .value =
                         r->name == OVERHEAD ? setting->cost.overhead_percent : setting->cost.false_alarms};
}

/* Weights hold far more bits than activations, and a scan leaves them out unless it is told otherwise. So a
 * rate for one target alone meets nothing, unless it was asked for. */
static reading read_mission(const requirement *r, const uf_mission_row *row) {
    if (row->lacks_a_target)
        return (reading){.at = &row->at,
                         .value = NAN,
                         .lacks_a_target = true,
                         .note = row->weights
                                     ? "only the weights were struck; scan both targets, or ask only "
                                       "about target=weights"
                                     : "only the activations were struck; scan both targets, or ask "
                                       "only about target=activations"};
    return (reading){.at = &row->at,
                     .value = row->note        ? NAN
                              : r->name == FIT ? row->rate.fit_high
                                               : row->rate.failure_percent_high,
                     .note = row->note,
                     .untested_percent = row->rate.untested_percent};
}

/* Unprotected cells are the baseline, and are judged only where their model was run in no other way. */
static bool is_judged(const uf_review *review, const uf_coordinates *at) {
    for (size_t i = 0; uf_is_unprotected(at) && i < review->settings.count; i++) {
        const uf_coordinates *other = &review->settings.items[i]->at;
        if (uf_same_axes(other, at, UF_AXIS_MODEL) && !uf_is_unprotected(other))
            return false;
    }
    return true;
}

/* A model and protection that were run only in ways that give no failure rate, or NULL. */
static const uf_report_row *setting_without_rate(const uf_review *review) {
    for (UF_EACH_ROW(setting, review->settings)) {
        bool has_rate = false;
        for (size_t i = 0; i < review->missions.count; i++)
            has_rate |= uf_same_axes(&review->missions.items[i].at, &setting->at,
                                     UF_AXIS_MODEL | UF_AXIS_DTYPE | UF_AXIS_PROTECT);
        if (!has_rate && is_judged(review, &setting->at))
            return setting;
    }
    return NULL;
}

/* No bound is worse than any. `varying` gets the axes that tell the rows apart. */
static reading worst_reading(const uf_review *review, const requirement *r, unsigned *varying) {
    const bool of_cells = r->name == SCORE || r->name == DROP;
    const uf_report_rows rows = of_cells ? review->cells : review->settings;
    reading worst = {0};
    *varying = is_about_missions(r) ? uf_varying_mission_axes(review) : uf_varying_axes(rows);
    for (size_t i = 0; i < (is_about_missions(r) ? review->missions.count : rows.count); i++) {
        const reading own = is_about_missions(r) ? read_mission(r, &review->missions.items[i])
                            : of_cells           ? read_cell(r, rows.items[i])
                                                 : read_setting(r, rows.items[i]);
        const bool no_worse = r->at_least ? own.value >= worst.value : own.value <= worst.value;
        if ((!worst.at || (!isnan(worst.value) && !no_worse)) && is_judged(review, own.at))
            worst = own;
    }
    return worst;
}

static const char *scope_of(const uf_review *review, const requirement *r) {
    if (r->name == OVERHEAD || r->name == FALSE_ALARMS)
        return "";
    if (!is_about_missions(r))
        return "This is about the faults that were run, and not about what is listed as not tested.";
    return review->where_axes & (UF_PLACE_AXES | UF_AXIS_TARGET)
               ? "This is about the chosen part, and not about the whole model."
               : "";
}

/* Sets whether it is met and its value, and returns the reason. */
static uf_phrase judge(const uf_review *review, const requirement *r, uf_ruling *verdict) {
    for (size_t i = 0; i < review->sources.count; i++)
        if (!review->sources.items[i].finished)
            return uf_say("%s is unfinished, and what it has not run meets nothing",
                          review->sources.items[i].file);
    const uf_report_row *unrated = is_about_missions(r) ? setting_without_rate(review) : NULL;
    if (unrated)
        return uf_say("there is no bound for %s: no campaign's file holds its single flips",
                      uf_axes_text(&unrated->at, UF_AXIS_MODEL | UF_AXIS_DTYPE | UF_AXIS_PROTECT).text);
    unsigned varying;
    const reading worst = worst_reading(review, r, &varying);
    if (!worst.at)
        return uf_say("no campaign was given");
    const uf_phrase which = uf_axes_text(worst.at, varying | UF_AXIS_PROTECT | UF_PLACE_AXES);
    if (worst.lacks_a_target)
        return uf_say("%s (%s)", worst.note, which.text);
    if (isnan(worst.value))
        return uf_say("there is no bound for %s: %s", which.text,
                      worst.note ? worst.note : "it was not measured");
    verdict->value = worst.value;
    verdict->met = worst.value == r->limit ? !r->strict : r->at_least == (worst.value > r->limit);
    const uf_phrase shown = r->name == SCORE || r->name == FALSE_ALARMS ? uf_say("%.6g", worst.value)
                            : r->at_least                               ? uf_lower_text(worst.value)
                                                                        : uf_upper_text(worst.value);
    const uf_phrase untested =
        uf_say("; %s%% of the upsets fall on bits that were not tested, and count as failures",
               uf_number_text(worst.untested_percent).text);
    return uf_say("at its worst, %s is %s%s (%s)%s", WORDING[r->name].what, shown.text, WORDING[r->name].unit,
                  which.text, worst.untested_percent > 0 ? untested.text : "");
}

static bool check_requirement(uf_review *review, char *text, uf_ruling *verdict, unflip_error *err) {
    requirement r;
    *verdict = (uf_ruling){.requirement = uf_keep_text(&review->workspace, text, strlen(text)), .value = NAN};
    if (!parse(text, &r, err))
        return false;
    if (is_about_missions(&r) && !uf_has_mission(review))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`require`: %s needs an upset rate, `inference_rate` and `mission`", NAMES[r.name]);
    const uf_phrase reason = judge(review, &r, verdict);
    verdict->reason = uf_keep_text(&review->workspace, reason.text, strlen(reason.text));
    verdict->scope = verdict->met ? scope_of(review, &r) : "";
    return true;
}

bool uf_check_requirements(uf_review *review, unflip_error *missed, unflip_error *err) {
    size_t count = 0;
    for (uf_words words = {.rest = review->options->require}; uf_next_word(&words);)
        count++;
    UF_TAKE_LIST(&review->workspace, &review->verdicts, count);
    uf_words words = {.rest = review->options->require};
    for (size_t i = 0; i < review->verdicts.count && uf_next_word(&words); i++) {
        uf_ruling *verdict = &review->verdicts.items[i];
        if (!check_requirement(review, words.word, verdict, err))
            return false;
        if (!verdict->met && missed->code == UNFLIP_OK)
            uf_set_error(missed, UNFLIP_ERROR_FAULT, "%s is not met: %s", verdict->requirement,
                         verdict->reason);
    }
    return true;
}
