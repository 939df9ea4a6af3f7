/* Guards what the executor knows about its work: which rows there are, and where. A value and its check both
 * follow that, so neither would notice damage to it. All of this does nothing without a guard, or where the
 * rows are not the host's. */
#ifndef UF_EXEC_BOOKKEEPING_H
#define UF_EXEC_BOOKKEEPING_H

#include "exec/state.h"

/* Before a batch's first stage, and after its last. */
void uf_sign_batch(uf_executor *e);
void uf_verify_batch(uf_executor *e);

/* Before a stage. Slots are reused, and a row that was skipped by mistake must not pass with the signature
 * of the row that lay there before. */
void uf_void_signatures(const uf_executor *e, const uf_stage *stage);

/* After a stage: were its rows those that it should have had? */
void uf_verify_chosen_rows(uf_executor *e, const uf_stage *stage);

#endif
