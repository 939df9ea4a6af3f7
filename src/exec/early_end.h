/* Ends a faulty run early when its result is already known: it is all NaN, or another run of the batch has
 * come to the same values and goes on for both. */
#ifndef UF_EXEC_EARLY_END_H
#define UF_EXEC_EARLY_END_H

#include "exec/state.h"

/* After a stage. The host must be able to read the rows. */
void uf_end_runs_early(uf_executor *e, const uf_stage *stage);

/* After the last stage: gives each duplicate what the checks have since found in the run that went on. */
void uf_finish_duplicates(uf_executor *e);

#endif
