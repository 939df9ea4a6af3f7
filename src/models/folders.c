#include "models/folders.h"

#include <string.h>

#include "base/file.h"
#include "formats/checkpoint.h"
#include "formats/hub_cache.h"
#include "text/tokenizer.h"

const char *uf_module_class(const json_t *module) {
    static const char PACKAGE[] = "sentence_transformers.";
    const char *type = uf_json_text(module, "type", "");
    return strncmp(type, PACKAGE, strlen(PACKAGE)) ? "" : strrchr(type, '.') + 1;
}

bool uf_has_module(const json_t *modules, const char *class) {
    for (size_t i = 0; i < json_array_size(modules); i++)
        if (!strcmp(uf_module_class(json_array_get(modules, i)), class))
            return true;
    return false;
}

static bool read_modules(uf_model_folders *f, unflip_error *err) {
    if (!(f->modules = uf_json_load_list(f->root, "modules.json", err)))
        return false;
    for (size_t i = 0; i < json_array_size(f->modules); i++) {
        const char *path = uf_json_text(json_array_get(f->modules, i), "path", "");
        if (*path == '/' || strstr(path, ".."))
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "%s/modules.json: \"path\": \"%s\" is not a folder of the model", f->root, path);
    }
    const json_t *first = json_array_get(f->modules, 0);
    const char *path = strcmp(uf_module_class(first), "Transformer") ? "" : uf_json_text(first, "path", "");
    return (f->transformer = uf_format(err, "%s%s%s", f->root, *path ? "/" : "", path)) != NULL;
}

static bool read_adapter(uf_model_folders *f, unflip_error *err) {
    if (!uf_folder_lists(f->transformer, "adapter_config.json") &&
        !uf_find_weights(f->transformer, uf_adapter_files))
        return true;
    return (f->adapter = uf_json_load(f->transformer, "adapter_config.json", err)) != NULL;
}

/* Sets *name to the base model's if the folder needs one, else to NULL. */
static bool name_base(uf_model_folders *f, const char *root, const char **name, unflip_error *err) {
    *f = (uf_model_folders){.root = root};
    *name = NULL;
    if (!read_modules(f, err) || !read_adapter(f, err))
        return false;
    if (!f->adapter ||
        (uf_folder_lists(f->transformer, "config.json") && uf_find_weights(f->transformer, uf_weight_files)))
        return true;
    *name = uf_json_text(f->adapter, "base_model_name_or_path", "");
    return **name ||
           uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s/adapter_config.json: \"base_model_name_or_path\" is missing, and the folder holds "
                   "only the adapter",
                   f->transformer);
}

bool uf_folders_open(uf_model_folders *f, const char *root, unflip_error *err) {
    const char *name;
    if (!name_base(f, root, &name, err))
        return false;
    if (!name)
        return true;
    f->base = uf_is_folder(name)
                  ? uf_format(err, "%s", name)
                  : uf_cached_snapshot(name, uf_json_text(f->adapter, "revision", "main"), err);
    if (!f->base)
        return uf_fail_at(err, "%s/adapter_config.json: the base model %s", f->transformer, name);
    return !uf_folder_lists(f->base, "adapter_config.json") ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                   "%s/adapter_config.json: the base model %s has an adapter of its own", f->transformer,
                   name);
}

bool uf_base_to_fetch(const char *root, char **name, unflip_error *err) {
    uf_model_folders f;
    const char *base;
    bool ok = name_base(&f, root, &base, err);
    const char *revision = uf_json_text(f.adapter, "revision", NULL);
    *name = NULL;
    if (ok && base && !uf_is_folder(base))
        ok = (*name = uf_format(err, "%s%s%s", base, revision ? "@" : "", revision ? revision : "")) != NULL;
    uf_folders_close(&f);
    return ok;
}

void uf_folders_close(uf_model_folders *f) {
    free(f->transformer);
    free(f->base);
    json_decref(f->modules);
    json_decref(f->adapter);
}

const char *uf_folder_of(const uf_model_folders *f, const char *file) {
    return !f->base || uf_folder_lists(f->transformer, file) ? f->transformer : f->base;
}

const char *uf_folder_of_weights(const uf_model_folders *f) {
    return !f->base || uf_find_weights(f->transformer, uf_weight_files) ? f->transformer : f->base;
}

const char *uf_folder_of_tokenizer(const uf_model_folders *f) {
    return !f->base || uf_has_tokenizer(f->transformer) ? f->transformer : f->base;
}
