/* From a head's logits to what its user takes: a class, a set of labels, a label for each token, an answer,
 * objects.
 */
#ifndef UF_MODELS_PREDICTIONS_H
#define UF_MODELS_PREDICTIONS_H

#include "models/outputs.h"

/* The `label` of a graph without a task whose output is no single choice. */
enum { UF_NO_CLASS = -2 };

/* What a result's `predictions`, answer and `outputs` lie in. All zeros to start; reusing it avoids
 * allocation. */
typedef struct {
    UF_ARRAY(unflip_prediction) predictions;
    uf_bytes answer;
    uf_output_list outputs;
} uf_prediction_memory;

/* Given the `vector`, `width`, `outputs` and `finite` of a result of UNFLIP_CLASSIFY, fills in what follows
 * from them.
 */
bool uf_predict(const uf_model *model, const uf_encoded *input, uf_prediction_memory *memory,
                unflip_result *result, unflip_error *err);

/* Of a head that finds objects. */
size_t uf_query_count(const uf_model *model);

/* Room for any input within the limits, whose defaults have been filled in. */
bool uf_predictions_reserve(const uf_model *model, unflip_mode mode, const unflip_limits *limits,
                            uf_prediction_memory *memory, unflip_error *err);
void uf_predictions_free(uf_prediction_memory *memory);

#endif
