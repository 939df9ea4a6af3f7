#include "hub/model_files.h"

#include <string.h>

#include "base/file.h"
#include "models/blocks.h"

enum { MAX_MODULES = 64 };

static bool fail_missing(uf_repo *repo, const char *folder, const char *what, unflip_error *err) {
    repo->lacks_needed_file = true;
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
static bool fetch_weights(uf_repo *repo, const char *folder, const char *const *forms, bool *found,
                          unflip_error *err) {
    for (int download = 0; download < 2; download++)
        for (const char *const *name = forms; *name; name++) {
            if (!(download ? uf_repo_fetch : uf_repo_has)(repo, folder, *name, found, err))
                return false;
            if (*found)
                return !uf_has_suffix(*name, ".json") || fetch_shards(repo, folder, *name, err);
        }
    return true;
}

static bool need_weights(uf_repo *repo, const char *folder, const char *const *forms, unflip_error *err) {
    bool found = false;
    return fetch_weights(repo, folder, forms, &found, err) &&
           (found || fail_missing(repo, folder,
                                  forms == uf_adapter_files ? "adapter_model.safetensors or adapter_model.bin"
                                                            : "model.safetensors or pytorch_model.bin",
                                  err));
}

static bool fetch_tokenizer(uf_repo *repo, const char *folder, bool *found, unflip_error *err) {
    *found = false;
    for (const uf_vocabulary_file *file = uf_vocabulary_files; file->name && !*found; file++)
        if (!uf_repo_fetch(repo, folder, file->name, found, err) ||
            (*found && file->partner && !need(repo, folder, file->partner, err)))
            return false;
    return !*found ||
           (want(repo, folder, "tokenizer_config.json", err) &&
            want(repo, folder, "special_tokens_map.json", err) &&
            want(repo, folder, "added_tokens.json", err) && want(repo, folder, "chat_template.jinja", err) &&
            want(repo, folder, "generation_config.json", err));
}

/* An image processor's settings or a tokenizer. */
static bool fetch_processor(uf_repo *repo, const char *folder, bool *found, unflip_error *err) {
    bool sees, reads = false, whole = false;
    if (!uf_repo_fetch(repo, folder, "preprocessor_config.json", &sees, err) ||
        (!sees && !fetch_tokenizer(repo, folder, &reads, err)) ||
        (!reads && !uf_repo_fetch(repo, folder, "processor_config.json", &whole, err)))
        return false;
    *found = sees || reads || whole;
    return true;
}

static bool is_timm_folder(const char *path) {
    json_t *config = uf_json_load(path, "config.json", NULL);
    const bool timm = uf_is_timm_config(config);
    json_decref(config);
    return timm;
}

/* A model that cannot run is refused before anything large is downloaded. An adapter may lack config.json. */
static bool fetch_config(uf_repo *repo, const char *folder, bool *adapts, bool *timm, unflip_error *err) {
    const char *path = uf_repo_text(repo, err, "%s%s%.*s", repo->snapshot, *folder ? "/" : "",
                                    *folder ? (int)strlen(folder) - 1 : 0, folder);
    bool found;
    if (!path || !uf_repo_fetch(repo, folder, "config.json", &found, err))
        return false;
    *timm = found && is_timm_folder(path);
    return (!found || uf_check_config(path, err)) &&
           uf_repo_fetch(repo, folder, "adapter_config.json", adapts, err) &&
           (found || *adapts || fail_missing(repo, folder, "config.json", err));
}

/* An adapter's base model supplies what its own repository lacks. */
static bool fetch_transformer(uf_repo *repo, const char *folder, bool adapts, bool timm, unflip_error *err) {
    bool found = timm;
    if (!timm && !fetch_processor(repo, folder, &found, err))
        return false;
    if (adapts)
        return fetch_weights(repo, folder, uf_weight_files, &found, err) &&
               need_weights(repo, folder, uf_adapter_files, err);
    return (found || fail_missing(repo, folder,
                                  "tokenizer.json, other vocabulary or preprocessor_config.json", err)) &&
           need_weights(repo, folder, uf_weight_files, err);
}

/* "" or a path that ends in a slash; NULL on failure. */
static const char *module_folder(uf_repo *repo, const json_t *module, unflip_error *err) {
    const char *path = uf_json_text(module, "path", "");
    if (!*path || uf_is_safe_path(path))
        return *path ? uf_repo_text(repo, err, "%s/", path) : "";
    uf_fail(err, UNFLIP_ERROR_FORMAT, "modules.json: \"%s\" is not a folder of the model", path);
    return NULL;
}

static bool fetch_transformer_settings(uf_repo *repo, const char *folder, unflip_error *err) {
    bool found = false;
    for (const char *const *file = uf_transformer_module_files; *file && !found; file++)
        if (!uf_repo_fetch(repo, folder, *file, &found, err))
            return false;
    return true;
}

/* Modules that unflip does not know are left for the loader, which refuses them by name. */
static bool fetch_module(uf_repo *repo, const json_t *module, unflip_error *err) {
    const char *class = uf_module_class(module), *folder = module_folder(repo, module, err);
    if (!folder)
        return false;
    if (!strcmp(class, "Transformer"))
        return fetch_transformer_settings(repo, folder, err);
    if (!strcmp(class, "Dense"))
        return need(repo, folder, "config.json", err) && need_weights(repo, folder, uf_weight_files, err);
    if (!strcmp(class, "Normalize"))
        return want(repo, folder, "config.json", err);
    return strcmp(class, "Pooling") != 0 || need(repo, folder, "config.json", err);
}

static bool fetch_modules(uf_repo *repo, const json_t *modules, unflip_error *err) {
    if (json_array_size(modules) > MAX_MODULES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "modules.json: more than the limit of %d modules",
                       MAX_MODULES);
    for (size_t i = 0; i < json_array_size(modules); i++)
        if (!fetch_module(repo, json_array_get(modules, i), err))
            return false;
    return !modules || want(repo, "", "config_sentence_transformers.json", err);
}

/* Files that few models have, and that most programs never ask for. A cache that knows nothing of them is
 * taken as it is. */
static bool is_rare(const char *file) {
    return uf_has_suffix(file, "adapter_config.json") || uf_has_suffix(file, "processor_config.json") ||
           uf_has_suffix(file, "chat_template.jinja") || uf_has_suffix(file, "Normalize/config.json");
}

/* Whether the file could change the model, if there is one. `config` is the transformer's. */
static bool matters(const char *file, const json_t *config, bool sees, bool has_tokenizer_json) {
    const char *class = json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    const bool writes =
        json_is_true(json_object_get(config, "is_encoder_decoder")) ||
        (class && (uf_has_suffix(class, "ForCausalLM") || uf_has_suffix(class, "LMHeadModel")));
    if (uf_has_suffix(file, "modules.json"))
        return !sees && !writes && !(class && uf_has_suffix(class, "ForSequenceClassification"));
    if (uf_has_suffix(file, "generation_config.json"))
        return writes;
    if (uf_has_suffix(file, "special_tokens_map.json") || uf_has_suffix(file, "added_tokens.json"))
        return !has_tokenizer_json; /* which lists those tokens too */
    return !is_rare(file);
}

/* Another program may have cached only the files that it reads. Doing without ours would change the model. */
static bool check_unknown(uf_repo *repo, const char *folder, unflip_error *err) {
    const char *name = uf_repo_text(repo, err, "%sconfig.json", folder);
    bool sees, has_tokenizer_json;
    if (!name || !uf_repo_has(repo, folder, "preprocessor_config.json", &sees, err) ||
        !uf_repo_has(repo, folder, "tokenizer.json", &has_tokenizer_json, err))
        return false;
    json_t *config = uf_json_load_optional(repo->snapshot, name, err);
    bool ok = config != NULL;
    for (size_t i = 0; ok && i < repo->unknown.count; i++)
        if (matters(repo->unknown.items[i], config, sees || uf_is_timm_config(config), has_tokenizer_json))
            ok =
                uf_fail(err, UNFLIP_ERROR_IO,
                        "%s is not in the cache, and would change the results if the model has one; run once "
                        "online, or use the files as they are by giving the folder %s",
                        repo->unknown.items[i], repo->snapshot);
    json_decref(config);
    return ok;
}

/* The main weights come last, so that a download that was cut short never passes for a whole model. */
static bool fetch_checkpoint(uf_repo *repo, unflip_error *err) {
    bool has_modules, adapts, timm;
    json_t *modules = NULL;
    if (!uf_repo_fetch(repo, "", "modules.json", &has_modules, err) ||
        (has_modules && !(modules = uf_json_load_list(repo->snapshot, "modules.json", err))))
        return false;
    const json_t *first = json_array_get(modules, 0);
    const char *transformer =
        strcmp(uf_module_class(first), "Transformer") ? "" : module_folder(repo, first, err);
    const bool ok = transformer && fetch_config(repo, transformer, &adapts, &timm, err) &&
                    fetch_modules(repo, modules, err) &&
                    fetch_transformer(repo, transformer, adapts, timm, err) &&
                    (repo->online || !repo->unknown.count || check_unknown(repo, transformer, err));
    json_decref(modules);
    return ok;
}

/* ---- ONNX files ---- */

/* Exporters keep large tensors beside the graph, under one of these names. */
static bool fetch_external_data(uf_repo *repo, const char *graph, unflip_error *err) {
    bool found = false;
    if (!want(repo, graph, ".data", err) || !uf_repo_fetch(repo, graph, "_data", &found, err))
        return false;
    for (int part = 1; found; part++) {
        const char *suffix = uf_repo_text(repo, err, "_data_%d", part);
        if (!suffix || !uf_repo_fetch(repo, graph, suffix, &found, err))
            return false;
    }
    return true;
}

/* An ONNX file needs nothing else, but takes texts or images if the files for that are there. */
static bool fetch_graph(uf_repo *repo, const char *graph, unflip_error *err) {
    bool has_modules, found;
    json_t *modules = NULL;
    repo->graph = graph;
    const bool ok = uf_repo_fetch(repo, "", "modules.json", &has_modules, err) &&
                    (!has_modules || (modules = uf_json_load_list(repo->snapshot, "modules.json", err))) &&
                    want(repo, "", "config.json", err) && fetch_modules(repo, modules, err) &&
                    fetch_processor(repo, "", &found, err) && fetch_external_data(repo, graph, err) &&
                    need(repo, "", graph, err) &&
                    (repo->online || !repo->unknown.count || check_unknown(repo, "", err));
    json_decref(modules);
    return ok;
}

/* The first of the files that the repository may have, or NULL. */
static bool find_any(uf_repo *repo, const char *const *files, const char **first, unflip_error *err) {
    for (*first = NULL; *files && !*first; files++) {
        bool found;
        if (!uf_repo_may_have(repo, "", *files, &found, err))
            return false;
        *first = found ? *files : NULL;
    }
    return true;
}

/* An ONNX file stands in only for weights that are known to be absent, so that a name always means the same
 * model, whatever the cache holds. */
static const char *usual_graph(uf_repo *repo) {
    static const char *const GRAPHS[] = {"model.onnx", "onnx/model.onnx", NULL};
    const char *weights, *graph;
    unflip_error ignored; /* the checkpoint's own error says more */
    return find_any(repo, uf_weight_files, &weights, &ignored) && !weights &&
                   find_any(repo, GRAPHS, &graph, &ignored)
               ? graph
               : NULL;
}

bool uf_fetch_model_files(uf_repo *repo, unflip_error *err) {
    repo->graph = NULL, repo->lacks_needed_file = false;
    if (repo->named_graph)
        return fetch_graph(repo, repo->named_graph, err);
    if (fetch_checkpoint(repo, err))
        return true;
    const char *graph =
        repo->lacks_needed_file || err->code == UNFLIP_ERROR_UNSUPPORTED ? usual_graph(repo) : NULL;
    return graph && fetch_graph(repo, graph, err);
}
