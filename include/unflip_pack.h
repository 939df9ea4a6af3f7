/* A pack is one file with all that is needed to run a model protected: its graph, weights, tokenizer or image
 * settings and protection, under hashes and an error-correcting code. docs/packs.md has the format.
 *
 *     unflip_model *model = unflip_model_open("vit-tiny", &(unflip_model_options){.dtype = "int8"}, &err);
 *     unflip_pack_info info;
 *     if (model && unflip_pack(model, "vit.unflip", &info, &err))
 *         printf("%s\n", info.sha256);
 *
 * unflip_model_open and unflip_model_open_memory, in unflip.h, open it. */
#ifndef UNFLIP_PACK_H
#define UNFLIP_PACK_H

#include "unflip.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    char sha256[65];       /* of the undamaged file, in hex */
    uint64_t bytes;        /* in the file */
    uint64_t weight_bytes; /* of those */
    uint64_t damaged_bits; /* that were wrong, and could be mended */
} unflip_pack_info;

/* Writes the model, in its type and with its protection. The same model always gives the same bytes, and the
 * file appears whole or not at all. `info` may be NULL, here and below. */
UNFLIP_API bool unflip_pack(unflip_model *model, const char *path, unflip_pack_info *info, unflip_error *err);

/* Checks every byte of a stored pack, and that it opens. Damage that can be mended is no failure: see
 * `damaged_bits`. `sha256` is the one that the pack must have, or NULL. */
UNFLIP_API bool unflip_pack_verify(const char *path, const char *sha256, unflip_pack_info *info,
                                   unflip_error *err);

/* The same, and then writes the mended pack to `output`; or, if that is NULL, over the damaged one. */
UNFLIP_API bool unflip_pack_mend(const char *path, const char *output, const char *sha256,
                                 unflip_pack_info *info, unflip_error *err);

/* A file of the checkpoint that the model's pack carries along, as "chat_template.jinja". It belongs to the
 * model. *bytes is NULL if there is no such file, or no pack. */
UNFLIP_API bool unflip_pack_file(const unflip_model *model, const char *name, const void **bytes,
                                 size_t *size, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
