/* Scores saved outputs of a detector: ANNOTATIONS OUTPUTS.npz LABEL... The file holds logits, and then boxes.
 */
#include <stdio.h>

#include "formats/npy.h"
#include "tasks/task.h"

static bool score(const uf_task *task, const unflip_array *all, float *observations, unflip_error *err) {
    uf_metric metrics[UF_MAX_METRICS];
    size_t count;
    for (size_t row = 0; row < task->rows; row++) {
        unflip_array outputs[] = {all[0], all[1]};
        for (size_t i = 0; i < UF_COUNT(outputs); i++) {
            outputs[i].shape.sizes[0] = 1;
            outputs[i].data = (const char *)all[i].data + row * uf_array_bytes(&outputs[i]);
        }
        const unflip_result result = {.finite = true, .outputs = outputs, .output_count = UF_COUNT(outputs)};
        if (!uf_task_observe(task, row, &result, &(bool){false}, observations + row * task->observed, err))
            return false;
    }
    if (!uf_task_metrics(task, observations, metrics, &count, err))
        return false;
    printf("%.12g %.12g\n", metrics[0].value, metrics[1].value);
    return true;
}

int main(int argc, char **argv) {
    unflip_error err = {UNFLIP_ERROR_USAGE, "usage: ANNOTATIONS OUTPUTS.npz LABEL..."};
    uf_array_file outputs = {0};
    bool ok = argc > 3 && uf_array_file_read(argv[2], &outputs, &err) && outputs.count == 2;
    const uf_model_traits model = {.takes_images = true,
                                   .can[UNFLIP_CLASSIFY] = true,
                                   .head = UNFLIP_HEAD_BOXES,
                                   .labels = (const char *const *)argv + 3,
                                   .label_count = (size_t)argc - 3,
                                   .queries = ok ? outputs.items->shape.sizes[1] : 0};
    uf_task *task =
        ok ? uf_task_open(&(uf_task_options){.name = "detection", .path = argv[1]}, &model, &err) : NULL;
    float *observations = task ? UF_NEW(float, task->rows * task->observed, &err) : NULL;
    if (!(ok = observations && score(task, outputs.items, observations, &err)))
        fprintf(stderr, "%s\n", err.message);
    free(observations);
    uf_task_close(task);
    uf_array_file_free(&outputs);
    return !ok;
}
