/* GPT-2 (Radford et al. 2019): learned positions, and a norm before each block. */
#include "models/blocks.h"

static const char WORD_TABLE[] = "wte.weight";

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const bool tied = uf_switch(config, "tie_word_embeddings", true);
    const size_t width = uf_size(config, "n_embd", 768), positions = uf_size(config, "n_positions", 1024);
    const uf_stack stack = {
        .part = uf_language_model_part(b, tied),
        .tensors = "h.%d.",
        .attn = {.q = "attn.c_attn",
                 .k = "attn.c_attn",
                 .v = "attn.c_attn",
                 .out = "attn.c_proj",
                 .norm = "ln_1"},
        .ffn = {.up = "mlp.c_fc", .down = "mlp.c_proj", .norm = "ln_2"},
        .layers = uf_size(config, "n_layer", 12),
        .width = width,
        .inner = uf_size(config, "n_inner", 4 * (long)width),
        .heads = uf_size(config, "n_head", 12),
        .activation = uf_activation_named(config, "activation_function",
                                          uf_text(config, "activation_function", "gelu_new")),
        .epsilon = uf_real(config, "layer_norm_epsilon", 1e-5),
        .pre_norm = true,
        .causal = true,
        .transposed = true,
        .unscaled = !uf_switch(config, "scale_attn_weights", true),
    };
    b->model->positions = UF_MIN(positions, UF_MAX_TOKENS);

    const uf_scope s = {.builder = b, .stack = stack.part, .layer = UF_NONE};
    const uf_matrix words = {WORD_TABLE, uf_size(config, "vocab_size", 50257)};
    uf_node x = uf_lookup(s, "position", (uf_matrix){"wpe", positions}, width, UF_BY_POSITION, 1, UF_NONE);
    x = uf_lookup(s, "embed", words, width, UF_BY_TOKEN, 1, x);
    x = uf_stack_norm(s, &stack, "norm", "ln_f", uf_layers(b, &stack, x, UF_NONE));
    uf_language_model_head(s, tied ? WORD_TABLE : NULL, x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"scale_attn_by_inverse_layer_idx", "false"},
                                                {"is_causal", "true"},
                                                {"is_encoder_decoder", "false"},
                                                {0}};

static const uf_key_alias ALIASES[] = {{"hidden_size", "n_embd"},
                                       {"max_position_embeddings", "n_positions"},
                                       {"num_attention_heads", "n_head"},
                                       {"num_hidden_layers", "n_layer"},
                                       {0}};

/* A copy of the word table, and the causal mask that old saves hold. */
static const char *const INERT_TENSORS[] = {"lm_head.weight", "h.*.attn.bias", "h.*.attn.masked_bias", NULL};

const uf_architecture uf_gpt2 = {
    .build = build,
    .prefix = "transformer.",
    .fixed_options = FIXED_OPTIONS,
    .aliases = ALIASES,
    .inert_tensors = INERT_TENSORS,
    .tied_table = WORD_TABLE,
    .transposed_tensors = "h.*.c_*",
};
