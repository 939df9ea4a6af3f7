#include "base/threads.h"

#include <pthread.h>
#include <pthreadpool.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>

#include "base/memory.h"

typedef struct {
    alignas(64) atomic_size_t next;
    size_t end;
} stretch;

/* pthreadpool waits for every thread at the end of each call, even one that the system has put aside. A model
 * takes hundreds of short steps, so it makes one call, and within it waits only for threads that hold a task.
 */
struct uf_pool {
    alignas(64) atomic_size_t step; /* odd while its tasks may be taken */
    void (*task)(void *, size_t, size_t);
    void *context;
    size_t size;
    stretch *stretches;
    atomic_bool gathered;
    alignas(64) atomic_size_t helping;
    pthreadpool_t threads;
    void (*lead)(void *), *lead_context;
};

static size_t usable_processors(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) ? 1 : (size_t)CPU_COUNT(&set);
}

uf_pool *uf_pool_new(int threads, unflip_error *err) {
    if (threads < 0 || threads > UF_MAX_THREADS) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "%d threads: the limit is %d", threads, UF_MAX_THREADS);
        return NULL;
    }
    uf_pool *pool = uf_alloc_aligned(1, sizeof *pool, err);
    if (!pool)
        return NULL;
    *pool = (uf_pool){.size = threads ? (size_t)threads : usable_processors()};
    pool->stretches = uf_alloc_aligned(pool->size, sizeof *pool->stretches, err);
    pool->threads = pthreadpool_create(pool->size);
    if (pool->stretches && pool->threads)
        return pool;
    uf_fail_memory(err);
    uf_pool_free(pool);
    return NULL;
}

void uf_pool_free(uf_pool *pool) {
    if (!pool)
        return;
    pthreadpool_destroy(pool->threads);
    free(pool->stretches);
    free(pool);
}

size_t uf_pool_size(const uf_pool *pool) {
    return pool ? pool->size : 1;
}

static void wait_a_moment(unsigned *spins) {
    enum { SPINS_BEFORE_YIELDING = 512 };
    if (++*spins > SPINS_BEFORE_YIELDING)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void take_tasks(uf_pool *pool, size_t worker) {
    for (size_t i = 0; i < pool->size; i++) {
        stretch *s = &pool->stretches[(worker + i) % pool->size];
        for (size_t task; s->next < s->end && (task = s->next++) < s->end;)
            pool->task(pool->context, task, worker);
    }
}

static void join(void *context, size_t worker) {
    uf_pool *pool = context;
    if (pool->gathered && !worker) {
        pool->lead(pool->lead_context);
        pool->gathered = false;
    }
    size_t seen = 0;
    for (unsigned spins = 0; pool->gathered;) {
        const size_t step = pool->step;
        if (step % 2 == 0 || step == seen) {
            wait_a_moment(&spins);
            continue;
        }
        pool->helping++;
        if (pool->step == step)
            take_tasks(pool, worker);
        pool->helping--;
        seen = step, spins = 0;
    }
}

void uf_gather(uf_pool *pool, void (*lead)(void *), void *context) {
    if (uf_pool_size(pool) == 1 || pool->gathered) {
        lead(context);
        return;
    }
    pool->lead = lead, pool->lead_context = context;
    pool->gathered = true;
    pthreadpool_parallelize_1d(pool->threads, join, pool, pool->size, PTHREADPOOL_FLAG_YIELD_WORKERS);
}

static void run_step(void *context) {
    uf_pool *pool = context;
    pool->step++;
    take_tasks(pool, 0);
    pool->step++;
    for (unsigned spins = 0; pool->helping;)
        wait_a_moment(&spins);
}

void uf_parallel(uf_pool *pool, size_t count, void (*task)(void *, size_t, size_t), void *context) {
    if (uf_pool_size(pool) == 1 || count <= 1) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    for (size_t i = 0; i < pool->size; i++) {
        atomic_store_explicit(&pool->stretches[i].next, count * i / pool->size, memory_order_relaxed);
        pool->stretches[i].end = count * (i + 1) / pool->size;
    }
    pool->task = task, pool->context = context;
    uf_gather(pool, run_step, pool);
}

typedef struct {
    bool (*task)(void *, size_t, size_t, unflip_error *);
    void *context;
    size_t count, failed;
    atomic_size_t next;
    pthread_mutex_t lock;
    unflip_error *err;
} attempt;

static void try_tasks(void *context, size_t unused, size_t worker) {
    (void)unused;
    attempt *a = context;
    unflip_error own;
    for (size_t task; (task = a->next++) < a->count;) {
        if (a->task(a->context, task, worker, &own))
            continue;
        a->next = a->count;
        pthread_mutex_lock(&a->lock);
        if (task < a->failed && a->err)
            *a->err = own;
        a->failed = UF_MIN(a->failed, task);
        pthread_mutex_unlock(&a->lock);
    }
}

bool uf_parallel_try(uf_pool *pool, size_t count, bool (*task)(void *, size_t, size_t, unflip_error *),
                     void *context, unflip_error *err) {
    attempt a = {task, context, count, .failed = count, .lock = PTHREAD_MUTEX_INITIALIZER, .err = err};
    uf_parallel(pool, UF_MIN(count, uf_pool_size(pool)), try_tasks, &a);
    return a.failed == count;
}

double uf_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
