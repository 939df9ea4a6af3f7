/* The CUDA module's table of calls. */
#include "cuda/attention.cuh"
#include "cuda/checks.cuh"
#include "cuda/product.cuh"
#include "cuda/rows.cuh"

static const char *trouble(cudaError_t error) {
    return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}

static const char *find(int *number, char name[256]) {
    int count = 0;
    cudaDeviceProp properties;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver)
        return "the driver is missing, or older than the CUDA that built this module";
    if (error != cudaSuccess || !count)
        return trouble(error != cudaSuccess ? error : cudaErrorNoDevice);
    *number %= count;
    if ((error = cudaGetDeviceProperties(&properties, *number)) != cudaSuccess)
        return trouble(error);
    memcpy(name, properties.name, sizeof properties.name);
    return properties.major < 8 ? "its compute capability is under 8.0" : trouble(cudaSetDevice(*number));
}

static void use(int number) {
    cudaSetDevice(number);
}

static void *allocate(size_t bytes, bool pinned) {
    void *memory = NULL;
    const cudaError_t error = pinned
                                  ? cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
                                  : cudaMalloc(&memory, bytes);
    if (error == cudaErrorMemoryAllocation)
        cudaGetLastError(); /* the caller may go on with less */
    return error == cudaSuccess ? memory : NULL;
}

static void release(void *memory, bool pinned) {
    (pinned ? cudaFreeHost : cudaFree)(memory);
}

static void transfer(void *to, const void *from, size_t bytes) {
    cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread);
}

static void clear(void *memory, size_t bytes) {
    cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread);
}

static const char *wait_for_queue(void) {
    cudaStreamSynchronize(cudaStreamPerThread);
    return trouble(cudaGetLastError());
}

static void compute(const uf_launch *l) {
    if (l->op.kind == UF_OP_LINEAR)
        multiply(l);
    else
        launch_vectors(compute_rows, piece_count(l, !uf_op_splits(&l->op)), l);
}

static void attend(const uf_attention_launch *a) {
    launch(attend_heads, UF_MIN(a->blocks, a->group_count * (size_t)a->context.op.heads), a);
}

static void check(const uf_launch *l) {
    launch_vectors(check_rows_of, piece_count(l, l->watch.check == UF_CHECK_INPUT), l);
}

static void check_weights(const uf_launch *l) {
    if (uf_op_reads_table(&l->op))
        launch_vectors(check_table, l->count, l);
    else
        launch_vectors(check_params, l->weights.rows + 1, l);
}

static void seal(const uf_launch *l) {
    launch_vectors(seal_rows, piece_count(l, false), l);
}

static void verify(const uf_launch *l) {
    launch_vectors(verify_rows, piece_count(l, false), l);
}

static void compare(const uf_launch *l) {
    launch_vectors(compare_rows, piece_count(l, false), l);
}

static void copy(const uf_device_row *rows, size_t count) {
    const copies all = {rows};
    launch(copy_rows, count, &all);
}

extern "C" UNFLIP_API const uf_device_calls unflip_cuda_calls = {UNFLIP_VERSION,
                                                                 sizeof(uf_attention_launch),
                                                                 find,
                                                                 use,
                                                                 allocate,
                                                                 release,
                                                                 transfer,
                                                                 clear,
                                                                 wait_for_queue,
                                                                 compute,
                                                                 attend,
                                                                 check,
                                                                 check_weights,
                                                                 seal,
                                                                 verify,
                                                                 compare,
                                                                 copy};
