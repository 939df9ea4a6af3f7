/* A campaign's results, as the document that docs/campaigns.md describes. Each cell is added as it finishes,
 * and kept in the store, so that a report need not wait for the rest. */
#ifndef UF_CAMPAIGN_RESULTS_H
#define UF_CAMPAIGN_RESULTS_H

#include "campaign/scan.h"

typedef struct {
    uf_scan *scan;
    const uf_fault_options *faults; /* NULL for none */
    const size_t *protections;      /* the ones that were asked for */
    size_t protection_count;
    json_t *settings;

    json_t *document;
    json_t **cells; /* by number in the grid; NULL until it is finished */
} uf_results_builder;

/* The caller fills in the fields above `document`. This gives the document what is known before any run, and
 * asks the scan to announce its cells. Free the builder after a failure too. */
bool uf_results_begin(uf_results_builder *results, unflip_error *err);
bool uf_results_end(uf_results_builder *results, unflip_error *err); /* once the scan has run */
void uf_results_builder_free(uf_results_builder *results);

/* How many cells the results show. Without faults, there is one for each protection. */
size_t uf_results_cell_count(const uf_results_builder *results);

#endif
