/* nDCG at 10 as trec_eval computes it, ranking by the checkpoint's similarity. The rows are the judged
 * queries, then the documents. */
#include <math.h>
#include <string.h>

#include "tasks/beir.h"
#include "tasks/multiply.h"
#include "tasks/similarity.h"

enum { DEPTH = 10, DOCUMENTS_AT_ONCE = 64, QUERIES_AT_ONCE = 512 };

typedef struct {
    const uf_judgement *judgements;
    int32_t left_out; /* a document, or -1 */
} judged_query;

typedef struct {
    size_t query_count;
    judged_query *queries;
    const char **ids; /* of the documents */
} collection;

static bool add_row(uf_task *task, uf_example example, const char *prompt, unflip_error *err) {
    example.input.prompt = prompt;
    return UF_PUSH(&task->state->loaded, example, err);
}

static bool add_queries(uf_task *task, const uf_beir *beir, const char *prompt, unflip_error *err) {
    collection *set = task->state->data;
    task->queries = task->scored_units = set->query_count = beir->queries.count;
    set->queries = UF_TASK_NEW(task, judged_query, set->query_count, err);
    for (size_t i = 0; set->queries && i < set->query_count; i++) {
        const uf_example *query = &beir->queries.items[i];
        set->queries[i] = (judged_query){beir->judgements[query->number], uf_beir_own_document(beir, query)};
        for (const uf_judgement *each = set->queries[i].judgements; each; each = each->next)
            uf_task_hash(task, (const double[]){(double)i, each->document, each->gain}, 3 * sizeof(double));
        if (!add_row(task, *query, prompt, err))
            return false;
    }
    return set->queries != NULL;
}

static bool add_documents(uf_task *task, const uf_examples *documents, const char *prompt,
                          unflip_error *err) {
    collection *set = task->state->data;
    set->ids = UF_TASK_NEW(task, const char *, documents->count, err);
    for (size_t i = 0; set->ids && i < documents->count; i++)
        if (!uf_task_keep_text(task, documents->items[i].label, &set->ids[i], err) ||
            !add_row(task, documents->items[i], prompt, err))
            return false;
    return set->ids != NULL;
}

static bool open_retrieval(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                           unflip_error *err) {
    uf_beir beir = {0};
    task->separable = false;
    task->has_documents = true;
    const bool ok = (task->state->data = UF_TASK_NEW(task, collection, 1, err)) &&
                    uf_beir_load(&beir, task, options, err) &&
                    add_queries(task, &beir, model->query_prompt, err) &&
                    add_documents(task, &beir.documents, model->document_prompt, err) &&
                    uf_task_set_rows(task, 1, model->embedding_width, err);
    uf_beir_close(&beir);
    return ok;
}

/* For the cosine, the embedding at unit length, or zeros if it is unusable. For the other similarities, the
 * embedding itself, or NaN, which is never retrieved. */
static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)row, (void)harmful, (void)err;
    if (task->state->similarity != UF_BY_COSINE) {
        for (size_t i = 0; i < task->observed; i++)
            observation[i] = uf_usable(results) ? results->vector[i] : NAN;
        return true;
    }
    double length = uf_usable(results) ? sqrt(uf_dot(results->vector, results->vector, task->observed)) : 0;
    for (size_t i = 0; i < task->observed; i++)
        observation[i] = length > 0 ? (float)(results->vector[i] / length) : 0;
    return true;
}

typedef struct {
    size_t count;
    struct {
        float value;
        int32_t document;
    } best[DEPTH];
} ranking;

/* Equal values go by id, descending. Without ids, their order does not matter. */
static void offer(ranking *top, float value, int32_t document, const char *const *ids) {
    size_t place = top->count;
    for (; place; place--) {
        float above = top->best[place - 1].value;
        if (value < above ||
            (value == above && (!ids || strcmp(ids[document], ids[top->best[place - 1].document]) < 0)))
            break;
        if (place < DEPTH)
            top->best[place] = top->best[place - 1];
    }
    if (place < DEPTH) {
        top->best[place].value = value;
        top->best[place].document = document;
    }
    top->count += top->count < DEPTH;
}

