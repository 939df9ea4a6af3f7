/* Pair classification: the average precision of a similarity at finding the pairs labelled 1. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tasks/similarity.h"

enum { COSINE, DOT, EUCLIDEAN, MANHATTAN, SIMILARITIES };

static bool read_answer(const uf_example *example, bool *positive) {
    static const char *const words[] = {"false", "true", "no", "yes"};
    *positive = example->number == 1;
    for (size_t i = 0; i < UF_COUNT(words); i++)
        if (!strcasecmp(example->label, words[i])) {
            *positive = i % 2;
            return true;
        }
    return example->number == 0 || example->number == 1;
}

static bool open_pairs(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                       unflip_error *err) {
    static const char *const usual[] = {UF_PAIR_COLUMNS "," UF_LABEL_COLUMN, NULL};
    uf_examples *examples = &task->state->loaded;
    if (!uf_task_load(task, options, model, usual, true, err))
        return false;
    uf_choose_rows(examples, options);
    bool *positive = task->state->data = UF_TASK_NEW(task, bool, examples->count, err);
    if (!positive)
        return false;
    for (size_t row = 0; row < examples->count; row++)
        if (!read_answer(&examples->items[row], &positive[row])) {
            uf_fail(err, UNFLIP_ERROR_FORMAT, "the label \"%s\" is not 0 or 1, false or true, no or yes",
                    examples->items[row].label);
            return uf_fail_at_example(examples, &examples->items[row], err);
        }
    uf_task_hash(task, positive, examples->count * sizeof *positive);
    return uf_task_set_rows(task, 2, SIMILARITIES, err);
}

static float saturate(double value) {
    return (float)fmax(-FLT_MAX, fmin(value, FLT_MAX));
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)row, (void)harmful, (void)err;
    double dot = 0, squares = INFINITY, absolutes = INFINITY;
    if (uf_usable(&results[0]) && uf_usable(&results[1])) {
        dot = uf_dot(results[0].vector, results[1].vector, task->state->width);
        squares = absolutes = 0;
        for (size_t i = 0; i < task->state->width; i++) {
            double difference = (double)results[0].vector[i] - results[1].vector[i];
            squares += difference * difference;
            absolutes += fabs(difference);
        }
    }
    observation[COSINE] = uf_cosine(&results[0], &results[1]);
    observation[DOT] = saturate(dot);
    observation[EUCLIDEAN] = saturate(-sqrt(squares));
    observation[MANHATTAN] = saturate(-absolutes);
    return true;
}

/* From the most similar pair down; tied pairs enter together. */
static bool average_precision(const uf_task *task, const float *similarities, const double *weights,
                              double *score, unflip_error *err) {
    const bool *positive = task->state->data;
    size_t count;
    uf_ranked *ranked = uf_rank_rows(similarities, SIMILARITIES, weights, task->rows, &count, err);
    if (!ranked)
        return false;
    double seen = 0, found = 0, gained = 0, sum = 0;
    for (size_t i = count; i--;) {
        double weight = uf_weight(weights, ranked[i].row);
        seen += weight;
        gained += positive[ranked[i].row] ? weight : 0;
        if (!i || ranked[i - 1].key != ranked[i].key) {
            found += gained;
            sum += gained * (found / seen);
            gained = 0;
        }
    }
    *score = found > 0 ? 100 * (sum / found) : 0;
    free(ranked);
    return true;
}

static bool best_average_precision(const uf_task *task, const float *observations, double *score,
                                   unflip_error *err) {
    *score = 0;
    for (int i = 0; i < SIMILARITIES; i++) {
        double precision;
        if (!average_precision(task, observations + i, NULL, &precision, err))
            return false;
        *score = fmax(*score, precision);
    }
    return true;
}

const uf_task_kind uf_pairs_task = {
    .name = "pairs",
    .metric = "cosine_ap",
    .mode = UNFLIP_EMBED,
    .texts = true,
    .open = open_pairs,
    .observe = observe,
    .score = average_precision,
    .other_metric = "max_ap",
    .other = best_average_precision,
};
