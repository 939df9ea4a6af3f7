#include "base/threads.h"

#include <math.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/processors.h"

/* A thread, and the tasks that it takes first. Worker 0 is whichever thread calls the pool. */
typedef struct {
    alignas(64) atomic_size_t next_task;
    size_t end_task;
    uf_pool *pool;
    uf_thread thread;
    uf_core_set usual_cores; /* while it avoids one of them */
} pool_worker;

/* A model takes hundreds of short steps, so the workers are woken once and spin between steps. A step waits
 * only for workers that hold a task, never for one that the system has put aside. */
struct uf_pool {
    alignas(64) atomic_size_t step; /* odd while its tasks may be taken */
    void (*task)(void *, size_t, size_t);
    void *context;
    size_t size;
    pool_worker *workers;
    atomic_bool awake;
    alignas(64) atomic_size_t helping; /* workers inside the current step */
    uf_mutex lock;                     /* guards `closing`, and the raising of `awake` */
    uf_condition wake;
    bool closing;
};

size_t uf_pool_size(const uf_pool *pool) {
    return pool ? pool->size : 1;
}

static void wait_a_moment(unsigned *spins) {
    enum { SPINS_BEFORE_YIELDING = 512 };
    if (++*spins > SPINS_BEFORE_YIELDING)
        uf_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void take_tasks(uf_pool *pool, size_t worker) {
    for (size_t i = 0; i < pool->size; i++) {
        pool_worker *owner = &pool->workers[(worker + i) % pool->size];
        for (size_t task;
             owner->next_task < owner->end_task && (task = owner->next_task++) < owner->end_task;)
            pool->task(pool->context, task, worker);
    }
}

static void help_while_awake(uf_pool *pool, size_t worker) {
    size_t seen = 0;
    for (unsigned spins = 0; pool->awake;) {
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

/* False when the pool closes. */
static bool sleep_until_needed(uf_pool *pool) {
    uf_lock(&pool->lock);
    while (!pool->awake && !pool->closing)
        uf_wait_until(&pool->wake, &pool->lock, INFINITY);
    const bool needed = !pool->closing;
    uf_unlock(&pool->lock);
    return needed;
}

static void *run_worker(void *context) {
    const pool_worker *worker = context;
    uf_pool *pool = worker->pool;
    while (sleep_until_needed(pool))
        help_while_awake(pool, (size_t)(worker - pool->workers));
    return NULL;
}

static bool start_workers(uf_pool *pool, size_t wanted) {
    for (; pool->size < wanted; pool->size++) {
        pool_worker *worker = &pool->workers[pool->size];
        worker->pool = pool;
        if (!uf_thread_start(&worker->thread, run_worker, worker))
            return false;
    }
    return true;
}

uf_pool *uf_pool_new(int threads, unflip_error *err) {
    if (threads < 0 || threads > UF_MAX_THREADS) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "%d threads: the limit is %d", threads, UF_MAX_THREADS);
        return NULL;
    }
    const size_t wanted = threads ? (size_t)threads : UF_MAX_THREADS > 1 ? uf_usable_processors() : 1;
    uf_pool *pool = uf_alloc_aligned(1, sizeof *pool, err);
    if (!pool)
        return NULL;
    *pool = (uf_pool){
        .size = 1, .workers = uf_alloc_aligned(wanted, sizeof *pool->workers, err), .lock = uf_mutex_new()};
    uf_condition_init(&pool->wake);
    if (pool->workers && (start_workers(pool, wanted) || !threads))
        return pool;
    if (pool->workers)
        uf_fail(
            err, UNFLIP_ERROR_MEMORY,
            "out of memory, or at the limit on processes, after starting %zu of %zu threads; lower `threads`",
            pool->size, wanted);
    uf_pool_free(pool);
    return NULL;
}

void uf_pool_free(uf_pool *pool) {
    if (!pool)
        return;
    uf_lock(&pool->lock);
    pool->closing = true;
    uf_unlock(&pool->lock);
    uf_wake_all(&pool->wake);
    for (size_t i = 1; i < pool->size; i++)
        uf_thread_join(pool->workers[i].thread);
    uf_condition_free(&pool->wake);
    free(pool->workers);
    free(pool);
}

void uf_pool_keep_awake(uf_pool *pool, void (*lead)(void *), void *context) {
    if (uf_pool_size(pool) == 1 || pool->awake) {
        lead(context);
        return;
    }
    uf_lock(&pool->lock);
    pool->awake = true;
    uf_unlock(&pool->lock);
    uf_wake_all(&pool->wake);
    lead(context);
    pool->awake = false;
}

bool uf_pool_avoid_core(uf_pool *pool, int core, void (*work)(void *), void *context) {
    uf_core_set usual;
    bool left = uf_leave_core(uf_this_thread(), core, &usual);
    for (size_t i = 1; i < uf_pool_size(pool); i++)
        left &= uf_leave_core(pool->workers[i].thread, core, &pool->workers[i].usual_cores);
    work(context);
    uf_return_to_cores(uf_this_thread(), &usual);
    for (size_t i = 1; i < uf_pool_size(pool); i++)
        uf_return_to_cores(pool->workers[i].thread, &pool->workers[i].usual_cores);
    return left;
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
        atomic_store_explicit(&pool->workers[i].next_task, count * i / pool->size, memory_order_relaxed);
        pool->workers[i].end_task = count * (i + 1) / pool->size;
    }
    pool->task = task, pool->context = context;
    uf_pool_keep_awake(pool, run_step, pool);
}

typedef struct {
    bool (*task)(void *, size_t, size_t, unflip_error *);
    void *context;
    size_t count, first_failed;
    atomic_size_t next;
    uf_mutex lock;
    unflip_error *err;
} fallible_tasks;

static void try_tasks(void *context, size_t unused, size_t worker) {
    (void)unused;
    fallible_tasks *tasks = context;
    unflip_error own;
    for (size_t task; (task = tasks->next++) < tasks->count;) {
        if (tasks->task(tasks->context, task, worker, &own))
            continue;
        tasks->next = tasks->count;
        uf_lock(&tasks->lock);
        if (task < tasks->first_failed && tasks->err)
            *tasks->err = own;
        tasks->first_failed = UF_MIN(tasks->first_failed, task);
        uf_unlock(&tasks->lock);
    }
}

bool uf_parallel_try(uf_pool *pool, size_t count, bool (*task)(void *, size_t, size_t, unflip_error *),
                     void *context, unflip_error *err) {
    fallible_tasks tasks = {.task = task,
                            .context = context,
                            .count = count,
                            .first_failed = count,
                            .lock = uf_mutex_new(),
                            .err = err};
    uf_parallel(pool, UF_MIN(count, uf_pool_size(pool)), try_tasks, &tasks);
    return tasks.first_failed == count;
}
