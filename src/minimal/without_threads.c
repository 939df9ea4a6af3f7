/* In place of base/os/pthreads.c. */
#include "base/locks.h"

uf_mutex uf_mutex_new(void) {
    return 0;
}

uf_rwlock uf_rwlock_new(void) {
    return 0;
}

uf_thread uf_this_thread(void) {
    return 0;
}

void uf_lock(uf_mutex *mutex) {}
void uf_unlock(uf_mutex *mutex) {}
void uf_lock_to_read(uf_rwlock *lock) {}
void uf_lock_to_write(uf_rwlock *lock) {}
void uf_rwlock_unlock(uf_rwlock *lock) {}
void uf_condition_init(uf_condition *condition) {}
void uf_condition_free(uf_condition *condition) {}
void uf_wake_all(uf_condition *condition) {}
void uf_thread_join(uf_thread thread) {}
void uf_yield(void) {}

bool uf_wait_until(uf_condition *condition, uf_mutex *mutex, double deadline) {
    return false;
}

bool uf_thread_start(uf_thread *thread, void *(*run)(void *), void *context) {
    return false;
}

bool uf_thread_start_in_background(uf_thread *thread, void *(*run)(void *), void *context) {
    return false;
}
