/* Ma's greedy placement (2023, Fig. 7): guard the role that recovers most, keep it, and go on. */
#include <math.h>
#include <string.h>

#include "base/words.h"
#include "campaign/document.h"
#include "campaign/fault_scope.h"
#include "campaign/schedule.h"
#include "campaign/tally.h"
#include "graph/sites.h"
#include "guard/custom.h"

enum { MOST_ROLES = 64 };
static const double RECOVERED = 0.1; /* points from the clean score */

typedef struct {
    uf_study study;
    uf_fault_options faults;
    uf_method method;
    const unflip_guard *guard; /* under UF_CUSTOM */
    const char *method_name;
    double budget, tokens;
    const char *roles[MOST_ROLES];
    bool placed[MOST_ROLES];
    size_t role_count;
    uint8_t *allowed, *marks;
    double *row_weights; /* NULL where the task's rows cannot be split */
    double clean, score;
    json_t *rounds;
    const unflip_progress *progress;
    char stage[32];
} placement;

/* A search is many scans, so their progress goes by the name of its stage. */
static bool report_stage(void *context, const char *what, uint64_t done, uint64_t total) {
    const placement *p = context;
    return uf_report_progress(p->progress, *p->stage ? p->stage : what, done, total, NULL);
}

/* Ma counts the activation functions, softmax among them, as one candidate. */
static const char *role_of(const placement *p, size_t number) {
    const uf_graph *graph = p->study.graph;
    const uf_site_facts site = uf_facts_of_site(graph, number);
    if (!(p->allowed[number] & UF_SITE) || !uf_site_runs_in(graph, number, p->faults.mode) ||
        !uf_site_suits(graph, number, p->method))
        return NULL;
    return uf_method_needs_bounds(p->method) && !site.is_linear ? "activations" : site.role;
}

static void find_roles(placement *p) {
    for (size_t i = 0; i < uf_count_sites(p->study.graph) && p->role_count < MOST_ROLES; i++) {
        const char *role = role_of(p, i);
        size_t known = 0;
        while (role && known < p->role_count && strcmp(p->roles[known], role) != 0)
            known++;
        if (role && known == p->role_count)
            p->roles[p->role_count++] = role;
    }
}

/* The roles placed so far, and one more unless `extra` is role_count. */
static uf_plan *plan_with(const placement *p, size_t extra, unflip_error *err) {
    for (size_t i = 0; i < uf_count_sites(p->study.graph); i++) {
        const char *role = role_of(p, i);
        p->marks[i] = 0;
        for (size_t r = 0; role && r < p->role_count; r++)
            p->marks[i] |= (p->placed[r] || r == extra) && !strcmp(role, p->roles[r]) ? UF_SITE : 0;
    }
    if (p->guard)
        return uf_custom_plan(p->study.graph, p->guard, p->marks, err);
    return uf_plan_make(p->study.graph, p->method, p->marks,
                        p->study.observer ? p->study.observer->plan : NULL, err);
}

/* Runs the faults against the study's last `count` protections, on even or odd rows. Returns their cells. */
static json_t *try_protections(placement *p, size_t count, size_t parity, unflip_error *err) {
    size_t protections[MOST_ROLES + 1];
    for (size_t i = 0; i < count; i++)
        protections[i] = p->study.protections.count - count + i;
    for (size_t row = 0; p->row_weights && row < p->study.task->rows; row++)
        p->row_weights[row] = row % 2 == parity;
    uf_scan scan;
    bool ok = uf_scan_open(&scan, &p->study, &p->faults, protections, count, err);
    scan.row_weights = p->row_weights;
    scan.grid.omits_protected_clean = true;
    json_t *cells = ok && uf_scan_run(&scan, err) ? uf_json_checked(json_array(), err) : NULL;
    for (size_t i = 0; cells && i < count; i++)
        uf_add_item(&cells, uf_tally_cell(&scan, scan.grid.first_struck + i, err), err);
    p->clean = scan.clean_score;
    uf_scan_close(&scan);
    return cells;
}

static double score_in(const json_t *cells, size_t i) {
    return json_number_value(json_object_get(json_array_get(cells, i), "score"));
}

static double loss_of(const placement *p, double score) {
    return p->study.task->lower_is_better ? score - p->clean : p->clean - score;
}

