/* From config.json to an architecture, and the steps around its graph that every architecture shares. */
#include "models/architectures.h"

#include <string.h>

#define TABLE_ROW(model_type, descriptor) {model_type, &(descriptor)},

typedef struct {
    const char *model_type;
    const uf_architecture *architecture;
} table_row;

static const table_row TABLE[] = {UF_ARCHITECTURES(TABLE_ROW)};

/* What transformers reads from any config. */
static const uf_fixed_option FIXED_OPTIONS[] = {{"quantization_config", "null"},
                                                {"pruned_heads", "{}"},
                                                {"add_cross_attention", "false"},
                                                {"per_layer_config", "{}"},
                                                {"transformers_weights", "null"},
                                                {"configuration_files", "[]"},
                                                {0}};

static void refuse_remote_code(uf_settings config) {
    const char *class;
    json_t *code;
    json_object_foreach ((json_t *)uf_setting(config, "auto_map"), class, code) {
        if (!strncmp(class, "AutoModel", strlen("AutoModel")))
            uf_refuse(config, "auto_map", "names code of the model's own, which unflip does not run");
    }
}

bool uf_is_timm_config(const json_t *config) {
    return !json_object_get(config, "model_type") && json_object_get(config, "architecture");
}

static const table_row *choose(uf_settings config) {
    const char *type = uf_is_timm_config(config.json) ? "timm" : uf_json_text(config.json, "model_type", "");
    char known[512] = "is not a supported architecture; these are:";
    for (const table_row *row = TABLE; row < TABLE + UF_COUNT(TABLE); row++) {
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", row->model_type);
        if (strcmp(type, row->model_type) != 0)
            continue;
        uf_refuse_changed(config, FIXED_OPTIONS);
        uf_refuse_changed(config, row->architecture->fixed_options);
        if (row->architecture->check)
            row->architecture->check(config);
        if (!row->architecture->has_remote_code)
            refuse_remote_code(config);
        return config.builder->failed ? NULL : row;
    }
    uf_refuse(config, "model_type", known);
    return NULL;
}

bool uf_check_config(const char *folder, unflip_error *err) {
    unflip_error unreadable = {0};
    json_t *json = uf_json_load(folder, "config.json", &unreadable);
    uf_builder b = {.folder = folder, .err = err};
    const bool named = json_object_get(json, "model_type") || json_object_get(json, "architecture");
    const bool ok =
        named ? choose((uf_settings){.builder = &b, .file = "config.json", .json = json, .folder = folder}) !=
                    NULL
              : unreadable.code != UNFLIP_ERROR_MEMORY || uf_fail_memory(err);
    json_decref(json);
    return ok;
}

static void resolve_aliases(uf_builder *b, const uf_key_alias *aliases) {
    for (const uf_key_alias *a = aliases; !b->failed && a && a->alias; a++) {
        json_t *value = (json_t *)uf_setting(uf_config(b), a->alias);
        if (value && json_object_set(b->model->config, a->key, value))
            b->failed = !uf_fail_memory(b->err);
    }
}

static const char *choose_prefix(const uf_checkpoint *checkpoint, const uf_architecture *architecture) {
    const char *old = architecture->old_prefix;
    for (size_t i = 0; old && i < uf_checkpoint_count(checkpoint); i++)
        if (!strncmp(uf_checkpoint_at(checkpoint, i)->name, old, strlen(old)))
            return old;
    return architecture->prefix;
}

/* A classifier or a language model applies no module after the transformer. */
static void refuse_unapplied_modules(uf_builder *b) {
    for (size_t i = 0; !b->applied_modules && i < json_array_size(b->folders.modules); i++) {
        const uf_settings module = uf_module_entry(b, i);
        if (i || strcmp(uf_module_class(module.json), "Transformer") != 0)
            uf_refuse(module, "type", "is not implemented after this kind of model");
    }
}

void uf_build_architecture(uf_builder *b) {
    const table_row *row = choose(uf_config(b));
    if (!row)
        return;
    const uf_architecture *architecture = row->architecture;
    b->model->architecture = row->model_type;
    resolve_aliases(b, architecture->aliases);
    if (!uf_use_checkpoint(b, uf_folder_of_weights(&b->folders)))
        return;
    const uf_checkpoint *weights = b->checkpoint;
    b->prefix = choose_prefix(weights, architecture);
    if (b->folders.adapter)
        uf_merge_adapter(b, architecture);
    /* sentence-transformers pools the bare encoder, whatever head it was trained with. */
    if (uf_has_module(b->folders.modules, "Pooling"))
        json_object_del(b->model->config, "architectures");
    if (!b->failed)
        architecture->build(b);
    refuse_unapplied_modules(b);
    uf_refuse_unread_tensors(b, weights, architecture->inert_tensors);
}
