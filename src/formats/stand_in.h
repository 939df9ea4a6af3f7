/* What a failed download tends to leave in place of a file. */
#ifndef UF_FORMATS_STAND_IN_H
#define UF_FORMATS_STAND_IN_H

#include "base/error.h"

#define UF_LFS_START "version https://git-lfs.github.com/spec/"
#define UF_LFS_ADVICE "a Git LFS pointer, not the file itself; run `git lfs pull`"

/* Fails on no bytes, a Git LFS pointer or a web page. The first 64 bytes are enough. */
bool uf_refuse_stand_in(const void *bytes, size_t size, unflip_error *err);

#endif
