/* Just enough of CUDA for the kernels' own source to run on the host. See standin.cpp. */
#ifndef UF_TEST_CUDA_RUNTIME_H
#define UF_TEST_CUDA_RUNTIME_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__

struct dim3 {
    unsigned x;
};
extern dim3 threadIdx, blockIdx, gridDim;

extern float *shared_memory;

/* Waits for the lanes of `mask`, and returns what each lane of the warp brought. */
enum { STANDIN_WORDS = 6 };
typedef uint32_t standin_words[STANDIN_WORDS];
const standin_words *standin_meet(unsigned mask, const void *words, size_t size);

void __syncthreads();

static inline void __syncwarp(unsigned mask) {
    standin_meet(mask, &mask, 0);
}

template <typename T> T __shfl_sync(unsigned mask, T value, unsigned lane, unsigned width) {
    memcpy(&value, standin_meet(mask, &value, sizeof value)[threadIdx.x % 32 / width * width + lane],
           sizeof value);
    return value;
}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, unsigned flip) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ flip, 32);
}

static inline unsigned __ballot_sync(unsigned mask, uint32_t vote) {
    const standin_words *votes = standin_meet(mask, &vote, sizeof vote);
    unsigned all = 0;
    for (unsigned lane = 0; lane < 32; lane++)
        all |= (unsigned)(mask >> lane & 1 && votes[lane][0]) << lane;
    return all;
}

static inline int __ffs(int bits) {
    return __builtin_ffs(bits);
}
// NOLINTEND(bugprone-reserved-identifier)

static inline void atomicOr(uint32_t *word, uint32_t bits) {
    *word |= bits;
}

/* What the kernels write in PTX. */
void mma_bf16(float *const *sums, const uint32_t *a, const uint32_t *b);
uint32_t round_pair(float low, float high);
void start_copy(void *shared, const void *global);
void end_copy_group();
void standin_finish_copies(unsigned unfinished_groups);

template <int UNFINISHED> void await_copy_groups() {
    standin_finish_copies(UNFINISHED);
}

enum cudaError_t {
    cudaSuccess,
    cudaErrorMemoryAllocation,
    cudaErrorInsufficientDriver,
    cudaErrorInitializationError,
    cudaErrorNoDevice,
    cudaErrorLaunchFailure
};
enum { cudaStreamPerThread, cudaMemcpyDefault, cudaHostAllocPortable, cudaHostAllocMapped };
enum { cudaDevAttrMultiProcessorCount, cudaFuncAttributeMaxDynamicSharedMemorySize };

struct cudaDeviceProp {
    char name[256];
    int major;
};

const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int number);
cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int number);
cudaError_t cudaSetDevice(int number);
cudaError_t cudaMalloc(void **memory, size_t size);
cudaError_t cudaHostAlloc(void **memory, size_t size, unsigned flags);
cudaError_t cudaFree(void *memory);
cudaError_t cudaFreeHost(void *memory);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, int stream);
cudaError_t cudaMemsetAsync(void *memory, int byte, size_t size, int stream);
cudaError_t cudaStreamSynchronize(int stream);

/* The stand-in is its own driver. A context is a device's number plus one. */
#define UF_CUDA_DRIVER "libunflip_cuda.so"
extern "C" __attribute__((visibility("default"))) int cuCtxGetCurrent(void **context);
extern "C" __attribute__((visibility("default"))) int cuCtxSetCurrent(void *context);

typedef void standin_code();
void standin_launch(void (*thread)(standin_code *, const void *), standin_code *kernel, dim3 grid, dim3 block,
                    const void *argument, size_t size, size_t shared);

template <typename T> void cudaFuncSetAttribute(void (* /*kernel*/)(T), int /*attribute*/, int /*value*/) {}

template <typename T>
void cudaLaunchKernel(void (*kernel)(T), dim3 grid, dim3 block, void **arguments, size_t shared,
                      int /*stream*/) {
    standin_launch(
        [](standin_code *code, const void *argument) { ((void (*)(T))code)(*(const T *)argument); },
        (standin_code *)kernel, grid, block, arguments[0], sizeof(T), shared);
}

#endif
