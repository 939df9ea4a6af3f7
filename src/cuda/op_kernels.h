/* Which of the device's kernels computes an op, if any. An op that has none runs on the host. */
#ifndef UF_CUDA_OP_KERNELS_H
#define UF_CUDA_OP_KERNELS_H

#include "cuda/mirrors.h"
#include "exec/schedule.h"

/* For one op, or for the ops of attention, which run together. */
uf_device_kernel uf_device_kernel_for(const uf_graph *graph, uf_mirrors *mirrors, uf_op_list ops);

/* A launch with the op's sizes, params and checks, and no rows yet. */
uf_launch uf_launch_of(const uf_schedule *schedule, uf_mirrors *mirrors, int op, uf_device_kernel kernel);

#endif
