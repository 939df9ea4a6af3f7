#include "guard/seal.h"

#include <isa-l/crc.h>
#include <string.h>

#include "base/pages.h"

static size_t chunk_size(const uf_seal *seal, size_t chunk) {
    return UF_MIN(UF_CHUNK, seal->size - chunk * UF_CHUNK);
}

uint32_t uf_crc(uint32_t before, const void *bytes, size_t size) {
    return crc32_iscsi((uint8_t *)bytes, (int)size, before);
}

static uint32_t crc_of(const uf_seal *seal, size_t chunk) {
    return uf_crc(UF_CRC_START, seal->memory + chunk * UF_CHUNK, chunk_size(seal, chunk));
}

static int copies_matching(const uf_seal *seal, size_t chunk, uint32_t crc) {
    int count = 0;
    for (int i = 0; i < UF_SEAL_COPIES; i++)
        count += seal->crcs[chunk * UF_SEAL_COPIES + i] == crc;
    return count;
}

static void write_copies(const uf_seal *seal, size_t chunk, uint32_t crc) {
    for (int i = 0; i < UF_SEAL_COPIES; i++)
        seal->crcs[chunk * UF_SEAL_COPIES + i] = crc;
}

bool uf_seal_init(uf_seal *seal, void *memory, size_t size, unflip_error *err) {
    *seal = (uf_seal){.memory = memory, .size = size, .chunks = UF_CEIL_DIV(size, UF_CHUNK)};
    return (seal->crcs = UF_NEW(uint32_t, seal->chunks * UF_SEAL_COPIES, err)) &&
           (seal->damaged = UF_NEW(bool, seal->chunks, err)) &&
           (seal->streaks = UF_NEW(uint8_t, seal->chunks, err)) &&
           (seal->retired = UF_NEW(void *, seal->chunks, err));
}

void uf_seal_free(uf_seal *seal) {
    uf_seal_forget_moves(seal);
    free(seal->crcs);
    free(seal->damaged);
    free(seal->streaks);
    free(seal->retired);
}

static void close_chunk(void *context, size_t chunk, size_t worker) {
    (void)worker;
    write_copies(context, chunk, crc_of(context, chunk));
}

void uf_seal_close(const uf_seal *seal, uf_pool *pool) {
    uf_parallel(pool, seal->chunks, close_chunk, (void *)seal);
    memset(seal->damaged, false, seal->chunks);
}

void uf_seal_close_from(const uf_seal *seal, const uint32_t *crcs) {
    for (size_t chunk = 0; chunk < seal->chunks; chunk++)
        write_copies(seal, chunk, chunk_size(seal, chunk) == UF_CHUNK ? crcs[chunk] : crc_of(seal, chunk));
    memset(seal->damaged, false, seal->chunks);
}

bool uf_seal_perfect(const uf_seal *seal, size_t chunk) {
    return copies_matching(seal, chunk, crc_of(seal, chunk)) == UF_SEAL_COPIES;
}

void uf_seal_suspect(const uf_seal *seal, size_t first, size_t end) {
    end = UF_MIN(end, seal->size);
    if (first < end)
        memset(seal->damaged + first / UF_CHUNK, true, UF_CEIL_DIV(end, UF_CHUNK) - first / UF_CHUNK);
}

bool uf_seal_any_damaged(const uf_seal *seal, size_t first, size_t end) {
    return first < end &&
           memchr(seal->damaged + first / UF_CHUNK, true, UF_CEIL_DIV(end, UF_CHUNK) - first / UF_CHUNK);
}

static void inspect_chunk(void *context, size_t chunk, size_t worker) {
    (void)worker;
    const uf_seal *seal = context;
    if (!seal->damaged[chunk])
        return;
    const uint32_t crc = crc_of(seal, chunk);
    const int copies = copies_matching(seal, chunk, crc);
    seal->damaged[chunk] = !copies;
    if (copies && copies < UF_SEAL_COPIES)
        write_copies(seal, chunk, crc);
}

size_t uf_seal_inspect(const uf_seal *seal, bool all, uf_pool *pool) {
    if (all)
        uf_seal_suspect(seal, 0, seal->size);
    if (!uf_seal_any_damaged(seal, 0, seal->size))
        return 0;
    uf_parallel(pool, seal->chunks, inspect_chunk, (void *)seal);
    size_t count = 0;
    for (size_t i = 0; i < seal->chunks; i++)
        count += seal->damaged[i];
    return count;
}

void uf_seal_note_damage(const uf_seal *seal) {
    for (size_t i = 0; i < seal->chunks; i++)
        seal->streaks[i] = UF_MAX(seal->streaks[i], seal->damaged[i]);
}

size_t uf_seal_reinspect(const uf_seal *seal, uf_pool *pool) {
    for (size_t i = 0; i < seal->chunks; i++)
        seal->damaged[i] = seal->streaks[i] > 0;
    const size_t count = uf_seal_inspect(seal, false, pool);
    for (size_t i = 0; i < seal->chunks; i++)
        seal->streaks[i] = seal->damaged[i] ? 2 : 0;
    return count;
}

bool uf_seal_move(const uf_seal *seal, unflip_error *err) {
    /* Weights that lie in a caller's pack do not begin a page, and stay where they are. */
    const bool movable = uf_pages_can_retire() && (uintptr_t)seal->memory % UF_CHUNK == 0;
    for (size_t i = 0; movable && i < seal->chunks; i++) {
        if (seal->streaks[i] < 2)
            continue;
        void *old = uf_pages_retire(seal->memory + i * UF_CHUNK, chunk_size(seal, i), err);
        if (!old)
            return false;
        uf_pages_release(seal->retired[i], chunk_size(seal, i)); /* one a chunk, so that memory is bounded */
        seal->retired[i] = old;
    }
    return true;
}

bool uf_seal_moved(const uf_seal *seal, const void *address) {
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)seal->memory;
    return offset < seal->size && seal->retired[offset / UF_CHUNK];
}

void uf_seal_forget_moves(const uf_seal *seal) {
    for (size_t i = 0; seal->retired && i < seal->chunks; i++) {
        uf_pages_release(seal->retired[i], chunk_size(seal, i));
        seal->retired[i] = NULL;
    }
}
