/* A scan of several dtypes is a campaign for each. They are the parts of one store, and share a log. */
#ifndef UF_CAMPAIGN_DTYPES_H
#define UF_CAMPAIGN_DTYPES_H

#include <stdio.h>

#include "unflip_study.h"

typedef struct {
    size_t number, count;
    FILE *log; /* of faults, or NULL */
} uf_scan_part;

/* campaign.c. The first finds the mistakes in a campaign's options, and runs no faults. The second returns
 * what unflip_scan does. */
bool uf_check_campaign(unflip_model *model, const unflip_campaign *options, unflip_error *err);
char *uf_run_campaign(unflip_model *model, const unflip_campaign *options, uf_scan_part part,
                      unflip_error *err);

#endif
