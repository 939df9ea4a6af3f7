/* The columns of each table. A row of any table is a struct that starts with its coordinates. */
#ifndef UF_REPORT_COLUMNS_H
#define UF_REPORT_COLUMNS_H

#include "report/review.h"
#include "report/run_rows.h"

typedef struct {
    const char *name;
    size_t offset;
    uf_datum_kind kind; /* of the member: a double if whole or real, a bool, a text that may be NULL, or a
                           uf_datum if UF_DATUM_ABSENT */
    bool optional;      /* it is left out if no row has a value */
} uf_report_column;

/* One row of the table of a plan's search. */
typedef struct {
    uf_coordinates at;
    double round;
    bool chosen;
    double score, cost_percent, clean, unprotected;
} uf_placement_row;

/* Each ends with a column that has no name. */
extern const uf_report_column UF_CELL_COLUMNS[], UF_POOL_COLUMNS[],
    UF_SETTING_COLUMNS[]; /* of uf_report_row */
extern const uf_report_column UF_RUN_COLUMNS[], UF_MISSION_COLUMNS[], UF_PLACEMENT_COLUMNS[],
    UF_STRESS_COLUMNS[], UF_TRACE_COLUMNS[];

uf_datum uf_column_value(const uf_report_column *column, const void *row);

#endif
