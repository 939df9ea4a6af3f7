/* A detector's outputs as objects, in DETR's way: a softmax for each query whose last class is "no object",
 * and a box as its centre and size, in shares of the image. */
#ifndef UF_MODELS_DETECTIONS_H
#define UF_MODELS_DETECTIONS_H

#include "unflip.h"

enum { UF_MAX_QUERIES = 4096 };

typedef struct {
    const float *logits, *boxes; /* [queries, classes + 1] and [queries, 4] */
    size_t queries, classes;
} uf_detector_output;

/* True if the first two outputs are [1, queries, classes + 1] and [1, queries, 4]. */
bool uf_as_detector_output(const unflip_array *outputs, size_t count, uf_detector_output *found);

/* A query's likeliest object, with its box in an image of this size. */
unflip_prediction uf_detection(const uf_detector_output *output, size_t query, float width, float height);

#endif
