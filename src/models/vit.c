/* The Vision Transformer (Dosovitskiy et al. 2021). Its embedding is the class token's last state. */
#include "models/blocks.h"

void uf_build_vit(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {"attention.attention.query", "attention.attention.key", "attention.attention.value",
                 "attention.output.dense", "layernorm_before"},
        .ffn = {.up = "intermediate.dense", .down = "output.dense", .norm = "layernorm_after"},
        .head_width = uf_size(config, "head_dim", 0),
        .pre_norm = true,
        .unbiased.qkv = !uf_switch(config, "qkv_bias", true),
    };
    uf_read_sizes(b, &stack, "gelu");
    uf_only(config, "num_channels", "3");
    const size_t size = uf_size(config, "image_size", 224), patch = uf_size(config, "patch_size", 16);
    const size_t tokens = b->model->positions = 1 + (size / patch) * (size / patch);
    if (patch > size || size > 4096 || tokens > UF_MAX_TOKENS)
        uf_refuse(config, "image_size", "does not suit the patch size");
    uf_read_vision(b, size, patch);

    uf_scope s = {b, UF_ENCODER, UF_NONE, .tensors = "embeddings."};
    uf_node x = uf_emit(s, "pixels", (uf_op){UF_OP_PIXELS, .width = 3 * patch * patch}, UF_NONE, UF_NONE);
    x = uf_linear(s, "embed", (uf_matrix){"patch_embeddings.projection", stack.width}, true, x);
    x = uf_lookup(s, "class", (uf_matrix){"cls_token", 1}, stack.width, UF_BY_FIRST, 1, x);
    x = uf_lookup(s, "position", (uf_matrix){"position_embeddings", tokens}, stack.width, UF_BY_POSITION, 1,
                  x);
    x = uf_layers(b, &stack, x, UF_NONE);
    s.tensors = NULL;
    x = uf_norm_of(s, "norm", "layernorm", UF_LAYER_NORM, stack.epsilon, x);
    s.layer = UF_OUTSIDE;
    x = b->model->graph.outputs[UNFLIP_EMBED] = uf_pool_first(s, x);
    if (uf_is_classifier(b, "ForImageClassification"))
        uf_classify(s, "classifier", x);
}
