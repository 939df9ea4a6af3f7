/* A CRC for each chunk of some memory, to tell which parts are damaged. */
#ifndef UF_GUARD_SEAL_H
#define UF_GUARD_SEAL_H

#include "base/memory.h"
#include "base/threads.h"

enum { UF_CHUNK = 64 << 10, UF_SEAL_COPIES = 3 };

typedef struct {
    uint8_t *memory; /* from uf_pages_new */
    size_t size, chunks;
    uint32_t *crcs;   /* [chunks][copies]; a chunk is whole if it matches any copy */
    bool *damaged;    /* as last looked at */
    uint8_t *streaks; /* how many inspections of everything in a row have found it damaged */
    void **retired;   /* the memory that a chunk was moved out of, or NULL */
} uf_seal;

bool uf_seal_init(uf_seal *seal, void *memory, size_t size, unflip_error *err);
void uf_seal_free(uf_seal *seal);

/* Takes the memory as it is for the truth. */
void uf_seal_close(const uf_seal *seal, uf_pool *pool);

/* Only reads. A damaged copy of the CRC counts as damage. */
bool uf_seal_perfect(const uf_seal *seal, size_t chunk);

/* Looks again at the chunks marked in `damaged`, or at all; mends their CRCs; returns how many are damaged.
 */
size_t uf_seal_inspect(const uf_seal *seal, bool all, uf_pool *pool);

/* Moves the chunks that are damaged again to other physical memory, in case their bits are stuck. */
bool uf_seal_move(const uf_seal *seal, unflip_error *err);
bool uf_seal_moved(const uf_seal *seal, const void *address);
void uf_seal_forget_moves(const uf_seal *seal);

#endif
