/* Brings some of the device's rows to the host, runs the CPU's loop over them, and takes the results back.
 * Taps, retries and the guard's verdicts are thus the same on both. It knows an op only by its descriptor and
 * its row maps, so it serves any op. */
#ifndef UF_CUDA_HOST_FALLBACK_H
#define UF_CUDA_HOST_FALLBACK_H

#include "cuda/queue.h"
#include "exec/state.h"

typedef struct uf_host_fallback uf_host_fallback;

uf_host_fallback *uf_host_fallback_new(uf_device_queue *queue, unflip_error *err);
void uf_host_fallback_free(uf_host_fallback *fallback); /* NULL is allowed */

/* Runs one op, or the ops of attention, for the chosen rows whose mark is not 0. */
void uf_run_on_host(uf_host_fallback *fallback, const uf_executor *e, uf_op_list ops, const uint32_t *marks);

/* The back end's `compute`, for the regions of such a run. */
void uf_compute_in_fallback(const uf_region *region);

#endif
