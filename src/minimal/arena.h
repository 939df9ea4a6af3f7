/* A heap inside the caller's memory. The same calls always give the same offsets, whatever its size. */
#ifndef UF_MINIMAL_ARENA_H
#define UF_MINIMAL_ARENA_H

#include "base/error.h"
#include "unflip_board.h"

enum { UF_ARENA_ALIGNMENT = 64 };

/* Not zeroed. Aligned for any type, and to UF_ARENA_ALIGNMENT if `aligned`. NULL if there is no room. */
void *uf_arena_take(unflip_arena *arena, size_t size, bool aligned);
void *uf_arena_resize(unflip_arena *arena, void *memory, size_t size); /* as realloc, of memory that it has */
void uf_arena_give_back(unflip_arena *arena, void *memory);

bool uf_arena_has(const unflip_arena *arena, const void *memory); /* false if either is NULL */

#endif
