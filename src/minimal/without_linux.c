/* In place of base/os/linux_*.c: one core, memory from the heap, and no worker process. */
#include <string.h>
#include <unistd.h>

#include "base/child.h"
#include "base/pages.h"
#include "base/processors.h"
#include "base/system.h"

size_t uf_usable_processors(void) {
    return 1;
}

int uf_thread_number(void) {
    return (int)getpid();
}

bool uf_has_arm_dot_products(void) {
#ifdef __ARM_FEATURE_DOTPROD /* the compiler was told so */
    return true;
#else
    return false;
#endif
}

int uf_current_core(void) {
    return -1;
}

bool uf_leave_core(uf_thread thread, int core, uf_core_set *usual) {
    return false;
}

void uf_return_to_cores(uf_thread thread, const uf_core_set *usual) {}

void uf_prefer_huge_pages(void *memory, size_t size) {}

void *uf_pages_new(size_t size, unflip_error *err) {
    return uf_pages_from_heap(size, err);
}

void uf_pages_free(void *memory, size_t size) {
    free(memory);
}

void uf_pages_clear(void *memory, size_t size) {
    memset(memory, 0, size);
}

bool uf_pages_can_retire(void) {
    return false;
}

void *uf_pages_retire(void *pages, size_t size, unflip_error *err) {
    uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "moving weights needs a build with Linux's extras");
    return NULL;
}

void uf_pages_release(void *retired, size_t size) {}

bool uf_child_start(uf_child *child, void (*run)(void *, int), void *context, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "`isolate` needs a build with Linux's extras");
}

bool uf_child_is_running(const uf_child *child) {
    return false;
}

int uf_child_stop(uf_child *child) {
    return 0;
}

uf_delivery uf_send(int socket, const void *bytes, size_t size, double deadline) {
    return UF_BROKEN;
}

uf_delivery uf_receive(int socket, uf_bytes *message, double deadline) {
    return UF_BROKEN;
}

uf_delivery uf_child_wait(const uf_child *child, double deadline) {
    return UF_BROKEN;
}
