/* A pack as the last resort of a repair. */
#include <string.h>

#include "pack/pack.h"

static bool stored_crc(const uf_pack *pack, size_t first, size_t size, uint32_t *crc) {
    uint8_t piece[4096];
    *crc = UF_CRC_START;
    for (size_t at = 0; at < size; at += sizeof piece) {
        const size_t count = UF_MIN(sizeof piece, size - at);
        if (!uf_pack_source_read(&pack->source, pack->weights_offset + first + at, count, piece, NULL))
            return false;
        *crc = uf_crc(*crc, piece, count);
    }
    return true;
}

/* The stored chunk is verified first, so that damaged weights are not given up for wrong ones. */
static bool restore_chunk(const uf_pack *pack, uint8_t *weights, size_t first) {
    const size_t size = UF_MIN(UF_CHUNK, pack->image.weights_size - first);
    const uint32_t right = size == UF_CHUNK ? pack->image.crcs[first / UF_CHUNK] : pack->last_crc;
    uint32_t stored;
    return uf_crc(UF_CRC_START, weights + first, size) == right ||
           (stored_crc(pack, first, size, &stored) && stored == right &&
            uf_pack_source_read(&pack->source, pack->weights_offset + first, size, weights + first, NULL) &&
            uf_crc(UF_CRC_START, weights + first, size) == right);
}

static bool restore_from_mended_copy(const uf_pack *pack, uint8_t *weights, unflip_error *err) {
    uf_pack_image again = {0};
    unflip_error why;
    const bool ok = uf_pack_image_load(&again, &pack->source, NULL, &why) &&
                    ((again.digest == pack->image.digest && again.weights_size == pack->image.weights_size) ||
                     uf_fail(&why, UNFLIP_ERROR_FAULT, "it has changed since it was opened"));
    if (ok && uf_pack_weights(&again) != weights)
        memcpy(weights, uf_pack_weights(&again), again.weights_size);
    uf_pack_image_free(&again);
    return ok ||
           uf_fail(err, UNFLIP_ERROR_FAULT, "the weights are damaged, and cannot be read again from %s: %s",
                   uf_pack_source_name(&pack->source), why.message);
}

bool uf_pack_restore_weights(const uf_pack *pack, float *weights, unflip_error *err) {
    for (size_t first = 0; first < pack->image.weights_size; first += UF_CHUNK)
        if (!restore_chunk(pack, (uint8_t *)weights, first))
            return restore_from_mended_copy(pack, (uint8_t *)weights, err);
    return true;
}
