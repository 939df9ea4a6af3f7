/* A cell's score and its interval. A margin is checked against the same interval that the results show. */
#ifndef UF_CAMPAIGN_CELL_SCORE_H
#define UF_CAMPAIGN_CELL_SCORE_H

#include "campaign/scan.h"

typedef struct {
    double mean, sd; /* of the trials' scores */
    uf_interval interval;
} uf_cell_score;

static inline uf_interval uf_range_of(const uf_task *task) {
    return (uf_interval){task->least, task->most};
}

/* Is shown each trial while it is in scan->trial. */
typedef struct {
    void (*visit)(void *context, const uf_scan *scan);
    void *context;
} uf_trial_visitor;

/* Over the cell's first `trials` trials. `visitor` may be NULL. */
bool uf_score_cell(uf_scan *scan, size_t cell, size_t trials, const uf_trial_visitor *visitor,
                   uf_cell_score *score, unflip_error *err);

#endif
