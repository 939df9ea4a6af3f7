#ifndef UF_CAMPAIGN_REPLAY_H
#define UF_CAMPAIGN_REPLAY_H

#include "formats/json.h"
#include "unflip_study.h"

/* Makes one run of a campaign, given as "CELL,TRIAL,INPUT", and returns it as an item of the results'
 * "worst". It writes no file. */
json_t *uf_replay(unflip_model *model, const unflip_campaign *campaign, const char *which, unflip_error *err);

#endif
