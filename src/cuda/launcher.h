/* Describes an executor's rows to the device, and starts the kernels that compute, check and store them. */
#ifndef UF_CUDA_LAUNCHER_H
#define UF_CUDA_LAUNCHER_H

#include "cuda/queue.h"
#include "exec/state.h"

typedef struct {
    uf_device_queue *queue;
    uf_device_buffer memory; /* on the device: the slots, then the room that each launch uses again */
    size_t slots_size, used;

    uf_device_buffer answers; /* pinned */
    uint32_t *flags;          /* of the last launch's rows, once read */
    float *errors;            /* the same, under UF_CHECK_ROW_SUMS */

    UF_ARRAY(uf_device_row) rows;
    UF_ARRAY(uint32_t) indexes;
    UF_ARRAY(const void *) sources; /* windows, or keys and values */
    UF_ARRAY(uf_queries) groups;
} uf_launcher;

/* The ops of a stage that run together, from `first` on: one, or all those of attention. */
static inline uf_op_list uf_ops_together(const uf_executor *e, const uf_stage *stage, size_t first) {
    const int *numbers = stage->ops.numbers + first;
    return (uf_op_list){numbers, uf_op_is_attention(uf_op_at(e, *numbers)) ? stage->ops.count - first : 1};
}

/* Points e->slots at `size` bytes, and takes all else that a batch of e->size needs on the device. */
bool uf_launcher_reserve(uf_launcher *launcher, uf_executor *e, size_t size);
void uf_launcher_free(uf_launcher *launcher);

/* Each of these leaves a flag for each of its rows in `flags`, and returns false if the device has failed. */

/* Computes, checks and stores the chosen rows. An unchecked product may have a `follower`, a sum or an
 * activation that alone reads it, and then only the follower gets a result. Otherwise that is UF_NONE. */
bool uf_launch_ops(uf_launcher *launcher, const uf_executor *e, uf_op_list ops, uf_device_kernel kernel,
                   int follower);
/* Flags the rows that no longer match their signatures. */
bool uf_launch_verification(uf_launcher *launcher, const uf_executor *e, int op, const uf_rows *rows);
/* Flags the rows that differ from their clean run's. */
bool uf_launch_comparison(uf_launcher *launcher, const uf_executor *e, int op, const uf_rows *rows);

#endif
