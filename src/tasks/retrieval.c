/* nDCG at 10 as trec_eval computes it, ranking by cosine. The rows are the judged queries, then the
 * documents. */
#include <math.h>
#include <string.h>

#include "base/map.h"
#include "formats/table.h"
#include "tasks/beir.h"
#include "tasks/product.h"
#include "tasks/similarity.h"

enum { DEPTH = 10, DOCUMENTS_AT_ONCE = 64, QUERIES_AT_ONCE = 512 };

typedef struct judgement {
    struct judgement *next;
    int32_t document; /* -1 if the corpus lacks it; it still counts towards the best possible order */
    float gain;
} judgement;

typedef struct {
    size_t queries;
    judgement **judgements; /* a list for each query */
    const char **ids;       /* of the documents */
} collection;

typedef struct {
    uf_examples documents;
    uf_map query_ids, document_ids, judged;
    UF_ARRAY(judgement *) all; /* by the value in `judged` */
    judgement **by_query;      /* by a query's place in its file */
    bool any_in_corpus;
} loading;

static bool index_ids(uf_examples *examples, uf_map *ids, unflip_error *err) {
    for (size_t i = 0; i < examples->count; i++) {
        uf_example *example = &examples->items[i];
        example->number = (int)i;
        const int32_t *first =
            uf_map_insert(ids, example->label, strlen(example->label), example->number, err);
        if (!first)
            return false;
        if (*first != example->number) {
            uf_fail(err, UNFLIP_ERROR_FORMAT, "the id \"%s\" is used twice", example->label);
            return uf_fail_at_example(examples, example, err);
        }
    }
    return true;
}

/* A pair that is judged again takes the later relevance, as in BEIR's reader. */
static judgement *find_judgement(uf_task *task, loading *load, int32_t query, const char *id,
                                 unflip_error *err) {
    char *key = uf_format(err, "%d %s", query, id);
    const int32_t *index =
        key ? uf_map_insert(&load->judged, key, strlen(key), (int32_t)load->all.count, err) : NULL;
    free(key);
    if (!index || (size_t)*index < load->all.count)
        return index ? load->all.items[*index] : NULL;
    judgement *added = UF_TASK_NEW(task, judgement, 1, err);
    if (!added || !UF_PUSH(&load->all, added, err))
        return NULL;
    const int32_t *document = uf_map_find(&load->document_ids, id, strlen(id));
    *added = (judgement){.next = load->by_query[query], .document = document ? *document : -1};
    load->any_in_corpus |= document != NULL;
    return load->by_query[query] = added;
}

static bool add_judgement(uf_task *task, loading *load, const uf_row *row, unflip_error *err) {
    uf_example ids[2];
    for (size_t i = 0; i < UF_COUNT(ids); i++)
        if (!uf_set_label(&load->documents.arena, row->cells[i], &ids[i], err))
            return false;
    const int32_t *query = uf_map_find(&load->query_ids, ids[0].label, strlen(ids[0].label));
    double gain;
    if (!query)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "queries.jsonl has no query \"%s\"", row->cells[0]);
    if (!uf_cell_number(row->cells[2], &gain) || gain != floor(gain) || fabs(gain) > 1e6)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "the relevance \"%s\" is not a whole number of at most a million", row->cells[2]);
    judgement *found = find_judgement(task, load, *query, ids[1].label, err);
    if (found)
        found->gain = (float)fmax(gain, 0);
    return found != NULL;
}

