/* The messages between a cluster's ranks. Rank 0 hands out work units, and keeps the results. */
#ifndef UF_CAMPAIGN_RANKS_H
#define UF_CAMPAIGN_RANKS_H

#include "campaign/worker.h"

/* Every rank calls it once: rank 0 refuses any whose settings differ. NULL settings pass on *err. */
bool uf_meet_ranks(const unflip_cluster *cluster, json_t *settings, unflip_error *err);

/* For rank 0. Sending adds an item to the unit. */
bool uf_send_unit(const unflip_cluster *cluster, int rank, uf_work_unit *unit, unflip_error *err);
/* The caller frees the reply; `rest` points into it. *rank is 0 if contact was lost. */
char *uf_receive_reply(const unflip_cluster *cluster, int *rank, uf_bytes *rest, unflip_error *err);
void uf_dismiss_ranks(const unflip_cluster *cluster);

/* For the others: carries out work units until it is dismissed. */
bool uf_serve_rank_0(uf_worker *worker, unflip_error *err);

#endif
