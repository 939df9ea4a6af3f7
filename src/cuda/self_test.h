/* A device's test at start-up: a few kernels, over awkward values, must give the CPU's bits. */
#ifndef UF_CUDA_SELF_TEST_H
#define UF_CUDA_SELF_TEST_H

#include "cuda/device.h"

bool uf_device_self_test(const uf_device *device, const uf_kernels *kernels, unflip_error *err);

#endif
