/* Results as text for a terminal. */
#ifndef UF_REPORT_TERMINAL_H
#define UF_REPORT_TERMINAL_H

#include <stdio.h>

#include "formats/json.h"

/* Writes text from a user's files or a model with its control characters escaped, so that it stays on its
 * line and cannot steer a terminal. */
void uf_put_text(FILE *file, const char *text);

/* The same between `start` and a line break. An empty text writes nothing. */
void uf_put_line(FILE *file, const char *start, const char *text);

/* summary.c: a document from unflip_scan. */
bool uf_put_summary(FILE *file, const json_t *results, unflip_error *err);

/* shown_runs.c: one run, from uf_replay. */
void uf_put_run(FILE *file, const json_t *json);

/* placement.c: the search in a plan from unflip_harden. */
void uf_put_placement(FILE *file, const json_t *document);

#endif
