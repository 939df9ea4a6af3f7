/* The CUDA module's table of calls. */
#include <atomic>
#include <dlfcn.h>
#include <unistd.h>

#include "cuda/attention.cuh"
#include "cuda/checks.cuh"
#include "cuda/product.cuh"
#include "cuda/rows.cuh"

static const char *trouble(cudaError_t error) {
    return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}

#ifndef UF_CUDA_DRIVER
#define UF_CUDA_DRIVER "libcuda.so.1"
#endif

static const char FORKED[] = "CUDA cannot be used in a process that was forked after CUDA had started; start "
                             "a new process, as Python's \"spawn\" method does";

static std::atomic<pid_t> first_user; /* the process that started CUDA, or 0 */
static thread_local int chosen_device;

static bool was_forked(void) {
    return first_user && first_user != getpid();
}

struct driver_calls {
    int (*get_context)(void **context);
    int (*set_context)(void *context);
};

/* The runtime has loaded the driver by now. */
static const driver_calls &driver(void) {
    static void *const library = dlopen(UF_CUDA_DRIVER, RTLD_NOW);
    static const driver_calls calls = {(int (*)(void **))dlsym(library, "cuCtxGetCurrent"),
                                       (int (*)(void *))dlsym(library, "cuCtxSetCurrent")};
    return calls;
}

/* Makes the chosen device current while it lives. It puts back the caller's context and not a device number:
 * for a caller that has no context, cudaSetDevice(0) would create one, and take memory on that device. */
struct device_scope {
    void *callers_context = NULL;

    device_scope() {
        driver().get_context(&callers_context);
        cudaSetDevice(chosen_device);
    }
    ~device_scope() {
        driver().set_context(callers_context);
    }
};

/* After a fork the call does nothing, and `wait` says why. */
template <auto call, typename... types>
static auto on_device(types... arguments) -> decltype(call(arguments...)) {
    if (was_forked())
        return decltype(call(arguments...))();
    const device_scope scope;
    return call(arguments...);
}

static void use(int number) {
    chosen_device = number;
}

static const char *find(int *number, char name[256]) {
    if (was_forked())
        return FORKED;
    int count = 0;
    cudaDeviceProp properties;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver)
        return "the driver is missing, or older than the CUDA that built this module";
    if (error == cudaErrorInitializationError)
        return "CUDA did not start, as happens in a process that was forked after its parent had used CUDA";
    if (error != cudaSuccess || !count)
        return trouble(error != cudaSuccess ? error : cudaErrorNoDevice);
    first_user = getpid();
    *number %= count;
    if ((error = cudaGetDeviceProperties(&properties, *number)) != cudaSuccess)
        return trouble(error);
    memcpy(name, properties.name, sizeof properties.name);
    if (properties.major < 8)
        return "its compute capability is under 8.0";
    use(*number);
    const device_scope scope;
    return trouble(cudaGetLastError());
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

/* NULL would be reported as a full device. So a forked process gets ordinary memory, which it never gives
 * back, and learns the real cause from its next `wait`. */
static void *allocate_on_device(size_t bytes, bool pinned) {
    return was_forked() ? aligned_alloc(256, UF_ROUND_UP(bytes, 256)) : on_device<allocate>(bytes, pinned);
}

static const char *wait_on_device(void) {
    return was_forked() ? FORKED : on_device<wait_for_queue>();
}

static size_t count_multiprocessors(void) {
    int count = 1;
    cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, chosen_device);
    return (size_t)count;
}

static void compute(const uf_launch *l) {
    if (l->kernel == UF_DEVICE_PRODUCT)
        multiply(l, count_multiprocessors());
    else
        launch_vectors(compute_rows, piece_count(l, l->kernel == UF_DEVICE_NORM), l);
}

static void check(const uf_launch *l) {
    launch_vectors(check_rows, piece_count(l, l->check == UF_CHECK_ROW_SUMS), l);
}

static void check_params(const uf_launch *l) {
    size_t rows = 0;
    for (const uf_device_param &param : l->params)
        rows = UF_MAX(rows, param.signatures ? param.rows : 0);
    if (rows && l->reads_table)
        launch_vectors(check_table, l->count, l);
    else
        launch_vectors(check_all_params, rows, l);
}

static void store(const uf_launch *l) {
    launch_vectors(store_rows, piece_count(l, false), l);
}

static void verify(const uf_launch *l) {
    launch_vectors(verify_rows, piece_count(l, false), l);
}

static void compare(const uf_launch *l) {
    launch_vectors(compare_rows, piece_count(l, false), l);
}

static void copy(const uf_device_copy *list, size_t count) {
    const copies all = {list};
    launch(copy_rows, count, &all);
}

extern "C" UNFLIP_API const uf_device_calls unflip_cuda_calls = {
    .version = UNFLIP_VERSION,
    .launch_size = sizeof(uf_attention_launch),
    .find = find,
    .use = use,
    .allocate = allocate_on_device,
    .release = on_device<release>,
    .transfer = on_device<transfer>,
    .clear = on_device<clear>,
    .wait = wait_on_device,
    .compute = on_device<compute>,
    .attend = on_device<attend>,
    .check = on_device<check>,
    .check_params = on_device<check_params>,
    .store = on_device<store>,
    .verify = on_device<verify>,
    .compare = on_device<compare>,
    .copy = on_device<copy>,
};
