#include "campaign/budget.h"

#include <math.h>
#include <string.h>

#include "base/threads.h"
#include "base/words.h"

enum { STEPS_AN_OCTAVE = 32, NARROWEST = -16 * STEPS_AN_OCTAVE, UNLIMITED = 16 * STEPS_AN_OCTAVE };
static const double USABLE = 0.97; /* the rest is for the results */
static const double LEAST_STEP = 0.03;

bool uf_parse_time(const char *text, double *seconds, unflip_error *err) {
    static const char *const units[] = {"", "s", "m", "min", "h", "d", NULL};
    static const double sizes[] = {1, 1, 60, 60, 3600, 86400};
    const size_t digits = strspn(text, "0123456789.");
    const int unit = uf_choice("", text + digits + strspn(text + digits, " "), units, NULL);
    char number[32];
    snprintf(number, sizeof number, "%.*s", (int)UF_MIN(digits, sizeof number), text);
    if (unit < 0 || digits >= sizeof number || !uf_number("", number, 1e-3, 1e9, seconds, NULL))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`time`: \"%s\" is not a time such as 90s, 10m, 2h or 1d",
                       text);
    *seconds *= sizes[unit];
    return true;
}

bool uf_budget_read(uf_budget *budget, uf_store *store, unflip_error *err) {
    json_t *json = uf_store_get(store, "budget", err), *goal;
    size_t i;
    bool ok = json != NULL;
    budget->started -= json_number_value(json_object_get(json, "spent"));
    budget->timed_work = json_number_value(json_object_get(json, "timed_work"));
    budget->timed_seconds = json_number_value(json_object_get(json, "timed_seconds"));
    json_array_foreach (json_object_get(json, "goals"), i, goal)
        ok = ok && UF_PUSH(&budget->goals, (int)json_integer_value(goal), err);
    json_decref(json);
    return ok;
}

bool uf_budget_write(const uf_budget *budget, uf_store *store, unflip_error *err) {
    if (!budget->seconds)
        return true;
    json_t *goals = json_array();
    for (size_t i = 0; i < budget->goals.count; i++)
        uf_json_append(&goals, json_integer(budget->goals.items[i]));
    json_t *json =
        uf_json_checked(json_pack("{sf sf sf so}", "spent", uf_budget_spent(budget), "timed_work",
                                  budget->timed_work, "timed_seconds", budget->timed_seconds, "goals", goals),
                        err);
    const bool ok = json && uf_store_put(store, "budget", json, err);
    json_decref(json);
    return ok;
}

void uf_budget_free(uf_budget *budget) {
    free(budget->goals.items);
}

double uf_budget_spent(const uf_budget *budget) {
    return uf_seconds() - budget->started;
}

static double seconds_left(const uf_budget *budget) {
    return USABLE * budget->seconds - uf_budget_spent(budget);
}

bool uf_budget_is_used_up(const uf_budget *budget) {
    return seconds_left(budget) < LEAST_STEP * budget->seconds;
}

bool uf_is_replaying(const uf_budget *budget) {
    return budget->next_step < budget->goals.count;
}

static double goal_of(int exponent) {
    return exponent >= UNLIMITED ? INFINITY : exp2((double)exponent / STEPS_AN_OCTAVE);
}

static int affordable_goal(const uf_budget *budget, const uf_demand *demand) {
    if (!(budget->timed_seconds > 0) || uf_budget_is_used_up(budget))
        return UNLIMITED;
    const double work = demand->share * seconds_left(budget) * budget->timed_work / budget->timed_seconds;
    int low = NARROWEST - 1, high = UNLIMITED;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        *(demand->work_for(demand->context, goal_of(middle)) > work ? &low : &high) = middle;
    }
    return high;
}

bool uf_next_goal(uf_budget *budget, const uf_demand *demand, double *goal, unflip_error *err) {
    *goal = 0;
    if (!budget->seconds)
        return true;
    if (!uf_is_replaying(budget) && !UF_PUSH(&budget->goals, affordable_goal(budget, demand), err))
        return false;
    *goal = goal_of(budget->goals.items[budget->next_step++]);
    return true;
}

void uf_take_back_goal(uf_budget *budget) {
    if (budget->seconds && !uf_is_replaying(budget))
        budget->goals.count = --budget->next_step;
}

/* Earlier steps count for less and less, since the kind of work changes. */
void uf_note_pace(uf_budget *budget, double work, double seconds) {
    if (work > 0) {
        budget->timed_work = budget->timed_work / 2 + work;
        budget->timed_seconds = budget->timed_seconds / 2 + seconds;
    }
}
