/* Gathers the details of a piece's runs, for the table of runs. */
#ifndef UF_CAMPAIGN_RUN_DETAILS_H
#define UF_CAMPAIGN_RUN_DETAILS_H

#include "campaign/study.h"
#include "store/details.h"

/* All zeros to start. */
typedef struct {
    uf_bytes bytes; /* of the piece in hand */
    uf_details_history history;
    uf_bytes text, clean_text;
} uf_details_writer;

/* One row that has been run and judged. The arrays have an item for each of its inputs. */
typedef struct {
    size_t number;
    const uf_job *jobs[UF_MAX_ROW_INPUTS];
    const uf_job *clean; /* unprotected and without faults; NULL where `jobs` are those runs themselves */
    const uf_run *runs;
    const float *observation;
    const uf_weight_fault *weight_fault; /* the trial's first, or NULL */
} uf_finished_row;

void uf_begin_piece_details(uf_details_writer *writer);
/* Does nothing in a campaign without a file, whose runs nobody will list. */
bool uf_add_row_details(uf_details_writer *writer, const uf_study *study, const uf_finished_row *row,
                        unflip_error *err);
void uf_details_writer_free(uf_details_writer *writer);

#endif
