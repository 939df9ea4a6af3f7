/* The parts of the HTML page. */
#ifndef UF_REPORT_PAGE_PAGE_H
#define UF_REPORT_PAGE_PAGE_H

#include "report/review.h"

bool uf_put_page(FILE *file, uf_review *review, unflip_error *err);

typedef struct {
    FILE *file;
    uf_review *review;
    size_t figures; /* so far */
} uf_report_page;

/* `tag` is ours, and may have attributes; `text` may be anyone's. */
void uf_put_element(FILE *file, const char *tag, const char *text);

/* Of a section about the campaign that `row` is from. */
void uf_put_heading(const uf_report_page *page, const uf_report_row *row, const char *text);

/* figures.c: each campaign's figures and coverage table, and then the plans' figures. */
bool uf_put_page_figures(uf_report_page *page, unflip_error *err);

/* tables.c */
void uf_put_coverage_table(const uf_report_page *page, uf_report_rows settings);
void uf_put_mission(const uf_report_page *page);

/* records.c */
void uf_put_worst_faults(const uf_report_page *page, const uf_report_source *source);
void uf_put_traces(const uf_report_page *page); /* those that are operands */
void uf_put_method(const uf_report_page *page);

#endif
