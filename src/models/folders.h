/* Where the parts of a checkpoint lie. sentence-transformers may keep the transformer in a folder of its own,
 * and an adapter's folder takes the files that it lacks from its base model's. */
#ifndef UF_MODELS_FOLDERS_H
#define UF_MODELS_FOLDERS_H

#include "formats/json.h"

typedef struct {
    const char *root;  /* the folder that the user named */
    char *transformer; /* the root, or the Transformer module's folder in it */
    char *base;        /* NULL unless an adapter comes without its model */
    json_t *modules;   /* modules.json; empty if there is none */
    json_t *adapter;   /* adapter_config.json, or NULL */
} uf_model_folders;

/* Close the folders even if this fails. */
bool uf_folders_open(uf_model_folders *folders, const char *root, unflip_error *err);
void uf_folders_close(uf_model_folders *folders);

/* The folder from which to read one of the transformer's files. */
const char *uf_folder_of(const uf_model_folders *folders, const char *file);
const char *uf_folder_of_weights(const uf_model_folders *folders);
const char *uf_folder_of_tokenizer(const uf_model_folders *folders);

/* The class of an entry of modules.json, as "Pooling"; "" if it is not one of sentence-transformers' own. */
const char *uf_module_class(const json_t *module);
bool uf_has_module(const json_t *modules, const char *class);

/* If the checkpoint is an adapter whose base is not a folder, sets *name to "org/name[@revision]", which the
 * caller frees; else to NULL. */
bool uf_base_to_fetch(const char *root, char **name, unflip_error *err);

#endif
