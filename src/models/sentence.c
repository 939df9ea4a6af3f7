/* The modules that a sentence-transformers folder puts after the transformer. */
#include <string.h>

#include "models/blocks.h"

/* In the order of uf_pooling, which is the order in which the old form concatenates them. */
static const struct {
    const char *name, *old_key;
} POOLINGS[UF_MAX_POOLINGS] = {{"cls", "pooling_mode_cls_token"},
                               {"max", "pooling_mode_max_tokens"},
                               {"mean", "pooling_mode_mean_tokens"},
                               {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
                               {"weightedmean", "pooling_mode_weightedmean_tokens"},
                               {"lasttoken", "pooling_mode_lasttoken"}};

static void add_pooling(uf_settings config, const char *name, uf_attributes *pool) {
    for (int i = 0; name && i < UF_MAX_POOLINGS && pool->pooling_count < UF_MAX_POOLINGS; i++)
        if (!strcmp(name, POOLINGS[i].name)) {
            pool->poolings[pool->pooling_count++] = (uf_pooling)i;
            return;
        }
    uf_refuse(config, "pooling_mode", "is not implemented");
}

static uf_node pooling(uf_scope s, uf_settings config, uf_node x) {
    uf_attributes pool = {0};
    const json_t *modes = uf_setting(config, "pooling_mode");
    for (size_t i = 0; modes && i < (json_is_array(modes) ? json_array_size(modes) : 1); i++)
        add_pooling(config, json_string_value(json_is_array(modes) ? json_array_get(modes, i) : modes),
                    &pool);
    for (int i = 0; !modes && i < UF_MAX_POOLINGS; i++)
        if (uf_switch(config, POOLINGS[i].old_key, false))
            add_pooling(config, POOLINGS[i].name, &pool);
    if (!pool.pooling_count)
        add_pooling(config, "mean", &pool);
    const bool pools_prompt = s.builder->model->pools_prompt = uf_switch(config, "include_prompt", true);
    for (int i = 0; !pools_prompt && i < pool.pooling_count; i++)
        if (pool.poolings[i] == UF_POOL_FIRST)
            pool.poolings[i] = UF_POOL_AFTER_PROMPT;
    return uf_emit(s, "pool", (uf_op){.kind = &uf_op_pool, .attributes = pool}, x, UF_NONE);
}

enum { ROLE_SIZE = 32 };

/* "dense", then "dense2", so that a module which comes again has a site of its own. */
static const char *next_role(uf_scope s, const char *stem, char role[ROLE_SIZE]) {
    const uf_graph *graph = &s.builder->model->graph;
    snprintf(role, ROLE_SIZE, "%s", stem);
    for (size_t i = 0, number = 1; i < graph->ops.count; i++)
        if (!strcmp(graph->ops.items[i].name, role))
            snprintf(role, ROLE_SIZE, "%s%zu", stem, ++number);
    return role;
}

/* Modules can be wired to other values than the pooled one. */
static const uf_fixed_option WIRING[] = {
    {"module_input_name", "\"sentence_embedding\""}, {"module_output_name", "\"sentence_embedding\""}, {0}};

static uf_activation dense_activation(uf_settings config) {
    const char *class_path = uf_text(config, "activation_function", "torch.nn.Tanh");
    const bool in_torch = uf_without_prefix(class_path, "torch.") != class_path;
    return uf_activation_named(config, "activation_function", in_torch ? strrchr(class_path, '.') + 1 : "");
}

static uf_node dense(uf_scope s, uf_settings config, uf_node x) {
    uf_builder *b = s.builder;
    uf_refuse_changed(config, WIRING);
    uf_only(config, "use_residual", "false");
    if (uf_size(config, "in_features", (long)uf_width(s, x)) != uf_width(s, x))
        uf_refuse(config, "in_features", "is not the width of the module before it");
    const uf_activation activation = dense_activation(config);
    if (!uf_use_checkpoint(b, config.folder))
        return UF_NONE;
    char role[ROLE_SIZE], act[ROLE_SIZE + 4];
    snprintf(act, sizeof act, "%s.act", next_role(s, "dense", role));
    x = uf_linear(s, role, (uf_matrix){"linear", uf_size(config, "out_features", UF_REQUIRED)},
                  uf_switch(config, "bias", true), x);
    uf_refuse_unread_tensors(b, b->checkpoint, NULL);
    return activation == UF_IDENTITY ? x : uf_activate(s, act, activation, x);
}

static uf_node normalize(uf_scope s, uf_settings config, uf_node x) {
    uf_refuse_changed(config, WIRING);
    return uf_norm_of(s, next_role(s, "normalize", (char[ROLE_SIZE]){0}), NULL, UF_UNIT_LENGTH, 1e-12, x);
}

static uf_node dropout(uf_scope s, uf_settings config, uf_node x) {
    (void)s, (void)config;
    return x;
}

static const struct {
    const char *class;
    uf_node (*build)(uf_scope s, uf_settings config, uf_node x);
    bool takes_pooled, needs_config;
} MODULES[] = {{"Pooling", pooling, .needs_config = true},
               {"Dense", dense, .takes_pooled = true, .needs_config = true},
               {"Normalize", normalize, .takes_pooled = true},
               {"Dropout", dropout, .takes_pooled = true}};

static uf_node add_module(uf_scope s, uf_settings entry, bool pooled, uf_node x) {
    uf_builder *b = s.builder;
    size_t kind = 0;
    while (kind < UF_COUNT(MODULES) && strcmp(MODULES[kind].class, uf_module_class(entry.json)) != 0)
        kind++;
    if (kind == UF_COUNT(MODULES) || MODULES[kind].takes_pooled != pooled) {
        uf_refuse(entry, "type", "is not implemented in this place");
        return UF_NONE;
    }
    char *folder = uf_format(b->err, "%s/%s", b->folders.root, uf_json_text(entry.json, "path", ""));
    b->failed = !folder;
    if (!folder)
        return UF_NONE;
    const uf_settings config =
        (MODULES[kind].needs_config ? uf_load_settings : uf_load_optional_settings)(b, folder, "config.json");
    x = MODULES[kind].build(s, config, x);
    uf_free_settings(config);
    free(folder);
    return x;
}

void uf_embed_sentences(uf_builder *b, uf_node tokens) {
    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_OUTSIDE};
    uf_node x = tokens;
    for (size_t i = 0; !b->failed && i < json_array_size(b->folders.modules); i++) {
        const uf_settings entry = uf_module_entry(b, i);
        if (i || strcmp(uf_module_class(entry.json), "Transformer") != 0)
            x = add_module(s, entry, x != tokens, x);
    }
    b->applied_modules = true;
    uf_serve(b, UNFLIP_EMBED, x == tokens ? pooling(s, (uf_settings){.builder = b}, x) : x);
}
