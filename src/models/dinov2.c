/* DINOv2 (Oquab et al. 2024): ViT with a scale for each channel after each block, and with positions that are
 * resized to the image. */
#include "models/blocks.h"

static uf_stack read_stack(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const double ratio = uf_real(config, "mlp_ratio", 4);
    if (!(ratio >= 0.1 && ratio <= 64))
        uf_refuse(config, "mlp_ratio", "is outside 0.1 to 64");
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {.q = "attention.attention.query",
                 .k = "attention.attention.key",
                 .v = "attention.attention.value",
                 .out = "attention.output.dense",
                 .norm = "norm1",
                 .scale = "layer_scale1.lambda1"},
        .ffn = {.up = "mlp.fc1", .down = "mlp.fc2", .norm = "norm2", .scale = "layer_scale2.lambda1"},
        .layers = uf_size(config, "num_hidden_layers", UF_REQUIRED),
        .width = uf_size(config, "hidden_size", UF_REQUIRED),
        .heads = uf_size(config, "num_attention_heads", UF_REQUIRED),
        .head_width = uf_size(config, "head_dim", 0),
        .activation = uf_activation_named(config, "hidden_act", uf_text(config, "hidden_act", "gelu")),
        .epsilon = uf_real(config, "layer_norm_eps", 1e-6),
        .pre_norm = true,
        .unbiased.qkv = !uf_switch(config, "qkv_bias", true),
    };
    stack.inner = b->failed ? 1 : (size_t)((double)stack.width * ratio);
    if (uf_switch(config, "use_swiglu_ffn", false)) {
        stack.ffn.up = stack.ffn.gate = "mlp.weights_in";
        stack.ffn.down = "mlp.weights_out";
        stack.ffn.gate_first = true;
        stack.inner = UF_ROUND_UP(stack.inner * 2 / 3, 8);
        stack.activation = UF_SILU;
    }
    return stack;
}

static uf_node add_positions(uf_builder *b, uf_node x) {
    const uf_vision *vision = &b->model->vision;
    uf_position_grid *grid = uf_builder_alloc(b, sizeof *grid);
    if (!grid)
        return UF_NONE;
    *grid = (uf_position_grid){.side = uf_size(uf_config(b), "image_size", 224) / (size_t)vision->patch,
                               .height = (size_t)(vision->height / vision->patch),
                               .width = (size_t)(vision->width / vision->patch)};
    if (!grid->side)
        uf_refuse(uf_config(b), "image_size", "does not suit the patch size");
    if (grid->height == grid->side && grid->width == grid->side)
        return uf_add_patch_positions(b, x);
    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_NONE};
    const uf_op op = {.kind = &uf_op_resized_positions,
                      .attributes = {.more = grid, .more_size = sizeof *grid}};
    const uf_node y = uf_emit(s, "position", op, x, UF_NONE);
    uf_give_weights(s, y, (uf_matrix){"embeddings.position_embeddings", 1 + grid->side * grid->side},
                    uf_width(s, x));
    return y;
}

static void build(uf_builder *b) {
    const uf_stack stack = read_stack(b);
    uf_read_image_processor(b, "BitImageProcessor", 0, 0);
    const uf_node tokens =
        uf_vit_encoder(b, &stack, add_positions(b, uf_embed_patches(b, stack.width, 1, 14)));
    if (!uf_is_classifier(b, "ForImageClassification"))
        return;
    /* The class token beside the mean of the patches. */
    const uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_OUTSIDE};
    const uf_op both = {.kind = &uf_op_pool,
                        .attributes = {.pooling_count = 2, .poolings = {UF_POOL_FIRST, UF_POOL_MEAN}}};
    b->model->vision.unpooled_tokens = 1;
    uf_classify(s, "classifier", uf_emit(s, "head.pool", both, tokens, UF_NONE));
}

static const uf_rename RENAMES[] = {
    {"q_proj", "attention.query"},
    {"k_proj", "attention.key"},
    {"v_proj", "attention.value"},
    {"o_proj", "output.dense"},
    {"gate_proj", "weights_in", .part = 0, .parts = 2},
    {"up_proj", "weights_in", .part = 1, .parts = 2},
    {"down_proj", "weights_out"},
    {0},
};

const uf_architecture uf_dinov2 = {
    .build = build,
    .prefix = "dinov2.",
    .fixed_options = uf_vit_fixed_options,
    .inert_tensors = uf_vit_inert_tensors,
    .renames = RENAMES,
};
