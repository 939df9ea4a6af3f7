/* BEIR's layout: corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv. */
#ifndef UF_TASKS_BEIR_H
#define UF_TASKS_BEIR_H

#include "base/map.h"
#include "tasks/kind.h"

bool uf_is_beir_folder(const char *path);
/* Such a folder, one of its two tables of texts, or a file of its judgements. */
bool uf_is_beir(const char *path);

/* Appends the documents or the queries. An example's label is its id. */
bool uf_beir_read(const char *folder, bool documents, const char *prompt, uf_examples *examples,
                  unflip_error *err);

typedef struct uf_judgement {
    struct uf_judgement *next;
    int32_t document; /* -1 if the corpus lacks it; it still counts towards the best possible order */
    float gain;
} uf_judgement;

/* An example's number is its place in its file. */
typedef struct {
    const char *folder;
    uf_examples queries; /* the judged ones that `limit` and `sample` choose */
    uf_examples documents;
    size_t query_count; /* in the file */
    uf_map query_ids, document_ids;
    uf_judgement **judgements; /* a list for each query of the file */
} uf_beir;

/* `options->path` is the folder, or a file in it; a file of judgements picks the split. Close it after a
 * failure too. The lists of judgements last as long as the task. */
bool uf_beir_load(uf_beir *beir, uf_task *task, const uf_task_options *options, unflip_error *err);
void uf_beir_close(uf_beir *beir);

float uf_beir_gain(const uf_judgement *judgements, int32_t document);

/* The document with the query's own id, which BEIR leaves out of its ranking; or -1. A data set that judges
 * that document relevant numbers its queries and documents apart, and keeps it. */
int32_t uf_beir_own_document(const uf_beir *beir, const uf_example *query);

#endif
