/* Reranking: mean average precision, and the mean reciprocal rank at 10, of each query's documents in the
 * order of their scores. A row is a query and a document. */
#include <math.h>

#include "formats/table.h"
#include "tasks/candidates.h"
#include "tasks/similarity.h"

enum { RECIPROCAL_RANK_DEPTH = 10 };

typedef struct {
    bool *relevant; /* for each row */
    size_t *starts; /* each query's first row, and then the number of rows */
} candidate_lists;

static bool read_relevance(const uf_examples *pairs, const uf_example *pair, bool *relevant,
                           unflip_error *err) {
    double grade;
    if (uf_cell_number(pair->label, &grade)) {
        *relevant = grade > 0;
        if (grade == floor(grade))
            return true;
    } else if (uf_read_yes_or_no(&(uf_example){.label = pair->label, .number = -1}, relevant)) {
        return true;
    }
    uf_fail(err, UNFLIP_ERROR_FORMAT, "the relevance \"%s\" is not a whole number, false or true, no or yes",
            pair->label);
    return uf_fail_at_example(pairs, pair, err);
}

static bool open_reranking(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                           unflip_error *err) {
    const uf_examples *pairs = &task->state->loaded;
    candidate_lists *lists = task->state->data = UF_TASK_NEW(task, candidate_lists, 1, err);
    if (!lists || !uf_load_candidates(task, options, model, err) ||
        !(lists->relevant = UF_TASK_NEW(task, bool, pairs->count, err)) ||
        !(lists->starts = UF_TASK_NEW(task, size_t, pairs->count + 1, err)))
        return false;
    bool any_relevant = false;
    for (size_t row = 0; row < pairs->count; row++) {
        if (!read_relevance(pairs, &pairs->items[row], &lists->relevant[row], err))
            return false;
        any_relevant |= lists->relevant[row];
        if (!row || pairs->items[row].number != pairs->items[row - 1].number)
            lists->starts[task->scored_units++] = row;
    }
    if (!any_relevant)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: no query has a relevant document", pairs->name);
    lists->starts[task->scored_units] = pairs->count;
    task->separable = false;
    uf_task_hash(task, lists->relevant, pairs->count * sizeof *lists->relevant);
    uf_task_hash(task, lists->starts, task->scored_units * sizeof *lists->starts);
    return uf_set_candidate_rows(task, model, err);
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)row, (void)harmful, (void)err;
    *observation = uf_pair_score(task, results);
    return true;
}

typedef struct {
    double average_precision, reciprocal_rank;
} ranking_scores;

/* Documents with equal scores all take the last of their places, as in scikit-learn, so that a model whose
 * scores have collapsed gains nothing from the order of the file. */
static ranking_scores score_query(const uf_ranked *ascending, size_t count, const bool *relevant) {
    ranking_scores scores = {0};
    double found = 0, tied = 0;
    for (size_t i = count; i--;) {
        tied += relevant[ascending[i].row];
        if (tied == 0 || (i && ascending[i - 1].key == ascending[i].key))
            continue;
        const double seen = (double)(count - i), first_relevant = seen - tied + 1;
        if (found == 0 && first_relevant <= RECIPROCAL_RANK_DEPTH)
            scores.reciprocal_rank = 1 / first_relevant;
        found += tied;
        scores.average_precision += tied * (found / seen);
        tied = 0;
    }
    scores.average_precision /= fmax(found, 1);
    return scores;
}

static bool score_queries(const uf_task *task, const float *observations, ranking_scores *mean,
                          unflip_error *err) {
    const candidate_lists *lists = task->state->data;
    ranking_scores sum = {0};
    for (size_t query = 0; query < task->scored_units; query++) {
        const size_t first = lists->starts[query];
        size_t count;
        uf_ranked *ranked =
            uf_rank_rows(observations + first, 1, NULL, lists->starts[query + 1] - first, &count, err);
        if (!ranked)
            return false;
        const ranking_scores own = score_query(ranked, count, lists->relevant + first);
        sum.average_precision += own.average_precision;
        sum.reciprocal_rank += own.reciprocal_rank;
        free(ranked);
    }
    mean->average_precision = 100 * (sum.average_precision / (double)task->scored_units);
    mean->reciprocal_rank = 100 * (sum.reciprocal_rank / (double)task->scored_units);
    return true;
}

static bool score_map(const uf_task *task, const float *observations, const double *unused, double *score,
                      unflip_error *err) {
    (void)unused;
    ranking_scores mean = {0};
    const bool ok = score_queries(task, observations, &mean, err);
    *score = mean.average_precision;
    return ok;
}

static bool score_mrr(const uf_task *task, const float *observations, double *score, unflip_error *err) {
    ranking_scores mean = {0};
    const bool ok = score_queries(task, observations, &mean, err);
    *score = mean.reciprocal_rank;
    return ok;
}

const uf_task_kind uf_reranking_task = {
    .name = "reranking",
    .metric = "map",
    .mode = UNFLIP_EMBED,
    .texts = true,
    .scores_pairs = true,
    .open = open_reranking,
    .observe = observe,
    .score = score_map,
    .score_row = uf_row_similarity,
    .other_metric = "mrr_at_10",
    .other = score_mrr,
};
