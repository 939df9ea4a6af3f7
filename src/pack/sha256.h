/* SHA-256 (FIPS 180-4). It is here because a board's run-time links no cryptographic library. */
#ifndef UF_PACK_SHA256_H
#define UF_PACK_SHA256_H

#include "base/memory.h"

enum { UF_SHA256_BLOCK = 64, UF_SHA256_LENGTH = 64 };

/* Of the parts end to end, in hex. Each part's size is a multiple of UF_SHA256_BLOCK, as in a pack. */
void uf_sha256(const uf_memory_range *parts, size_t count, char digits[UF_SHA256_LENGTH + 1]);

#endif
