/* A campaign as a report sees it. Its texts are never NULL unless noted, and belong to its document. */
#ifndef UF_REPORT_SOURCE_H
#define UF_REPORT_SOURCE_H

#include "campaign/judge.h"
#include "report/rows.h"
#include "report/traces.h"
#include "report/words.h"
#include "stats/intervals.h"
#include "store/store.h"

enum { UF_OLD_ARITHMETIC = 1 };

typedef struct {
    const char *name, *hash;
    bool measured; /* it met the faults, and `cost` is known */
    uf_protection_cost cost;
} uf_report_protection;

typedef struct {
    const char *name;
    double value;
} uf_named_score;

typedef struct {
    const char *version, *sources, *isa;
} uf_report_build;

struct uf_report_source {
    json_t *document; /* its results, with the file's name, command and builds */
    uf_store *store;  /* NULL for saved results, which hold no runs */

    const char *file, *model, *task, *metric, *data, *dtype, *columns, *prefix, *fault_model;
    const char *command; /* NULL if it was not run by the command */
    size_t rows, inputs;
    double truncated, clean, margin;
    uf_interval range; /* of the metric */
    bool lower_is_better;
    bool is_fidelity; /* its score is the percentage of runs that were not harmed */

    uf_judge judge;
    bool has_judge;
    bool recounted; /* at another tolerance than the campaign's */
    double arithmetic;

    bool asked_for_faults;
    unsigned form_axes; /* those of UF_FAULT_FORM_AXES in which its cells differ */
    /* The bits of the whole model, each counted for the share of an inference that it lives. */
    double weight_bits, activation_bits;
    double constant_bits;  /* of the graph and the tokenizer */
    bool struck_every_bit; /* of every site of its targets; matters only where those two are unknown */

    bool finished;
    double planned_cells;
    uf_report_rows cells; /* those that are finished, before `where` */

    const char *superseded; /* where an earlier campaign that this one redid was kept, or NULL */
    double redone_runs;

    struct {
        bool given, at_most;
        double cells, runs, seconds, likely_seconds;
        const char *judge, *harm; /* in words, since it has no settings */
    } dry_run;

    struct {
        const char *model, *data, *tokens, *decoding, *faults;
    } hashes;
    UF_LIST(const char *) untested;
    UF_LIST(uf_named_score) clean_metrics;
    UF_LIST(uf_report_protection) protections; /* number d ran without faults as cell d */
    UF_LIST(uf_report_build) builds;
    UF_LIST(uf_shown_run) worst;
};

static inline bool uf_has_old_arithmetic(const uf_report_source *source) {
    return source->arithmetic == UF_OLD_ARITHMETIC;
}

/* results.c. Fills in a source from its document, but for the worst runs. One without cells is unfinished. */
bool uf_read_results(uf_report_workspace *workspace, uf_report_source *source, unflip_error *err);
uf_coordinates uf_read_coordinates(const json_t *object, unsigned axes);
const uf_report_protection *uf_protection_of(const uf_report_row *row); /* never NULL */

/* Gives a cell the interval that its trials' scores imply. */
void uf_set_interval(uf_report_row *cell);

/* shown_runs.c. Reading the worst runs drops those that are no longer harmful, from the document too. */
bool uf_read_worst_runs(uf_report_workspace *workspace, uf_report_source *source, unflip_error *err);

/* runs.c: counts every cell's outcomes again from its stored runs. */
bool uf_recount(uf_report_source *source, const unflip_progress *progress, unflip_error *err);

/* scope.c: what a campaign was, in sentences that summaries, findings and the page share. Each is empty where
 * there is nothing to say. */
uf_phrase uf_harm_sentence(const uf_report_source *source);
uf_phrase uf_unfinished_sentence(const uf_report_source *source);
uf_phrase uf_redone_sentence(const uf_report_source *source);
uf_phrase uf_size_sentence(const uf_report_source *source);  /* how a time or an error sized it */
uf_phrase uf_usual_terms_text(const uf_report_row *setting); /* its outcomes as SDC, DUE and AVF */
const char *uf_arithmetic_sentence(const uf_report_source *source);
const char *uf_nothing_struck_sentence(const uf_report_source *source);

/* summary.c */
void uf_put_source_summary(FILE *file, uf_report_workspace *workspace, const uf_report_source *source);

#endif
