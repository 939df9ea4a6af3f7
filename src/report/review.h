/* What a report has read and worked out. docs/reports.md has the tables' columns. */
#ifndef UF_REPORT_REVIEW_H
#define UF_REPORT_REVIEW_H

#include <stdio.h>

#include "base/memory.h"
#include "campaign/outcome.h"
#include "store/store.h"
#include "report/rows.h"
#include "unflip_report.h"

#define UF_CONFIDENCE 0.95
#define UF_NO_PROTECTION "there is no protection" /* and so no coverage */

/* A campaign, from its file or from its results alone. */
typedef struct {
    json_t *about; /* its results but for the cells, with its file, command and builds */
    json_t *cells; /* its rows, before --where; NULL if it is unfinished */
    uf_store *store;
    size_t rows, inputs;
    double limit; /* of harm */
    bool recounted;
} uf_report_source;

/* In seconds; `upsets` is 0 where no mission was given. */
typedef struct {
    double upsets; /* of one bit */
    double inferences, length, scrub, latency;
} uf_mission;

typedef struct {
    const unflip_report_options *options;
    uf_mission mission;
    UF_ARRAY(uf_report_source) sources;
    json_t *plans;
    json_t *originals; /* the documents as they came; NULL unless they are wanted */
    json_t *cells;     /* of all campaigns, after --where */
    unsigned over;
    json_t *coverage, *missions, *requirements, *findings;
} uf_review;

static inline const uf_report_source *uf_source_of(const uf_review *review, const json_t *cell) {
    return &review->sources.items[json_integer_value(json_object_get(cell, "_source"))];
}

static inline double uf_setting(const uf_report_source *source, const char *key) {
    return uf_field(json_object_get(source->about, "settings"), key);
}

static inline bool uf_is_struck(const uf_report_source *source) {
    return json_is_true(json_object_get(source->about, "struck"));
}

static inline bool uf_strikes_weights(const json_t *cell) {
    return uf_field_is(cell, "target", "weights");
}

/* report.c. `file` gets the report. With an output it may be NULL, and gets the findings, or with `json` the
 * document. The first requirement that is not met goes in *missed. */
bool uf_run_review(const unflip_report_options *options, FILE *file, bool json, unflip_error *missed,
                   unflip_error *err);

/* sources.c: fills in sources, plans and cells. */
bool uf_read_sources(uf_review *review, unflip_error *err);
void uf_close_sources(uf_review *review);

/* runs.c: what needs each run. */
bool uf_recount(uf_report_source *source, json_t *cells, const unflip_progress *progress, unflip_error *err);
bool uf_gather_evidence(uf_review *review, unflip_error *err);
bool uf_visit_runs(const uf_review *review, const json_t *cell,
                   bool (*visit)(void *context, const json_t *row, unflip_error *err), void *context,
                   unflip_error *err);

/* bounds.c. What one cell's independent faults add to a ratio: `events` and `base` are means over them. */
typedef struct {
    double weight, base, events;
} uf_term;

typedef struct {
    double value, upper; /* `upper` is NaN where no bound is honest */
    double weight;
    const char *method;
} uf_ratio;

/* Over the cells of one setting. `binary` says that each fault adds 0 or 1. */
uf_ratio uf_bound_ratio(const json_t *cells, uf_term (*term)(const json_t *cell), bool binary,
                        double confidence);
const char *uf_why_no_bound(const json_t *cell); /* or NULL */
uf_term uf_silent_term(const json_t *cell);
bool uf_work_out_coverage(uf_review *review, unflip_error *err);

/* mission.c */
bool uf_read_mission(uf_review *review, unflip_error *err);
/* The chance that a weight fault which harms this share of the inputs meets one of them before the scrub. */
double uf_chance_of_use(const uf_mission *mission, double share);
bool uf_work_out_missions(uf_review *review, unflip_error *err);
json_t *uf_mission_method(const uf_review *review); /* its inputs, formula and assumptions */

/* require.c */
bool uf_check_requirements(uf_review *review, unflip_error *missed, unflip_error *err);

/* findings.c */
bool uf_write_findings(uf_review *review, unflip_error *err);
bool uf_put_findings(FILE *file, const uf_review *review, unflip_error *err);

/* page.c */
bool uf_put_page(FILE *file, const uf_review *review, unflip_error *err);

#endif
