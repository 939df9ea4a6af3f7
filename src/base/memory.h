/* Allocation that checks sizes for overflow and reports failure. Everything is released with free(). */
#ifndef UF_BASE_MEMORY_H
#define UF_BASE_MEMORY_H

#include <stdlib.h>

#include "base/error.h"

#define UF_COUNT(array) (sizeof(array) / sizeof *(array))
#define UF_MIN(a, b) ((a) < (b) ? (a) : (b))
#define UF_MAX(a, b) ((a) > (b) ? (a) : (b))
#define UF_CEIL_DIV(n, step) (((n) + (step)-1) / (step))
#define UF_ROUND_UP(n, step) (UF_CEIL_DIV(n, step) * (step))

/* Zeroed. A count of 0 still gives a pointer. */
void *uf_alloc(size_t count, size_t size, unflip_error *err);
#define UF_NEW(type, count, err) ((type *)uf_alloc(count, sizeof(type), err))

/* Not zeroed. Aligned to a cache line and, when large, to a huge page. */
void *uf_alloc_aligned(size_t count, size_t size, unflip_error *err);

char *uf_format(unflip_error *err, const char *format, ...) UF_PRINTF(2, 3);
char *uf_copy_text(const char *text, size_t length, unflip_error *err);

/* A growing array; all zeros is an empty one. */
#define UF_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

/* `items` is the address of the array's pointer. New room is not zeroed. */
bool uf_grow(void *items, size_t *capacity, size_t needed, size_t size, unflip_error *err);

#define UF_RESERVE(array, needed, err)                                                                       \
    ((size_t)(needed) <= (array)->capacity ||                                                                \
     uf_grow(&(array)->items, &(array)->capacity, needed, sizeof *(array)->items, err))
#define UF_PUSH(array, value, err)                                                                           \
    (UF_RESERVE(array, (array)->count + 1, err) && ((array)->items[(array)->count++] = (value), true))

/* Makes the count at least `needed`, with zeroed items. */
bool uf_zero_up_to(void *items, size_t *count, size_t needed, size_t size);
#define UF_EXTEND(array, needed, err)                                                                        \
    (UF_RESERVE(array, needed, err) &&                                                                       \
     uf_zero_up_to((array)->items, &(array)->count, needed, sizeof *(array)->items))

/* Bytes, kept NUL-terminated once anything has been appended. */
typedef UF_ARRAY(char) uf_bytes;
bool uf_append(uf_bytes *bytes, const void *more, size_t size, unflip_error *err);

/* Many small allocations that are released together; all zeros is an empty arena. */
typedef struct {
    struct uf_arena_block *newest;
} uf_arena;

void *uf_arena_alloc(uf_arena *arena, size_t size, unflip_error *err); /* aligned for any type, not zeroed */
char *uf_arena_text(uf_arena *arena, const char *text, size_t length, unflip_error *err);
void uf_arena_free(uf_arena *arena);

typedef struct {
    void *start;
    size_t size;
} uf_memory_range;

/* The memory that some object owns; all zeros is an empty list. Check `failed` once, at the end. */
typedef struct {
    UF_ARRAY(uf_memory_range) ranges;
    bool failed;
} uf_memory_list;

void uf_list_memory(uf_memory_list *list, const void *start, size_t size); /* skips NULL */
void uf_list_text(uf_memory_list *list, const char *text);
void uf_list_arena(uf_memory_list *list, const uf_arena *arena);
#define UF_LIST_ARRAY(list, array)                                                                           \
    uf_list_memory(list, (array)->items, (array)->count * sizeof *(array)->items)

#endif
