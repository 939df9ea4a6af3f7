/* Which rows a stage computes. Beside a clean run, these are the rows that a fault has reached. */
#ifndef UF_EXEC_SKIPPING_H
#define UF_EXEC_SKIPPING_H

#include "exec/state.h"

typedef struct {
    size_t first, end;
} uf_row_range;

/* The rows that the stage computes of a sequence that has no clean run. */
uf_row_range uf_rows_needed(const uf_executor *e, const uf_stage *stage, const uf_sequence_state *state);

/* Fills e->chosen, and points the table at the slots for those rows and at the clean runs for the others. */
void uf_choose_stage_rows(uf_executor *e, const uf_stage *stage);

/* After the stage: gives up the rows that came out clean, and keeps those that were asked for. */
void uf_settle_rows(uf_executor *e, const uf_stage *stage);

#endif
