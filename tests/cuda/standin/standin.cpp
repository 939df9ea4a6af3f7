/* A stand-in for a GPU, strict where a real one is.
 *
 * The device is another process, so a kernel cannot follow a pointer into ordinary memory, nor the host one
 * into the device's. Each allocation ends at an unmapped page, and starts full of NaN. Queued work waits
 * until someone waits for it, and so does a copy into shared memory. A block's threads are coroutines that
 * each run ahead to their next barrier, in an order that changes from block to block. */
#undef _FORTIFY_SOURCE
#include "cuda_runtime.h"

#include <map>
#include <mutex>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

dim3 threadIdx, blockIdx, gridDim;
float *shared_memory;

namespace {

/* An odd number of cache lines, so that the stacks do not all fall in one set. */
enum { MOST_THREADS = 256, STACK_SIZE = (128 << 10) + 448, ARGUMENT_SIZE = 2048, ALIGNMENT = 256 };
enum { MOST_SHARED = 99 << 10, SHARED_PAGES = 128 << 10, MULTIPROCESSORS = 48 };
const size_t SPACE = (size_t)1 << 37; /* of addresses, which are never used twice */

struct command {
    void (*run)(const command *);
    void (*thread)(standin_code *, const void *);
    standin_code *kernel;
    unsigned blocks, threads;
    void *to;
    const void *from;
    size_t size;
    int value;
    alignas(16) char argument[ARGUMENT_SIZE];
};

/* The device's side */

struct barrier {
    unsigned arrived, round;
};

struct pending_copy {
    void *to;
    const void *from;
    unsigned group;
};

struct coroutine {
    void *place[5];
    const barrier *waits_at; /* until that leaves the round */
    pending_copy copies[64];
    unsigned meetings, round;
    unsigned started_copies, finished_copies, copy_groups;
    bool done;
} threads[MOST_THREADS], scheduler;

const command *current;
barrier block_barrier, warp_barriers[MOST_THREADS / 32][3];
standin_words brought[MOST_THREADS / 32][2][32];

[[gnu::noinline]] void jump(coroutine *to) {
    __builtin_longjmp(to->place, 1);
}

void switch_to(coroutine *from, coroutine *to) {
    if (!__builtin_setjmp(from->place))
        jump(to);
}

/* Through a pointer, or callers would count on the registers that it seems to leave alone. */
void (*volatile pass)(coroutine *, coroutine *) = switch_to;

void wait_at(barrier *b, unsigned count) {
    coroutine *self = &threads[threadIdx.x];
    self->waits_at = b, self->round = b->round;
    if (++b->arrived == count)
        b->arrived = 0, b->round++;
    else
        pass(self, &scheduler);
}

void thread_main() {
    for (coroutine *self = &threads[threadIdx.x];; self->done = true) {
        pass(self, &scheduler);
        current->thread(current->kernel, current->argument);
    }
}

[[gnu::noinline]] void start_thread() {
    static char stacks[MOST_THREADS][STACK_SIZE];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[threadIdx.x], 0, STACK_SIZE};
    makecontext(&context, thread_main, 0);
    if (!__builtin_setjmp(scheduler.place))
        setcontext(&context);
}

void run_block(unsigned count, bool backwards) {
    for (unsigned i = 0; i < count; i++)
        threads[i].done = false, threads[i].waits_at = NULL, threads[i].meetings = 0;
    for (unsigned left = count; left;) {
        bool moved = false;
        for (unsigned i = 0; i < count; i++) {
            coroutine *next = &threads[threadIdx.x = backwards ? count - 1 - i : i];
            if (!next->done && (!next->waits_at || next->waits_at->round != next->round))
                pass(&scheduler, next), moved = true, left -= next->done;
        }
        if (!moved)
            fputs("stand-in: a barrier that some threads never reach\n", stderr), _exit(1);
    }
}

