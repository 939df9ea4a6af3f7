/* gte-v1.5 and stella (Zhang et al. 2024): BERT with rotary positions and a gated feed-forward layer. */
#include <string.h>

#include "models/blocks.h"

void uf_build_gte(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {"attention.qkv_proj", "attention.qkv_proj", "attention.qkv_proj", "attention.o_proj",
                 "attn_ln"},
        .ffn = {"mlp.up_gate_proj", "mlp.up_gate_proj", "mlp.down_proj", "mlp_ln"},
        .head_width = uf_size(config, "head_dim", 0),
        .unbiased.up = true,
    };
    /* transformers' own class reads the first checkpoints' tensors, but has another default base. */
    const bool built_in = !strcmp(b->model->architecture, "gte");
    if (uf_has_tensor((uf_scope){b}, "new.embeddings.word_embeddings.weight"))
        b->prefix = "new.";
    uf_read_sizes(b, &stack, "gelu");
    uf_read_rotary(b, &stack, built_in ? 160000 : 10000);
    uf_only(config, "layer_norm_type", "\"layer_norm\"");
    uf_only(config, "position_embedding_type", "\"rope\"");
    uf_only(config, "pack_qkv", "true");
    uf_only(config, "logn_attention_scale", "false");
    uf_only(config, "logn_attention_clip1", "false");
    uf_node x = uf_bert_embeddings(b, &stack, uf_whole(config, "type_vocab_size", 1));
    uf_bert_head(b, "pooler.dense", UF_TANH, "classifier", uf_layers(b, &stack, x, UF_NONE));
}
