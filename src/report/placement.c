/* The rounds of a greedy placement, laid out as Ma's Fig. 7 is: a row a role, a column a round. */
#include <string.h>

#include "report/terminal.h"
#include "report/words.h"

static void put_role(FILE *file, const json_t *rounds, const char *role) {
    fprintf(file, "  %-16s", uf_shown(role).text);
    for (size_t r = 0; r < json_array_size(rounds); r++) {
        const json_t *round = json_array_get(rounds, r), *candidates = json_object_get(round, "candidates"),
                     *own = NULL;
        for (size_t i = 0; i < json_array_size(candidates); i++)
            if (!strcmp(uf_json_text(json_array_get(candidates, i), "role", ""), role))
                own = json_array_get(candidates, i);
        if (own)
            fprintf(file, "%9.2f%c", uf_field(own, "score"),
                    strcmp(uf_json_text(round, "chosen", ""), role) ? ' ' : '*');
    }
    fputc('\n', file);
}

void uf_put_placement(FILE *file, const json_t *plan) {
    const json_t *search = json_object_get(plan, "search"), *rounds = json_object_get(search, "rounds");
    const json_t *first = json_object_get(json_array_get(rounds, 0), "candidates"),
                 *check = json_object_get(search, "check");
    const char *stop = uf_json_text(search, "stopped_by", "");
    uf_put_text(file, uf_json_text(search, "fault_model", ""));
    fprintf(file, "\n%s: %.2f clean, %.2f with faults and no protection\n",
            uf_shown(uf_json_text(search, "metric", "")).text, uf_field(search, "clean"),
            uf_field(search, "unprotected"));
    if (first) {
        fprintf(file, "\nThe score with %s on one more role (* was kept):\n  %-16s",
                uf_shown(uf_json_text(search, "method", "")).text, "round");
        for (size_t r = 0; r < json_array_size(rounds); r++)
            fprintf(file, "%9zu ", r + 1);
        fputc('\n', file);
    }
    for (size_t i = 0; i < json_array_size(first); i++)
        put_role(file, rounds, uf_json_text(json_array_get(first, i), "role", ""));
    fprintf(file, "\nStopped: %s. The plan guards %zu sites.\n",
            !strcmp(stop, "budget")  ? "no other role fits the budget"
            : !strcmp(stop, "roles") ? "every role is guarded"
            : first                  ? "the score is back"
                                     : "these faults do not lower the score",
            json_object_size(json_object_get(plan, "sites")));
    fprintf(file, "On %s with %s faults: %.2f clean, %.2f unprotected, %.2f with the plan.\n",
            json_is_true(json_object_get(check, "held_out")) ? "held-out inputs" : "the same inputs",
            json_is_true(json_object_get(check, "fresh_faults")) ? "fresh" : "the listed",
            uf_field(check, "clean"), uf_field(json_object_get(check, "unprotected"), "score"),
            uf_field(json_object_get(check, "protected"), "score"));
    fprintf(file, "Its cost: %.2f%% more operations, and %s.\n", uf_field(check, "cost_percent"),
            uf_overhead_text(uf_field(check, "overhead_percent")).text);
}
