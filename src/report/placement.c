/* The rounds of a greedy placement, laid out as Ma's Fig. 7 is: a row a role, a column a round. */
#include "report/plan.h"
#include "report/terminal.h"
#include "report/words.h"

static void put_role(FILE *file, const uf_report_plan *plan, const char *role) {
    fprintf(file, "  %-16s", uf_shown(role).text);
    for (size_t r = 0; r < plan->rounds.count; r++) {
        const uf_role_candidate *candidate = uf_candidate_in(&plan->rounds.items[r], role);
        if (candidate)
            fprintf(file, "%9.2f%c", candidate->score,
                    strcmp(plan->rounds.items[r].chosen.role, role) ? ' ' : '*');
    }
    fputc('\n', file);
}

static void put_rounds(FILE *file, const uf_report_plan *plan) {
    fprintf(file, "\nThe score with %s on one more role (* was kept):\n  %-16s", uf_shown(plan->method).text,
            "round");
    for (size_t r = 0; r < plan->rounds.count; r++)
        fprintf(file, "%9zu ", r + 1);
    fputc('\n', file);
    for (size_t i = 0; i < plan->rounds.items[0].candidates.count; i++)
        put_role(file, plan, plan->rounds.items[0].candidates.items[i].role);
}

void uf_put_plan_summary(FILE *file, const uf_report_plan *plan) {
    uf_put_text(file, plan->fault_model);
    fprintf(file, "\n%s: %.2f clean, %.2f with faults and no protection\n", uf_shown(plan->metric).text,
            plan->clean, plan->unprotected);
    if (plan->rounds.count)
        put_rounds(file, plan);
    fprintf(file, "\nStopped: %s. The plan guards %s.\n",
            !strcmp(plan->stopped_by, "budget")  ? "no other role fits the budget"
            : !strcmp(plan->stopped_by, "roles") ? "every role is guarded"
            : plan->rounds.count                 ? "the score is back"
                                                 : "these faults do not lower the score",
            uf_counted((double)plan->guarded_sites, "site").text);
    fprintf(file, "On %s with %s: %.2f clean, %.2f unprotected, %.2f with the plan.\n", plan->check.inputs,
            plan->check.faults, plan->check.clean, plan->check.unprotected, plan->check.score);
    fprintf(file, "Its cost: %.2f%% more operations, and %s.\n", plan->check.cost_percent,
            uf_overhead_text(plan->check.overhead_percent).text);
}

void uf_put_placement(FILE *file, const json_t *document) {
    uf_report_workspace workspace = {0};
    uf_report_plan plan = {.document = (json_t *)document};
    uf_read_plan(&workspace, &plan);
    uf_put_plan_summary(file, &plan);
    uf_arena_free(&workspace.arena);
}
