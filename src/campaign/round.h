/* A round runs the marked rows of every planned trial. It is cut into work units, which this process works
 * through while a second thread hands others to the cluster's ranks as those become free. */
#ifndef UF_CAMPAIGN_ROUND_H
#define UF_CAMPAIGN_ROUND_H

#include "campaign/scan.h"

/* `what` names the round in reports of progress. */
bool uf_run_round(uf_scan *scan, const char *what, unflip_error *err);

#endif
