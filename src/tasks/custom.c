/* A metric that the caller supplies. It is held to the scale of the others, on which intervals and reports
 * rely. */
#include <math.h>

#include "tasks/kind.h"

enum { MAX_WIDTH = 1 << 16 };
static const double ROUNDING = 1e-5; /* a vector's cosine with itself may come out over 1 */

typedef struct {
    unflip_metric metric;
    size_t *rows; /* each one's place in the whole data set */
} custom;

static bool keep_metric(uf_task *task, const unflip_metric *given, unflip_metric *kept, unflip_error *err) {
    *kept = *given;
    kept->width = UF_MAX(given->width, 1);
    if (!given->name || !given->observe)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "a metric needs a name and a function that observes");
    if (kept->width > (given->score ? MAX_WIDTH : 1))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s: %zu values a row; the limit is 1, or %d with a function that scores them",
                       given->name, kept->width, MAX_WIDTH);
    uf_task_hash(task, &kept->width, sizeof kept->width);
    return uf_task_keep_text(task, given->name, &task->metric, err) &&
           uf_task_keep_text(task, given->version, &kept->version, err);
}

static bool open_custom(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                        unflip_error *err) {
    static const char *const usual[] = {UF_PAIR_COLUMNS, UF_TEXT_COLUMN, NULL};
    const char *const *layouts = task->mode == UNFLIP_CLASSIFY && !options->columns
                                     ? uf_layouts_for_head(model->head)
                                 : task->mode <= UNFLIP_CLASSIFY ? usual
                                                                 : uf_layouts_for_head(UNFLIP_HEAD_NONE);
    uf_examples *examples = &task->state->loaded;
    custom *own = task->state->data = UF_TASK_NEW(task, custom, 1, err);
    if (!own || !keep_metric(task, options->metric, &own->metric, err) ||
        !uf_task_load(task, options, model, layouts, false, err))
        return false;
    for (size_t i = 0; i < examples->count; i++)
        examples->items[i].number = (int)i;
    uf_choose_rows(examples, options);
    if (!(own->rows = UF_TASK_NEW(task, size_t, examples->count, err)))
        return false;
    for (size_t row = 0; row < examples->count; row++)
        own->rows[row] = (size_t)examples->items[row].number;
    uf_task_hash(task, own->rows, examples->count * sizeof *own->rows);
    task->separable = !own->metric.score;
    const bool apart = task->mode == UNFLIP_EMBED && examples->items[0].input.second_text;
    return uf_task_set_rows(task, apart ? 2 : 1, own->metric.width, err);
}

static bool fail_callback(const uf_task *task, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_CANCELLED, "the metric %s stopped the campaign", task->metric);
}

static bool fit_scale(const uf_task *task, double *value, unflip_error *err) {
    if (!(*value >= -ROUNDING && *value <= 1 + ROUNDING))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "the metric %s gave %g, and must give from 0 (the worst) to 1 (the best)",
                       task->metric, *value);
    *value = fmax(0, fmin(1, *value));
    return true;
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)harmful;
    const custom *own = task->state->data;
    const unflip_metric *metric = &own->metric;
    for (size_t i = 0; i < metric->width; i++)
        observation[i] = metric->score ? NAN : 0;
    for (size_t i = 0; i < task->row_inputs; i++)
        if (task->mode == UNFLIP_CLASSIFY ? !uf_has_class(task, results) : !uf_usable(&results[i]))
            return true;
    if (!metric->observe(metric->context, own->rows[row], results, task->row_inputs, observation))
        return fail_callback(task, err);
    if (metric->score)
        return true;
    double value = *observation;
    const bool ok = fit_scale(task, &value, err) || uf_fail_at(err, "row %zu", own->rows[row]);
    *observation = (float)value;
    return ok;
}

static bool score_custom(const uf_task *task, const float *observations, const double *weights, double *score,
                         unflip_error *err) {
    const custom *own = task->state->data;
    if (!own->metric.score)
        return uf_score_mean(task, observations, weights, score, err);
    if (!own->metric.score(own->metric.context, own->rows, observations, task->rows, score))
        return fail_callback(task, err);
    const bool ok = fit_scale(task, score, err);
    *score *= 100;
    return ok;
}

static double score_row(const uf_task *task, size_t row, const float *observation) {
    (void)row;
    const custom *own = task->state->data;
    return own->metric.score ? NAN : 100.0 * *observation;
}

const uf_task_kind uf_custom_task = {
    .name = "custom",
    .texts = true,
    .images = true,
    .arrays = true,
    .open = open_custom,
    .observe = observe,
    .score = score_custom,
    .score_row = score_row,
    .grades_rows = true,
};
