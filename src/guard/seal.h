/* A CRC for each chunk of some memory, to tell which parts are damaged. */
#ifndef UF_GUARD_SEAL_H
#define UF_GUARD_SEAL_H

#include "base/memory.h"
#include "base/threads.h"

enum { UF_CHUNK = 64 << 10, UF_SEAL_COPIES = 3 };

#define UF_CRC_START UINT32_MAX

/* Continues a CRC-32C over at most a chunk. */
uint32_t uf_crc(uint32_t before, const void *bytes, size_t size);

typedef struct {
    uint8_t *memory;
    size_t size, chunks;
    uint32_t *crcs;   /* [chunks][copies]; a chunk is whole if it matches any copy */
    bool *damaged;    /* suspected before an inspection, and known after it */
    uint8_t *streaks; /* 1 where this repair has found damage, and 2 where that outlasted a try to mend it */
    void **retired;   /* the memory that a chunk was moved out of, or NULL */
} uf_seal;

bool uf_seal_init(uf_seal *seal, void *memory, size_t size, unflip_error *err);
void uf_seal_free(uf_seal *seal);

/* Takes the memory as it is for the truth. */
void uf_seal_close(const uf_seal *seal, uf_pool *pool);
/* The same, given the CRC of each chunk that has the full size. */
void uf_seal_close_from(const uf_seal *seal, const uint32_t *crcs);

/* Only reads. A damaged copy of the CRC counts as damage. */
bool uf_seal_perfect(const uf_seal *seal, size_t chunk);

/* Marks the chunks of bytes [first, end) for the next inspection. */
void uf_seal_suspect(const uf_seal *seal, size_t first, size_t end);
bool uf_seal_any_damaged(const uf_seal *seal, size_t first, size_t end);

/* Looks at the chunks marked in `damaged`, or at all. Mends their CRCs, and returns how many are damaged. */
size_t uf_seal_inspect(const uf_seal *seal, bool all, uf_pool *pool);

/* A repair calls the first before each try to mend the damage, and the second after it. That one looks again
 * at just the chunks that were damaged, since a new flip elsewhere says nothing about the try. */
void uf_seal_note_damage(const uf_seal *seal);
size_t uf_seal_reinspect(const uf_seal *seal, uf_pool *pool);

/* Moves the chunks whose damage outlasted a try to other physical memory, in case their bits are stuck. */
bool uf_seal_move(const uf_seal *seal, unflip_error *err);
bool uf_seal_moved(const uf_seal *seal, const void *address);
void uf_seal_forget_moves(const uf_seal *seal);

#endif
