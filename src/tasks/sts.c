/* Semantic textual similarity: Spearman's correlation of a pair's similarity with its given score. */
#include <math.h>

#include "formats/table.h"
#include "tasks/similarity.h"

typedef struct {
    double *scores;
    uint32_t *places; /* of each row's score among the distinct ones */
    size_t distinct;
} gold_scores;

static int by_value(const void *a, const void *b) {
    double x = **(const double *const *)a, y = **(const double *const *)b;
    return (x > y) - (x < y);
}

static bool place_scores(gold_scores *given, size_t rows, unflip_error *err) {
    const double **order = UF_NEW(const double *, rows, err);
    if (!order)
        return false;
    for (size_t row = 0; row < rows; row++)
        order[row] = &given->scores[row];
    qsort(order, rows, sizeof *order, by_value);
    for (size_t i = 0; i < rows; i++) {
        given->distinct += !i || *order[i] != *order[i - 1];
        given->places[order[i] - given->scores] = (uint32_t)(given->distinct - 1);
    }
    free(order);
    return true;
}

/* A spreadsheet's row of totals would pass for a pair with a very high score. */
static bool check_last_row(const uf_examples *examples, unflip_error *err) {
    const uf_example *last = &examples->items[examples->count - 1];
    if (*last->input.text && *last->input.second_text)
        return true;
    uf_fail(err, UNFLIP_ERROR_FORMAT, "the last row lacks a text; if it is a total, remove it");
    return uf_fail_at_example(examples, last, err);
}

static bool open_sts(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                     unflip_error *err) {
    static const char *const usual[] = {
        UF_PAIR_COLUMNS ",score|similarity_score|similarity|relatedness_score|label", NULL};
    uf_examples *examples = &task->state->loaded;
    gold_scores *given = task->state->data = UF_TASK_NEW(task, gold_scores, 1, err);
    if (!given || !uf_task_load(task, options, model, usual, true, err) || !check_last_row(examples, err))
        return false;
    task->least = -100;
    uf_choose_rows(examples, options);
    if (!(given->scores = UF_TASK_NEW(task, double, examples->count, err)) ||
        !(given->places = UF_TASK_NEW(task, uint32_t, examples->count, err)))
        return false;
    for (size_t row = 0; row < examples->count; row++)
        if (!uf_cell_number(examples->items[row].label, &given->scores[row])) {
            uf_fail(err, UNFLIP_ERROR_FORMAT, "the score \"%s\" is not a number", examples->items[row].label);
            return uf_fail_at_example(examples, &examples->items[row], err);
        }
    uf_task_hash(task, given->scores, examples->count * sizeof *given->scores);
    return place_scores(given, examples->count, err) &&
           uf_task_set_rows(task, task->mode == UNFLIP_EMBED ? 2 : 1, 1, err);
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)row, (void)harmful, (void)err;
    *observation = uf_pair_score(task, results);
    return true;
}

typedef struct {
    double xx, xy, yy;
} moments;

static void add_point(moments *sums, double weight, double x, double y) {
    sums->xx += weight * x * x;
    sums->xy += weight * x * y;
    sums->yy += weight * y * y;
}

static double correlation(const moments *sums) {
    double value = sums->xy / sqrt(sums->xx * sums->yy);
    return isfinite(value) ? 100 * value : 0;
}

/* Tied rows share their mean rank. Ranks are taken from the middle one, so that they are centred. `ranks`
 * starts as zeros, one for each distinct score. */
static double spearman(const gold_scores *given, const uf_ranked *ranked, size_t count, const double *weights,
                       double *ranks) {
    if (!count || ranked[0].key == ranked[count - 1].key)
        return 0;
    double total = 0, below = 0;
    for (size_t i = 0; i < count; i++)
        ranks[given->places[ranked[i].row]] += uf_weight(weights, ranked[i].row);
    for (size_t place = 0; place < given->distinct; place++)
        total += ranks[place];
    for (size_t place = 0; place < given->distinct; place++) {
        double tied = ranks[place];
        ranks[place] = below + (tied - total) / 2;
        below += tied;
    }
    moments sums = {0};
    below = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        double tied = 0;
        for (; end < count && ranked[end].key == ranked[start].key; end++)
            tied += uf_weight(weights, ranked[end].row);
        for (size_t i = start; i < end; i++)
            add_point(&sums, uf_weight(weights, ranked[i].row), below + (tied - total) / 2,
                      ranks[given->places[ranked[i].row]]);
        below += tied;
    }
    return correlation(&sums);
}

static bool score_spearman(const uf_task *task, const float *similarities, const double *weights,
                           double *score, unflip_error *err) {
    const gold_scores *given = task->state->data;
    size_t count;
    uf_ranked *ranked = uf_rank_rows(similarities, 1, weights, task->rows, &count, err);
    double *ranks = ranked ? UF_NEW(double, given->distinct, err) : NULL;
    bool ok = ranks != NULL;
    if (ok)
        *score = spearman(given, ranked, count, weights, ranks);
    free(ranks);
    free(ranked);
    return ok;
}

/* Values are taken from the first row's, so that a constant column has no variance at all. */
static bool score_pearson(const uf_task *task, const float *similarities, double *score, unflip_error *err) {
    (void)err;
    const double *scores = ((const gold_scores *)task->state->data)->scores;
    double x_mean = 0, y_mean = 0;
    for (size_t row = 0; row < task->rows; row++) {
        x_mean += ((double)similarities[row] - similarities[0]) / (double)task->rows;
        y_mean += (scores[row] - scores[0]) / (double)task->rows;
    }
    moments sums = {0};
    for (size_t row = 0; row < task->rows; row++)
        add_point(&sums, 1, (double)similarities[row] - similarities[0] - x_mean,
                  scores[row] - scores[0] - y_mean);
    *score = correlation(&sums);
    return true;
}

const uf_task_kind uf_sts_task = {
    .name = "sts",
    .metric = "spearman",
    .mode = UNFLIP_EMBED,
    .texts = true,
    .scores_pairs = true,
    .open = open_sts,
    .observe = observe,
    .score = score_spearman,
    .score_row = uf_row_similarity,
    .other_metric = "pearson",
    .other = score_pearson,
};
