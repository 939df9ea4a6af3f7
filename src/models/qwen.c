/* Qwen2 and Qwen3 (Yang et al. 2024 and 2025): Llama with a bias on the queries, keys and values, or with a
 * norm on each head's queries and keys. The later layers may have a sliding window. */
#include "models/blocks.h"

static uf_stack qwen_stack(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = uf_llama_stack(b);
    stack.key_heads = uf_size_unless_null(config, "num_key_value_heads", 32);
    if (uf_switch(config, "use_sliding_window", false))
        stack.local.key_window = uf_size_unless_null(config, "sliding_window", 4096);
    bool *local = uf_read_layer_types(b, &stack);
    for (size_t i = uf_whole(config, "max_window_layers", 28); local && i < stack.layers; i++)
        local[i] = true;
    return stack;
}

static void build_qwen2(uf_builder *b) {
    uf_stack stack = qwen_stack(b);
    stack.unbiased.qkv = false;
    uf_llama_model(b, &stack, 32768);
}

static void build_qwen3(uf_builder *b) {
    uf_stack stack = qwen_stack(b);
    stack.attn.q_norm = "self_attn.q_norm";
    stack.attn.k_norm = "self_attn.k_norm";
    stack.head_width = uf_size(uf_config(b), "head_dim", 128);
    stack.unbiased.qkv = stack.unbiased.out = !uf_switch(uf_config(b), "attention_bias", false);
    uf_llama_model(b, &stack, 32768);
}

const uf_architecture uf_qwen2 = {
    .build = build_qwen2,
    .prefix = "model.",
    .fixed_options = uf_llama_fixed_options,
    .inert_tensors = uf_llama_inert_tensors,
    .tied_table = "embed_tokens.weight",
};

const uf_architecture uf_qwen3 = {
    .build = build_qwen3,
    .prefix = "model.",
    .fixed_options = uf_llama_fixed_options,
    .inert_tensors = uf_llama_inert_tensors,
    .tied_table = "embed_tokens.weight",
};
