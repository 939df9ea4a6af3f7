/* Queries, each with the documents that are to be put in order for it. */
#ifndef UF_TASKS_CANDIDATES_H
#define UF_TASKS_CANDIDATES_H

#include "tasks/kind.h"

/* Loads state->loaded with an example for each query and document: its texts are the two, its label is the
 * relevance, and its number is its query's. They come in the order of those numbers. `limit` and `sample`
 * choose among the queries. */
bool uf_load_candidates(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                        unflip_error *err);

/* Whether a file is JSON Lines with each query's "positive" and "negative" documents. */
bool uf_holds_candidate_lists(const char *path);

/* Makes those examples the task's rows, with the prefixes of queries and documents: one input each for a
 * cross-encoder, two for an embedder. */
bool uf_set_candidate_rows(uf_task *task, const uf_model_traits *model, unflip_error *err);

#endif
