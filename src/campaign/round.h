/* A round runs some rows of some trials. It is cut into chunks of rows, and those into work units, which this
 * process works through while a second thread hands others to the cluster's ranks as those become free. */
#ifndef UF_CAMPAIGN_ROUND_H
#define UF_CAMPAIGN_ROUND_H

#include "campaign/scan.h"

typedef struct {
    const uint32_t *rows;
    size_t count;
} uf_row_list;

typedef struct {
    const char *what; /* names it in reports of progress */
    uf_row_list rows; /* all that it needs, in the order in which it takes them */

    /* `list` appends what one of the entries runs of a chunk. Entries go by cell and trial. */
    size_t entries;
    bool (*list)(void *context, size_t entry, uf_row_list chunk, uf_work_items *items, unflip_error *err);

    /* Optional. Each chunk is then measured first, as by uf_measure_faults, and listed once this has its
     * levels. One process does both, so that the chunk's clean runs are made once. */
    void (*take_levels)(void *context, uf_row_list chunk, const uint8_t *levels);
    void *context;

    /* Where the runs are not known beforehand, progress counts the data's rows, from this one on. */
    bool counts_rows;
    size_t rows_before;
} uf_round;

bool uf_run_round(uf_scan *scan, const uf_round *round, unflip_error *err);

#endif
