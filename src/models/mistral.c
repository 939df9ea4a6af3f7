/* Mistral (Jiang et al. 2023): Llama with a sliding window of keys in every layer. */
#include "models/blocks.h"

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = uf_llama_stack(b);
    stack.key_heads = uf_size_unless_null(config, "num_key_value_heads", 8);
    stack.local.key_window = uf_size_unless_null(config, "sliding_window", 4096);
    if (uf_setting(config, "layer_types")) /* transformers then loads it as Ministral */
        uf_read_layer_types(b, &stack);
    uf_llama_model(b, &stack, UF_MAX_TOKENS);
}

const uf_architecture uf_mistral = {
    .build = build,
    .prefix = "model.",
    .fixed_options = uf_llama_fixed_options,
    .inert_tensors = uf_llama_inert_tensors,
    .tied_table = "embed_tokens.weight",
};
