/* Where huggingface_hub keeps its cache, and how it reads its environment variables. Uses no network. */
#ifndef UF_FORMATS_HUB_CACHE_H
#define UF_FORMATS_HUB_CACHE_H

#include "base/error.h"

enum { UF_SHA1_DIGITS = 40, UF_SHA256_DIGITS = 64 };

/* The first of two environment variables that is set and not empty, or NULL. `older` may be NULL. */
const char *uf_hub_setting(const char *name, const char *older);
bool uf_hub_flag(const char *name, const char *older); /* set to 1, on, yes or true */

/* Whether a name from outside can become part of a path or URL: ordinary characters, and no way upwards. */
bool uf_is_safe_path(const char *path);
bool uf_is_hub_name(const char *name); /* "org/name" or "name" */
bool uf_is_hex(const char *text, size_t digits);
bool uf_is_commit(const char *text);

/* The caller frees each of these paths. */
char *uf_hub_token_path(unflip_error *err);
char *uf_cached_model_folder(const char *name, unflip_error *err);
char *uf_cached_locks_folder(const char *name, unflip_error *err);

/* The commit that a revision stands for in a model's folder, or "" if the cache does not know it. */
bool uf_cached_commit(const char *folder, const char *revision, char commit[UF_SHA1_DIGITS + 1],
                      unflip_error *err);

/* The folder that holds a model's files at a revision, which is "main" if NULL. Fails with UNFLIP_ERROR_IO if
 * the name is not a Hub name or is not cached. The caller frees the path. */
char *uf_cached_snapshot(const char *name, const char *revision, unflip_error *err);

#endif
