#include "tasks/beir.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "formats/table.h"
#include "tasks/paths.h"
#include "tasks/spaces.h"

static bool holds(const char *folder, const char *name) {
    uf_arena arena = {0};
    const char *path = uf_find_file(&arena, folder, name, NULL);
    const bool found = path && uf_is_file(path);
    uf_arena_free(&arena);
    return found;
}

bool uf_is_beir_folder(const char *path) {
    return holds(path, "corpus.jsonl") && holds(path, "queries.jsonl");
}

static bool locate(uf_arena *arena, const char *path, const char **folder, const char **judgements,
                   unflip_error *err) {
    const bool is_split = uf_has_suffix(path, ".tsv");
    *folder = uf_is_file(path) ? uf_beside(arena, path, "", err) : path;
    if (*folder && is_split && !uf_is_beir_folder(*folder))
        *folder = uf_join(arena, *folder, "..", err);
    if (!*folder)
        return false;
    if (!uf_is_beir_folder(*folder))
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "%s: retrieval needs a folder with corpus.jsonl, queries.jsonl and qrels/test.tsv",
                       path);
    const char *splits = is_split ? path : uf_find_file(arena, *folder, "qrels", err);
    *judgements = is_split || !splits ? splits : uf_find_file(arena, splits, "test.tsv", err);
    return *judgements != NULL;
}

bool uf_is_beir(const char *path) {
    const char *name = uf_last_name(path), *folder, *judgements;
    if (!uf_is_file(path))
        return uf_is_beir_folder(path);
    uf_arena arena = {0};
    const bool found = (uf_has_suffix(path, ".tsv") || !strcasecmp(name, "corpus.jsonl") ||
                        !strcasecmp(name, "queries.jsonl")) &&
                       locate(&arena, path, &folder, &judgements, NULL);
    uf_arena_free(&arena);
    return found;
}

/* A document is its title, a space and its text, trimmed. */
static const char *document_text(uf_arena *arena, const uf_cells *row, unflip_error *err) {
    const char *title = row->cells[2];
    char *text = uf_arena_alloc(arena, strlen(title) + strlen(row->cells[1]) + 2, err);
    if (!text)
        return NULL;
    stpcpy(stpcpy(stpcpy(text, title), " "), row->cells[1]);
    text[uf_without_trailing_spaces(text)] = '\0';
    return text + uf_leading_spaces(text);
}

static bool add(const uf_cells *row, bool document, const char *prompt, uf_examples *examples,
                unflip_error *err) {
    if (examples->count == UF_MAX_ROWS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: more rows than the limit of %d", examples->name,
                       UF_MAX_ROWS);
    uf_example example = {.input.prompt = prompt, .line = row->line};
    example.input.text = document
                             ? document_text(&examples->arena, row, err)
                             : uf_arena_text(&examples->arena, row->cells[1], strlen(row->cells[1]), err);
    return example.input.text && uf_set_label(&examples->arena, row->cells[0], &example, err) &&
           UF_PUSH(examples, example, err);
}

bool uf_beir_read(const char *folder, bool documents, const char *prompt, uf_examples *examples,
                  unflip_error *err) {
    static const char *const usual[] = {"_id,text", NULL};
    const uf_columns columns = {.usual = usual, .optional = documents ? "title" : NULL};
    examples->name =
        uf_find_file(&examples->arena, folder, documents ? "corpus.jsonl" : "queries.jsonl", err);
    uf_table *table = examples->name ? uf_table_open(examples->name, &columns, err) : NULL;
    uf_cells row;
    bool ok = table != NULL;
    while (ok && (ok = uf_table_next(table, &row, err)) && row.count)
        ok = add(&row, documents, prompt, examples, err);
    uf_table_close(table);
    return ok;
}

typedef struct {
    uf_beir *beir;
    uf_map judged;
    UF_ARRAY(uf_judgement *) all; /* by the value in `judged` */
    bool any_in_corpus;
} judgement_reader;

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
static uf_judgement *find_judgement(uf_task *task, judgement_reader *load, int32_t query, const char *id,
                                    unflip_error *err) {
    char *key = uf_format(err, "%d %s", query, id);
    const int32_t *index =
        key ? uf_map_insert(&load->judged, key, strlen(key), (int32_t)load->all.count, err) : NULL;
    free(key);
    if (!index || (size_t)*index < load->all.count)
        return index ? load->all.items[*index] : NULL;
    uf_judgement *added = UF_TASK_NEW(task, uf_judgement, 1, err);
    if (!added || !UF_PUSH(&load->all, added, err))
        return NULL;
    const int32_t *document = uf_map_find(&load->beir->document_ids, id, strlen(id));
    *added = (uf_judgement){.next = load->beir->judgements[query], .document = document ? *document : -1};
    load->any_in_corpus |= document != NULL;
    return load->beir->judgements[query] = added;
}

