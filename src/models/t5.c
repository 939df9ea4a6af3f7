/* T5 (Raffel et al. 2020), and the gated version that Flan-T5 uses. */
#include <math.h>
#include <string.h>

#include "models/blocks.h"

static void read_feed_forward(uf_settings config, uf_stack *stack) {
    static const uf_ffn_names names[UF_PARTS][2] = {
        {{.up = "1.DenseReluDense.wi", .down = "1.DenseReluDense.wo", .norm = "1.layer_norm"},
         {.up = "1.DenseReluDense.wi_1",
          .gate = "1.DenseReluDense.wi_0",
          .down = "1.DenseReluDense.wo",
          .norm = "1.layer_norm"}},
        {{.up = "2.DenseReluDense.wi", .down = "2.DenseReluDense.wo", .norm = "2.layer_norm"},
         {.up = "2.DenseReluDense.wi_1",
          .gate = "2.DenseReluDense.wi_0",
          .down = "2.DenseReluDense.wo",
          .norm = "2.layer_norm"}}};
    const char *kind = uf_json_text(config.json, "feed_forward_proj", "relu");
    const bool gated = !strncmp(kind, "gated-", 6);
    /* Some configs spell out what feed_forward_proj implies, and may contradict it. Those keys then decide.
     */
    const char *spelled = uf_json_text(config.json, "dense_act_fn", NULL);
    const char *implied = !strcmp(kind, "gated-gelu") ? "gelu_new" : kind + (gated ? 6 : 0);
    stack->ffn = names[stack->part][uf_switch(config, "is_gated_act", gated)];
    stack->activation = uf_activation_named(config, spelled ? "dense_act_fn" : "feed_forward_proj",
                                            spelled ? spelled : implied);
}

static uf_node stack_of(uf_builder *b, uf_part part, uf_node memory) {
    const uf_settings config = uf_config(b);
    const bool encoder = part == UF_ENCODER;
    const size_t layers = uf_size(config, "num_layers", UF_REQUIRED);
    uf_stack stack = {
        .part = part,
        .tensors = encoder ? "encoder.block.%d.layer." : "decoder.block.%d.layer.",
        .attn = {.q = "0.SelfAttention.q",
                 .k = "0.SelfAttention.k",
                 .v = "0.SelfAttention.v",
                 .out = "0.SelfAttention.o",
                 .norm = "0.layer_norm"},
        .cross = {.q = "1.EncDecAttention.q",
                  .k = "1.EncDecAttention.k",
                  .v = "1.EncDecAttention.v",
                  .out = "1.EncDecAttention.o",
                  .norm = "1.layer_norm"},
        .layers = encoder ? layers : uf_size(config, "num_decoder_layers", (long)layers),
        .width = uf_size(config, "d_model", UF_REQUIRED),
        .inner = uf_size(config, "d_ff", UF_REQUIRED),
        .heads = uf_size(config, "num_heads", UF_REQUIRED),
        .head_width = uf_size(config, "d_kv", UF_REQUIRED),
        .norm = UF_RMS_NORM,
        .epsilon = uf_real(config, "layer_norm_epsilon", 1e-6),
        .pre_norm = true,
        .unscaled = true,
        .unbiased = {.qkv = true, .out = true, .up = true, .down = true},
    };
    read_feed_forward(config, &stack);
    uf_read_relative(b, &stack,
                     encoder ? "encoder.block.0.layer.0.SelfAttention.relative_attention_bias"
                             : "decoder.block.0.layer.0.SelfAttention.relative_attention_bias");
    const uf_scope s = {.builder = b, .stack = part, .layer = UF_NONE};
    const uf_matrix words = {uf_stack_table(s), uf_size(config, "vocab_size", UF_REQUIRED)};
    uf_node x =
        uf_layers(b, &stack, uf_lookup(s, "embed", words, stack.width, UF_BY_TOKEN, 1, UF_NONE), memory);
    return uf_norm_of(s, "norm", encoder ? "encoder.final_layer_norm" : "decoder.final_layer_norm",
                      stack.norm, stack.epsilon, x);
}

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_scope s = {.builder = b, .stack = UF_DECODER, .layer = UF_NONE};
    if (uf_is_classifier(b, "Classification") || uf_is_classifier(b, "EncoderModel"))
        uf_refuse(config, "architectures", "is not implemented");
    b->model->positions = UF_MAX_TOKENS;
    uf_node x = stack_of(b, UF_DECODER, stack_of(b, UF_ENCODER, UF_NONE));
    /* transformers 5 saves every T5 as tied, and says apart whether its output is scaled. */
    const bool scaled =
        uf_switch(config, "scale_decoder_outputs", uf_switch(config, "tie_word_embeddings", true));
    const size_t width = uf_width(s, x);
    if (scaled)
        x = uf_emit(s, "scale",
                    (uf_op){.kind = &uf_op_add, .attributes.scale = (float)(1 / sqrt((double)width))}, x,
                    UF_NONE);
    s.layer = UF_OUTSIDE;
    uf_predict_tokens(s, uf_switch(config, "tie_word_embeddings", true) ? uf_shared_table(s) : NULL, x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"is_encoder_decoder", "true"}, {"is_causal", "null"}, {0}};

static const uf_key_alias ALIASES[] = {{"hidden_size", "d_model"},
                                       {"num_attention_heads", "num_heads"},
                                       {"num_hidden_layers", "num_layers"},
                                       {"head_dim", "d_kv"},
                                       {0}};

/* Copies of the word table, and a bias that the first saves hold and no version of T5 applies. */
static const char *const INERT_TENSORS[] = {
    "shared.weight", "*coder.embed_tokens.weight", "lm_head.weight",
    "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", NULL};

const uf_architecture uf_t5 = {
    .build = build,
    .aliases = ALIASES,
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = INERT_TENSORS,
    .tied_table = "shared.weight",
};
