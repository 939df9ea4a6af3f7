#include "tasks/task.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/random.h"
#include "formats/array.h"
#include "tasks/array_set.h"
#include "tasks/kind.h"

enum { MAX_IMAGE_FILE_BYTES = 1 << 30, SAMPLE_STREAM = 0x726F7773 };

static const uf_task_kind *const kinds[] = {
    &uf_fidelity_task,   &uf_sts_task,       &uf_pairs_task,  &uf_classification_task,
    &uf_retrieval_task,  &uf_reranking_task, &uf_images_task, &uf_translation_task,
    &uf_perplexity_task, &uf_detection_task, &uf_choice_task, &uf_qa_task,
};

static const uf_task_kind *find_kind(const char *name, unflip_error *err) {
    char names[256], *end = names;
    for (size_t i = 0; i < UF_COUNT(kinds); i++) {
        if (!name || !strcmp(name, kinds[i]->name))
            return kinds[i];
        end = stpcpy(stpcpy(end, i ? ", " : ""), kinds[i]->name);
    }
    uf_fail(err, UNFLIP_ERROR_USAGE, "unknown task \"%s\"; the tasks are %s", name, names);
    return NULL;
}

bool uf_asks_questions(const char *name) {
    const uf_task_kind *kind = find_kind(name, NULL);
    return kind && kind->asks_questions;
}

static bool scores_pairs(const uf_model_traits *model) {
    return model->head == UNFLIP_HEAD_VALUES ? model->label_count == 1
                                             : model->head == UNFLIP_HEAD_CLASS && model->label_count == 2;
}

static bool check_model(const uf_task_kind *kind, unflip_mode mode, bool arrays, const uf_model_traits *model,
                        unflip_error *err) {
    static const char *const needs[] = {
        [UNFLIP_EMBED] = "gives embeddings",
        [UNFLIP_CLASSIFY] = "has a classification head",
        [UNFLIP_WRITE] = "writes text",
        [UNFLIP_SCORE] = "predicts a text's tokens",
    };
    if (arrays && !kind->arrays)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "the task %s does not read arrays; fidelity and classification do", kind->name);
    if (!(model->only_arrays ? kind->arrays : model->takes_images ? kind->images : kind->texts))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the task %s needs a model that takes %s", kind->name,
                       kind->texts ? "texts" : "images");
    if ((unsigned)mode >= UF_COUNT(needs))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no mode %d", (int)mode);
    if (kind->scores_pairs && mode == UNFLIP_CLASSIFY && !scores_pairs(model))
        return uf_fail(
            err, UNFLIP_ERROR_USAGE,
            "the task %s needs a model that gives embeddings, or whose head gives a pair of texts one "
            "score or one of two classes",
            kind->name);
    return model->can[mode] ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "the task %s needs a model that %s%s", kind->name, needs[mode],
                   kind == &uf_retrieval_task && scores_pairs(model) ? "; a cross-encoder's task is reranking"
                                                                     : "");
}

static unflip_mode choose_mode(const uf_task_kind *kind, const uf_task_options *options,
                               const uf_model_traits *model) {
    if (options->metric)
        return options->metric->mode;
    if (kind == &uf_qa_task && model->head == UNFLIP_HEAD_ANSWER)
        return UNFLIP_CLASSIFY;
    if (kind->scores_pairs && !model->can[UNFLIP_EMBED] && model->can[UNFLIP_CLASSIFY])
        return UNFLIP_CLASSIFY;
    return kind == &uf_fidelity_task ? model->usual_mode : kind->mode;
}

bool uf_task_open_as(uf_task *task, const uf_task_kind *kind, const uf_task_options *options,
                     const uf_model_traits *model, unflip_error *err) {
    task->state->kind = kind;
    task->name = kind->name;
    task->metric = kind->metric;
    task->mode = choose_mode(kind, options, model);
    if (!kind->trains && (options->shots || options->strike_train))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s applies only to classification with fitted classifiers",
                       options->shots ? "`shots`" : "`strike_train`");
    if (options->prompt_template && !kind->asks_questions)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`prompt_template` applies only to the tasks choice and qa");
    uf_task_hash(task, kind->name, strlen(kind->name));
    uf_task_hash(task, (const uint8_t[]){(uint8_t)task->mode, options->argmax_non_finite}, 2);
    if ((kind->scores_pairs || kind == &uf_retrieval_task) && model->similarity != UF_BY_COSINE)
        uf_task_hash(task, (const uint8_t[]){(uint8_t)model->similarity}, 1);
    return check_model(kind, task->mode, uf_names_arrays(options->path), model, err) &&
           kind->open(task, options, model, err);
}