static bool add_candidates(placement *p, size_t *roles, double *costs, size_t *count, unflip_error *err) {
    uf_study_drop_protections(&p->study);
    for (size_t r = 0; r < p->role_count; r++) {
        uf_plan *plan = p->placed[r] ? NULL : plan_with(p, r, err);
        if (!p->placed[r] && !plan)
            return false;
        if (!plan || (costs[*count] = uf_plan_cost(plan, p->faults.mode, p->tokens)) > p->budget) {
            uf_plan_free(plan);
            continue;
        }
        roles[(*count)++] = r;
        if (!uf_study_add_protection(&p->study, p->roles[r], uf_protection_new(plan, p->study.pool, err),
                                     err))
            return false;
    }
    return true;
}

/* Sets *placed to whether the budget left room for another role. */
static bool place_one(placement *p, bool *placed, unflip_error *err) {
    size_t roles[MOST_ROLES], count = 0, best = 0;
    double costs[MOST_ROLES];
    if (!add_candidates(p, roles, costs, &count, err))
        return false;
    if (!(*placed = count > 0))
        return true;
    snprintf(p->stage, sizeof p->stage, "round %zu", json_array_size(p->rounds) + 1);
    json_t *cells = try_protections(p, count, 0, err), *candidates = json_array();
    for (size_t i = 0; cells && i < count; i++) {
        uf_json_append(&candidates, json_pack("{ss so sf}", "role", p->roles[roles[i]], "score",
                                              uf_json_number(score_in(cells, i)), "cost_percent", costs[i]));
        const double gain = loss_of(p, score_in(cells, best)) - loss_of(p, score_in(cells, i));
        best = gain > 0 || (gain == 0 && costs[i] < costs[best]) ? i : best;
    }
    p->placed[roles[best]] = true;
    p->score = score_in(cells, best);
    uf_json_append(&p->rounds,
                   json_pack("{ss so}", "chosen", p->roles[roles[best]], "candidates", candidates));
    const bool ok = cells && uf_json_checked(p->rounds, err);
    json_decref(cells);
    return ok;
}

/* Tries the plan on the rows that the search never saw, with faults that it never met. */
static json_t *check_plan(placement *p, unflip_error *err) {
    double overhead;
    uf_study_drop_protections(&p->study);
    p->faults.model.seed++;
    snprintf(p->stage, sizeof p->stage, "checking the plan");
    json_t *cells = uf_study_add_protection(
                        &p->study, "plan",
                        uf_protection_new(plan_with(p, p->role_count, err), p->study.pool, err), err) &&
                            uf_study_overhead(&p->study, 1, &overhead, err)
                        ? try_protections(p, 2, 1, err)
                        : NULL;
    if (!cells)
        return NULL;
    const uf_plan *plan = p->study.protections.items[1].protection->plan;
    json_t *check = json_object();
    uf_json_set(&check, "held_out", json_boolean(p->row_weights));
    uf_json_set(&check, "fresh_faults", json_boolean(!p->faults.list));
    uf_json_set(&check, "clean", uf_json_number(p->clean));
    uf_json_set(&check, "unprotected", json_incref(json_array_get(cells, 0)));
    uf_json_set(&check, "protected", json_incref(json_array_get(cells, 1)));
    uf_json_set(&check, "cost_percent", json_real(uf_plan_cost(plan, p->faults.mode, p->tokens)));
    uf_json_set(&check, "overhead_percent", uf_json_number(overhead));
    json_decref(cells);
    return uf_json_checked(check, err);
}

/* Once the unprotected model has been scored. */
static json_t *heading_json(const placement *p) {
    const unflip_campaign *o = p->study.options;
    json_t *json = json_object();
    uf_json_set(&json, "method", uf_json_string(p->method_name));
    uf_json_set(&json, "task", json_string(p->study.task->name));
    uf_json_set(&json, "metric", json_string(p->study.task->metric));
    uf_json_set(&json, "command", uf_json_string(o->command));
    uf_json_set(&json, "fault_model", uf_fault_model_json(&p->study, &p->faults, NULL));
    uf_json_set(&json, "inputs", uf_json_count(p->study.inputs));
    uf_json_set(&json, "truncated", uf_json_count(p->study.truncated));
    uf_json_set(&json, "clean", uf_json_number(p->clean));
    uf_json_set(&json, "unprotected", uf_json_number(p->score));
    return json;
}

