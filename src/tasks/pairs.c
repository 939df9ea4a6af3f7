/* Pair classification: the average precision of a similarity at finding the pairs labelled 1. */
#include <math.h>

#include "tasks/similarity.h"

enum { SIMILARITIES = UF_BY_MANHATTAN + 1 };

static bool open_pairs(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                       unflip_error *err) {
    static const char *const usual[] = {UF_HEAD_PAIR_LAYOUTS("," UF_LABEL_COLUMN), NULL};
    uf_examples *examples = &task->state->loaded;
    if (!uf_task_load(task, options, model, usual, true, err))
        return false;
    uf_choose_rows(examples, options);
    bool *positive = task->state->data = UF_TASK_NEW(task, bool, examples->count, err);
    if (!positive)
        return false;
    for (size_t row = 0; row < examples->count; row++)
        if (!uf_read_yes_or_no(&examples->items[row], &positive[row])) {
            uf_fail(err, UNFLIP_ERROR_FORMAT, "the label \"%s\" is not 0 or 1, false or true, no or yes",
                    examples->items[row].label);
            return uf_fail_at_example(examples, &examples->items[row], err);
        }
    uf_task_hash(task, positive, examples->count * sizeof *positive);
    static const char *const metrics[SIMILARITIES] = {"cosine_ap", "dot_ap", "euclidean_ap", "manhattan_ap"};
    const bool apart = task->mode == UNFLIP_EMBED;
    task->metric = apart ? metrics[model->similarity] : "ap";
    return uf_task_set_rows(task, apart ? 2 : 1, apart ? SIMILARITIES : 1, err);
}

/* A cross-encoder's score; or each similarity of the embeddings, the checkpoint's own first. */
static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)row, (void)harmful, (void)err;
    *observation = uf_pair_score(task, results);
    for (size_t i = 1; i < task->observed; i++)
        observation[i] =
            uf_compare_embeddings((task->state->similarity + i) % SIMILARITIES, &results[0], &results[1]);
    return true;
}

/* From the most similar pair down; tied pairs enter together. */
static bool average_precision(const uf_task *task, const float *similarities, const double *weights,
                              double *score, unflip_error *err) {
    const bool *positive = task->state->data;
    size_t count;
    uf_ranked *ranked = uf_rank_rows(similarities, task->observed, weights, task->rows, &count, err);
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
    for (size_t i = 0; i < task->observed; i++) {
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
    .scores_pairs = true,
    .open = open_pairs,
    .observe = observe,
    .score = average_precision,
    .score_row = uf_row_similarity,
    .other_metric = "max_ap",
    .other = best_average_precision,
};
