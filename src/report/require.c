/* --require: each bound that is asked for must hold in every row that it is about. What has no bound fails.
 */
#include "base/words.h"
#include "campaign/document.h"
#include "report/review.h"
#include "report/words.h"

typedef enum { COVERAGE, SILENT, FIT, FAILURE, SCORE, DROP, OVERHEAD, FALSE_ALARMS } quantity;

static const char *const NAMES[] = {"coverage", "silent",   "fit",          "failure", "score",
                                    "drop",     "overhead", "false_alarms", NULL};

static const struct {
    const char *column, *note, *what, *unit;
} COLUMNS[] = {{"coverage_low", "coverage_note", "the lower bound on coverage", "%"},
               {"silent_high", "silent_note", "the upper bound on silent harm", "%"},
               {"fit_high", "note", "the upper bound on the failure rate", " FIT"},
               {"failure_percent_high", "note", "the upper bound on the chance of a failure", "%"},
               {NULL, "", "the end of the score's interval", ""},
               {NULL, "", "the end of the drop's interval", " points"},
               {"overhead_percent", "", "the time added", "%"},
               {"false_alarms", "", "the number of false alarms", ""}};

typedef struct {
    quantity name;
    bool at_least, strict;
    double limit;
} requirement;

static bool parse(char *text, requirement *r, unflip_error *err) {
    char *sign = text + strcspn(text, "<>");
    if (!*sign)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "--require: \"%s\" is not a bound such as 'coverage>=99'; the shell needs the quotes",
                       text);
    r->at_least = *sign == '>', r->strict = sign[1] != '=';
    char *number = sign + 2 - r->strict;
    *sign = number[strcspn(number, "%")] = text[strcspn(text, " ")] = '\0';
    const int name = uf_choice("--require", text, NAMES, err);
    if (name < 0 || !uf_number("--require", number, -1e18, 1e18, &r->limit, err))
        return false;
    r->name = (quantity)name;
    return name == SCORE || r->at_least == (name == COVERAGE) ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "--require: %s takes %s", NAMES[name],
                   name == COVERAGE ? ">=" : "<=");
}

static double value_in(const requirement *r, const json_t *row) {
    const double low = uf_field(row, "low"), high = uf_field(row, "high");
    if (r->name == SCORE)
        return r->at_least ? low : high;
    return r->name == DROP ? fmax(uf_drop_to(row, low), uf_drop_to(row, high))
                           : uf_field(row, COLUMNS[r->name].column);
}

/* Unprotected cells are the baseline, and are judged only where their model was run in no other way. */
static bool is_judged(const uf_review *review, const json_t *row) {
    for (UF_EACH(setting, uf_field_is(row, "protect", "none") ? review->coverage : NULL))
        if (uf_same_axes(setting.json, row, UF_AXIS_MODEL) && !uf_field_is(setting.json, "protect", "none"))
            return false;
    return true;
}

static const json_t *worst_row(const uf_review *review, const requirement *r, const json_t *rows) {
    const json_t *worst = NULL;
    for (UF_EACH(row, rows)) {
        const double value = value_in(r, row.json), known = value_in(r, worst);
        if ((!worst || (!isnan(known) && !(r->at_least ? value >= known : value <= known))) &&
            is_judged(review, row.json))
            worst = row.json;
    }
    return worst;
}

/* Weights hold far more bits than activations, and a scan leaves them out unless it is told otherwise. So a
 * rate for one target alone meets nothing, unless it was asked for. Returns that target, or NULL. */
static const char *lone_target(const uf_review *review) {
    const char *where = review->options->where;
    for (UF_EACH(row, where && strstr(where, "target=") ? NULL : review->missions))
        if ((uf_field_is(row.json, "targets", "weights") ||
             uf_field_is(row.json, "targets", "activations")) &&
            is_judged(review, row.json))
            return uf_json_text(row.json, "targets", "");
    return NULL;
}

static json_t *verdict(const char *text, bool met, double value, json_t *reason) {
    return json_pack("{so sb so so}", "require", uf_json_string(text), "met", met, "value",
                     uf_json_number(value), "reason", reason);
}

static json_t *judge(const uf_review *review, const char *text, const requirement *r) {
    for (size_t i = 0; i < review->sources.count; i++)
        if (!review->sources.items[i].cells)
            return verdict(
                text, false, NAN,
                json_sprintf("%s is unfinished", uf_json_text(review->sources.items[i].about, "file", "")));
    const json_t *rows = r->name == FIT || r->name == FAILURE  ? review->missions
                         : r->name == SCORE || r->name == DROP ? review->cells
                                                               : review->coverage,
                 *row = worst_row(review, r, rows);
    if (!row)
        return verdict(text, false, NAN, json_string("no campaign was given"));
    const char *lone = rows == review->missions ? lone_target(review) : NULL;
    if (lone)
        return verdict(
            text, false, NAN,
            json_sprintf(
                "only the %s were struck; scan both targets, or ask about one with --where target=%s", lone,
                lone));
    const double value = value_in(r, row);
    const uf_phrase which = uf_axes_text(row, uf_varying_axes(rows) | UF_AXIS_PROTECT);
    if (isnan(value))
        return verdict(
            text, false, value,
            json_sprintf("there is no bound for %s: %s", which.text,
                         uf_json_text(row, COLUMNS[r->name].note, "too few faults or trials were run")));
    const bool met = value == r->limit ? !r->strict : r->at_least == (value > r->limit);
    const uf_phrase shown = r->name == SCORE || r->name == FALSE_ALARMS ? uf_say("%.6g", value)
                            : r->at_least                               ? uf_lower_text(value)
                                                                        : uf_upper_text(value);
    return verdict(text, met, value,
                   json_sprintf("at its worst, %s is %s%s (%s)", COLUMNS[r->name].what, shown.text,
                                COLUMNS[r->name].unit, which.text));
}

bool uf_check_requirements(uf_review *review, unflip_error *missed, unflip_error *err) {
    if (!uf_json_checked(review->requirements = json_array(), err))
        return false;
    for (uf_words words = {review->options->require}; uf_next_word(&words);) {
        const uf_phrase text = uf_say("%s", words.word);
        requirement r;
        if (!parse(words.word, &r, err))
            return false;
        if ((r.name == FIT || r.name == FAILURE) && review->mission.upsets == 0)
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "--require: %s needs an upset rate, --inference-rate and --mission",
                           NAMES[r.name]);
        if (!uf_add_item(&review->requirements, uf_json_checked(judge(review, text.text, &r), err), err))
            return false;
    }
    for (UF_EACH(row, review->requirements))
        if (missed->code == UNFLIP_OK && !json_is_true(json_object_get(row.json, "met")))
            uf_set_error(missed, UNFLIP_ERROR_FAULT, "%s is not met: %s",
                         uf_json_text(row.json, "require", ""), uf_json_text(row.json, "reason", ""));
    return true;
}
