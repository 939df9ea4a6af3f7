/* Three layouts are read: a table with a row for each query and document; JSON Lines with a query's
 * "positive" and "negative" documents in lists, as MTEB first kept them; and BEIR's folder. */
#include "tasks/candidates.h"

#include <string.h>

#include "base/file.h"
#include "formats/json.h"
#include "formats/lines.h"
#include "tasks/beir.h"
#include "tasks/paths.h"

enum { MOST_UNLISTED_CANDIDATES = 1000 };

static bool add_pair(uf_examples *pairs, uf_example pair, unflip_error *err) {
    if (pairs->count == UF_MAX_ROWS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "%s: more pairs of a query and a document than the limit of %d", pairs->name,
                       UF_MAX_ROWS);
    return UF_PUSH(pairs, pair, err);
}

static const char *keep(uf_examples *pairs, const char *text, unflip_error *err) {
    return uf_arena_text(&pairs->arena, text, strlen(text), err);
}

typedef bool row_reader(void *context, const json_t *row, unflip_error *err);

/* For JSON Lines with lists in them, which are no table. */
static bool read_json_lines(const char *path, row_reader *take, void *context, unflip_error *err) {
    uf_lines *lines = uf_lines_open(path, err);
    uf_line line;
    bool ok = lines != NULL;
    while (ok && (ok = uf_lines_next(lines, &line, err)) && line.text) {
        if (!line.text[strspn(line.text, " \t")])
            continue;
        json_t *row = uf_json_parse(line.text, line.length, JSON_REJECT_DUPLICATES, NULL, err);
        ok = (row && take(context, row, err)) || uf_fail_at(err, "%s:%zu", path, line.number);
        json_decref(row);
    }
    uf_lines_close(lines);
    return ok;
}

/* Lists of positive and negative documents */

static bool add_list(uf_examples *pairs, uf_example pair, const json_t *row, const char *key,
                     unflip_error *err) {
    const json_t *list = json_object_get(row, key);
    for (size_t i = 0; i < (json_is_array(list) ? json_array_size(list) : 1); i++) {
        const char *text = json_string_value(json_is_array(list) ? json_array_get(list, i) : list);
        if (!text)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" is not a list of texts", key);
        if (!(pair.input.second_text = keep(pairs, text, err)) || !add_pair(pairs, pair, err))
            return false;
    }
    return true;
}

static bool add_lists(void *context, const json_t *row, unflip_error *err) {
    uf_examples *pairs = context;
    const char *query = uf_json_text(row, "query", NULL);
    if (!query)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"query\" is not a text");
    uf_example positive = {.input.text = keep(pairs, query, err),
                           .label = "1",
                           .number = pairs->count ? pairs->items[pairs->count - 1].number + 1 : 0};
    uf_example negative = positive;
    negative.label = "0";
    return positive.input.text && add_list(pairs, positive, row, "positive", err) &&
           add_list(pairs, negative, row, "negative", err);
}

static bool look_at_first_row(void *has_lists, const json_t *row, unflip_error *err) {
    (void)err;
    *(bool *)has_lists = json_object_get(row, "positive") && json_object_get(row, "negative");
    return false;
}

bool uf_holds_candidate_lists(const char *path) {
    bool has_lists = false;
    if (uf_is_file(path))
        read_json_lines(path, look_at_first_row, &has_lists, NULL);
    return has_lists;
}

/* A table */

static int by_query(const void *a, const void *b) {
    const uf_example *x = a, *y = b;
    if (x->number != y->number)
        return x->number < y->number ? -1 : 1;
    return x->line != y->line ? (x->line > y->line) - (x->line < y->line)
                              : strcmp(x->input.second_text, y->input.second_text);
}

