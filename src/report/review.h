/* What a report has read and worked out. docs/reports.md has the tables' columns. */
#ifndef UF_REPORT_REVIEW_H
#define UF_REPORT_REVIEW_H

#include "report/plan.h"
#include "report/renaming.h"
#include "report/source.h"
#include "report/stress.h"
#include "stats/failure_rate.h"
#include "unflip_report.h"

/* The failure rate of one model under one protection. Its weights and activations may come from two files. */
typedef struct {
    uf_coordinates at;
    const uf_report_row *weights, *activations; /* settings; either may be NULL */
    const char *targets;                        /* those two, in words; NULL if there is no rate */
    bool lacks_a_target;                        /* one that the report asks about */
    const char *note;                           /* why there is no rate or no bound, or NULL */
    uf_failure_rate rate;
    bool finished;
    double arithmetic;
} uf_mission_row;

typedef struct {
    const char *requirement, *reason;
    const char *scope; /* what a requirement that is met does not speak for; may be empty */
    bool met;
    double value;
} uf_ruling;

typedef struct {
    const char *about, *kind, *text, *detail;
} uf_finding;

typedef struct {
    const unflip_report_options *options;
    uf_report_workspace workspace;
    uf_mission mission; /* its `upsets` are 0 if none was given */
    unsigned where_axes, over_axes;
    uf_renamings names;

    UF_LIST(uf_report_source) sources;
    UF_LIST(uf_report_plan) plans;
    UF_LIST(uf_report_stress_test) stress_tests;
    UF_LIST(uf_report_trace) traces;
    UF_LIST(const uf_shown_run *) traced; /* those, and the reported worst faults that have a trace */
    uf_report_rows cells;                 /* of all campaigns, after `where` */
    uf_report_rows settings;              /* those cells, pooled over the places that they strike */
    UF_LIST(uf_mission_row) missions;
    UF_LIST(uf_ruling) verdicts;
    UF_ARRAY(uf_finding) findings;
} uf_review;

static inline bool uf_has_mission(const uf_review *review) {
    return review->mission.upsets > 0;
}

/* report.c. `file` gets the report. With an output it may be NULL, and gets the findings, or with `json` the
 * document. The first requirement that is not met goes in *missed. */
bool uf_run_review(const unflip_report_options *options, FILE *file, bool json, unflip_error *missed,
                   unflip_error *err);

/* sources.c: fills in the operands, the cells and the traced runs. Only a summary takes dry runs. */
bool uf_read_sources(uf_review *review, bool takes_dry_runs, unflip_error *err);
void uf_close_sources(uf_review *review);

/* runs.c: adds to the cells what only their runs can tell. */
bool uf_gather_evidence(uf_review *review, unflip_error *err);

/* mission.c */
bool uf_read_mission(uf_review *review, unflip_error *err);
bool uf_work_out_missions(uf_review *review, unflip_error *err);
unsigned uf_varying_mission_axes(const uf_review *review);

/* mission_method.c. The lists end with NULL. */
uf_phrase uf_mission_inputs(const uf_mission *mission);
extern const char *const UF_MISSION_FORMULA[], *const UF_MISSION_ASSUMPTIONS[];

/* require.c */
bool uf_check_requirements(uf_review *review, unflip_error *missed, unflip_error *err);

/* findings.c */
bool uf_write_findings(uf_review *review, unflip_error *err);
void uf_put_findings(FILE *file, const uf_review *review);

#endif
