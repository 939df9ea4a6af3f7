/* BEIR's layout: corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv. */
#ifndef UF_TASKS_BEIR_H
#define UF_TASKS_BEIR_H

#include "tasks/examples.h"

bool uf_is_beir_folder(const char *path);

/* `path` is the folder, or a file in it; a file of judgements picks the split. */
bool uf_beir_locate(uf_arena *arena, const char *path, const char **folder, const char **judgements,
                    unflip_error *err);

/* Appends the documents or the queries. An example's label is its id. */
bool uf_beir_read(const char *folder, bool documents, const char *prompt, uf_examples *examples,
                  unflip_error *err);

#endif
