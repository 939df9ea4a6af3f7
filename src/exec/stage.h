/* Runs a stage's chosen rows on the host's threads. */
#ifndef UF_EXEC_STAGE_H
#define UF_EXEC_STAGE_H

#include "exec/state.h"

/* Any stage but attention. */
void uf_run_row_stage(uf_executor *e, const uf_stage *stage);

#endif
