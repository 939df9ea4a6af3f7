/* Downloads one file into the cache. It takes a lock, resumes, and verifies the hash before renaming. */
#ifndef UF_HUB_BLOB_H
#define UF_HUB_BLOB_H

#include "hub/http.h"

typedef struct {
    const char *name, *remote;         /* for progress; the path on the Hub */
    const char *path, *partial, *lock; /* in folders that exist */
    const char *hash;                  /* git's SHA-1 of the blob, or the SHA-256 of its bytes */
    char *note;                        /* where its quick hash is kept, once `hash` was found right */
    uint64_t size;
} uf_blob;

/* Reads all of the blob at `path`, and says whether it has its hash. */
bool uf_blob_verify(const uf_blob *blob, bool *intact, unflip_error *err);

/* Does nothing if the blob is already there, and intact. */
bool uf_blob_fetch(uf_http *http, const uf_blob *blob, unflip_error *err);

/* For what only saves time, so that a cache that cannot be written is no error. */
void uf_write_cache_note(char *path, const char *text);

#endif
