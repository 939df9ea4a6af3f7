/* gte-v1.5 and stella (Zhang et al. 2024): BERT with rotary positions and a gated feed-forward layer. */
#include <string.h>

#include "models/blocks.h"

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {.q = "attention.qkv_proj",
                 .k = "attention.qkv_proj",
                 .v = "attention.qkv_proj",
                 .out = "attention.o_proj",
                 .norm = "attn_ln"},
        .ffn = {.up = "mlp.up_gate_proj",
                .gate = "mlp.up_gate_proj",
                .down = "mlp.down_proj",
                .norm = "mlp_ln"},
        .head_width = uf_size(config, "head_dim", 0),
        .unbiased.up = true,
    };
    /* transformers' own class reads the first checkpoints' tensors, but has another default base. */
    const bool built_in = !strcmp(b->model->architecture, "gte");
    uf_read_sizes(b, &stack, "gelu");
    uf_read_rotary(b, &stack, built_in ? 160000 : 10000);
    uf_node x = uf_bert_embeddings(b, &stack, uf_whole(config, "type_vocab_size", 1));
    uf_bert_head(b, "pooler.dense", UF_TANH, "classifier", uf_layers(b, &stack, x, UF_NONE));
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"layer_norm_type", "\"layer_norm\""},
                                                {"position_embedding_type", "\"rope\""},
                                                {"pack_qkv", "true"},
                                                {"logn_attention_scale", "false"},
                                                {"logn_attention_clip1", "false"},
                                                {"is_causal", "false"},
                                                {0}};

static const uf_rename RENAMES[] = {
    {"layers.", "encoder.layer."},
    {"self_attn.q_proj", "attention.qkv_proj", .part = 0, .parts = 3},
    {"self_attn.k_proj", "attention.qkv_proj", .part = 1, .parts = 3},
    {"self_attn.v_proj", "attention.qkv_proj", .part = 2, .parts = 3},
    {"self_attn.o_proj", "attention.o_proj"},
    {"mlp.up_proj", "mlp.up_gate_proj", .part = 0, .parts = 2},
    {"mlp.gate_proj", "mlp.up_gate_proj", .part = 1, .parts = 2},
    {"post_attention_layernorm", "attn_ln"},
    {"post_mlp_layernorm", "mlp_ln"},
    {0},
};

const uf_architecture uf_gte = {
    .build = build,
    .prefix = "gte.",
    .old_prefix = "new.",
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = uf_bert_inert_tensors,
    .renames = RENAMES,
    .has_remote_code = true,
};
