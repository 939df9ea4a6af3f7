/* Cuts named arrays into a model's inputs, each of which runs as a batch of one. docs/own-model.md has the
 * rules. */
#ifndef UF_TASKS_ARRAY_SPLIT_H
#define UF_TASKS_ARRAY_SPLIT_H

#include "models/ports.h"

/* The inputs point into the arrays that were cut. */
typedef struct {
    UF_ARRAY(unflip_input) inputs;
    UF_ARRAY(int64_t) labels; /* one for each input, if they were asked for */
    bool stacked;             /* the axis that counts inputs is none of the model's */
    uf_arena arena;
} uf_split;

/* Free the result after a failure too. */
bool uf_split_arrays(const unflip_port *ports, size_t port_count, const unflip_array *arrays, size_t count,
                     bool labelled, uf_split *split, unflip_error *err);
void uf_split_free(uf_split *split);

#endif
