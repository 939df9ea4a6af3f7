/* Tidy tables, as CSV, as JSON or lined up for a terminal. */
#ifndef UF_REPORT_TABLES_H
#define UF_REPORT_TABLES_H

#include "report/review.h"

typedef enum {
    UF_AS_TEXT,
    UF_AS_JSON,
    UF_AS_CSV,
    UF_AS_HTML,
    UF_AS_SVG,
    UF_AS_PDF,
    UF_AS_SUMMARY
} uf_report_format;
typedef enum {
    UF_TABLE_CELLS,
    UF_TABLE_RUNS,
    UF_TABLE_COVERAGE,
    UF_TABLE_MISSION,
    UF_TABLE_PLACEMENT,
    UF_TABLE_STRESS,
    UF_TABLE_TRACE
} uf_table_kind;

extern const char *const UF_TABLE_NAMES[]; /* ends with NULL */

/* As JSON, it ends without a line break. */
bool uf_put_table(FILE *file, uf_review *review, uf_table_kind kind, uf_report_format format,
                  unflip_error *err);

/* document.c. The first takes the value, which may be NULL for want of memory. */
bool uf_put_json(FILE *file, json_t *value, unflip_error *err);
bool uf_put_document(FILE *file, uf_review *review, unflip_error *err);

#endif
