#include "hub/model_files.h"

#include <string.h>

#include "base/file.h"
#include "formats/checkpoint.h"
#include "formats/json.h"

enum { MAX_MODULES = 64 };

static bool fail_missing(const uf_repo *repo, const char *folder, const char *what, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_IO, "the %s has no %s%s", repo->online ? "repository" : "cache", folder,
                   what);
}

static bool want(uf_repo *repo, const char *folder, const char *name, unflip_error *err) {
    bool found;
    return uf_repo_fetch(repo, folder, name, &found, err);
}

static bool need(uf_repo *repo, const char *folder, const char *name, unflip_error *err) {
    bool found;
    return uf_repo_fetch(repo, folder, name, &found, err) && (found || fail_missing(repo, folder, name, err));
}

static bool fetch_shards(uf_repo *repo, const char *folder, const char *index, unflip_error *err) {
    const char *file = uf_repo_text(repo, err, "%s%s", folder, index), *tensor, *last = "";
    json_t *map = file ? uf_load_shard_map(repo->snapshot, file, err) : NULL, *shard;
    bool ok = map;
    json_object_foreach (map, tensor, shard) {
        const char *name = json_string_value(shard);
        if (ok && strcmp(name, last) != 0)
            ok = uf_is_safe_path(name) ? need(repo, folder, name, err)
                                       : uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: unsafe name %s", file, name);
        last = name;
    }
    json_decref(map);
    return ok;
}

/* Any form that is already cached will do. */
static bool fetch_weights(uf_repo *repo, const char *folder, unflip_error *err) {
    for (size_t i = 0, forms = UF_COUNT(uf_weight_files); i < 2 * forms; i++) {
        const char *name = uf_weight_files[i % forms];
        bool found;
        if (!(i < forms ? uf_repo_has : uf_repo_fetch)(repo, folder, name, &found, err))
            return false;
        if (found)
            return !uf_has_suffix(name, ".json") || fetch_shards(repo, folder, name, err);
    }
    return fail_missing(repo, folder, "model.safetensors or pytorch_model.bin", err);
}

static bool fetch_tokenizer(uf_repo *repo, const char *folder, bool *found, unflip_error *err) {
    if (!uf_repo_fetch(repo, folder, "tokenizer.json", found, err) ||
        (!*found && !uf_repo_fetch(repo, folder, "vocab.txt", found, err)))
        return false;
    if (!*found && (!uf_repo_fetch(repo, folder, "source.spm", found, err) ||
                    (*found && !need(repo, folder, "vocab.json", err))))
        return false;
    return !*found || (want(repo, folder, "tokenizer_config.json", err) &&
                       want(repo, folder, "special_tokens_map.json", err) &&
                       want(repo, folder, "added_tokens.json", err) &&
                       want(repo, folder, "generation_config.json", err));
}

static bool fetch_transformer(uf_repo *repo, const char *folder, unflip_error *err) {
    bool sees, reads = false;
    if (!need(repo, folder, "config.json", err) ||
        !uf_repo_fetch(repo, folder, "preprocessor_config.json", &sees, err) ||
        (!sees && !fetch_tokenizer(repo, folder, &reads, err)))
        return false;
    if (!sees && !reads)
        return fail_missing(repo, folder, "tokenizer.json, vocab.txt, source.spm or preprocessor_config.json",
                            err);
    return fetch_weights(repo, folder, err);
}

/* Modules that unflip does not know are left for the loader, which refuses them by name. */
static bool fetch_module(uf_repo *repo, const json_t *module, const char **transformer, unflip_error *err) {
    const char *path = uf_json_text(module, "path", ""), *type = uf_json_text(module, "type", "");
    if (*path && !uf_is_safe_path(path))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "modules.json: \"%s\" is not a folder of the model", path);
    const char *folder = *path ? uf_repo_text(repo, err, "%s/", path) : "";
    if (!folder)
        return false;
    if (uf_has_suffix(type, ".Transformer")) {
        *transformer = folder;
        return want(repo, folder, "sentence_bert_config.json", err);
    }
    if (uf_has_suffix(type, ".Dense"))
        return need(repo, folder, "config.json", err) && fetch_weights(repo, folder, err);
    return !uf_has_suffix(type, ".Pooling") || need(repo, folder, "config.json", err);
}

static bool fetch_modules(uf_repo *repo, const char **transformer, unflip_error *err) {
    json_t *modules = uf_json_load_list(repo->snapshot, "modules.json", err);
    bool ok = modules && want(repo, "", "config_sentence_transformers.json", err);
    if (json_array_size(modules) > MAX_MODULES)
        ok = uf_fail(err, UNFLIP_ERROR_LIMIT, "modules.json: more than the limit of %d modules", MAX_MODULES);
    for (size_t i = 0; ok && i < json_array_size(modules); i++)
        ok = fetch_module(repo, json_array_get(modules, i), transformer, err);
    json_decref(modules);
    return ok;
}

/* Whether the file could change the model, if there is one. `config` is the transformer's. */
static bool matters(const char *file, const json_t *config, bool sees, bool has_tokenizer_json) {
    const char *class = json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    const bool writes = json_is_true(json_object_get(config, "is_encoder_decoder")) ||
                        (class && uf_has_suffix(class, "ForCausalLM"));
    if (uf_has_suffix(file, "modules.json"))
        return !sees && !writes && !(class && uf_has_suffix(class, "ForSequenceClassification"));
    if (uf_has_suffix(file, "generation_config.json"))
        return writes;
    if (uf_has_suffix(file, "special_tokens_map.json") || uf_has_suffix(file, "added_tokens.json"))
        return !has_tokenizer_json;                          /* which lists those tokens too */
    return !uf_has_suffix(file, "preprocessor_config.json"); /* the model has a tokenizer */
}

/* Another program may have cached only the files that it reads. Doing without ours would change the model. */
static bool check_unknown(uf_repo *repo, const char *folder, unflip_error *err) {
    const char *name = uf_repo_text(repo, err, "%sconfig.json", folder);
    bool sees, has_tokenizer_json;
    if (!name || !uf_repo_has(repo, folder, "preprocessor_config.json", &sees, err) ||
        !uf_repo_has(repo, folder, "tokenizer.json", &has_tokenizer_json, err))
        return false;
    json_t *config = uf_json_load(repo->snapshot, name, err);
    bool ok = config != NULL;
    for (size_t i = 0; ok && i < repo->unknown.count; i++)
        if (matters(repo->unknown.items[i], config, sees, has_tokenizer_json))
            ok =
                uf_fail(err, UNFLIP_ERROR_IO,
                        "%s is not in the cache, and would change the results if the model has one; run once "
                        "online, or use the files as they are by giving the folder %s",
                        repo->unknown.items[i], repo->snapshot);
    json_decref(config);
    return ok;
}

/* The main weights come last, so that a download that was cut short never passes for a whole model. */
bool uf_fetch_model_files(uf_repo *repo, unflip_error *err) {
    const char *transformer = "";
    bool has_modules;
    return uf_repo_fetch(repo, "", "modules.json", &has_modules, err) &&
           (!has_modules || fetch_modules(repo, &transformer, err)) &&
           fetch_transformer(repo, transformer, err) &&
           (repo->online || !repo->unknown.count || check_unknown(repo, transformer, err));
}
