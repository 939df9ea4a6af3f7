/* Resumes a campaign that an earlier arithmetic began. Runs that today's would repeat bit for bit are kept,
 * and the others are dropped, to be run again. */
#ifndef UF_CAMPAIGN_MIGRATION_H
#define UF_CAMPAIGN_MIGRATION_H

#include "campaign/scan.h"

/* Does nothing to a store of a later version than the first. Otherwise it sets "redone" in `results`, and
 * "superseded" where the old file was worth a copy. Nothing is committed. */
bool uf_migrate_store(uf_scan *scan, json_t *settings, json_t **results, unflip_error *err);

#endif