static json_t *search(placement *p, unflip_error *err) {
    snprintf(p->stage, sizeof p->stage, "unprotected");
    json_t *cells = try_protections(p, 1, 0, err);
    p->score = score_in(cells, 0);
    bool ok = cells && (p->rounds = uf_json_checked(json_array(), err)), placed = true;
    json_decref(cells);
    json_t *json = heading_json(p);
    while (ok && placed && loss_of(p, p->score) > RECOVERED)
        ok = place_one(p, &placed, err);
    const char *stop = placed ? "recovery" : memchr(p->placed, false, p->role_count) ? "budget" : "roles";
    uf_json_set(&json, "rounds", json_incref(p->rounds));
    uf_json_set(&json, "stopped_by", json_string(stop));
    uf_add_member(&json, "check", ok ? check_plan(p, err) : NULL, err);
    return json;
}

static json_t *make_plan(placement *p, unflip_error *err) {
    json_t *story = search(p, err);
    json_t *plan =
        story ? uf_plan_json(p->study.protections.items[1].protection->plan, p->study.options->model_name,
                             uf_model_fingerprint(p->study.model->loaded), err)
              : NULL;
    if (plan)
        uf_add_member(&plan, "search", json_incref(story), err);
    json_decref(story);
    return plan;
}

/* Before calibrating: there must be something to strike, and something to guard. */
static bool check_choices(placement *p, unflip_error *err) {
    uf_grid grid;
    const bool ok = uf_grid_make(&grid, &p->study, &p->faults, &(size_t){0}, 1, err);
    uf_grid_free(&grid);
    return ok && (p->role_count || uf_fail(err, UNFLIP_ERROR_USAGE,
                                           "`guard_sites`: %s suits none of these sites", p->method_name));
}

static bool choose_method(placement *p, const unflip_campaign *o, unflip_error *err) {
    static const char *const methods[] = {"ranger", "clamp", "drop", "range", "repair", NULL};
    const char *name = o->protect ? o->protect : "drop";
    if (!uf_check_guards(o->guards, o->guard_count, err))
        return false;
    p->guard = uf_find_guard(o->guards, o->guard_count, name);
    if (!p->guard && uf_choice("`method`", name, methods, err) < 0)
        return false;
    p->method = p->guard ? UF_CUSTOM : uf_method_named(name);
    p->method_name = p->guard ? p->guard->name : UF_METHOD_NAMES[p->method];
    return true;
}

static uint8_t *allowed_sites(const placement *p, const char *guard_sites, unflip_error *err) {
    return p->guard ? uf_select_guard_sites(p->study.graph, p->guard, guard_sites, err)
                    : uf_select_sites(p->study.graph, guard_sites ? guard_sites : "all", err);
}

static bool prepare(placement *p, unflip_model *model, const unflip_campaign *o, unflip_error *err) {
    if (!choose_method(p, o, err))
        return false;
    if (uf_method_needs_bounds(p->method) && !o->calibrate)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`method` %s needs bounds: give `calibrate` DATA",
                       p->method_name);
    if (!uf_study_open(&p->study, model, o, err) ||
        !uf_read_fault_options(&p->faults, o->faults, p->study.model->loaded, p->study.task->mode, err) ||
        !uf_is_one_fault_model(&p->faults, err) || !(p->allowed = allowed_sites(p, o->guard_sites, err)) ||
        !(p->marks = UF_NEW(uint8_t, uf_count_sites(p->study.graph), err)))
        return false;
    find_roles(p);
    p->tokens = uf_study_mean_tokens(&p->study);
    const bool splits = p->study.task->separable && p->study.task->rows >= 4;
    return (!splits || (p->row_weights = UF_NEW(double, p->study.task->rows, err))) &&
           check_choices(p, err) && uf_study_prepare(&p->study, uf_method_needs_bounds(p->method), err);
}

char *unflip_harden(unflip_model *model, const unflip_campaign *campaign, double budget, unflip_error *err) {
    unflip_campaign o = *campaign;
    o.by = NULL, o.margin = 0, o.cluster = NULL;
    o.faults = o.faults ? o.faults : &(const unflip_faults){0};
    placement p = {.budget = budget > 0 ? budget : INFINITY, .progress = &campaign->progress};
    o.progress = (unflip_progress){report_stage, &p};
    json_t *plan = prepare(&p, model, &o, err) ? make_plan(&p, err) : NULL;
    char *text = plan ? uf_json_dump(plan, err) : NULL;
    json_decref(plan);
    json_decref(p.rounds);
    free(p.row_weights);
    free(p.marks);
    free(p.allowed);
    uf_fault_options_free(&p.faults);
    uf_study_close(&p.study);
    return text;
}
