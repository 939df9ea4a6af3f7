/* From a head's logits to what its user takes: a class, a set of labels, a label for each token, an answer.
 */
#ifndef UF_MODELS_PREDICTIONS_H
#define UF_MODELS_PREDICTIONS_H

#include "models/input.h"

/* What a result's `predictions` and answer lie in. All zeros to start; reusing it avoids allocation. */
typedef struct {
    UF_ARRAY(unflip_prediction) predictions;
    uf_bytes answer;
} uf_prediction_memory;

/* How many floats the input's result has in its `vector`. */
size_t uf_output_width(const uf_model *model, unflip_mode mode, size_t tokens);

/* Given the `vector`, `width` and `finite` of a result of UNFLIP_CLASSIFY, fills in what follows from them.
 */
bool uf_predict(const uf_model *model, const uf_encoded *input, uf_prediction_memory *memory,
                unflip_result *result, unflip_error *err);

/* Room for any input within the limits, whose defaults have been filled in. */
bool uf_predictions_reserve(const uf_model *model, const unflip_limits *limits, uf_prediction_memory *memory,
                            unflip_error *err);
void uf_predictions_free(uf_prediction_memory *memory);

#endif
