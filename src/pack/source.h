/* Where a pack is kept: in a file, or in memory. */
#ifndef UF_PACK_SOURCE_H
#define UF_PACK_SOURCE_H

#include "base/memory.h"

typedef struct {
    size_t size;
    const uint8_t *bytes; /* NULL for a file */
    bool in_place;        /* the bytes are used, and mended, where they lie */
    char *path;           /* NULL for memory */
    int descriptor;
} uf_pack_source;

/* Close it even if this fails. */
bool uf_pack_source_open(uf_pack_source *source, const char *path, unflip_error *err);
void uf_pack_source_close(uf_pack_source *source);

/* Threads may read together. Allocates nothing. */
bool uf_pack_source_read(const uf_pack_source *source, size_t offset, size_t size, void *to,
                         unflip_error *err);

static inline const char *uf_pack_source_name(const uf_pack_source *source) {
    return source->path ? source->path : "the pack in memory";
}

#endif
