/* One thread's share of a stage: some of the chosen rows, and a range of their columns. */
#ifndef UF_EXEC_TASK_H
#define UF_EXEC_TASK_H

#include "exec/state.h"

typedef struct {
    size_t first_row, end_row; /* among the chosen; at most UF_REGION_ROWS */
    size_t first, end;         /* columns */
    bool sole_reader; /* no other task reads these rows, so it verifies the values that die in the stage */
} uf_task_span;

/* Carries the span through every op of the stage. */
void uf_run_task(uf_executor *e, const uf_stage *stage, uf_task_span span, size_t thread);

/* Verifies those values where several tasks have read the rows, once all of them have ended. */
void uf_verify_task_rows(uf_executor *e, const uf_stage *stage, uf_task_span span, size_t thread);

/* Ma's check of one sequence's rows of a product, and what follows it. */
void uf_check_row_sums(uf_executor *e, int op, const uf_sequence_state *state, size_t thread);

#endif
