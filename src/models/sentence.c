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

static void add_pooling(uf_settings config, const char *name, uf_op *op) {
    for (int i = 0; name && i < UF_MAX_POOLINGS && op->pooling_count < UF_MAX_POOLINGS; i++)
        if (!strcmp(name, POOLINGS[i].name)) {
            op->poolings[op->pooling_count++] = (uf_pooling)i;
            return;
        }
    uf_refuse(config, "pooling_mode", "is not implemented");
}

static uf_node pooling(uf_scope s, uf_settings config, uf_node x) {
    uf_op op = {UF_OP_POOL};
    const json_t *modes = uf_setting(config, "pooling_mode");
    for (size_t i = 0; modes && i < (json_is_array(modes) ? json_array_size(modes) : 1); i++)
        add_pooling(config, json_string_value(json_is_array(modes) ? json_array_get(modes, i) : modes), &op);
    for (int i = 0; !modes && i < UF_MAX_POOLINGS; i++)
        if (uf_switch(config, POOLINGS[i].old_key, false))
            add_pooling(config, POOLINGS[i].name, &op);
    if (!op.pooling_count)
        add_pooling(config, "mean", &op);
    op.width = uf_width(s, x) * (size_t)op.pooling_count;
    const bool pools_prompt = s.builder->model->pools_prompt = uf_switch(config, "include_prompt", true);
    for (int i = 0; !pools_prompt && i < op.pooling_count; i++)
        if (op.poolings[i] == UF_POOL_FIRST)
            op.poolings[i] = UF_POOL_AFTER_PROMPT;
    return uf_emit(s, "pool", op, x, UF_NONE);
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

static uf_node dense(uf_scope s, uf_settings config, const char *folder, uf_node x) {
    uf_builder *b = s.builder;
    uf_only(config, "use_residual", "false");
    uf_only(config, "module_input_name", "\"sentence_embedding\"");
    uf_only(config, "module_output_name", "\"sentence_embedding\"");
    const char *class_path = uf_json_text(config.json, "activation_function", "Tanh"),
               *dot = strrchr(class_path, '.');
    const uf_activation activation =
        uf_activation_named(config, "activation_function", dot ? dot + 1 : class_path);
    if (b->failed || !uf_use_checkpoint(b, folder))
        return UF_NONE;
    char role[ROLE_SIZE], act[ROLE_SIZE + 4];
    snprintf(act, sizeof act, "%s.act", next_role(s, "dense", role));
    x = uf_linear(s, role, (uf_matrix){"linear", uf_size(config, "out_features", UF_REQUIRED)},
                  uf_switch(config, "bias", true), x);
    return activation == UF_IDENTITY ? x : uf_activate(s, act, activation, x);
}

static uf_node add_module(uf_scope s, uf_settings module, bool pooled, uf_node x) {
    uf_builder *b = s.builder;
    const char *type = uf_json_text(module.json, "type", ""), *path = uf_json_text(module.json, "path", "");
    const char *kind = strncmp(type, "sentence_transformers.", 22) ? "" : strrchr(type, '.') + 1;
    if (*path == '/' || strstr(path, "..") || (!strcmp(kind, "Transformer") && *path))
        uf_refuse(module, "path", "is not allowed here");
    if (b->failed || !strcmp(kind, "Transformer"))
        return x;
    if (pooled && !strcmp(kind, "Normalize"))
        return uf_norm_of(s, next_role(s, "normalize", (char[ROLE_SIZE]){0}), NULL, UF_UNIT_LENGTH, 1e-12, x);
    if (strcmp(kind, pooled ? "Dense" : "Pooling") != 0) {
        uf_refuse(module, "type", "is not implemented in this place");
        return UF_NONE;
    }
    char *folder = uf_format(b->err, "%s/%s", b->folder, path), file[256];
    json_t *json = folder ? uf_json_load(folder, "config.json", b->err) : NULL;
    snprintf(file, sizeof file, "%s/config.json", path);
    b->failed = !json;
    x = pooled ? dense(s, (uf_settings){b, file, json}, folder, x)
               : pooling(s, (uf_settings){b, file, json}, x);
    json_decref(json);
    free(folder);
    return x;
}

static void read_prompts(uf_builder *b) {
    uf_model *m = b->model;
    const uf_settings config = {b, "config_sentence_transformers.json", m->sentence_config};
    const char *name = uf_json_text(config.json, "default_prompt_name", NULL);
    uf_only(config, "truncate_dim", "null");
    m->default_prompt = name ? uf_model_prompt(m, name) : NULL;
    if (name && !m->default_prompt)
        uf_refuse(config, "default_prompt_name", "is not among the prompts");
}

void uf_embed_sentences(uf_builder *b, uf_node tokens) {
    const uf_scope s = {b, UF_ENCODER, UF_OUTSIDE};
    json_t *modules = b->failed ? NULL : uf_json_load_list(b->folder, "modules.json", b->err);
    b->failed = !modules;
    uf_node x = tokens;
    for (size_t i = 0; i < json_array_size(modules); i++)
        x = add_module(s, (uf_settings){b, "modules.json", json_array_get(modules, i)}, x != tokens, x);
    if (x == tokens)
        x = pooling(s, (uf_settings){b}, x);
    json_decref(modules);
    read_prompts(b);
    b->model->graph.outputs[UNFLIP_EMBED] = x;
}
