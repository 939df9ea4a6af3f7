/* Runs a stage of attention on the host's threads, one head of one sequence at a time. Scores and weights
 * exist only for a few queries at once, so memory is linear in the length. */
#ifndef UF_EXEC_ATTENTION_H
#define UF_EXEC_ATTENTION_H

#include "exec/state.h"

void uf_run_attention_stage(uf_executor *e, const uf_stage *stage);

/* Finds the rows of an op's second input that one group of its rows attends to: in an earlier entry point's
 * records, in earlier steps' or in this batch. Returns how many there are. */
size_t uf_find_keys(const uf_executor *e, const uf_op *op, const uf_sequence_state *state, size_t group,
                    const void **rows);

#endif
