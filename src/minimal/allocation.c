/* Sends allocations to the program's arena, if it has one. cmake/minimal.cmake links the library's calls of
 * each function here to its wrapper, and those of the tokenizers' libraries too; the program's own calls stay
 * as they are. So no allocation can pass the arena by, and no other file knows about it. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "base/pages.h"
#include "minimal/arena.h"

#pragma weak unflip_program_arena

// NOLINTBEGIN(bugprone-reserved-identifier)
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(malloc);
WRAPPED(calloc);
WRAPPED(realloc);
WRAPPED(reallocarray);
WRAPPED(posix_memalign);
WRAPPED(free);
WRAPPED(uf_pages_new);
WRAPPED(uf_pages_free);
WRAPPED(uf_pages_clear);
WRAPPED(uf_pages_can_retire);

static unflip_arena *arena(void) {
    return &unflip_program_arena ? unflip_program_arena : NULL;
}

static void *noting_failure(void *memory) {
    if (!memory)
        errno = ENOMEM;
    return memory;
}

/* On overflow, a size that nothing can give. */
static size_t product(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

void *__wrap_malloc(size_t size) {
    return arena() ? noting_failure(uf_arena_take(arena(), size, false)) : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    if (!arena())
        return __real_calloc(count, size);
    void *memory = __wrap_malloc(product(count, size));
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size) {
    if (uf_arena_has(arena(), memory))
        return noting_failure(uf_arena_resize(arena(), memory, size));
    return memory ? __real_realloc(memory, size) : __wrap_malloc(size);
}

void *__wrap_reallocarray(void *memory, size_t count, size_t size) {
    return __wrap_realloc(memory, product(count, size));
}

/* More than a cache line is asked for only in the hope of huge pages. */
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
    if (!arena())
        return __real_posix_memalign(memory, alignment, size);
    return (*memory = uf_arena_take(arena(), size, true)) ? 0 : ENOMEM;
}

void __wrap_free(void *memory) {
    if (uf_arena_has(arena(), memory))
        uf_arena_give_back(arena(), memory);
    else
        __real_free(memory);
}

void *__wrap_uf_pages_new(size_t size, unflip_error *err) {
    return arena() ? uf_pages_from_heap(size, err) : __real_uf_pages_new(size, err);
}

void __wrap_uf_pages_free(void *memory, size_t size) {
    if (uf_arena_has(arena(), memory))
        uf_arena_give_back(arena(), memory);
    else
        __real_uf_pages_free(memory, size);
}

void __wrap_uf_pages_clear(void *memory, size_t size) {
    if (uf_arena_has(arena(), memory))
        memset(memory, 0, size);
    else
        __real_uf_pages_clear(memory, size);
}

bool __wrap_uf_pages_can_retire(void) {
    return !arena() && __real_uf_pages_can_retire();
}
// NOLINTEND(bugprone-reserved-identifier)
