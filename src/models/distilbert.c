/* DistilBERT (Sanh et al. 2019): BERT under other names, without token types. */
#include "models/blocks.h"

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_stack stack = {
        .tensors = "transformer.layer.%d.",
        .attn = {.q = "attention.q_lin",
                 .k = "attention.k_lin",
                 .v = "attention.v_lin",
                 .out = "attention.out_lin",
                 .norm = "sa_layer_norm"},
        .ffn = {.up = "ffn.lin1", .down = "ffn.lin2", .norm = "output_layer_norm"},
        .layers = uf_size(config, "n_layers", UF_REQUIRED),
        .width = uf_size(config, "dim", UF_REQUIRED),
        .inner = uf_size(config, "hidden_dim", UF_REQUIRED),
        .heads = uf_size(config, "n_heads", UF_REQUIRED),
        .activation =
            uf_activation_named(config, "activation", uf_json_text(config.json, "activation", "gelu")),
        .epsilon = 1e-12,
    };
    uf_node x = uf_layers(b, &stack, uf_bert_embeddings(b, &stack, 0), UF_NONE);
    uf_bert_head(b, "pre_classifier", UF_RELU, "classifier", x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"is_decoder", "false"}, {"is_causal", "false"}, {0}};

static const uf_key_alias ALIASES[] = {
    {"hidden_size", "dim"}, {"num_attention_heads", "n_heads"}, {"num_hidden_layers", "n_layers"}, {0}};

/* The head of pre-training. */
static const char *const INERT_TENSORS[] = {"vocab_transform.*", "vocab_layer_norm.*", "vocab_projector.*",
                                            NULL};

const uf_architecture uf_distilbert = {
    .build = build,
    .prefix = "distilbert.",
    .aliases = ALIASES,
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = INERT_TENSORS,
};