static bool read_judgements(uf_task *task, loading *load, const char *path, const char *columns,
                            unflip_error *err) {
    static const char *const usual[] = {"query-id|qid,corpus-id|doc-id,score|relevance", NULL};
    uf_table *table = uf_table_open(path, &(uf_columns){.given = columns, .usual = usual}, err);
    uf_row row;
    bool ok = table != NULL;
    while (ok && (ok = uf_table_next(table, &row, err)) && row.count)
        ok = add_judgement(task, load, &row, err) || uf_fail_at(err, "%s:%zu", path, row.line);
    uf_table_close(table);
    return ok && (load->any_in_corpus ||
                  uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: no judged document is in the corpus", path));
}

static bool set_queries(uf_task *task, const loading *load, const uf_task_options *options,
                        unflip_error *err) {
    collection *set = task->state->data;
    uf_examples *queries = &task->state->loaded;
    size_t judged = 0;
    for (size_t i = 0; i < queries->count; i++)
        if (load->by_query[i])
            queries->items[judged++] = queries->items[i];
    queries->count = judged;
    uf_choose_rows(queries, options);
    task->queries = set->queries = queries->count;
    set->judgements = UF_TASK_NEW(task, judgement *, set->queries, err);
    for (size_t i = 0; set->judgements && i < set->queries; i++) {
        set->judgements[i] = load->by_query[queries->items[i].number];
        for (const judgement *each = set->judgements[i]; each; each = each->next)
            uf_task_hash(task, (const double[]){(double)i, each->document, each->gain}, 3 * sizeof(double));
    }
    return set->judgements != NULL;
}

static bool add_documents(uf_task *task, const uf_examples *documents, unflip_error *err) {
    collection *set = task->state->data;
    set->ids = UF_TASK_NEW(task, const char *, documents->count, err);
    for (size_t i = 0; set->ids && i < documents->count; i++)
        if (!uf_task_keep_text(task, documents->items[i].label, &set->ids[i], err) ||
            !UF_PUSH(&task->state->loaded, documents->items[i], err))
            return false;
    return set->ids != NULL;
}

static bool open_retrieval(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                           unflip_error *err) {
    uf_examples *queries = &task->state->loaded;
    loading load = {0};
    const char *folder, *judgements;
    task->separable = false;
    bool ok = (task->state->data = UF_TASK_NEW(task, collection, 1, err)) &&
              uf_beir_locate(&queries->arena, options->path, &folder, &judgements, err) &&
              uf_beir_read(folder, false, model->query_prompt, queries, err) &&
              uf_beir_read(folder, true, model->document_prompt, &load.documents, err) &&
              index_ids(queries, &load.query_ids, err) &&
              index_ids(&load.documents, &load.document_ids, err) &&
              (load.by_query = UF_NEW(judgement *, queries->count, err)) &&
              read_judgements(task, &load, judgements, options->columns, err) &&
              set_queries(task, &load, options, err) && add_documents(task, &load.documents, err) &&
              uf_task_set_rows(task, 1, model->embedding_width, err);
    uf_examples_free(&load.documents);
    uf_map_free(&load.query_ids);
    uf_map_free(&load.document_ids);
    uf_map_free(&load.judged);
    free(load.all.items);
    free(load.by_query);
    return ok;
}

/* The embedding at unit length, or zeros. */
static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)row, (void)harmful, (void)err;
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

static double ndcg(const ranking *top, const judgement *judgements) {
    ranking ideal = {0};
    double gained = 0, possible = 0;
    for (const judgement *each = judgements; each; each = each->next) {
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
    float cosines[DOCUMENTS_AT_ONCE * QUERIES_AT_ONCE];
    float queries[]; /* transposed */
} workspace;

static void rank_documents(const uf_task *task, const float *observations, size_t count, workspace *work) {
    const collection *set = task->state->data;
    size_t width = task->observed, columns = UF_ROUND_UP(count, UF_PRODUCT_STEP);
    for (size_t first = set->queries; first < task->rows; first += DOCUMENTS_AT_ONCE) {
        size_t documents = UF_MIN(task->rows - first, DOCUMENTS_AT_ONCE);
        uf_product(&(uf_matrix){observations + first * width, documents, width, width, 1}, work->queries,
                   columns, work->cosines);
        for (size_t i = 0; i < documents; i++)
            for (size_t query = 0; query < count; query++) {
                float cosine = work->cosines[i * columns + query];
                ranking *top = &work->tops[query];
                if (cosine < work->floors[query])
                    continue;
                offer(top, cosine, (int32_t)(first + i - set->queries), set->ids);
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
    for (size_t first = 0; first < set->queries; first += QUERIES_AT_ONCE) {
        size_t count = UF_MIN(set->queries - first, QUERIES_AT_ONCE),
               columns = UF_ROUND_UP(count, UF_PRODUCT_STEP);
        for (size_t query = 0; query < count; query++) {
            work->tops[query].count = 0;
            work->floors[query] = -INFINITY;
            for (size_t k = 0; k < width; k++)
                work->queries[k * columns + query] = observations[(first + query) * width + k];
        }
        rank_documents(task, observations, count, work);
        for (size_t query = 0; query < count; query++)
            sum += ndcg(&work->tops[query], set->judgements[first + query]);
    }
    *score = 100 * (sum / (double)set->queries);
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
