/* The rows that a run keeps: a decoder's keys and values, and a clean run's values for faulty runs to start
 * from. Their memory comes in blocks of one size, which a pool hands out again and again. */
#ifndef UF_DECODE_CACHE_H
#define UF_DECODE_CACHE_H

#include "decode/search.h"
#include "exec/backend.h"

typedef UF_ARRAY(char *) uf_record_list;

/* Threads may share one. */
typedef struct {
    const uf_backend *backend;
    size_t block_size; /* bytes; no record is larger */
    uf_mutex lock;
    uf_record_list spare;
} uf_block_pool;

bool uf_block_pool_reserve(uf_block_pool *pool, size_t blocks, unflip_error *err);
void uf_block_pool_free(uf_block_pool *pool);

/* How far decoding has come. */
typedef struct {
    size_t fed; /* tokens */
    double loss;
    uf_search search;
} uf_decoding;

/* All zeros to start. */
typedef struct {
    uf_record_list source, prompt; /* a record for each token of the encoder, and of the decoder's prompt */
    bool whole;                    /* the encoder's records hold all that a faulty run could start from */
    uf_records whole_run;          /* those records */
    UF_ARRAY(uf_choice_node) nodes;
    uf_record_list chosen;       /* a record for each node that has been fed */
    UF_ARRAY(uf_decoding) steps; /* the state before each, where the run is kept */

    uf_record_list blocks; /* the memory that its own records lie in */
    size_t block_size, block_used;
    const uf_backend *backend; /* whose memory that is */
} uf_cache;

char *uf_cache_record(uf_cache *cache, uf_block_pool *pool, size_t size, unflip_error *err);
/* Adds new records to one of the cache's lists until it has `count`. */
bool uf_cache_extend(uf_cache *cache, uf_block_pool *pool, uf_record_list *records, size_t count, size_t size,
                     unflip_error *err);
void uf_cache_clear(uf_cache *cache, uf_block_pool *pool); /* its blocks go back to the pool */
void uf_cache_free(uf_cache *cache);

#endif
