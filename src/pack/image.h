/* A pack's bytes, and the CRCs and the code that protect them. docs/packs.md has the format.
 *
 *     header, CRCs | weights, description, trailer | CRCs, parity, CRCs
 *         front                  body                       back
 *
 * The code covers the body. All the rest follows from the body, and where the body lies follows from the
 * file's size, so no part is needed to find or mend another. */
#ifndef UF_PACK_IMAGE_H
#define UF_PACK_IMAGE_H

#include "guard/code.h"
#include "pack/sha256.h"
#include "pack/source.h"

enum { UF_PACK_VERSION = 1, UF_PACK_ALIGNMENT = 64 };
enum { UF_PACK_FRONT, UF_PACK_BODY, UF_PACK_BACK, UF_PACK_PARTS };

/* All zeros to start. */
typedef struct {
    uf_memory_range parts[UF_PACK_PARTS];
    bool lent;      /* the parts lie in a caller's memory */
    uint32_t *crcs; /* of the body's chunks, and then of the parity's */
    size_t weights_size, description_size;
    uint64_t digest; /* tells it from other packs, but is no defence against a forger */
    bool was_damaged;
} uf_pack_image;

/* Whether the file is named or begins like a pack, or has a pack's trailer. */
bool uf_is_pack(const char *path);

/* Reads and verifies all of it, and mends what is damaged. Free the image even if this fails. */
bool uf_pack_image_load(uf_pack_image *image, const uf_pack_source *source, uf_pool *pool, unflip_error *err);

/* Room for a new one. The caller fills in the weights and the description, and then seals it. */
bool uf_pack_image_new(uf_pack_image *image, size_t weights_size, size_t description_size, unflip_error *err);
bool uf_pack_image_seal(uf_pack_image *image, uf_pool *pool, unflip_error *err);

uf_stored_code uf_pack_image_code(const uf_pack_image *image);

/* Frees the front and the back, and so the code. */
void uf_pack_image_trim(uf_pack_image *image);
void uf_pack_image_free(uf_pack_image *image);

/* `pinned` is a SHA-256 in hex, or NULL. */
bool uf_pack_image_check_pin(const uf_pack_image *image, const char *pinned, unflip_error *err);

static inline uint8_t *uf_pack_weights(const uf_pack_image *image) {
    return image->parts[UF_PACK_BODY].start;
}

static inline uint8_t *uf_pack_description(const uf_pack_image *image) {
    return uf_pack_weights(image) + image->weights_size;
}

#endif
