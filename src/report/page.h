/* The parts of the HTML page. */
#ifndef UF_REPORT_PAGE_H
#define UF_REPORT_PAGE_H

#include "report/review.h"

/* `tag` is ours, and may have attributes; `text` may be anyone's. */
void uf_put_element(FILE *file, const char *tag, const char *text);

void uf_put_heading(FILE *file, const uf_review *review, const uf_report_source *source, const char *text);

/* page_tables.c */
void uf_put_coverage_table(FILE *file, const json_t *settings);
bool uf_put_mission(FILE *file, const uf_review *review, unflip_error *err);

/* page_records.c */
void uf_put_worst_faults(FILE *file, const uf_review *review, const uf_report_source *source);
void uf_put_method(FILE *file, const uf_review *review);

#endif
