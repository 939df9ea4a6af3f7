/* Blocks lie end to end up to `top`, and each knows its own size and its predecessor's (Knuth's boundary
 * tags), so that free neighbours merge at once. Free blocks are listed by the power of two of their size. */
#include "minimal/arena.h"

#include <stdalign.h>
#include <string.h>

#include "base/locks.h"
#include "base/memory.h"

typedef struct block {
    size_t size_before;
    size_t size;                         /* with this header; the lowest bit is set while the block is free */
    alignas(16) struct block *next_free; /* the caller's bytes start here */
    struct block *previous_free;
} block;

enum { HEADER = offsetof(block, next_free), GRAIN = alignof(block), FREE = 1, LISTS = 64 };

struct unflip_arena {
    uf_mutex lock;
    char *first, *top, *end;
    size_t size_before_top; /* the block before `top` is never free */
    size_t used, peak;
    block *free_lists[LISTS];
};

enum { FIRST_BLOCK = UF_ROUND_UP(sizeof(unflip_arena), UF_ARENA_ALIGNMENT) };
enum { OVERHEAD = UF_ARENA_ALIGNMENT - 1 + FIRST_BLOCK }; /* at the worst alignment */

unflip_arena *unflip_arena_new(void *memory, size_t size, unflip_error *err) {
    if (!memory || size < OVERHEAD) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "an arena needs memory of at least %d bytes", OVERHEAD);
        return NULL;
    }
    unflip_arena *arena = (unflip_arena *)((char *)memory + -(uintptr_t)memory % UF_ARENA_ALIGNMENT);
    char *first = (char *)arena + FIRST_BLOCK;
    *arena = (unflip_arena){.lock = uf_mutex_new(),
                            .first = first,
                            .top = first,
                            .peak = OVERHEAD,
                            .end = first + (size - OVERHEAD)};
    return arena;
}

unflip_arena_usage unflip_arena_describe(unflip_arena *arena) {
    uf_lock(&arena->lock);
    const unflip_arena_usage usage = {.used = arena->used, .peak = arena->peak};
    uf_unlock(&arena->lock);
    return usage;
}

bool uf_arena_has(const unflip_arena *arena, const void *memory) {
    return arena && (uintptr_t)memory - (uintptr_t)arena->first < (size_t)(arena->end - arena->first);
}

static size_t size_of(const block *b) {
    return b->size & ~(size_t)FREE;
}

static block *block_at(void *place, ptrdiff_t offset) {
    return (block *)((char *)place + offset);
}

static block **list_for(unflip_arena *arena, size_t size) {
    return &arena->free_lists[LISTS - 1 - __builtin_clzll(size)];
}

static void set_size(unflip_arena *arena, block *b, size_t size) {
    b->size = size;
    block *after = block_at(b, (ptrdiff_t)size);
    *((char *)after == arena->top ? &arena->size_before_top : &after->size_before) = size;
}

static void unlist(unflip_arena *arena, block *b) {
    b->size = size_of(b);
    *(b->previous_free ? &b->previous_free->next_free : list_for(arena, b->size)) = b->next_free;
    if (b->next_free)
        b->next_free->previous_free = b->previous_free;
}

static void release(unflip_arena *arena, block *b) {
    size_t size = b->size;
    block *after = block_at(b, (ptrdiff_t)size), *before = block_at(b, -(ptrdiff_t)b->size_before);
    if (before->size & FREE) {
        unlist(arena, before);
        b = before, size += before->size;
    }
    if ((char *)after == arena->top) {
        arena->top = (char *)b;
        arena->size_before_top = b->size_before;
        return;
    }
    if (after->size & FREE) {
        unlist(arena, after);
        size += after->size;
    }
    set_size(arena, b, size);
    block **list = list_for(arena, size);
    b->size |= FREE, b->previous_free = NULL, b->next_free = *list;
    if (*list)
        (*list)->previous_free = b;
    *list = b;
}

/* Returns the second part. Both are in use. */
static block *split(unflip_arena *arena, block *b, size_t first_size) {
    block *second = block_at(b, (ptrdiff_t)first_size);
    set_size(arena, second, b->size - first_size);
    set_size(arena, b, first_size);
    return second;
}

static bool raise_top(unflip_arena *arena, size_t size) {
    arena->peak = UF_MAX(arena->peak, OVERHEAD + (size_t)(arena->top - arena->first) + size);
    if (size > (size_t)(arena->end - arena->top))
        return false;
    arena->top += size;
    return true;
}

/* Only the first blocks of a list are tried, so that the time is bounded. */
static block *find_room(unflip_arena *arena, size_t size) {
    enum { MOST_TRIES = 16 };
    for (block **list = list_for(arena, size); list < arena->free_lists + LISTS; list++) {
        block *b = *list;
        for (int tries = 0; b && tries < MOST_TRIES; b = b->next_free, tries++)
            if (size_of(b) >= size) {
                unlist(arena, b);
                return b;
            }
    }
    block *b = (block *)arena->top;
    if (!raise_top(arena, size))
        return NULL;
    b->size_before = arena->size_before_top;
    set_size(arena, b, size);
    return b;
}

static size_t block_size(size_t bytes) {
    return UF_MAX(sizeof(block), HEADER + UF_ROUND_UP(UF_MIN(bytes, SIZE_MAX / 2), GRAIN));
}

static void *take(unflip_arena *arena, size_t bytes, bool aligned) {
    const size_t size = block_size(bytes);
    block *b = find_room(arena, size + (aligned ? sizeof(block) + UF_ARENA_ALIGNMENT : 0));
    if (!b)
        return NULL;
    if (aligned) {
        block *front = b;
        b = split(arena, b, sizeof(block) + -((uintptr_t)b + sizeof(block) + HEADER) % UF_ARENA_ALIGNMENT);
        release(arena, front);
    }
    if (b->size - size >= sizeof(block))
        release(arena, split(arena, b, size));
    arena->used += b->size;
    return &b->next_free;
}

void *uf_arena_take(unflip_arena *arena, size_t size, bool aligned) {
    uf_lock(&arena->lock);
    void *memory = take(arena, size, aligned);
    uf_unlock(&arena->lock);
    return memory;
}

void uf_arena_give_back(unflip_arena *arena, void *memory) {
    block *b = block_at(memory, -HEADER);
    uf_lock(&arena->lock);
    arena->used -= b->size;
    release(arena, b);
    uf_unlock(&arena->lock);
}

/* The same block if it is large enough or is the last, and else a new one. */
static void *enlarge(unflip_arena *arena, block *b, size_t bytes) {
    const size_t size = block_size(bytes);
    if (size <= b->size)
        return &b->next_free;
    if ((char *)b + b->size != arena->top)
        return take(arena, bytes, false);
    if (!raise_top(arena, size - b->size))
        return NULL;
    arena->used += size - b->size;
    set_size(arena, b, size);
    return &b->next_free;
}

void *uf_arena_resize(unflip_arena *arena, void *memory, size_t size) {
    block *b = block_at(memory, -HEADER);
    uf_lock(&arena->lock);
    const size_t held = b->size - HEADER;
    void *larger = enlarge(arena, b, size);
    uf_unlock(&arena->lock);
    if (larger && larger != memory) {
        memcpy(larger, memory, held);
        uf_arena_give_back(arena, memory);
    }
    return larger;
}
