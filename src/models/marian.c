/* Marian: the transformer of Vaswani et al. 2017, with one table for both languages and the output. */
#include <math.h>

#include "models/blocks.h"

static const char *word_table(uf_scope s) {
    const char *const aliases[] = {"shared.weight", "encoder.embed_tokens.weight",
                                   "decoder.embed_tokens.weight", "lm_head.weight"};
    for (size_t i = 0; i < UF_COUNT(aliases); i++)
        if (uf_has_tensor(s, aliases[i]))
            return aliases[i];
    return aliases[0];
}

static uf_node stack_of(uf_builder *b, uf_part part, uf_node memory) {
    const uf_settings config = uf_config(b);
    const bool encoder = part == UF_ENCODER;
    const uf_stack stack = {
        .part = part,
        .tensors = encoder ? "encoder.layers.%d." : "decoder.layers.%d.",
        .attn = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj",
                 "self_attn_layer_norm"},
        .cross = {"encoder_attn.q_proj", "encoder_attn.k_proj", "encoder_attn.v_proj",
                  "encoder_attn.out_proj", "encoder_attn_layer_norm"},
        .ffn = {.up = "fc1", .down = "fc2", .norm = "final_layer_norm"},
        .layers = uf_size(config, encoder ? "encoder_layers" : "decoder_layers", UF_REQUIRED),
        .width = uf_size(config, "d_model", UF_REQUIRED),
        .inner = uf_size(config, encoder ? "encoder_ffn_dim" : "decoder_ffn_dim", UF_REQUIRED),
        .heads =
            uf_size(config, encoder ? "encoder_attention_heads" : "decoder_attention_heads", UF_REQUIRED),
        .activation = uf_activation_named(config, "activation_function",
                                          uf_json_text(config.json, "activation_function", "gelu")),
        .epsilon = 1e-5,
    };
    const uf_scope s = {b, part, UF_NONE};
    const uf_matrix words = {word_table(s), uf_size(config, "vocab_size", UF_REQUIRED)};
    const float scale = uf_switch(config, "scale_embedding", false) ? (float)sqrt((double)stack.width) : 1;
    uf_node positions = uf_lookup(s, "position", (uf_matrix){0}, stack.width, UF_BY_POSITION, 1, UF_NONE);
    uf_node x = uf_lookup(s, "embed", words, stack.width, UF_BY_TOKEN, scale, positions);
    float *table =
        uf_give_table(s, positions, b->model->positions, stack.width); /* now that the width is sure */
    if (table)
        uf_fill_sinusoids(b->model->positions, stack.width, table);
    return uf_layers(b, &stack, x, memory);
}

void uf_build_marian(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_scope s = {b, UF_DECODER, UF_OUTSIDE};
    uf_only(config, "share_encoder_decoder_embeddings", "true");
    uf_only(config, "tie_word_embeddings", "true");
    b->model->positions = UF_MIN(uf_size(config, "max_position_embeddings", 1024), UF_MAX_TOKENS);
    uf_node logits =
        uf_predict_tokens(s, word_table(s), stack_of(b, UF_DECODER, stack_of(b, UF_ENCODER, UF_NONE)));
    if (uf_has_tensor(s, "final_logits_bias"))
        uf_give_bias(s, logits, "final_logits_bias", (uf_matrix){"", b->model->vocabulary});
}
