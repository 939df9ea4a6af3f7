#include "base/map.h"

#include <string.h>
#include <xxhash.h>

struct uf_map_slot {
    const char *key; /* NULL where the slot is free */
    size_t length;
    uint32_t hash;
    int32_t value;
};

static struct uf_map_slot *probe(const uf_map *map, const void *key, size_t length, uint32_t hash) {
    for (size_t i = hash;; i++) {
        struct uf_map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && slot->length == length && !memcmp(slot->key, key, length)))
            return slot;
    }
}

static bool enlarge(uf_map *map, unflip_error *err) {
    uf_map larger = *map;
    larger.capacity = map->capacity ? map->capacity * 2 : 64;
    larger.slots = UF_NEW(struct uf_map_slot, larger.capacity, err);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct uf_map_slot *slot = &map->slots[i];
        if (slot->key)
            *probe(&larger, slot->key, slot->length, slot->hash) = *slot;
    }
    free(map->slots);
    *map = larger;
    return true;
}

int32_t *uf_map_find(const uf_map *map, const void *key, size_t length) {
    if (!map->count)
        return NULL;
    struct uf_map_slot *slot = probe(map, key, length, (uint32_t)XXH3_64bits(key, length));
    return slot->key ? &slot->value : NULL;
}

int32_t *uf_map_insert(uf_map *map, const void *key, size_t length, int32_t initial, unflip_error *err) {
    if (map->count * 2 >= map->capacity && !enlarge(map, err))
        return NULL;
    uint32_t hash = (uint32_t)XXH3_64bits(key, length);
    struct uf_map_slot *slot = probe(map, key, length, hash);
    if (!slot->key) {
        const char *copy = uf_arena_text(&map->keys, key, length, err);
        if (!copy)
            return NULL;
        *slot = (struct uf_map_slot){.key = copy, .length = length, .hash = hash, .value = initial};
        map->count++;
    }
    return &slot->value;
}

void uf_map_free(uf_map *map) {
    free(map->slots);
    uf_arena_free(&map->keys);
    *map = (uf_map){0};
}