static bool start(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                  unflip_error *err) {
    const uf_task_kind *kind = options->metric ? &uf_custom_task : find_kind(options->name, err);
    if (!kind)
        return false;
    if (options->metric && options->name)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "a metric takes the place of `task`; give one of the two");
    if (!options->path)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the task %s needs `data`", kind->name);
    if (kind == &uf_classification_task && model->can[UNFLIP_CLASSIFY] && !model->can[UNFLIP_EMBED])
        kind = model->takes_images ? &uf_images_task : &uf_text_head_task;
    task->separable = true;
    task->most = 100;
    task->columns = "";
    task->state->similarity = model->similarity;
    task->state->width = model->embedding_width;
    task->state->argmax_non_finite = options->argmax_non_finite;
    bool ok = uf_task_open_as(task, kind, options, model, err);
    task->scored_units = task->scored_units ? task->scored_units : task->rows;
    for (size_t i = 0; ok && options->bare && i < task->rows * task->row_inputs; i++)
        task->inputs[i].bare = true;
    uf_examples_free(&task->state->loaded);
    return ok;
}

uf_task *uf_task_open(const uf_task_options *options, const uf_model_traits *model, unflip_error *err) {
    uf_task *task = UF_NEW(uf_task, 1, err);
    if (task && (task->state = UF_NEW(struct uf_task_state, 1, err)) && start(task, options, model, err))
        return task;
    uf_task_close(task);
    return NULL;
}

void uf_task_close(uf_task *task) {
    if (!task)
        return;
    if (task->state)
        uf_arena_free(&task->state->arena);
    free(task->state);
    free(task);
}

void *uf_task_alloc(uf_task *task, size_t count, size_t size, unflip_error *err) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        bytes = SIZE_MAX;
    void *memory = uf_arena_alloc(&task->state->arena, bytes, err);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void uf_task_hash(uf_task *task, const void *bytes, size_t size) {
    const uint64_t chain[] = {task->hash, XXH3_64bits(bytes, size)};
    task->hash = XXH3_64bits(chain, sizeof chain);
}

static bool copy_text(uf_task *task, const char *text, const char **copy, unflip_error *err) {
    *copy = text ? uf_arena_text(&task->state->arena, text, strlen(text), err) : NULL;
    return !text || *copy;
}

bool uf_task_keep_text(uf_task *task, const char *text, const char **copy, unflip_error *err) {
    uf_task_hash(task, text, text ? strlen(text) + 1 : 0);
    return copy_text(task, text, copy, err);
}

/* An image is hashed by its content, so that a data set may move. */
static bool keep_image_file(uf_task *task, const char *path, unflip_input *copy, unflip_error *err) {
    uf_bytes bytes = {0};
    bool ok = uf_read_file(path, MAX_IMAGE_FILE_BYTES, &bytes, err);
    if (ok)
        uf_task_hash(task, bytes.items, bytes.count);
    free(bytes.items);
    return ok && copy_text(task, path, &copy->image_path, err);
}

static bool keep_choices(uf_task *task, unflip_input *input, unflip_error *err) {
    if (!input->choice_count)
        return true;
    const char **copies = UF_TASK_NEW(task, const char *, input->choice_count, err);
    for (size_t i = 0; copies && i < input->choice_count; i++)
        if (!uf_task_keep_text(task, input->choices[i], &copies[i], err))
            return false;
    return (input->choices = copies) != NULL;
}

bool uf_task_keep_input(uf_task *task, const unflip_input *input, unflip_input *copy, unflip_error *err) {
    *copy = *input;
    for (size_t i = 0; i < input->array_count; i++) {
        const unflip_array *array = &input->arrays[i];
        uf_task_hash(task, array->name, strlen(array->name));
        uf_task_hash(task, array->shape.sizes, array->shape.rank * sizeof(size_t));
        uf_task_hash(task, array->data, uf_array_bytes(array));
    }
    if (input->array_count)
        return uf_copy_arrays(&task->state->arena, input, copy, err);
    if (input->image_path)
        return keep_image_file(task, input->image_path, copy, err);
    if (!input->pixels)
        return uf_task_keep_text(task, input->text, &copy->text, err) &&
               uf_task_keep_text(task, input->second_text, &copy->second_text, err) &&
               uf_task_keep_text(task, input->prompt, &copy->prompt, err) && keep_choices(task, copy, err);
    size_t size = (size_t)input->width * (size_t)input->height * 3;
    uint8_t *pixels = UF_TASK_NEW(task, uint8_t, size, err);
    if (!pixels)
        return false;
    copy->pixels = memcpy(pixels, input->pixels, size);
    uf_task_hash(task, pixels, size);
    return true;
}

uf_data_source uf_task_source(const uf_task_options *options, const uf_model_traits *model,
                              const char *const *usual, bool labelled) {
    return (uf_data_source){.path = options->path,
                            .columns = options->columns,
                            .quoting = options->quoting,
                            .usual = usual,
                            .ports = model->inputs,
                            .port_count = model->input_count,
                            .images = model->takes_images,
                            .only_arrays = model->only_arrays,
                            .labelled = labelled};
}

