/* What a model must satisfy for no run of it to leave its memory. The code that builds a graph from a
 * checkpoint keeps these rules by construction. A pack may come from anyone, so its reader checks them. */
#ifndef UF_PACK_RULES_H
#define UF_PACK_RULES_H

#include "models/model.h"

static inline bool uf_require(bool holds, const char *otherwise, unflip_error *err) {
    return holds || uf_fail(err, UNFLIP_ERROR_FORMAT, "%s", otherwise);
}

/* op_rules.c */

/* As uf_graph_add_op, for an op whose numbers of inputs and params are in range. `map` is how it sees its
 * input, if it slides a window. */
bool uf_add_checked_op(uf_graph *graph, uf_op op, uf_shape map, unflip_error *err);

/* model_rules.c */

bool uf_check_params(const uf_graph *graph, unflip_error *err);

/* What every input brings to a graph. */
typedef struct {
    size_t least_ids;      /* token ids; 0 if it may have none */
    size_t most_tokens;    /* the same as the rows of a value that goes by token */
    size_t floats;         /* in its arrays */
    const uf_model *model; /* which prepares it */
} uf_feed_limits;

uf_feed_limits uf_limits_of(const uf_model *model);

/* Of a model whose ops have been checked, and of a variant of it: the first before uf_graph_finish, and the
 * second after it. */
bool uf_check_ends(const uf_model *model, const uf_feed_limits *limits, unflip_error *err);
bool uf_check_caches(const uf_model *model, unflip_error *err);

#endif
