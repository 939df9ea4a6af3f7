#include "models/detections.h"

#include "kernels/scalar.h"

bool uf_as_detector_output(const unflip_array *outputs, size_t count, uf_detector_output *found) {
    if (count < 2 || outputs[0].shape.rank != 3 || outputs[1].shape.rank != 3)
        return false;
    const size_t *logits = outputs[0].shape.sizes, *boxes = outputs[1].shape.sizes;
    *found = (uf_detector_output){
        .logits = outputs[0].data, .boxes = outputs[1].data, .queries = logits[1], .classes = logits[2] - 1};
    return logits[0] == 1 && boxes[0] == 1 && logits[1] == boxes[1] && logits[1] <= UF_MAX_QUERIES &&
           logits[2] >= 2 && boxes[2] == 4;
}

unflip_prediction uf_detection(const uf_detector_output *output, size_t query, float width, float height) {
    const float *logits = output->logits + query * (output->classes + 1), *box = output->boxes + 4 * query;
    size_t best = 0;
    for (size_t i = 1; i < output->classes; i++)
        best = logits[i] > logits[best] ? i : best;
    double total = 0;
    for (size_t i = 0; i <= output->classes; i++)
        total += uf_exp(fmax(-699, fmin(699, (double)logits[i] - logits[best])));
    return (unflip_prediction){.label = (int)best,
                               .probability = 1 / total,
                               .token = query,
                               .box = {(box[0] - box[2] / 2) * width, (box[1] - box[3] / 2) * height,
                                       (box[0] + box[2] / 2) * width, (box[1] + box[3] / 2) * height}};
}