bool uf_task_load(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                  const char *const *usual, bool labelled, unflip_error *err) {
    const uf_data_source source = uf_task_source(options, model, usual, labelled);
    /* Labels are checked to the end of the file, whatever `limit` says. */
    return uf_examples_load(&source, labelled ? 0 : options->limit, &task->state->loaded, err) &&
           copy_text(task, task->state->loaded.columns, &task->columns, err);
}

/* Knuth's selection sampling, which keeps the rows in order. */
void uf_choose_rows(uf_examples *examples, const uf_task_options *options) {
    if (options->limit)
        examples->count = UF_MIN(examples->count, options->limit);
    if (!options->sample || options->sample >= examples->count)
        return;
    uf_random random = uf_random_at(options->seed, SAMPLE_STREAM, 0, 0, 0);
    for (size_t i = 0, kept = 0; kept < options->sample; i++)
        if (uf_random_below(&random, examples->count - i) < options->sample - kept)
            examples->items[kept++] = examples->items[i];
    examples->count = options->sample;
}

bool uf_task_set_rows(uf_task *task, size_t row_inputs, size_t observed, unflip_error *err) {
    const uf_examples *examples = &task->state->loaded;
    task->rows = examples->count;
    task->row_inputs = row_inputs;
    task->observed = observed;
    task->inputs = UF_TASK_NEW(task, unflip_input, task->rows * row_inputs, err);
    for (size_t i = 0; task->inputs && i < task->rows * row_inputs; i++) {
        unflip_input input = examples->items[i / row_inputs].input;
        if (row_inputs == 2)
            input = (unflip_input){.text = i % 2 ? input.second_text : input.text};
        if (!uf_task_keep_input(task, &input, &task->inputs[i], err))
            return false;
    }
    return task->inputs != NULL;
}

static bool check_widths(const uf_task *task, const unflip_result *results, size_t count, unflip_error *err) {
    bool reads_vectors = task->state->kind != &uf_fidelity_task && task->mode == UNFLIP_EMBED;
    for (size_t i = 0; reads_vectors && i < count; i++)
        if (uf_has_class(task, &results[i]) && results[i].width != task->state->width)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "an embedding has %zu values, and the task expects %zu",
                           results[i].width, task->state->width);
    return true;
}

bool uf_task_fit(uf_task *task, const unflip_result *train, unflip_error *err) {
    return !task->train_count ||
           (check_widths(task, train, task->train_count, err) && task->state->kind->fit(task, train, err));
}

bool uf_task_observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                     float *observation, unflip_error *err) {
    return check_widths(task, results, task->row_inputs, err) &&
           task->state->kind->observe(task, row, results, harmful, observation, err);
}

bool uf_task_score(const uf_task *task, const float *observations, const double *weights, double *score,
                   unflip_error *err) {
    if (weights && !task->separable)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "this %s task cannot be scored on a sample of its rows",
                       task->name);
    return task->state->kind->score(task, observations, weights, score, err);
}

double uf_task_score_row(const uf_task *task, size_t row, const float *observation) {
    const uf_task_kind *kind = task->state->kind;
    if (kind->score_row)
        return kind->score_row(task, row, observation);
    return kind->score == uf_score_mean ? 100.0 * *observation : NAN;
}

bool uf_task_has_right_answers(const uf_task *task) {
    return task->state->kind->grades_rows || (task->state->kind->score == uf_score_mean && !task->pass_rate);
}

double uf_row_similarity(const uf_task *task, size_t row, const float *observation) {
    (void)task, (void)row;
    return *observation;
}

bool uf_task_metrics(const uf_task *task, const float *observations, uf_metric metrics[UF_MAX_METRICS],
                     size_t *count, unflip_error *err) {
    const uf_task_kind *kind = task->state->kind;
    metrics[0].name = task->metric;
    metrics[1].name = kind->other_metric;
    *count = kind->other ? 2 : 1;
    return kind->score(task, observations, NULL, &metrics[0].value, err) &&
           (!kind->other || kind->other(task, observations, &metrics[1].value, err));
}

bool uf_score_mean(const uf_task *task, const float *observations, const double *weights, double *score,
                   unflip_error *err) {
    (void)err;
    double sum = 0, total = 0;
    for (size_t row = 0; row < task->rows; row++) {
        double weight = uf_weight(weights, row);
        if (weight != 0) {
            sum += weight * observations[row * task->observed];
            total += weight;
        }
    }
    *score = total > 0 ? 100 * (sum / total) : 0;
    return true;
}

bool uf_score_second_mean(const uf_task *task, const float *observations, double *score, unflip_error *err) {
    return uf_score_mean(task, observations + 1, NULL, score, err);
}
