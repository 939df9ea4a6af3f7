/* The search that made a plan, as a report sees it. Its texts belong to its document. */
#ifndef UF_REPORT_PLAN_H
#define UF_REPORT_PLAN_H

#include <stdio.h>

#include "formats/json.h"
#include "report/axes.h"
#include "report/workspace.h"

typedef struct {
    const char *role;
    double score, cost_percent;
} uf_role_candidate;

typedef struct {
    UF_LIST(uf_role_candidate) candidates;
    uf_role_candidate chosen;
} uf_search_round;

typedef struct {
    uf_coordinates at; /* its file and model */
    json_t *document;
    const char *file, *model, *fingerprint, *method, *metric, *fault_model, *stopped_by;
    const char *command; /* NULL if it was not made by the command */
    size_t guarded_sites;
    double clean, unprotected;
    UF_LIST(uf_search_round) rounds;

    /* The finished plan, tried again. */
    struct {
        const char *inputs, *faults; /* which ones, in words */
        double clean, unprotected, score, low, high, cost_percent, overhead_percent;
    } check;
} uf_report_plan;

/* Fills in a plan from its document. */
void uf_read_plan(uf_report_workspace *workspace, uf_report_plan *plan);

const uf_role_candidate *uf_candidate_in(const uf_search_round *round, const char *role); /* or NULL */

/* placement.c */
void uf_put_plan_summary(FILE *file, const uf_report_plan *plan);

#endif
