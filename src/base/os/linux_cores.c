#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/system.h"

_Static_assert(sizeof(cpu_set_t) == sizeof(uf_core_set), "a uf_core_set holds a cpu_set_t");

#ifdef UF_WITHOUT_THREADS /* the only thread is the caller, which Linux numbers 0 */
#define pthread_getaffinity_np sched_getaffinity
#define pthread_setaffinity_np sched_setaffinity
#endif

int uf_thread_number(void) {
    return (int)gettid();
}

bool uf_has_arm_dot_products(void) {
#ifdef __aarch64__
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

int uf_current_core(void) {
    return sched_getcpu();
}

bool uf_leave_core(uf_thread thread, int core, uf_core_set *usual) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    pthread_getaffinity_np(thread, sizeof cores, &cores);
    memcpy(usual, &cores, sizeof cores);
    CPU_CLR(core, &cores);
    return !pthread_setaffinity_np(thread, sizeof cores, &cores); /* which refuses an empty set */
}

void uf_return_to_cores(uf_thread thread, const uf_core_set *usual) {
    cpu_set_t cores;
    memcpy(&cores, usual, sizeof cores);
    pthread_setaffinity_np(thread, sizeof cores, &cores);
}