static bool group_by_query(uf_examples *pairs, unflip_error *err) {
    uf_map queries = {0};
    int32_t count = 0;
    bool ok = true;
    for (uf_example *pair = pairs->items; ok && pair < pairs->items + pairs->count; pair++) {
        const int32_t *number =
            uf_map_insert(&queries, pair->input.text, strlen(pair->input.text), count, err);
        if ((ok = number != NULL))
            count += (pair->number = *number) == count;
    }
    uf_map_free(&queries);
    qsort(pairs->items, pairs->count, sizeof *pairs->items, by_query);
    return ok;
}

static bool load_file(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                      unflip_error *err) {
    static const char *const usual[] = {UF_QUERY_COLUMNS "|text|sentence|answer," UF_RELEVANCE_COLUMN,
                                        UF_HEAD_PAIR_LAYOUTS("," UF_RELEVANCE_COLUMN), NULL};
    uf_examples *pairs = &task->state->loaded;
    const char *path = pairs->name = uf_find_test(&task->state->arena, options->path, false, err);
    if (path && !options->columns && uf_holds_candidate_lists(path))
        return read_json_lines(path, add_lists, pairs, err);
    return path && uf_task_load(task, options, model, usual, true, err) && group_by_query(pairs, err);
}

/* BEIR's folder */

typedef UF_ARRAY(int32_t) document_list;

typedef struct {
    uf_beir beir;
    document_list *listed; /* each query's candidates, by its place in its file */
} folder_reader;

static bool take_top_ranked(void *context, const json_t *row, unflip_error *err) {
    folder_reader *r = context;
    const char *id = uf_json_text(row, "query-id", "");
    const int32_t *query = uf_map_find(&r->beir.query_ids, id, strlen(id));
    const json_t *ids = json_object_get(row, "corpus-ids");
    if (!query || !json_is_array(ids))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "expected a \"query-id\" of queries.jsonl, and a list of \"corpus-ids\"");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        id = json_string_value(json_array_get(ids, i));
        const int32_t *document = id ? uf_map_find(&r->beir.document_ids, id, strlen(id)) : NULL;
        if (!document)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "item %zu of \"corpus-ids\" is no id of corpus.jsonl",
                           i);
        if (!UF_PUSH(&r->listed[*query], *document, err))
            return false;
    }
    return true;
}

static bool add_document(const uf_beir *beir, const uf_example *query, int32_t document, uf_examples *pairs,
                         unflip_error *err) {
    const uf_example pair = {
        .input = {.text = keep(pairs, query->input.text, err),
                  .second_text = keep(pairs, beir->documents.items[document].input.text, err)},
        .label = uf_beir_gain(beir->judgements[query->number], document) > 0 ? "1" : "0",
        .number = (int)(query - beir->queries.items)};
    return pair.input.text && pair.input.second_text && add_pair(pairs, pair, err);
}

static bool add_candidates(const folder_reader *r, const uf_example *query, uf_examples *pairs,
                           unflip_error *err) {
    const document_list *list = &r->listed[query->number];
    const int32_t itself = uf_beir_own_document(&r->beir, query);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] != itself && !add_document(&r->beir, query, list->items[i], pairs, err))
            return false;
    return true;
}

static bool list_judged_documents(folder_reader *r, unflip_error *err) {
    for (size_t query = 0; query < r->beir.query_count; query++)
        for (const uf_judgement *each = r->beir.judgements[query]; each; each = each->next)
            if (each->document >= 0 && !UF_PUSH(&r->listed[query], each->document, err))
                return false;
    return true;
}

static bool list_whole_corpus(folder_reader *r, unflip_error *err) {
    if (r->beir.documents.count > MOST_UNLISTED_CANDIDATES)
        return uf_fail(
            err, UNFLIP_ERROR_LIMIT,
            "%s: to rerank a corpus of over %d documents, list each query's candidates in top_ranked.jsonl",
            r->beir.folder, MOST_UNLISTED_CANDIDATES);
    for (size_t query = 0; query < r->beir.queries.count; query++)
        for (int32_t document = 0; (size_t)document < r->beir.documents.count; document++)
            if (!UF_PUSH(&r->listed[r->beir.queries.items[query].number], document, err))
                return false;
    return true;
}

