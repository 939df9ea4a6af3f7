/* Locks and threads, over POSIX's. In a build without threads a lock does nothing, and no thread starts. */
#ifndef UF_BASE_LOCKS_H
#define UF_BASE_LOCKS_H

#include <stdbool.h>

#ifdef UF_WITHOUT_THREADS
enum { UF_MAX_THREADS = 1 };
typedef char uf_mutex, uf_rwlock, uf_condition, uf_thread;
#else
#include <pthread.h>
enum { UF_MAX_THREADS = 1024 };
typedef pthread_mutex_t uf_mutex;
typedef struct {
    pthread_mutex_t turnstile; /* which a waiting writer holds, since POSIX lets readers overtake it */
    pthread_rwlock_t shared;
} uf_rwlock;
typedef pthread_cond_t uf_condition;
typedef pthread_t uf_thread;
#endif

uf_mutex uf_mutex_new(void); /* needs no release */
void uf_lock(uf_mutex *mutex);
void uf_unlock(uf_mutex *mutex);

/* A waiting writer goes before later readers, so that busy readers cannot keep it out for ever. A thread
 * must therefore not lock twice, even to read. */
uf_rwlock uf_rwlock_new(void); /* needs no release */
void uf_lock_to_read(uf_rwlock *lock);
void uf_lock_to_write(uf_rwlock *lock);
void uf_rwlock_unlock(uf_rwlock *lock);

void uf_condition_init(uf_condition *condition);
void uf_condition_free(uf_condition *condition);
void uf_wake_all(uf_condition *condition);
/* May return early. False once `deadline`, on the clock of uf_seconds, has passed; it may be infinite. */
bool uf_wait_until(uf_condition *condition, uf_mutex *mutex, double deadline);

bool uf_thread_start(uf_thread *thread, void *(*run)(void *context), void *context);
/* With all signals blocked, so that the program's handlers run on its own threads. */
bool uf_thread_start_in_background(uf_thread *thread, void *(*run)(void *context), void *context);
void uf_thread_join(uf_thread thread);
uf_thread uf_this_thread(void);
void uf_yield(void);

#endif
