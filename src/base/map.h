/* A hash map from byte strings to integers. All zeros is an empty map. Threads may share one to read. */
#ifndef UF_BASE_MAP_H
#define UF_BASE_MAP_H

#include "base/memory.h"

typedef struct {
    struct uf_map_slot *slots;
    size_t count, capacity;
    uf_arena keys;
} uf_map;

/* The key's value, or NULL. The pointer lasts until the next insertion. */
int32_t *uf_map_find(const uf_map *map, const void *key, size_t length);

/* As uf_map_find, but a new key is first copied in with the value `initial`. NULL when out of memory. */
int32_t *uf_map_insert(uf_map *map, const void *key, size_t length, int32_t initial, unflip_error *err);

void uf_map_free(uf_map *map);

#endif
