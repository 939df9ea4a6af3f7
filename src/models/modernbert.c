/* ModernBERT (Warner et al. 2024): rotary positions, a gated feed-forward layer, and layers that see only
 * nearby tokens between those that see all. */
#include "models/blocks.h"

/* Each type of layer has rotations of its own. */
static uf_rotary read_rotations(uf_settings config, const uf_stack *stack, const char *type,
                                const char *old_key, double theta) {
    uf_settings rope = config;
    rope.json = json_object_get(uf_setting(config, "rope_parameters"), type);
    if (uf_setting(config, "rope_parameters") && !json_is_object(rope.json))
        uf_refuse(config, "rope_parameters", "must have parameters for each type of layer");
    theta = uf_real(config, old_key, theta);
    if (theta < 1e-3)
        uf_refuse(config, old_key, "must be a positive number");
    return uf_rotations_of(rope, stack, theta);
}

static void read_local_layers(uf_builder *b, uf_stack *stack) {
    const uf_settings config = uf_config(b);
    const size_t each_side = uf_size(config, "local_attention", 128) / 2;
    stack->local.key_window = uf_whole(config, "sliding_window", (long)each_side) + 1;
    bool *local = uf_read_layer_types(b, stack);
    for (size_t i = 0, period = uf_size(config, "global_attn_every_n_layers", 3); local && i < stack->layers;
         i++)
        local[i] = i % period != 0;
}

/* What every classifier puts before its last layer. */
static uf_node transform(uf_scope s, const uf_stack *stack, uf_node x) {
    const uf_settings config = uf_config(s.builder);
    const uf_activation activation = uf_activation_named(config, "classifier_activation",
                                                         uf_text(config, "classifier_activation", "gelu"));
    x = uf_linear(s, "dense", (uf_matrix){"head.dense", stack->width},
                  uf_switch(config, "classifier_bias", false), x);
    return uf_stack_norm(s, stack, "dense.norm", "head.norm", uf_activate(s, "dense.act", activation, x));
}

static void add_head(uf_builder *b, const uf_stack *stack, uf_node x) {
    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_OUTSIDE};
    if (uf_is_classifier(b, "ForSequenceClassification")) {
        const bool mean = !strcmp(uf_text(uf_config(b), "classifier_pooling", "cls"), "mean");
        if (!mean)
            uf_only(uf_config(b), "classifier_pooling", "\"cls\"");
        uf_classify(s, "classifier",
                    transform(s, stack, uf_pool_all(s, mean ? UF_POOL_MEAN : UF_POOL_FIRST, x)));
    } else if (uf_has_token_head(b)) {
        uf_token_head(s, "classifier", transform(s, stack, x));
    } else {
        uf_embed_unless_classifier(b, x);
    }
}

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const bool plain_attention = !uf_switch(config, "attention_bias", false),
               plain_ffn = !uf_switch(config, "mlp_bias", false);
    uf_stack stack = {
        .tensors = "layers.%d.",
        .attn = {.q = "attn.Wqkv", .k = "attn.Wqkv", .v = "attn.Wqkv", .out = "attn.Wo", .norm = "attn_norm"},
        .ffn = {.up = "mlp.Wi", .gate = "mlp.Wi", .gate_first = true, .down = "mlp.Wo", .norm = "mlp_norm"},
        .layers = uf_size(config, "num_hidden_layers", UF_REQUIRED),
        .width = uf_size(config, "hidden_size", UF_REQUIRED),
        .inner = uf_size(config, "intermediate_size", UF_REQUIRED),
        .heads = uf_size(config, "num_attention_heads", UF_REQUIRED),
        .activation =
            uf_activation_named(config, "hidden_activation", uf_text(config, "hidden_activation", "gelu")),
        .epsilon = uf_real(config, "norm_eps", 1e-5),
        .pre_norm = true,
        .skips_first_norm = true,
        .unbiased = {.qkv = plain_attention,
                     .out = plain_attention,
                     .up = plain_ffn,
                     .down = plain_ffn,
                     .norm = !uf_switch(config, "norm_bias", false)},
        .rotary = true,
    };
    const uf_rotary local = read_rotations(config, &stack, "sliding_attention", "local_rope_theta", 10000);
    stack.rotations = read_rotations(config, &stack, "full_attention", "global_rope_theta", 160000);
    stack.local.rotations = &local;
    read_local_layers(b, &stack);
    b->model->positions = UF_MIN(uf_size(config, "max_position_embeddings", 8192), UF_MAX_TOKENS);

    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_NONE};
    const uf_matrix words = {"embeddings.tok_embeddings", uf_size(config, "vocab_size", UF_REQUIRED)};
    uf_node x = uf_lookup(s, "embed", words, stack.width, UF_BY_TOKEN, 1, UF_NONE);
    x = uf_layers(b, &stack, uf_stack_norm(s, &stack, "embed_norm", "embeddings.norm", x), UF_NONE);
    add_head(b, &stack, uf_stack_norm(s, &stack, "norm", "final_norm", x));
}

static const uf_fixed_option FIXED_OPTIONS[] = {
    {"is_decoder", "false"}, {"is_causal", "false"}, {"rope_scaling", "null"}, {"head_dim", "null"}, {0}};

/* The head of pre-training, whose first part the classifiers read too. */
static const char *const INERT_TENSORS[] = {"head.*", "decoder.*", NULL};

const uf_architecture uf_modernbert = {
    .build = build,
    .prefix = "model.",
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = INERT_TENSORS,
};
