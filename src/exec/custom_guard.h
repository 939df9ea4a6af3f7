/* Runs stages on the host under a user's own guard, which sees whole tensors. For a guarded op the loop is:
 *
 *     compute -> compute tap -> store in its type -> (the stage ends) -> guard, and compute again -> memory
 * tap
 *
 * The schedule sees to it that such an op neither reads a value of its own stage nor is read by one. */
#ifndef UF_EXEC_CUSTOM_GUARD_H
#define UF_EXEC_CUSTOM_GUARD_H

#include "exec/state.h"

/* These keep their memory in e->backend_state. The first takes it for a batch of e->size. */
bool uf_custom_reserve(uf_executor *e, unflip_error *err);
void uf_custom_free(uf_executor *e);

void uf_run_custom_stage(uf_executor *e, const uf_stage *stage);

/* Stands for uf_finish_region. */
void uf_finish_custom_region(uf_executor *e, const uf_region *region);

/* After a batch: fails if the guard did. */
bool uf_custom_succeeded(const uf_executor *e, unflip_error *err);

#endif
