/* Marian: the transformer of Vaswani et al. 2017, with one table for both languages and the output. */
#include <math.h>

#include "models/blocks.h"

/* Old saves hold the sinusoids as a tensor. transformers loads it, so it counts if it is anything else. */
static bool has_learned_positions(uf_scope s, const char *name, size_t rows, size_t width) {
    uf_builder *b = s.builder;
    const uf_tensor *tensor = b->failed ? NULL : uf_find_tensor(s, name);
    if (!tensor || tensor->count != rows * width)
        return tensor != NULL;
    float *stored = UF_NEW(float, 2 * tensor->count, b->err);
    b->failed = !stored || !uf_tensor_read(tensor, 0, tensor->count, stored, b->err);
    bool learned = false;
    if (!b->failed) {
        float *sinusoids = stored + tensor->count;
        uf_fill_sinusoids(rows, width, sinusoids);
        for (size_t i = 0; i < tensor->count; i++)
            learned |= !(fabsf(stored[i] - sinusoids[i]) <= 1e-5F);
    }
    free(stored);
    return learned;
}

static void give_positions(uf_scope s, uf_node positions, size_t width) {
    const size_t rows = s.builder->model->positions;
    const char *name =
        s.stack == UF_ENCODER ? "encoder.embed_positions.weight" : "decoder.embed_positions.weight";
    if (has_learned_positions(s, name, rows, width)) {
        uf_give_weights(s, positions, (uf_matrix){name, rows}, width);
        return;
    }
    float *table = uf_give_table(s, positions, 0, rows, width);
    if (table)
        uf_fill_sinusoids(rows, width, table);
}

static uf_node stack_of(uf_builder *b, uf_part part, uf_node memory) {
    const uf_settings config = uf_config(b);
    const bool encoder = part == UF_ENCODER;
    const uf_stack stack = {
        .part = part,
        .tensors = encoder ? "encoder.layers.%d." : "decoder.layers.%d.",
        .attn = {.q = "self_attn.q_proj",
                 .k = "self_attn.k_proj",
                 .v = "self_attn.v_proj",
                 .out = "self_attn.out_proj",
                 .norm = "self_attn_layer_norm"},
        .cross = {.q = "encoder_attn.q_proj",
                  .k = "encoder_attn.k_proj",
                  .v = "encoder_attn.v_proj",
                  .out = "encoder_attn.out_proj",
                  .norm = "encoder_attn_layer_norm"},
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
    const uf_scope s = {.builder = b, .stack = part, .layer = UF_NONE};
    const uf_matrix words = {uf_stack_table(s), uf_size(config, "vocab_size", UF_REQUIRED)};
    const float scale = uf_switch(config, "scale_embedding", false) ? (float)sqrt((double)stack.width) : 1;
    uf_node positions = uf_lookup(s, "position", (uf_matrix){0}, stack.width, UF_BY_POSITION, 1, UF_NONE);
    uf_node x = uf_lookup(s, "embed", words, stack.width, UF_BY_TOKEN, scale, positions);
    give_positions(s, positions,
                   stack.width); /* last, since the word table confirms the width that it allocates by */
    return uf_layers(b, &stack, x, memory);
}

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_scope s = {.builder = b, .stack = UF_DECODER, .layer = UF_OUTSIDE};
    b->model->positions = UF_MIN(uf_size(config, "max_position_embeddings", 1024), UF_MAX_TOKENS);
    uf_node logits =
        uf_predict_tokens(s, uf_shared_table(s), stack_of(b, UF_DECODER, stack_of(b, UF_ENCODER, UF_NONE)));
    if (uf_has_tensor(s, "final_logits_bias"))
        uf_give_bias(s, logits, "final_logits_bias", (uf_matrix){"", b->model->vocabulary});
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"share_encoder_decoder_embeddings", "true"},
                                                {"tie_word_embeddings", "true"},
                                                {"is_encoder_decoder", "true"},
                                                {"is_decoder", "false"},
                                                {"is_causal", "null"},
                                                {0}};

static const uf_key_alias ALIASES[] = {{"hidden_size", "d_model"},
                                       {"num_attention_heads", "encoder_attention_heads"},
                                       {"num_hidden_layers", "encoder_layers"},
                                       {0}};

/* Each is read unless it equals the table that stands in for it. */
static const char *const INERT_TENSORS[] = {"shared.weight", "*coder.embed_tokens.weight", "lm_head.weight",
                                            "*coder.embed_positions.weight", NULL};

const uf_architecture uf_marian = {
    .build = build,
    .prefix = "model.",
    .aliases = ALIASES,
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = INERT_TENSORS,
    .tied_table = "shared.weight",
};
