#include <math.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "base/locks.h"

uf_mutex uf_mutex_new(void) {
    return (uf_mutex)PTHREAD_MUTEX_INITIALIZER;
}

void uf_lock(uf_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void uf_unlock(uf_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

uf_rwlock uf_rwlock_new(void) {
    return (uf_rwlock){PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER};
}

void uf_lock_to_read(uf_rwlock *lock) {
    uf_lock(&lock->turnstile);
    pthread_rwlock_rdlock(&lock->shared);
    uf_unlock(&lock->turnstile);
}

void uf_lock_to_write(uf_rwlock *lock) {
    uf_lock(&lock->turnstile);
    pthread_rwlock_wrlock(&lock->shared);
    uf_unlock(&lock->turnstile);
}

void uf_rwlock_unlock(uf_rwlock *lock) {
    pthread_rwlock_unlock(&lock->shared);
}

void uf_condition_init(uf_condition *condition) {
    pthread_condattr_t clock;
    pthread_condattr_init(&clock);
    pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &clock);
    pthread_condattr_destroy(&clock);
}

void uf_condition_free(uf_condition *condition) {
    pthread_cond_destroy(condition);
}

void uf_wake_all(uf_condition *condition) {
    pthread_cond_broadcast(condition);
}

bool uf_wait_until(uf_condition *condition, uf_mutex *mutex, double deadline) {
    if (isinf(deadline))
        return !pthread_cond_wait(condition, mutex);
    const time_t seconds = (time_t)deadline;
    const struct timespec until = {.tv_sec = seconds, .tv_nsec = (long)((deadline - (double)seconds) * 1e9)};
    return !pthread_cond_timedwait(condition, mutex, &until);
}

/* musl's usual stack, of 128 KiB, is too small. */
bool uf_thread_start(uf_thread *thread, void *(*run)(void *), void *context) {
    enum { LEAST_STACK = 1 << 20 };
    pthread_attr_t attributes;
    size_t stack;
    if (pthread_attr_init(&attributes))
        return false;
    if (!pthread_attr_getstacksize(&attributes, &stack) && stack < LEAST_STACK)
        pthread_attr_setstacksize(&attributes, LEAST_STACK);
    const bool started = !pthread_create(thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return started;
}

bool uf_thread_start_in_background(uf_thread *thread, void *(*run)(void *), void *context) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = uf_thread_start(thread, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void uf_thread_join(uf_thread thread) {
    pthread_join(thread, NULL);
}

uf_thread uf_this_thread(void) {
    return pthread_self();
}

void uf_yield(void) {
    sched_yield();
}
