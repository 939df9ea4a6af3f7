/* The Llama family (Touvron et al. 2023): rotary positions, grouped keys, RMS norms and a gated feed-forward.
 */
#include "models/blocks.h"

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const bool plain_attention = !uf_switch(config, "attention_bias", false),
               plain_ffn = !uf_switch(config, "mlp_bias", false);
    uf_stack stack = {
        .part = UF_DECODER,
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
        .unbiased = {.qkv = plain_attention, .out = plain_attention, .up = plain_ffn, .down = plain_ffn},
    };
    uf_read_sizes(b, &stack, "silu");
    stack.epsilon = uf_real(config, "rms_norm_eps", 1e-6);
    uf_read_rotary(b, &stack, 10000);
    if (uf_is_classifier(b, "Classification") || uf_is_classifier(b, "QuestionAnswering"))
        uf_refuse(config, "architectures", "is not implemented");
    b->model->positions = UF_MIN(uf_size(config, "max_position_embeddings", 2048), UF_MAX_TOKENS);

    uf_scope s = {b, UF_DECODER, UF_NONE};
    const uf_matrix words = {"embed_tokens.weight", uf_size(config, "vocab_size", UF_REQUIRED)};
    uf_node x =
        uf_layers(b, &stack, uf_lookup(s, "embed", words, stack.width, UF_BY_TOKEN, 1, UF_NONE), UF_NONE);
    x = uf_norm_of(s, "norm", "norm", stack.norm, stack.epsilon, x);
    s.layer = UF_OUTSIDE;
    const char *tied = uf_switch(config, "tie_word_embeddings", false) ? words.name : NULL;
    uf_serve(b, UNFLIP_SCORE, uf_predict_tokens(s, tied, x));
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"is_causal", "true"}, {"is_encoder_decoder", "false"}, {0}};

/* A head is read unless it equals the word table. */
static const char *const INERT_TENSORS[] = {"lm_head.weight", NULL};

const uf_architecture uf_llama = {
    .build = build,
    .prefix = "model.",
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = INERT_TENSORS,
    .tied_table = "embed_tokens.weight",
};
