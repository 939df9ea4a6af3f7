/* The inputs and outputs of a graph that was imported, and not built from a checkpoint. */
#ifndef UF_MODELS_IMPORTED_H
#define UF_MODELS_IMPORTED_H

#include "models/input.h"
#include "models/ports.h"

/* What each of a graph's inputs is. All but the first come from a tokenizer. */
typedef enum { UF_ARRAY_PORT, UF_TOKEN_IDS, UF_TOKEN_TYPES, UF_TOKEN_MASK } uf_port_role;

typedef struct {
    uf_port_role role;
    size_t first;      /* among the feed's arrays */
    size_t table_rows; /* of the smallest table that it indexes, or 0 */
} uf_fed_port;

/* How arrays go in and out of one imported graph. */
typedef struct uf_imported {
    size_t input_count, output_count;
    unflip_shape shapes[UF_MAX_PORTS];
    uf_fed_port ports[UF_MAX_PORTS];
    size_t floats;                      /* in all the inputs */
    unflip_array outputs[UF_MAX_PORTS]; /* names and shapes */
    int output_ops[UF_MAX_PORTS];       /* UF_NONE for an empty one */
    bool probabilities[UF_MAX_PORTS];
} uf_imported;

/* Encodes arrays, one for each of the model's inputs, and finds the graph for their shapes. */
bool uf_feed_graph(const uf_model *model, const unflip_array *ordered, uf_encoded *encoded,
                   unflip_error *err);

/* Finds the graph for a tokenized text, if the model has one for each length. */
bool uf_feed_text(const uf_model *model, uf_encoded *encoded, unflip_error *err);

#endif