static bool add_judgement(uf_task *task, judgement_reader *load, const uf_cells *row, unflip_error *err) {
    uf_example ids[2];
    for (size_t i = 0; i < UF_COUNT(ids); i++)
        if (!uf_set_label(&load->beir->documents.arena, row->cells[i], &ids[i], err))
            return false;
    const int32_t *query = uf_map_find(&load->beir->query_ids, ids[0].label, strlen(ids[0].label));
    double gain;
    if (!query)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "queries.jsonl has no query \"%s\"", row->cells[0]);
    if (!uf_cell_number(row->cells[2], &gain) || gain != floor(gain) || fabs(gain) > 1e6)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "the relevance \"%s\" is not a whole number of at most a million", row->cells[2]);
    uf_judgement *found = find_judgement(task, load, *query, ids[1].label, err);
    if (found)
        found->gain = (float)fmax(gain, 0);
    return found != NULL;
}

static bool read_judgements(uf_task *task, judgement_reader *load, const char *path,
                            const uf_task_options *options, unflip_error *err) {
    static const char *const usual[] = {"query-id|qid,corpus-id|doc-id,score|relevance", NULL};
    uf_table *table = uf_table_open(
        path, &(uf_columns){.given = options->columns, .usual = usual, .quoting = options->quoting}, err);
    uf_cells row;
    bool ok = table != NULL;
    while (ok && (ok = uf_table_next(table, &row, err)) && row.count)
        ok = add_judgement(task, load, &row, err) || uf_fail_at(err, "%s:%zu", path, row.line);
    uf_table_close(table);
    return ok && (load->any_in_corpus ||
                  uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: no judged document is in the corpus", path));
}

static void choose_queries(uf_beir *beir, const uf_task_options *options) {
    uf_examples *queries = &beir->queries;
    size_t judged = 0;
    for (size_t i = 0; i < queries->count; i++)
        if (beir->judgements[i])
            queries->items[judged++] = queries->items[i];
    queries->count = judged;
    uf_choose_rows(queries, options);
}

bool uf_beir_load(uf_beir *beir, uf_task *task, const uf_task_options *options, unflip_error *err) {
    judgement_reader reader = {.beir = beir};
    const char *judgements;
    *beir = (uf_beir){0};
    const bool ok = locate(&beir->queries.arena, options->path, &beir->folder, &judgements, err) &&
                    uf_beir_read(beir->folder, false, NULL, &beir->queries, err) &&
                    uf_beir_read(beir->folder, true, NULL, &beir->documents, err) &&
                    index_ids(&beir->queries, &beir->query_ids, err) &&
                    index_ids(&beir->documents, &beir->document_ids, err) &&
                    (beir->judgements = UF_NEW(uf_judgement *, beir->queries.count, err)) &&
                    read_judgements(task, &reader, judgements, options, err);
    beir->query_count = beir->queries.count;
    if (ok)
        choose_queries(beir, options);
    uf_map_free(&reader.judged);
    free(reader.all.items);
    return ok;
}

void uf_beir_close(uf_beir *beir) {
    uf_examples_free(&beir->queries);
    uf_examples_free(&beir->documents);
    uf_map_free(&beir->query_ids);
    uf_map_free(&beir->document_ids);
    free(beir->judgements);
}

float uf_beir_gain(const uf_judgement *judgements, int32_t document) {
    for (; judgements; judgements = judgements->next)
        if (judgements->document == document)
            return judgements->gain;
    return 0;
}

int32_t uf_beir_own_document(const uf_beir *beir, const uf_example *query) {
    const int32_t *document = uf_map_find(&beir->document_ids, query->label, strlen(query->label));
    return document && !(uf_beir_gain(beir->judgements[query->number], *document) > 0) ? *document : -1;
}
