/* The exponential of the summed loss over the summed tokens. */
#include <math.h>

#include "tasks/kind.h"

enum { LOSS, TOKENS, OBSERVED };

/* ln(1e6): each token of an unusable result costs more than a blind guess would, in any vocabulary in use. */
#define UNUSABLE_LOSS 13.815510557964274
/* Keeps observations and scores finite, and their squares too. */
#define CEILING 1e30

static bool open_perplexity(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                            unflip_error *err) {
    static const char *const usual[] = {UF_TEXT_COLUMN, NULL};
    task->lower_is_better = true;
    task->least = 1;
    task->most = INFINITY;
    if (!uf_task_load(task, options, model, usual, false, err))
        return false;
    uf_choose_rows(&task->state->loaded, options);
    return uf_task_set_rows(task, 1, OBSERVED, err);
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)task, (void)row, (void)harmful, (void)err;
    bool usable = uf_usable(results) && isfinite(results->loss);
    double tokens = (double)UF_MAX(results->tokens, (size_t)!usable);
    observation[LOSS] = (float)fmin(usable ? results->loss : UNUSABLE_LOSS * tokens, CEILING);
    observation[TOKENS] = (float)tokens;
    return true;
}

static bool score_perplexity(const uf_task *task, const float *observations, const double *weights,
                             double *score, unflip_error *err) {
    double loss = 0, tokens = 0;
    for (size_t row = 0; row < task->rows; row++) {
        double weight = uf_weight(weights, row);
        if (weight != 0) {
            loss += weight * observations[row * OBSERVED + LOSS];
            tokens += weight * observations[row * OBSERVED + TOKENS];
        }
    }
    if (tokens <= 0 && !weights)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "perplexity needs a text of two tokens or more");
    *score = tokens > 0 ? fmin(exp(loss / tokens), CEILING) : 1;
    return true;
}

static double score_row(const uf_task *task, size_t row, const float *observation) {
    (void)task, (void)row;
    return observation[TOKENS] > 0 ? fmin(exp((double)observation[LOSS] / observation[TOKENS]), CEILING)
                                   : NAN;
}

const uf_task_kind uf_perplexity_task = {
    .name = "perplexity",
    .metric = "perplexity",
    .mode = UNFLIP_SCORE,
    .texts = true,
    .open = open_perplexity,
    .observe = observe,
    .score = score_perplexity,
    .score_row = score_row,
};
