#include "decode/cache.h"

bool uf_block_pool_reserve(uf_block_pool *pool, size_t blocks, unflip_error *err) {
    if (!UF_RESERVE(&pool->spare, blocks, err))
        return false;
    for (; pool->spare.count < blocks; pool->spare.count++)
        if (!(pool->spare.items[pool->spare.count] =
                  pool->backend->allocate(pool->backend, pool->block_size, err)))
            return false;
    return true;
}

void uf_block_pool_free(uf_block_pool *pool) {
    for (size_t i = 0; i < pool->spare.count; i++)
        pool->backend->release(pool->backend, pool->spare.items[i]);
    free(pool->spare.items);
}

static char *take_block(uf_block_pool *pool, unflip_error *err) {
    uf_lock(&pool->lock);
    char *block = pool->spare.count ? pool->spare.items[--pool->spare.count] : NULL;
    uf_unlock(&pool->lock);
    return block ? block : pool->backend->allocate(pool->backend, pool->block_size, err);
}

char *uf_cache_record(uf_cache *cache, uf_block_pool *pool, size_t size, unflip_error *err) {
    if (!cache->blocks.count || cache->block_used + size > pool->block_size) {
        char *block = UF_RESERVE(&cache->blocks, cache->blocks.count + 1, err) ? take_block(pool, err) : NULL;
        if (!block)
            return NULL;
        cache->blocks.items[cache->blocks.count++] = block;
        cache->block_used = 0;
        cache->backend = pool->backend, cache->block_size = pool->block_size;
    }
    cache->block_used += size;
    return cache->blocks.items[cache->blocks.count - 1] + cache->block_used - size;
}

bool uf_cache_extend(uf_cache *cache, uf_block_pool *pool, uf_record_list *records, size_t count, size_t size,
                     unflip_error *err) {
    while (records->count < count) {
        char *record = uf_cache_record(cache, pool, size, err);
        if (!record || !UF_PUSH(records, record, err))
            return false;
    }
    return true;
}

void uf_cache_clear(uf_cache *cache, uf_block_pool *pool) {
    if (cache->blocks.count) {
        uf_lock(&pool->lock);
        for (size_t i = 0; i < cache->blocks.count; i++)
            if (cache->block_size != pool->block_size || /* it ran on a variant of the model */
                !UF_PUSH(&pool->spare, cache->blocks.items[i], NULL))
                cache->backend->release(cache->backend, cache->blocks.items[i]);
        uf_unlock(&pool->lock);
    }
    cache->source.count = cache->prompt.count = cache->chosen.count = cache->steps.count = 0;
    cache->blocks.count = 0;
    cache->whole = false;
}

void uf_cache_free(uf_cache *cache) {
    for (size_t i = 0; i < cache->blocks.count; i++)
        cache->backend->release(cache->backend, cache->blocks.items[i]);
    void *arrays[] = {cache->source.items, cache->prompt.items, cache->nodes.items,
                      cache->chosen.items, cache->steps.items,  cache->blocks.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
}
