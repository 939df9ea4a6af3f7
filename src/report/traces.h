/* Runs that are shown in full, with their traces: a campaign's worst, replays, and what `trace` made. */
#ifndef UF_REPORT_TRACES_H
#define UF_REPORT_TRACES_H

#include "formats/json.h"
#include "report/rows.h"
#include "report/words.h"

#define UF_NO_TRACE                                                                                          \
    "there is no such trace; a scan keeps one for its first few worst faults, and `replay` makes one for "   \
    "any run"

/* One site of a trace. docs/tracing.md explains the members. */
typedef struct {
    uf_coordinates at;
    double run, order;
    const char *site;
    double struck, values, changed, changed_percent, rows, changed_rows, non_finite, max_change,
        relative_change;
} uf_trace_row;

typedef struct {
    uf_coordinates at;
    const uf_report_row *cell; /* NULL unless it is one of a campaign's worst */
    size_t number;             /* among those that a report shows, from 1; 0 if it does not show this one */
    double input;
    const char *text, *faults, *clean, *faulty, *outcome;
    const char *replay;          /* a command, or NULL */
    UF_LIST(uf_trace_row) trace; /* may be empty */
    double parted_at;            /* the first token that a decoder was fed differently, or NaN */
} uf_shown_run;

/* A run that is an operand of its own. */
typedef struct {
    json_t *document;
    uf_shown_run run;
} uf_report_trace;

/* shown_runs.c. The run's texts belong to the document and the workspace. */
uf_shown_run uf_read_shown_run(uf_report_workspace *workspace, const json_t *json, bool by_cosine);
uf_phrase uf_run_heading(const uf_shown_run *run);
void uf_put_shown_run(FILE *file, const uf_shown_run *run);

/* traces.c */
void uf_read_trace(uf_report_workspace *workspace, const json_t *json, uf_shown_run *run);
uf_phrase uf_trace_sentence(const uf_shown_run *run); /* where the fault went */
void uf_put_trace(FILE *file, const uf_shown_run *run);

#endif
