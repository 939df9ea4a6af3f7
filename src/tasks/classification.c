/* MTEB's classification: the mean accuracy of ten logistic regressions, each fitted on a few rows a label. */
#include <string.h>

#include "tasks/few_shot.h"
#include "tasks/kind.h"
#include "tasks/logistic.h"

typedef struct {
    size_t tests, trains;
    int32_t *classes; /* of the test rows, then of the training rows that any experiment uses */
    size_t shots;     /* rows in an experiment */
    uint32_t *drawn;  /* [UF_EXPERIMENTS, shots], counted within the training rows */
    uf_logistic shape;
    float *weights; /* of each experiment in turn; NULL until they are fitted */
} experiments;

/* Keeps the training rows that were drawn, in file order, and renumbers the draws to match. */
static bool keep_drawn(uf_examples *train, const uint32_t *drawn, experiments *plan, unflip_error *err) {
    uint32_t *places = UF_NEW(uint32_t, train->count, err);
    if (!places)
        return false;
    for (size_t i = 0; i < UF_EXPERIMENTS * plan->shots; i++)
        places[drawn[i]] = true;
    for (size_t row = 0; row < train->count; row++)
        if (places[row]) {
            places[row] = (uint32_t)plan->trains;
            train->items[plan->trains++] = train->items[row];
        }
    for (size_t i = 0; i < UF_EXPERIMENTS * plan->shots; i++)
        plan->drawn[i] = places[drawn[i]];
    free(places);
    return true;
}

static bool plan_experiments(uf_task *task, uf_examples *train, size_t shots, unflip_error *err) {
    experiments *plan = task->state->data;
    if (!uf_number_classes(train, &task->state->loaded, &plan->shape.classes, err))
        return false;
    uint32_t *drawn = uf_draw_shots(train, plan->shape.classes, shots, &plan->shots, err);
    bool ok = drawn && (plan->drawn = UF_TASK_NEW(task, uint32_t, UF_EXPERIMENTS * plan->shots, err)) &&
              keep_drawn(train, drawn, plan, err);
    free(drawn);
    return ok;
}

/* Makes rows of the test inputs followed by the training ones. */
static bool set_rows(uf_task *task, const uf_examples *train, unflip_error *err) {
    experiments *plan = task->state->data;
    uf_examples *rows = &task->state->loaded;
    plan->tests = rows->count;
    for (size_t i = 0; i < plan->trains; i++)
        if (!UF_PUSH(rows, train->items[i], err))
            return false;
    if (!(plan->classes = UF_TASK_NEW(task, int32_t, rows->count, err)))
        return false;
    for (size_t row = 0; row < rows->count; row++)
        plan->classes[row] = rows->items[row].number;
    uf_task_hash(task, plan->classes, rows->count * sizeof *plan->classes);
    uf_task_hash(task, plan->drawn, UF_EXPERIMENTS * plan->shots * sizeof *plan->drawn);
    return uf_task_set_rows(task, 1, 1, err);
}

static bool load(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                 unflip_error *err) {
    static const char *const usual[] = {UF_TEXT_COLUMN "," UF_LABEL_COLUMN, NULL};
    if (options->shots < 0)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`shots` must be 1 or more");
    experiments *plan = task->state->data = UF_TASK_NEW(task, experiments, 1, err);
    if (!plan)
        return false;
    plan->shape.width = model->embedding_width;
    uf_data_source source = uf_task_source(options, model, usual, true);
    source.train = true;
    uf_examples train = {0};
    bool ok = uf_task_load(task, options, model, usual, true, err) &&
              uf_examples_load(&source, 0, &train, err) &&
              plan_experiments(task, &train, options->shots ? (size_t)options->shots : UF_USUAL_SHOTS, err);
    uf_choose_rows(&task->state->loaded, options);
    ok = ok && set_rows(task, &train, err);
    uf_examples_free(&train);
    return ok;
}

static bool open_classification(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                                unflip_error *err) {
    if (options->strike_train)
        return uf_task_open_as(task, &uf_struck_training_task, options, model, err);
    if (!load(task, options, model, err))
        return false;
    const experiments *plan = task->state->data;
    task->rows = plan->tests;
    task->train = task->inputs + plan->tests;
    task->train_count = plan->trains;
    return true;
}

static size_t weights_in(const experiments *plan) {
    return UF_EXPERIMENTS * uf_logistic_size(&plan->shape);
}

static uf_logistic classifier(const experiments *plan, float *weights, size_t experiment) {
    uf_logistic model = plan->shape;
    model.weights = weights + experiment * uf_logistic_size(&model);
    return model;
}

