/* The table of runs. */
#ifndef UF_REPORT_RUN_ROWS_H
#define UF_REPORT_RUN_ROWS_H

#include "report/source.h"
#include "store/details.h"

/* docs/reports.md explains the members. A text may be NULL, and a number NaN. */
typedef struct {
    uf_coordinates at;
    double cell, trial, input;
    const char *outcome;
    bool harmful, alarm, finite, finished;
    double distance, margin, faults, missed, flipped_bit, weight;

    const char *site, *index, *old_bits, *new_bits, *output, *clean_output;
    uf_datum old_value, new_value, became_wrong;
    double score, clean_score;
} uf_run_row;

/* The details of one trial's runs, by input. All zeros to start. */
typedef struct {
    UF_ARRAY(uf_run_details) runs;
    UF_ARRAY(bool) known; /* earlier files have none */
    uf_arena texts;
} uf_trial_details;

bool uf_read_trial_details(uf_trial_details *details, const uf_report_source *source, size_t cell,
                           size_t trial, unflip_error *err);
void uf_trial_details_free(uf_trial_details *details);

/* What a row's texts are written in. */
typedef struct {
    uf_phrase index, old_bits, new_bits, output, clean_output;
} uf_run_texts;

/* Fills in the row's members from `site` on. */
void uf_add_run_details(uf_run_row *row, uf_run_texts *texts, const uf_trial_details *own,
                        const uf_trial_details *clean, size_t input);

/* runs.c. `clean` holds the details of the source's clean run. */
bool uf_visit_runs(const uf_report_row *cell, const uf_trial_details *clean,
                   bool (*visit)(void *context, const uf_run_row *run, unflip_error *err), void *context,
                   unflip_error *err);

#endif
