#include "base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/pages.h"

enum { CACHE_LINE = 64, ARENA_BLOCK = 64 << 10 };

static void *checked(void *memory, unflip_error *err) {
    if (!memory)
        uf_fail_memory(err);
    return memory;
}

void *uf_alloc(size_t count, size_t size, unflip_error *err) {
    return checked(calloc(count ? count : 1, size ? size : 1), err);
}

void *uf_alloc_aligned(size_t count, size_t size, unflip_error *err) {
    size_t bytes;
    void *memory = NULL;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        posix_memalign(&memory, bytes >= UF_HUGE_PAGE ? UF_HUGE_PAGE : CACHE_LINE, bytes ? bytes : 1))
        return checked(NULL, err);
    if (bytes >= UF_HUGE_PAGE)
        uf_prefer_huge_pages(memory, bytes);
    return memory;
}

void *uf_pages_from_heap(size_t size, unflip_error *err) {
    size = UF_MIN(size, SIZE_MAX / 2) + UF_PAGES_SLACK;
    void *memory = uf_alloc_aligned(size, 1, err);
    return memory ? memset(memory, 0, size) : NULL;
}

char *uf_format(unflip_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = checked(length < 0 ? NULL : malloc((size_t)length + 1), err);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

static char *fill_text(char *copy, const char *text, size_t length) {
    if (copy) {
        if (length)
            memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

char *uf_copy_text(const char *text, size_t length, unflip_error *err) {
    return fill_text(checked(malloc(length + 1), err), text, length);
}

bool uf_grow(void *items, size_t *capacity, size_t needed, size_t size, unflip_error *err) {
    size_t room = UF_MAX(needed, *capacity + *capacity / 2 + 8);
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = reallocarray(memory, room, size);
    if (!memory)
        return uf_fail_memory(err);
    memcpy(items, &memory, sizeof memory);
    *capacity = room;
    return true;
}

bool uf_zero_up_to(void *items, size_t *count, size_t needed, size_t size) {
    if (needed > *count) {
        memset((char *)items + *count * size, 0, (needed - *count) * size);
        *count = needed;
    }
    return true;
}

bool uf_append(uf_bytes *bytes, const void *more, size_t size, unflip_error *err) {
    if (!UF_RESERVE(bytes, bytes->count + size + 1, err))
        return false;
    fill_text(bytes->items + bytes->count, more, size);
    bytes->count += size;
    return true;
}

struct uf_arena_block {
    struct uf_arena_block *older;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

static void *take(uf_arena *arena, size_t size, size_t alignment, unflip_error *err) {
    struct uf_arena_block *block = arena->newest;
    size_t start = block ? UF_ROUND_UP(block->used, alignment) : 0;
    if (!block || start > block->size || size > block->size - start) {
        size_t room = UF_MAX(size, (size_t)ARENA_BLOCK);
        block = checked(room > SIZE_MAX / 2 ? NULL : malloc(sizeof *block + room), err);
        if (!block)
            return NULL;
        *block = (struct uf_arena_block){.older = arena->newest, .size = room};
        arena->newest = block;
        start = 0;
    }
    block->used = start + size;
    return block->bytes + start;
}

void *uf_arena_alloc(uf_arena *arena, size_t size, unflip_error *err) {
    return take(arena, size, alignof(max_align_t), err);
}

char *uf_arena_text(uf_arena *arena, const char *text, size_t length, unflip_error *err) {
    return fill_text(take(arena, length + 1, 1, err), text, length);
}

void uf_arena_free(uf_arena *arena) {
    while (arena->newest) {
        struct uf_arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
}

void uf_list_memory(uf_memory_list *list, const void *start, size_t size) {
    const uf_memory_range range = {(void *)start, size};
    if (start && size)
        list->failed |= !UF_PUSH(&list->ranges, range, NULL);
}

void uf_list_text(uf_memory_list *list, const char *text) {
    uf_list_memory(list, text, text ? strlen(text) + 1 : 0);
}

void uf_list_arena(uf_memory_list *list, const uf_arena *arena) {
    for (const struct uf_arena_block *block = arena->newest; block; block = block->older)
        uf_list_memory(list, block, sizeof *block + block->used);
}
