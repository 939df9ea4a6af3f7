#ifndef UF_CAMPAIGN_BOX_DISTANCE_H
#define UF_CAMPAIGN_BOX_DISTANCE_H

#include "unflip.h"

/* Pairs as many of the two results' objects as can be, each with one of its class that it overlaps by a half.
 * Returns the share of all the objects that are left over. */
double uf_box_distance(const unflip_result *clean, const unflip_result *result);

#endif
