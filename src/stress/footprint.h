/* The memory that an inference uses, found by watching one from outside. Nothing here knows what the memory
 * is for. */
#ifndef UF_STRESS_FOOTPRINT_H
#define UF_STRESS_FOOTPRINT_H

#include "base/memory.h"

typedef struct {
    char *start;
    uintptr_t first_user; /* the instruction that first touched it */
    bool changed;
} uf_touched_page;

/* All zeros to start. A word has 4 bytes, and its number counts through the pages. */
typedef struct {
    size_t page_size;
    UF_ARRAY(uf_touched_page) pages;
    UF_ARRAY(uint32_t) snapshot;
    UF_ARRAY(size_t) changed_words; /* in order */
} uf_footprint_map;

typedef struct {
    const void *start;
    size_t size;
} uf_memory_span;

/* Finds the pages of the heap that `run` reads or writes, in a forked copy of this process. This process must
 * have one thread. The stack and `left_out` are not watched. */
bool uf_trace_pages(uf_footprint_map *map, void (*run)(void *context), void *context, uf_memory_span left_out,
                    unflip_error *err);

/* Around a change, these find which of the pages' words it changed. */
bool uf_snapshot_pages(uf_footprint_map *map, unflip_error *err);
void uf_find_changed_words(uf_footprint_map *map);

size_t uf_unchanged_word_count(const uf_footprint_map *map);
size_t uf_unchanged_word(const uf_footprint_map *map, size_t rank); /* the number of the rank-th of them */

const uf_touched_page *uf_page_of_word(const uf_footprint_map *map, size_t word);
uint32_t *uf_word_address(const uf_footprint_map *map, size_t word);

/* Takes now the page faults that a fork leaves for the first write to each changed page, so that they neither
 * stretch an inference nor attract its timer. */
void uf_unshare_changed_pages(const uf_footprint_map *map);

/* Zeroed memory that forked processes share, and that is no part of any heap. Release it with munmap. */
void *uf_shared_memory(size_t size, unflip_error *err);

#endif
