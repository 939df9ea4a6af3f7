#include "report/plan.h"

#include "report/fields.h"
#include "report/source.h"

const uf_role_candidate *uf_candidate_in(const uf_search_round *round, const char *role) {
    for (size_t i = 0; i < round->candidates.count; i++)
        if (!strcmp(round->candidates.items[i].role, role))
            return &round->candidates.items[i];
    return NULL;
}

static void read_round(uf_report_workspace *workspace, uf_search_round *round, const json_t *json) {
    const json_t *candidates = json_object_get(json, "candidates");
    UF_TAKE_LIST(workspace, &round->candidates, json_array_size(candidates));
    for (size_t i = 0; i < round->candidates.count; i++) {
        const json_t *candidate = json_array_get(candidates, i);
        round->candidates.items[i] = (uf_role_candidate){.role = uf_json_text(candidate, "role", ""),
                                                         .score = uf_field(candidate, "score"),
                                                         .cost_percent = uf_field(candidate, "cost_percent")};
    }
    const char *role = uf_json_text(json, "chosen", "");
    const uf_role_candidate *chosen = uf_candidate_in(round, role);
    round->chosen = chosen ? *chosen : (uf_role_candidate){.role = role, .score = NAN, .cost_percent = NAN};
}

static void read_check(uf_report_plan *plan, const json_t *check) {
    const json_t *guarded = json_object_get(check, "protected");
    const bool has_width = !(uf_field(guarded, "low") >= uf_field(guarded, "high"));
    plan->check.inputs = uf_field_is_true(check, "held_out") ? "held-out inputs" : "the same inputs";
    plan->check.faults = uf_field_is_true(check, "fresh_faults") ? "fresh faults" : "the listed faults";
    plan->check.clean = uf_field(check, "clean");
    plan->check.unprotected = uf_field(json_object_get(check, "unprotected"), "score");
    plan->check.score = uf_field(guarded, "score");
    plan->check.low = has_width ? uf_field(guarded, "low") : NAN;
    plan->check.high = has_width ? uf_field(guarded, "high") : NAN;
    plan->check.cost_percent = uf_field(check, "cost_percent");
    plan->check.overhead_percent = uf_field(check, "overhead_percent");
}

void uf_read_plan(uf_report_workspace *workspace, uf_report_plan *plan) {
    const json_t *json = plan->document, *search = json_object_get(json, "search"),
                 *rounds = json_object_get(search, "rounds");
    plan->at = uf_read_coordinates(json, UF_AXIS_FILE | UF_AXIS_MODEL);
    plan->file = uf_json_text(json, "file", ""), plan->model = uf_json_text(json, "model", "");
    plan->fingerprint = uf_json_text(json, "fingerprint", "");
    plan->guarded_sites = json_object_size(json_object_get(json, "sites"));
    plan->method = uf_json_text(search, "method", ""), plan->metric = uf_json_text(search, "metric", "");
    plan->fault_model = uf_json_text(search, "fault_model", "");
    plan->stopped_by = uf_json_text(search, "stopped_by", "");
    plan->command = uf_json_text(search, "command", NULL);
    plan->clean = uf_field(search, "clean"), plan->unprotected = uf_field(search, "unprotected");
    UF_TAKE_LIST(workspace, &plan->rounds, json_array_size(rounds));
    for (size_t i = 0; i < plan->rounds.count; i++)
        read_round(workspace, &plan->rounds.items[i], json_array_get(rounds, i));
    read_check(plan, json_object_get(search, "check"));
}