static double ndcg(const ranking *top, const uf_judgement *judgements) {
    ranking ideal = {0};
    double gained = 0, possible = 0;
    for (const uf_judgement *each = judgements; each; each = each->next) {
        offer(&ideal, each->gain, each->document, NULL);
        for (size_t place = 0; place < top->count; place++)
            if (top->best[place].document == each->document)
                gained += each->gain / log2((double)place + 2);
    }
    for (size_t place = 0; place < ideal.count; place++)
        possible += ideal.best[place].value / log2((double)place + 2);
    return possible > 0 ? gained / possible : 0;
}

typedef struct {
    ranking tops[QUERIES_AT_ONCE];
    float floors[QUERIES_AT_ONCE]; /* what a document must reach to enter a query's ranking */
    float similarities[DOCUMENTS_AT_ONCE * QUERIES_AT_ONCE];
    float queries[]; /* transposed */
} workspace;

/* Of some documents with `count` queries. Distances are not expanded into products, whose
 * rounding would reorder near neighbours. */
static void find_similarities(const uf_task *task, const float *documents, size_t document_count,
                              const float *queries, size_t count, workspace *work) {
    const uf_similarity similarity = task->state->similarity;
    const size_t width = task->observed, columns = UF_ROUND_UP(count, UF_MULTIPLY_STEP);
    if (similarity == UF_BY_COSINE || similarity == UF_BY_DOT) {
        const uf_strided_matrix matrix = {.values = documents,
                                          .rows = document_count,
                                          .columns = width,
                                          .row_step = width,
                                          .column_step = 1};
        uf_multiply(&matrix, work->queries, columns, work->similarities);
        return;
    }
    for (size_t i = 0; i < document_count; i++)
        for (size_t query = 0; query < count; query++)
            work->similarities[i * columns + query] =
                uf_compare_vectors(similarity, documents + i * width, queries + query * width, width);
}

static void rank_documents(const uf_task *task, const float *observations, size_t first_query, size_t count,
                           workspace *work) {
    const collection *set = task->state->data;
    const size_t width = task->observed, columns = UF_ROUND_UP(count, UF_MULTIPLY_STEP);
    for (size_t first = set->query_count; first < task->rows; first += DOCUMENTS_AT_ONCE) {
        const size_t documents = UF_MIN(task->rows - first, DOCUMENTS_AT_ONCE);
        find_similarities(task, observations + first * width, documents, observations + first_query * width,
                          count, work);
        for (size_t i = 0; i < documents; i++)
            for (size_t query = 0; query < count; query++) {
                const float similarity = work->similarities[i * columns + query];
                const int32_t document = (int32_t)(first + i - set->query_count);
                ranking *top = &work->tops[query];
                if (!(similarity >= work->floors[query]) ||
                    document == set->queries[first_query + query].left_out)
                    continue;
                offer(top, similarity, document, set->ids);
                if (top->count == DEPTH)
                    work->floors[query] = top->best[DEPTH - 1].value;
            }
    }
}

static bool score_ndcg(const uf_task *task, const float *observations, const double *unused, double *score,
                       unflip_error *err) {
    (void)unused;
    const collection *set = task->state->data;
    size_t width = task->observed;
    workspace *work = uf_alloc(1, sizeof *work + width * QUERIES_AT_ONCE * sizeof(float), err);
    if (!work)
        return false;
    double sum = 0;
    for (size_t first = 0; first < set->query_count; first += QUERIES_AT_ONCE) {
        size_t count = UF_MIN(set->query_count - first, QUERIES_AT_ONCE),
               columns = UF_ROUND_UP(count, UF_MULTIPLY_STEP);
        for (size_t query = 0; query < count; query++) {
            work->tops[query].count = 0;
            work->floors[query] = -INFINITY;
            for (size_t k = 0; k < width; k++)
                work->queries[k * columns + query] = observations[(first + query) * width + k];
        }
        rank_documents(task, observations, first, count, work);
        for (size_t query = 0; query < count; query++)
            sum += ndcg(&work->tops[query], set->queries[first + query].judgements);
    }
    *score = 100 * (sum / (double)set->query_count);
    free(work);
    return true;
}

const uf_task_kind uf_retrieval_task = {
    .name = "retrieval",
    .metric = "ndcg_at_10",
    .mode = UNFLIP_EMBED,
    .texts = true,
    .open = open_retrieval,
    .observe = observe,
    .score = score_ndcg,
};