/* A training row whose vector is NULL counts as zeros. */
static bool fit_all(const experiments *plan, const float *const *vectors, float *weights, unflip_error *err) {
    size_t width = plan->shape.width;
    float *features = UF_NEW(float, plan->shots *width, err);
    int32_t *classes = features ? UF_NEW(int32_t, plan->shots, err) : NULL;
    bool ok = classes != NULL;
    for (size_t experiment = 0; ok && experiment < UF_EXPERIMENTS; experiment++) {
        memset(features, 0, plan->shots * width * sizeof *features);
        for (size_t i = 0; i < plan->shots; i++) {
            uint32_t row = plan->drawn[experiment * plan->shots + i];
            classes[i] = plan->classes[plan->tests + row];
            if (vectors[row])
                memcpy(features + i * width, vectors[row], width * sizeof *features);
        }
        uf_logistic model = classifier(plan, weights, experiment);
        ok = uf_logistic_fit(&model, features, classes, plan->shots, err);
    }
    free(features);
    free(classes);
    return ok;
}

static bool fit(uf_task *task, const unflip_result *train, unflip_error *err) {
    experiments *plan = task->state->data;
    float *weights = UF_TASK_NEW(task, float, weights_in(plan), err);
    const float **vectors = weights ? UF_NEW(const float *, plan->trains, err) : NULL;
    for (size_t row = 0; vectors && row < plan->trains; row++)
        vectors[row] = uf_usable(&train[row]) ? train[row].vector : NULL;
    bool ok = vectors && fit_all(plan, vectors, weights, err);
    plan->weights = ok ? weights : NULL;
    free(vectors);
    return ok;
}

static bool observe_share(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                          float *observation, unflip_error *err) {
    (void)harmful;
    const experiments *plan = task->state->data;
    if (!plan->weights)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the classifiers have not been fitted");
    int right = 0;
    for (size_t experiment = 0; experiment < UF_EXPERIMENTS && uf_has_class(task, results); experiment++) {
        uf_logistic model = classifier(plan, plan->weights, experiment);
        int32_t class;
        if (!uf_logistic_predict(&model, results->vector, 0, 1, &class, err))
            return false;
        right += class == plan->classes[row];
    }
    *observation = (float)right / UF_EXPERIMENTS;
    return true;
}

/* With `strike_train` a row's observation is its embedding, and then 1 if that counts, else 0. */
static bool open_struck(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                        unflip_error *err) {
    if (!load(task, options, model, err))
        return false;
    task->separable = false;
    task->observed = model->embedding_width + 1;
    return true;
}

static bool observe_embedding(const uf_task *task, size_t row, const unflip_result *results,
                              const bool *harmful, float *observation, unflip_error *err) {
    (void)harmful, (void)err;
    const experiments *plan = task->state->data;
    bool counts = row < plan->tests ? uf_has_class(task, results) : uf_usable(results);
    for (size_t i = 0; i < plan->shape.width; i++)
        observation[i] = counts ? results->vector[i] : 0;
    observation[plan->shape.width] = counts;
    return true;
}

static bool test_all(const uf_task *task, const float *observations, float *weights, double *score,
                     unflip_error *err) {
    const experiments *plan = task->state->data;
    int32_t *classes = UF_NEW(int32_t, plan->tests, err);
    size_t right = 0;
    bool ok = classes != NULL;
    for (size_t experiment = 0; ok && experiment < UF_EXPERIMENTS; experiment++) {
        uf_logistic model = classifier(plan, weights, experiment);
        ok = uf_logistic_predict(&model, observations, task->observed, plan->tests, classes, err);
        for (size_t row = 0; ok && row < plan->tests; row++)
            right +=
                classes[row] == plan->classes[row] && observations[row * task->observed + model.width] != 0;
    }
    *score = 100 * (double)right / (double)(UF_EXPERIMENTS * plan->tests);
    free(classes);
    return ok;
}

static bool score_refitted(const uf_task *task, const float *observations, const double *unused,
                           double *score, unflip_error *err) {
    (void)unused;
    const experiments *plan = task->state->data;
    float *weights = UF_NEW(float, weights_in(plan), err);
    const float **vectors = weights ? UF_NEW(const float *, plan->trains, err) : NULL;
    for (size_t row = 0; vectors && row < plan->trains; row++)
        vectors[row] = observations + (plan->tests + row) * task->observed;
    bool ok =
        vectors && fit_all(plan, vectors, weights, err) && test_all(task, observations, weights, score, err);
    free(vectors);
    free(weights);
    return ok;
}

#define FITTED                                                                                               \
    .name = "classification", .metric = "accuracy", .mode = UNFLIP_EMBED, .texts = true, .images = true,     \
    .arrays = true, .trains = true

const uf_task_kind uf_classification_task = {FITTED, .open = open_classification, .fit = fit,
                                             .observe = observe_share, .score = uf_score_mean};
const uf_task_kind uf_struck_training_task = {FITTED, .open = open_struck, .observe = observe_embedding,
                                              .score = score_refitted};