void run_kernel(const command *c) {
    static unsigned blocks_run;
    current = c;
    gridDim.x = c->blocks;
    static char *const pages =
        (char *)mmap(NULL, 2 * SHARED_PAGES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    static const int failed = mprotect(pages, SHARED_PAGES, PROT_READ | PROT_WRITE);
    shared_memory = (float *)(pages + SHARED_PAGES - c->size);
    for (blockIdx.x = 0; !failed && blockIdx.x < c->blocks; blockIdx.x++) {
        memset(shared_memory, 0xFF, c->size);
        run_block(c->threads, __builtin_parity(blocks_run++));
    }
}

[[noreturn]] void serve(int line) {
    signal(SIGSEGV, SIG_DFL); /* and not the test runner's handler */
    for (threadIdx.x = 0; threadIdx.x < MOST_THREADS; threadIdx.x++)
        start_thread();
    for (static command c; recv(line, &c, sizeof c, MSG_WAITALL) == sizeof c;)
        if (c.run)
            c.run(&c);
        else
            send(line, "", 1, MSG_NOSIGNAL);
    _exit(0);
}

/* The host's side */

struct allocation {
    size_t size;
    bool pinned;
};

std::mutex lock;
std::map<char *, allocation> allocations;
char *space, *back_door; /* the same memory; the second is how transfers reach it */
size_t used;
int line = -1;
thread_local std::vector<command> queue;
thread_local cudaError_t last_error;
thread_local uintptr_t current_context;
pid_t owner;

/* Stops what is undefined on a real GPU: a call after a fork, or one that reaches another device than the
 * one that the test names in STANDIN_DEVICE. */
void check_caller() {
    const char *expected = getenv("STANDIN_DEVICE");
    if (owner != getpid() || (expected && current_context != strtoul(expected, NULL, 10) + 1))
        fputs("stand-in: a call after a fork, or on the wrong device\n", stderr), abort();
}

void start_device() {
    const int memory = memfd_create("device", 0);
    int ends[2];
    if (ftruncate(memory, (off_t)SPACE) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        abort();
    space = (char *)mmap(NULL, SPACE, PROT_NONE, MAP_SHARED | MAP_NORESERVE, memory, 0);
    back_door = (char *)mmap(NULL, SPACE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory, 0);
    if (!fork())
        close(ends[0]), close(STDOUT_FILENO), serve(ends[1]);
    close(ends[1]);
    line = ends[0];
    owner = getpid();
}

void enqueue(void (*run)(const command *), void *to, const void *from, size_t size, int value) {
    check_caller();
    queue.push_back({run, NULL, NULL, 0, 0, to, from, size, value, {}});
}

void protect(const command *c) {
    mprotect(c->to, c->size, c->value);
}

size_t pages_of(size_t size) {
    const size_t page = (size_t)getpagesize();
    return (size + page - 1) / page * page;
}

cudaError_t allocate(void **memory, size_t size, bool pinned) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    char *start;
    {
        const std::lock_guard<std::mutex> hold(lock);
        start = space + used;
        used += pages_of(size) + pages_of(1);
        allocations[(char *)(*memory = start + pages_of(size) - size)] = {size, pinned};
    }
    memset(back_door + (start - space), 0xFF, pages_of(size));
    if (pinned)
        mprotect(start, pages_of(size), PROT_READ | PROT_WRITE);
    enqueue(protect, start, NULL, pages_of(size), PROT_READ | PROT_WRITE);
    return cudaStreamSynchronize(0);
}

cudaError_t release(void *memory, bool pinned) {
    std::unique_lock<std::mutex> hold(lock);
    const allocation a = allocations.at((char *)memory);
    allocations.erase((char *)memory);
    hold.unlock();
    if (a.pinned != pinned)
        abort();
    char *start = (char *)memory + a.size - pages_of(a.size);
    enqueue(protect, start, NULL, pages_of(a.size), PROT_NONE);
    const cudaError_t error = cudaStreamSynchronize(0);
    mprotect(start, pages_of(a.size), PROT_NONE);
    madvise(back_door + (start - space), pages_of(a.size), MADV_REMOVE);
    return error;
}

bool in_space(const void *address) {
    return (uintptr_t)address - (uintptr_t)space < SPACE;
}

char *reach(const void *address) {
    return in_space(address) ? back_door + ((const char *)address - space) : (char *)address;
}

float bf16_at(const standin_words *lanes, unsigned lane, unsigned word, unsigned half) {
    const uint32_t bits = lanes[lane][word] >> 16 * half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

} // namespace

void __syncthreads() { // NOLINT(bugprone-reserved-identifier)
    wait_at(&block_barrier, current->threads);
}

const standin_words *standin_meet(unsigned mask, const void *words, size_t size) {
    const unsigned warp = threadIdx.x / 32;
    standin_words *lanes = brought[warp][threads[threadIdx.x].meetings++ % 2];
    if (!(mask >> threadIdx.x % 32 & 1))
        fputs("stand-in: a lane outside its own mask\n", stderr), _exit(1);
    memcpy(lanes[threadIdx.x % 32], words, size);
    wait_at(&warp_barriers[warp][(mask & 1) + (mask >> 31) * 2 - 1], (unsigned)__builtin_popcount(mask));
    return lanes;
}

/* By the PTX manual's rules for which lane holds an element. It rounds once a step, and so not as the CPU
 * does. */
void mma_bf16(float *const *sums, const uint32_t *a, const uint32_t *b) {
    const standin_words own = {a[0], a[1], a[2], a[3], b[0], b[1]};
    const standin_words *lanes = standin_meet(0xFFFFFFFF, own, sizeof own);
    for (unsigned i = 0; i < 4; i++) {
        const unsigned row = threadIdx.x % 32 / 4 + i / 2 * 8, column = threadIdx.x % 4 * 2 + i % 2;
        float *sum = sums[i];
        double exact = *sum;
        for (unsigned k = 0; k < 16; k++)
            exact += (double)bf16_at(lanes, row % 8 * 4 + k % 8 / 2, row / 8 + k / 8 * 2, k % 2) *
                     bf16_at(lanes, column * 4 + k % 8 / 2, 4 + k / 8, k % 2);
        *sum = (float)exact;
    }
}

uint32_t round_pair(float low, float high) {
    const auto round = [](float value) {
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        return isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    };
    return round(low) | round(high) << 16;
}

void start_copy(void *shared, const void *global) {
    coroutine *self = &threads[threadIdx.x];
    if (((uintptr_t)shared | (uintptr_t)global) % 16)
        fputs("stand-in: a copy that is not aligned\n", stderr), _exit(1);
    memset(shared, 0xFF, 16);
    self->copies[self->started_copies++ % std::size(self->copies)] = {shared, global, self->copy_groups};
}

void end_copy_group() {
    threads[threadIdx.x].copy_groups++;
}

void standin_finish_copies(unsigned unfinished_groups) {
    for (coroutine *self = &threads[threadIdx.x]; self->finished_copies != self->started_copies;
         self->finished_copies++) {
        const pending_copy &copy = self->copies[self->finished_copies % std::size(self->copies)];
        if (self->copy_groups - copy.group <= unfinished_groups)
            break;
        memcpy(copy.to, copy.from, 16);
    }
}

void standin_launch(void (*thread)(standin_code *, const void *), standin_code *kernel, dim3 grid, dim3 block,
                    const void *argument, size_t size, size_t shared) {
    if (!grid.x || shared > MOST_SHARED || block.x > MOST_THREADS || size > ARGUMENT_SIZE)
        abort();
    check_caller();
    queue.push_back({run_kernel, thread, kernel, grid.x, block.x, NULL, NULL, shared, 0, {}});
    memcpy(queue.back().argument, argument, size);
}

cudaError_t cudaStreamSynchronize(int /*stream*/) {
    check_caller();
    const std::lock_guard<std::mutex> hold(lock);
    char reply;
    if (queue.empty())
        return cudaSuccess;
    enqueue(NULL, NULL, NULL, 0, 0);
    const ssize_t size = (ssize_t)(queue.size() * sizeof(command));
    const bool done = send(line, queue.data(), size, MSG_NOSIGNAL) == size && recv(line, &reply, 1, 0) == 1;
    queue.clear();
    return done ? cudaSuccess : last_error = cudaErrorLaunchFailure;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int /*kind*/, int stream) {
    if (in_space(to) && in_space(from)) {
        enqueue([](const command *c) { memcpy(c->to, c->from, c->size); }, to, from, size, 0);
        return cudaSuccess;
    }
    const cudaError_t error = cudaStreamSynchronize(stream);
    memcpy(reach(to), reach(from), size);
    return error;
}

cudaError_t cudaMemsetAsync(void *memory, int byte, size_t size, int /*stream*/) {
    enqueue([](const command *c) { memset(c->to, c->value, c->size); }, memory, NULL, size, byte);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t size) {
    return allocate(memory, size, false);
}

cudaError_t cudaHostAlloc(void **memory, size_t size, unsigned /*flags*/) {
    return allocate(memory, size, true);
}

cudaError_t cudaFree(void *memory) {
    return release(memory, false);
}

cudaError_t cudaFreeHost(void *memory) {
    return release(memory, true);
}

cudaError_t cudaGetDeviceCount(int *count) {
    static std::once_flag once;
    std::call_once(once, start_device);
    *count = 2;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int number) {
    snprintf(properties->name, sizeof properties->name, "stand-in %d", number);
    properties->major = 8;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, int /*attribute*/, int /*number*/) {
    *value = MULTIPROCESSORS;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int number) {
    current_context = (uintptr_t)number + 1;
    return cudaSuccess;
}

int cuCtxGetCurrent(void **context) {
    memcpy(context, &current_context, sizeof *context);
    return 0;
}

int cuCtxSetCurrent(void *context) {
    current_context = (uintptr_t)context;
    return 0;
}

cudaError_t cudaGetLastError() {
    const cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t /*error*/) {
    return "a kernel crashed";
}
