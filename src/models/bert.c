/* BERT (Devlin et al. 2019), and the parts that its relatives borrow. */
#include "models/blocks.h"

uf_node uf_bert_embeddings(uf_builder *b, const uf_stack *stack, size_t types) {
    const uf_settings config = uf_config(b);
    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_NONE, .tensors = "embeddings."};
    const size_t positions = uf_size(config, "max_position_embeddings", UF_REQUIRED), width = stack->width;
    const uf_matrix words = {"word_embeddings", uf_size(config, "vocab_size", UF_REQUIRED)};
    uf_model *m = b->model;
    m->positions = UF_MIN(positions - UF_MIN(positions, (size_t)(m->padding_id + 1)), UF_MAX_TOKENS);
    uf_node x = UF_NONE;
    if (!stack->rotary)
        x = uf_lookup(s, "position", (uf_matrix){"position_embeddings", positions}, width, UF_BY_POSITION, 1,
                      x);
    if (types)
        x = uf_lookup(s, "type", (uf_matrix){"token_type_embeddings", types}, width, UF_BY_TYPE, 1, x);
    x = uf_lookup(s, "embed", words, width, UF_BY_TOKEN, 1, x);
    return uf_norm_of(s, "norm", "LayerNorm", UF_LAYER_NORM, stack->epsilon, x);
}

uf_node uf_bert_encoder(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {.q = "attention.self.query",
                 .k = "attention.self.key",
                 .v = "attention.self.value",
                 .out = "attention.output.dense",
                 .norm = "attention.output.LayerNorm"},
        .ffn = {.up = "intermediate.dense", .down = "output.dense", .norm = "output.LayerNorm"},
    };
    uf_read_sizes(b, &stack, "gelu");
    return uf_layers(b, &stack, uf_bert_embeddings(b, &stack, uf_size(config, "type_vocab_size", 2)),
                     UF_NONE);
}

static void build(uf_builder *b) {
    uf_bert_head(b, "pooler.dense", UF_TANH, "classifier", uf_bert_encoder(b));
}

const uf_fixed_option uf_bert_fixed_options[] = {
    {"position_embedding_type", "\"absolute\""}, {"is_decoder", "false"}, {"is_causal", "false"}, {0}};

/* The pooler, which only some heads read, and the heads of pre-training. */
const char *const uf_bert_inert_tensors[] = {"pooler.dense.*", "cls.*", "lm_head.*", NULL};

const uf_architecture uf_bert = {
    .build = build,
    .prefix = "bert.",
    .fixed_options = uf_bert_fixed_options,
    .inert_tensors = uf_bert_inert_tensors,
};
