/* The results of a cell, or of several cells pooled; and lists of them. An unknown number is NaN. */
#ifndef UF_REPORT_ROWS_H
#define UF_REPORT_ROWS_H

#include "campaign/outcome.h"
#include "kernels/types.h"
#include "report/axes.h"
#include "report/workspace.h"
#include "stats/intervals.h"
#include "stats/ratio.h"

#define UF_CONFIDENCE 0.95
#define UF_NO_PROTECTION "there is no protection" /* and so no coverage */

typedef struct uf_report_row uf_report_row;
typedef struct uf_report_source uf_report_source;

typedef struct {
    uf_report_row **items;
    size_t count;
} uf_report_rows;

typedef UF_LIST(uf_report_rows) uf_row_groups;

/* for (UF_EACH_ROW(cell, cells)) */
#define UF_EACH_ROW(row, rows)                                                                               \
    uf_report_row **row##_next = (rows).items, *(row);                                                       \
    (rows).count &&row##_next < (rows).items + (rows).count && ((row) = *row##_next, true);                  \
    row##_next++

/* What a protection does without faults. */
typedef struct {
    double score, false_alarms, harmed, overhead_percent;
} uf_protection_cost;

/* A bound in percent, with its method; or NaN, with a note that says why there is none. */
typedef struct {
    double percent;
    const char *method, *note;
} uf_percent_bound;

/* Members that docs/reports.md names as columns are explained there. */
struct uf_report_row {
    uf_coordinates at;
    const uf_report_source *source; /* of its first cell */

    double clean, score, low, high, drop, drop_percent;
    bool sampled, finished; /* `finished` is about its campaigns */
    double arithmetic;
    double trials, runs, outcomes[UF_OUTCOMES], silent_non_finite;
    double faults, missed, guard_faults, alarms, non_finite, reloads;
    double dangerous, covered, caused;

    /* Of the runs that a fault met, weighted. */
    double outcome_percent[UF_OUTCOMES], silent_finite_percent, silent_non_finite_percent;
    double silent_percent_by_field[UF_FIELDS];
    uf_interval silent_interval; /* once uf_set_silent_interval has been called */

    /* Of a cell. */
    double id, rows, sd;
    uf_interval sampled_silent; /* of a sample's silent percentage, where its scan gave one */
    bool sampled_rows;          /* and not only trials, so that its runs differ in weight */
    double values, bits_at_risk, unread_bits, lifetime, unevenness;
    bool hides_unread_rows; /* its file may have taken faults in unread embedding rows for harmless */
    double dangerous_share, covered_share; /* of its faults, weighted */
    double failing_share, refusing_share;  /* as in uf_tested_cell */

    /* Of pooled cells. */
    uf_report_rows cells;
    double cell_count, least, greatest;
    double harm; /* the sum of each cell's silent percentage times its weight */

    /* Of a setting: the pooled cells of a file that differ only in where they strike. */
    uf_percent_bound silent_high, coverage_low;
    double coverage, inputs;
    double sdc_percent, avf_percent, critical_avf_percent;
    uf_protection_cost cost;
};

static inline double uf_silent_percent(const uf_report_row *row) {
    return row->outcome_percent[UF_SILENT];
}

/* The runs that a fault met. */
static inline double uf_struck_runs(const uf_report_row *row) {
    return row->runs - row->outcomes[UF_NOT_LANDED];
}

static inline bool uf_nothing_struck(const uf_report_row *row) {
    return row->faults == 0 || uf_struck_runs(row) == 0;
}

/* The runs of a weight trial share one fault. */
double uf_independent_faults(const uf_report_row *cell);

/* The share of a cell's bits that the data reads: all but unused rows of an embedding table. */
double uf_read_share(const uf_report_row *cell);

/* What a cell counts for among others: its tested values, since a fault is as likely in each. Cells at a rate
 * are experiments of their own, and count alike. */
double uf_cell_weight(const uf_report_row *cell);

/* `before` may be NULL. */
bool uf_strike_same_places(const uf_report_row *before, const uf_report_row *cell);

/* How much worse than the row's clean score this one is. */
double uf_drop_to(const uf_report_row *row, double score);
void uf_set_drop(uf_report_row *row);

/* An empty list with room for this many. If there was no memory for it, adding does nothing. */
uf_report_rows uf_new_rows(uf_report_workspace *workspace, size_t room);
void uf_add_row(uf_report_rows *rows, uf_report_row *row);

unsigned uf_varying_axes(uf_report_rows rows);

/* The sets of rows that agree in these axes, in the order in which they first appear. None is empty. */
uf_row_groups uf_group_rows(uf_report_workspace *workspace, uf_report_rows rows, unsigned axes);

/* One row for each such set of cells. */
uf_report_rows uf_pool_cells(uf_report_workspace *workspace, uf_report_rows cells, unsigned axes);

/* The most harmful pool first. */
void uf_sort_by_harm(uf_report_rows pools);

/* coverage.c: pools cells over the places that they strike, and bounds each pool's harm and coverage. */
uf_report_rows uf_settings_of(uf_report_workspace *workspace, uf_report_rows cells);

/* coverage.c: the two-sided 95% interval of a silent percentage, in a cell or a pool. */
typedef enum { UF_ALL_SILENT, UF_FINITE_SILENT, UF_NON_FINITE_SILENT } uf_silent_part;
void uf_set_silent_interval(uf_report_row *row, uf_silent_part part);

/* Keeps the rows that `where` lets through, all for NULL, and gives the axes that it names. */
bool uf_select_rows(uf_report_workspace *workspace, uf_report_rows *rows, const char *where, unsigned *named,
                    unflip_error *err);

#endif
