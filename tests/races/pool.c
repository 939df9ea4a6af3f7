/* pthreadpool is not built with ThreadSanitizer, which so cannot see that its calls order memory. These
 * wrappers say so with an atomic. */
#include <pthreadpool.h>
#include <stdatomic.h>

typedef struct {
    pthreadpool_task_1d_t task;
    void *context;
} call;

static void run_task(void *context, size_t index) {
    _Atomic(const call *) *shared = context;
    const call *c = *shared;
    c->task(c->context, index);
    atomic_exchange(shared, c);
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
void __real_pthreadpool_parallelize_1d(pthreadpool_t, pthreadpool_task_1d_t, void *, size_t, uint32_t);
void __wrap_pthreadpool_parallelize_1d(pthreadpool_t, pthreadpool_task_1d_t, void *, size_t, uint32_t);

void __wrap_pthreadpool_parallelize_1d(pthreadpool_t pool, pthreadpool_task_1d_t task, void *context,
                                       size_t count, uint32_t flags) {
    const call c = {task, context};
    _Atomic(const call *) shared;
    shared = &c;
    __real_pthreadpool_parallelize_1d(pool, run_task, &shared, count, flags);
    atomic_load(&shared);
}
// NOLINTEND(bugprone-reserved-identifier)
