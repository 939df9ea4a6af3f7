/* Llama (Touvron et al. 2023): rotary positions, grouped keys, RMS norms and a gated feed-forward layer. */
#include "models/blocks.h"

static const char WORD_TABLE[] = "embed_tokens.weight";

uf_stack uf_llama_stack(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = {
        .part = uf_language_model_part(b, uf_switch(config, "tie_word_embeddings", false)),
        .tensors = "layers.%d.",
        .attn = {.q = "self_attn.q_proj",
                 .k = "self_attn.k_proj",
                 .v = "self_attn.v_proj",
                 .out = "self_attn.o_proj",
                 .norm = "input_layernorm"},
        .ffn = {.up = "mlp.up_proj",
                .gate = "mlp.gate_proj",
                .down = "mlp.down_proj",
                .norm = "post_attention_layernorm"},
        .key_heads = uf_size(config, "num_key_value_heads", 0),
        .head_width = uf_size(config, "head_dim", 0),
        .norm = UF_RMS_NORM,
        .pre_norm = true,
        .causal = true,
        .unbiased = {.qkv = true, .out = true, .up = true, .down = true},
    };
    uf_read_sizes(b, &stack, "silu");
    stack.epsilon = uf_real(config, "rms_norm_eps", 1e-6);
    return stack;
}

void uf_llama_model(uf_builder *b, uf_stack *stack, size_t usual_positions) {
    const uf_settings config = uf_config(b);
    uf_read_rotary(b, stack, 10000);
    b->model->positions =
        UF_MIN(uf_size(config, "max_position_embeddings", (long)usual_positions), UF_MAX_TOKENS);

    const uf_scope s = {.builder = b, .stack = stack->part, .layer = UF_NONE};
    const uf_matrix words = {WORD_TABLE, uf_size(config, "vocab_size", UF_REQUIRED)};
    uf_node x = uf_lookup(s, "embed", words, stack->width, UF_BY_TOKEN, 1, UF_NONE);
    x = uf_stack_norm(s, stack, "norm", "norm", uf_layers(b, stack, x, UF_NONE));
    uf_language_model_head(s, uf_switch(config, "tie_word_embeddings", false) ? WORD_TABLE : NULL, x);
}

static void build(uf_builder *b) {
    uf_stack stack = uf_llama_stack(b);
    stack.unbiased.qkv = stack.unbiased.out = !uf_switch(uf_config(b), "attention_bias", false);
    stack.unbiased.up = stack.unbiased.down = !uf_switch(uf_config(b), "mlp_bias", false);
    uf_llama_model(b, &stack, 2048);
}

const uf_fixed_option uf_llama_fixed_options[] = {
    {"is_causal", "true"}, {"is_encoder_decoder", "false"}, {0}};

/* A head is read unless it equals the word table, or the model is used as an embedder. */
const char *const uf_llama_inert_tensors[] = {"lm_head.weight", NULL};

const uf_architecture uf_llama = {
    .build = build,
    .prefix = "model.",
    .fixed_options = uf_llama_fixed_options,
    .inert_tensors = uf_llama_inert_tensors,
    .tied_table = WORD_TABLE,
};
