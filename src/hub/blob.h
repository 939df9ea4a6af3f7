/* Downloads one file into the cache. It takes a lock, resumes, and verifies the hash before renaming. */
#ifndef UF_HUB_BLOB_H
#define UF_HUB_BLOB_H

#include "hub/http.h"

typedef struct {
    const char *name, *remote;         /* for progress; the path on the Hub */
    const char *path, *partial, *lock; /* in folders that exist */
    const char *hash;                  /* git's SHA-1 of the blob, or the SHA-256 of its bytes */
    uint64_t size;
} uf_blob;

/* Does nothing if the blob is already there. */
bool uf_blob_fetch(uf_http *http, const uf_blob *blob, unflip_error *err);

#endif
