/* Models by Hub name, in the cache that huggingface_hub keeps. */
#ifndef UF_HUB_HUB_H
#define UF_HUB_HUB_H

#include "base/error.h"

/* The folder of a model given as a folder, as "org/name" or as "org/name@revision". Downloads the files that
 * unflip reads and the cache lacks. Progress is in bytes, under each file's name. The caller frees the
 * path. */
char *uf_hub_resolve(const char *model, const unflip_progress *progress, unflip_error *err);

#endif