static bool check_listed(const folder_reader *r, const char *path, unflip_error *err) {
    for (size_t i = 0; i < r->beir.queries.count; i++)
        if (!r->listed[r->beir.queries.items[i].number].count)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: there are no documents for the query \"%s\"", path,
                           r->beir.queries.items[i].label);
    return true;
}

/* Without top_ranked.jsonl, a ranking needs the whole corpus, and fidelity only some real pairs. */
static bool list_candidates(folder_reader *r, bool ranks, unflip_error *err) {
    const char *path = uf_find_file(&r->beir.queries.arena, r->beir.folder, "top_ranked.jsonl", err);
    if (!path || !(r->listed = UF_NEW(document_list, r->beir.query_count, err)))
        return false;
    if (uf_is_file(path))
        return read_json_lines(path, take_top_ranked, r, err) && check_listed(r, path, err);
    return ranks ? list_whole_corpus(r, err) : list_judged_documents(r, err);
}

static bool load_folder(uf_task *task, const uf_task_options *options, unflip_error *err) {
    uf_examples *pairs = &task->state->loaded;
    folder_reader r = {0};
    pairs->name = options->path;
    bool ok = uf_beir_load(&r.beir, task, options, err) &&
              list_candidates(&r, task->state->kind == &uf_reranking_task, err);
    for (size_t i = 0; ok && i < r.beir.queries.count; i++)
        ok = add_candidates(&r, &r.beir.queries.items[i], pairs, err);
    for (size_t i = 0; r.listed && i < r.beir.query_count; i++)
        free(r.listed[i].items);
    free(r.listed);
    uf_beir_close(&r.beir);
    return ok;
}

/* Keeps the pairs of the queries that `limit` and `sample` choose. */
static bool choose_queries(uf_examples *pairs, const uf_task_options *options, unflip_error *err) {
    uf_examples queries = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < pairs->count; i++)
        if (!i || pairs->items[i].number != pairs->items[i - 1].number)
            ok = UF_PUSH(&queries, pairs->items[i], err);
    uf_choose_rows(&queries, options);
    size_t kept = 0;
    for (size_t i = 0, query = 0; ok && i < pairs->count; i++) {
        query += query < queries.count && pairs->items[i].number > queries.items[query].number;
        if (query < queries.count && pairs->items[i].number == queries.items[query].number)
            pairs->items[kept++] = pairs->items[i];
    }
    pairs->count = kept;
    uf_examples_free(&queries);
    return ok;
}

bool uf_load_candidates(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                        unflip_error *err) {
    uf_examples *pairs = &task->state->loaded;
    task->has_documents = true;
    if (!(uf_is_beir(options->path)
              ? load_folder(task, options, err)
              : load_file(task, options, model, err) && choose_queries(pairs, options, err)))
        return false;
    return pairs->count || uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: no query has a document", options->path);
}

bool uf_set_candidate_rows(uf_task *task, const uf_model_traits *model, unflip_error *err) {
    uf_examples *pairs = &task->state->loaded;
    const bool apart = task->mode == UNFLIP_EMBED;
    /* A prompt goes before a pair's first text only. */
    for (size_t i = 0; !apart && i < pairs->count; i++) {
        unflip_input *pair = &pairs->items[i].input;
        pair->prompt = model->query_prompt;
        if (model->document_prompt && !(pair->second_text = uf_concatenate(
                                            &pairs->arena, model->document_prompt, pair->second_text, err)))
            return false;
    }
    if (!uf_task_set_rows(task, apart ? 2 : 1, 1, err))
        return false;
    const char *prompts[2];
    if (apart && (!uf_task_keep_text(task, model->query_prompt, &prompts[0], err) ||
                  !uf_task_keep_text(task, model->document_prompt, &prompts[1], err)))
        return false;
    for (size_t i = 0; apart && i < 2 * task->rows; i++)
        task->inputs[i].prompt = prompts[i % 2];
    return true;
}
