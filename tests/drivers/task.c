/* drive_task reads a JSON request, opens the task that it describes, and prints that as JSON. If the request
 * has "results", for the task's inputs and then its training inputs, the scores are printed too. Their
 * vectors come from the file "vectors", of floats. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/file.h"
#include "formats/json.h"
#include "tasks/task.h"

static size_t number(const json_t *object, const char *key) {
    return (size_t)json_number_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static uf_task *open_task(const json_t *request, uf_arena *arena, unflip_error *err) {
    const json_t *labels = json_object_get(request, "labels"), *modes = json_object_get(request, "modes");
    const char **names = uf_arena_alloc(arena, json_array_size(labels) * sizeof *names, err);
    for (size_t i = 0; names && i < json_array_size(labels); i++)
        names[i] = json_string_value(json_array_get(labels, i));
    uf_model_traits model = {.takes_images = flag(request, "images"),
                             .usual_mode = (unflip_mode)json_integer_value(json_array_get(modes, 0)),
                             .embedding_width = number(request, "width"),
                             .similarity = (uf_similarity)number(request, "similarity"),
                             .head = (unflip_head)number(request, "head"),
                             .labels = names,
                             .label_count = json_array_size(labels),
                             .query_prompt = uf_json_text(request, "query_prompt", NULL),
                             .document_prompt = uf_json_text(request, "document_prompt", NULL)};
    for (size_t i = 0; i < json_array_size(modes); i++)
        model.can[json_integer_value(json_array_get(modes, i))] = true;
    uf_task_options options = {.name = uf_json_text(request, "task", NULL),
                               .path = uf_json_text(request, "path", NULL),
                               .columns = uf_json_text(request, "columns", NULL),
                               .quoting = uf_json_text(request, "quoting", NULL),
                               .limit = number(request, "limit"),
                               .sample = number(request, "sample"),
                               .seed = number(request, "seed"),
                               .shots = (int)number(request, "shots"),
                               .strike_train = flag(request, "strike_train"),
                               .argmax_non_finite = flag(request, "argmax")};
    return names ? uf_task_open(&options, &model, err) : NULL;
}

/* A text or a path; of pixels, the first eight bytes. */
static json_t *describe_inputs(const unflip_input *inputs, size_t count) {
    json_t *list = json_array();
    for (const unflip_input *input = inputs; count--; input++) {
        char start[17] = "";
        for (size_t i = 0; input->pixels && i < 8; i++)
            snprintf(start + 2 * i, 3, "%02x", input->pixels[i]);
        const char *text = input->text ? input->text : input->image_path ? input->image_path : start;
        json_array_append_new(list, json_sprintf("%s%s%s%s", input->prompt ? input->prompt : "", text,
                                                 input->second_text ? " | " : "",
                                                 input->second_text ? input->second_text : ""));
    }
    return list;
}

static unflip_result read_result(const json_t *given, float *vector, size_t width) {
    unflip_result result = {.vector = vector,
                            .width = width,
                            .label = (int)number(given, "label"),
                            .text = (char *)uf_json_text(given, "text", NULL),
                            .loss = json_number_value(json_object_get(given, "loss")),
                            .tokens = number(given, "tokens"),
                            .finite = !flag(given, "non_finite"),
                            .bad = flag(given, "bad")};
    for (size_t i = 0; i < width; i++)
        result.finite &= isfinite(vector[i]) != 0;
    return result;
}

static bool observe(uf_task *task, const json_t *request, float *observations, uf_arena *arena,
                    unflip_error *err) {
    const json_t *given = json_object_get(request, "results");
    size_t count = json_array_size(given), width = number(request, "width");
    unflip_result *results = uf_arena_alloc(arena, count * sizeof *results, err);
    bool *harmful = uf_arena_alloc(arena, count, err);
    uf_bytes vectors = {0};
    bool ok =
        results && harmful && uf_read_file(uf_json_text(request, "vectors", ""), SIZE_MAX, &vectors, err);
    for (size_t i = 0; ok && i < count; i++) {
        results[i] = read_result(json_array_get(given, i), (float *)(void *)vectors.items + i * width, width);
        harmful[i] = flag(json_array_get(given, i), "harmful");
    }
    ok = ok && uf_task_fit(task, results + task->rows * task->row_inputs, err);
    for (size_t row = 0; ok && row < task->rows; row++)
        ok = uf_task_observe(task, row, results + row * task->row_inputs, harmful + row * task->row_inputs,
                             observations + row * task->observed, err);
    free(vectors.items);
    return ok;
}

/* Rows without weight are spoilt first, to show that they are not read. */
static bool score_weighted(const uf_task *task, const json_t *given, float *observations, uf_arena *arena,
                           json_t *reply, unflip_error *err) {
    double *weights = uf_arena_alloc(arena, task->rows * sizeof *weights, err), score;
    for (size_t row = 0; weights && row < task->rows; row++) {
        weights[row] = json_number_value(json_array_get(given, row));
        for (size_t i = 0; weights[row] == 0 && i < task->observed; i++)
            observations[row * task->observed + i] = NAN;
    }
    return weights && uf_task_score(task, observations, weights, &score, err) &&
           !json_object_set_new(reply, "weighted", json_real(score));
}

static bool score(uf_task *task, const json_t *request, uf_arena *arena, json_t *reply, unflip_error *err) {
    float *observations = uf_arena_alloc(arena, task->rows * task->observed * sizeof *observations, err);
    uf_metric metrics[UF_MAX_METRICS];
    size_t count;
    if (!observations || !observe(task, request, observations, arena, err) ||
        !uf_task_metrics(task, observations, metrics, &count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        json_object_set_new(reply, metrics[i].name, json_real(metrics[i].value));
    const json_t *weights = json_object_get(request, "weights");
    return !weights || score_weighted(task, weights, observations, arena, reply, err);
}

int main(void) {
    unflip_error err = {.message = "the request is not JSON"};
    uf_arena arena = {0};
    json_t *request = json_loadf(stdin, 0, NULL), *reply = NULL;
    uf_task *task = request ? open_task(request, &arena, &err) : NULL;
    if (task)
        reply = json_pack("{s:o, s:o, s:s, s:b, s:I}", "inputs",
                          describe_inputs(task->inputs, task->rows * task->row_inputs), "train",
                          describe_inputs(task->train, task->train_count), "columns", task->columns,
                          "separable", task->separable, "hash", (json_int_t)task->hash);
    bool ok = task && (!json_object_get(request, "results") || score(task, request, &arena, reply, &err));
    if (ok)
        json_dumpf(reply, stdout, 0);
    else
        fprintf(stderr, "%s\n", err.message);
    uf_task_close(task);
    uf_arena_free(&arena);
    json_decref(request);
    json_decref(reply);
    return !ok;
}
