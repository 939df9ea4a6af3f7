/* MPNet (Song et al. 2020): RoBERTa's positions, and T5's relative bias as well. */
#include "models/blocks.h"

static void build(uf_builder *b) {
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {.q = "attention.attn.q",
                 .k = "attention.attn.k",
                 .v = "attention.attn.v",
                 .out = "attention.attn.o",
                 .norm = "attention.LayerNorm"},
        .ffn = {.up = "intermediate.dense", .down = "output.dense", .norm = "output.LayerNorm"},
        .relative = {"encoder.relative_attention_bias", .buckets = 32, .distance = 128},
    };
    uf_read_sizes(b, &stack, "gelu");
    b->model->padding_id = 1; /* whatever config.json says, as in transformers */
    uf_node x = uf_layers(b, &stack, uf_bert_embeddings(b, &stack, 0), UF_NONE);
    uf_bert_head(b, "classifier.dense", UF_TANH, "classifier.out_proj", x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"relative_attention_num_buckets", "32"}, {0}};

const uf_architecture uf_mpnet = {
    .build = build,
    .prefix = "mpnet.",
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = uf_bert_inert_tensors,
};
