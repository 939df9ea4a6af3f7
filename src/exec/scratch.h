/* Lays out each thread's working memory. A stage's ops have their shares of it side by side, and all stages
 * use the same memory. */
#ifndef UF_EXEC_SCRATCH_H
#define UF_EXEC_SCRATCH_H

#include "exec/state.h"

/* For the threads of e->execution.pool, and the keys of e->size. */
bool uf_scratch_reserve(uf_executor *e, unflip_error *err);
void uf_scratch_free(uf_executor *e);

/* Whether the layout is still as it was made. If not, the next batch gets a new one. */
bool uf_verify_scratch(uf_executor *e);

/* Turns a region to an op, and to that op's share of the scratch memory. */
static inline void uf_turn_region(const uf_executor *e, const uf_scratch *scratch, int op,
                                  uf_region *region) {
    region->op = uf_op_at(e, op);
    region->copy = scratch->memory + e->op_scratch[op].copy;
    region->scratch = scratch->memory + e->op_scratch[op].scratch;
}

/* A region with no op and no rows yet. */
static inline uf_region uf_empty_region(const uf_executor *e, const uf_scratch *scratch) {
    return (uf_region){
        .graph = e->graph, .table = &e->table, .lines = scratch->lines, .line_size = e->line_size};
}

#endif
