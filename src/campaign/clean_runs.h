/* A worker's clean runs, which faulty runs start from and are judged against. It holds those of the rows that
 * it used last: one chunk of them, or for a sample of a small data set, all. */
#ifndef UF_CAMPAIGN_CLEAN_RUNS_H
#define UF_CAMPAIGN_CLEAN_RUNS_H

#include "campaign/worker.h"

/* Whether their sites are kept, and not only their results. */
bool uf_keeps_clean_runs(const uf_worker *worker);

/* How many of these rows make the next chunk. */
size_t uf_chunk_length(const uf_worker *worker, const uint32_t *rows, size_t count);

/* Gives the items' rows, which must lie in one chunk, a slot each, and encodes their inputs. */
bool uf_hold_rows(uf_worker *worker, const uf_work_items *items, unflip_error *err);

/* Makes the clean runs that those rows still lack. Returns the protection's jobs, or NULL. */
const uf_job *uf_run_clean_jobs(uf_worker *worker, const uf_work_items *items, size_t protection,
                                unflip_error *err);

/* Has the next uf_run_clean_jobs run this job, afresh. */
uf_job *uf_ready_clean_job(uf_worker *worker, size_t protection, size_t held_input);

void uf_drop_clean_runs(uf_worker *worker); /* as is needed after a failure */

#endif
