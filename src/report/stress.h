/* The results of stress tests in a report. */
#ifndef UF_REPORT_STRESS_H
#define UF_REPORT_STRESS_H

#include <stdio.h>

#include "formats/json.h"
#include "report/axes.h"
#include "report/workspace.h"
#include "stress/outcomes.h"

/* The runs of one protection, with flips in one place. Each bound is exact and one-sided, at 95%. */
typedef struct {
    uf_coordinates at;
    const char *into, *isa, *bits;
    bool isolate;
    double runs, outcomes[UF_STRESS_OUTCOMES], upper_percent[UF_STRESS_OUTCOMES];
    double good_lower_percent; /* of the runs that were harmless or corrected */
    const json_t *silent_runs;
} uf_stress_row;

typedef struct {
    json_t *document;
    const char *file;
    UF_LIST(uf_stress_row) rows;
} uf_report_stress_test;

bool uf_is_stress_document(const json_t *document);

/* Fills in the rest from test->document. */
bool uf_read_stress_test(uf_report_workspace *workspace, uf_report_stress_test *test, const char *file,
                         unflip_error *err);

/* Adds the last test to an earlier one with the same settings, if that has no piece with its seed. The last
 * is then freed, and `count` goes down. */
bool uf_sum_stress_tests(uf_report_workspace *workspace, uf_report_stress_test *tests, size_t *count,
                         unflip_error *err);

void uf_put_stress_text(FILE *file, const uf_report_stress_test *test);
void uf_put_stress_html(FILE *file, const uf_report_stress_test *test);

#endif
