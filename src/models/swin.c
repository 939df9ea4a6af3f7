/* Swin (Liu et al. 2021): stages of attention within windows, with patches merged between them. Layers are
 * numbered through all the stages. Its embedding is the mean of the last stage's tokens. */
#include <stdio.h>

#include "models/blocks.h"
#include "ops/sliding.h"

static const double TORCH_EPSILON = 1e-5; /* of the norms that config.json's setting does not reach */

static uf_node embed_patches(uf_builder *b, uf_stack *stack) {
    const uf_settings config = uf_config(b);
    const uf_scope s = {.builder = b, .layer = UF_NONE, .tensors = "embeddings."};
    const size_t size = uf_size(config, "image_size", 224), patch = uf_size(config, "patch_size", 4);
    uf_read_image_processor(b, "ViTImageProcessor", 0, 0);
    const size_t height = (size_t)b->model->vision.height, width = (size_t)b->model->vision.width;
    uf_sliding window = uf_square_window(patch, patch, 0);
    window.after[0] = UF_ROUND_UP(height, patch) - height,
    window.after[1] = UF_ROUND_UP(width, patch) - width;
    stack->window.map_height = UF_CEIL_DIV(height, patch),
    stack->window.map_width = UF_CEIL_DIV(width, patch);

    uf_node x = uf_convolution(s, "embed", (uf_matrix){"patch_embeddings.projection", stack->width}, window,
                               true, uf_image_input(s));
    x = uf_norm_of(s, "embed_norm", "norm", UF_LAYER_NORM, TORCH_EPSILON, x);
    uf_op *tokens = uf_op_of(s, x);
    if (tokens) /* the same rows, which from here on are indexed as tokens */
        uf_value_set_shape(&tokens->value, (uf_shape){2, {tokens->value.rows, stack->width}}, 1);
    if (!uf_switch(config, "use_absolute_embeddings", false))
        return x;
    if (height != size || width != size)
        uf_refuse(config, "image_size", "is not the size of the image processor's images");
    const uf_matrix positions = {"position_embeddings", stack->window.map_height * stack->window.map_width};
    return uf_lookup(s, "position", positions, stack->width, UF_BY_POSITION, 1, x);
}

/* Its sites belong to the last layer of the stage before it. */
static uf_node merge(uf_builder *b, size_t stage, uf_stack *stack, uf_node x) {
    char tensors[64];
    snprintf(tensors, sizeof tensors, "encoder.layers.%zu.downsample.", stage);
    const uf_scope s = {.builder = b, .layer = stack->first_layer - 1, .block = "merge", .tensors = tensors};
    x = uf_merge_patches(s, stack->window.map_height, stack->window.map_width, x);
    x = uf_norm_of(s, "norm", "norm", UF_LAYER_NORM, TORCH_EPSILON, x);
    stack->window.map_height = UF_CEIL_DIV(stack->window.map_height, 2);
    stack->window.map_width = UF_CEIL_DIV(stack->window.map_width, 2);
    stack->width *= 2;
    return uf_linear(s, "reduce", (uf_matrix){"reduction", stack->width}, false, x);
}

static uf_node add_stage(uf_builder *b, size_t stage, const uf_stack *settings, uf_node x) {
    const uf_settings config = uf_config(b);
    const size_t shorter_side = UF_MIN(settings->window.map_height, settings->window.map_width);
    if (shorter_side < settings->window.side)
        uf_refuse(config, "window_size", "is larger than the last stage's map");
    char tensors[64];
    snprintf(tensors, sizeof tensors, "encoder.layers.%zu.blocks.%%d.", stage);
    uf_stack stack = *settings;
    stack.tensors = tensors;
    const double inner = uf_real(config, "mlp_ratio", 4) * (double)stack.width;
    if (!(inner >= 1 && inner <= UF_MAX_VALUE_ROWS))
        uf_refuse(config, "mlp_ratio", "is out of range");
    stack.inner = b->failed ? 1 : (size_t)inner;
    stack.window.shifts = shorter_side > stack.window.side;
    return uf_layers(b, &stack, x, UF_NONE);
}

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_size_list depths = uf_sizes(config, "depths", (uf_size_list){4, {2, 2, 6, 2}}),
                       heads = uf_sizes(config, "num_heads", (uf_size_list){4, {3, 6, 12, 24}});
    if (heads.count < depths.count)
        uf_refuse(config, "num_heads", "does not have a number for each stage");
    uf_stack stack = {
        .attn = {"attention.self.query", "attention.self.key", "attention.self.value",
                 "attention.output.dense", "layernorm_before"},
        .ffn = {.up = "intermediate.dense", .down = "output.dense", .norm = "layernorm_after"},
        .width = uf_size(config, "embed_dim", 96),
        .activation = uf_activation_named(config, "hidden_act", uf_text(config, "hidden_act", "gelu")),
        .epsilon = uf_real(config, "layer_norm_eps", 1e-5),
        .pre_norm = true,
        .unbiased.qkv = !uf_switch(config, "qkv_bias", true),
        .window = {.side = uf_size(config, "window_size", 7),
                   .table = "attention.self.relative_position_bias_table"},
    };
    uf_node x = embed_patches(b, &stack);
    for (size_t stage = 0; stage < depths.count && !b->failed; stage++) {
        x = stage ? merge(b, stage - 1, &stack, x) : x;
        stack.layers = depths.sizes[stage], stack.heads = heads.sizes[stage];
        x = add_stage(b, stage, &stack, x);
        stack.first_layer += (int)stack.layers;
    }
    uf_scope s = {.builder = b, .layer = UF_NONE};
    x = uf_norm_of(s, "norm", "layernorm", UF_LAYER_NORM, stack.epsilon, x);
    s.layer = UF_OUTSIDE;
    x = uf_pool_all(s, UF_POOL_MEAN, x);
    uf_serve(b, UNFLIP_EMBED, x);
    if (uf_is_classifier(b, "ForImageClassification"))
        uf_classify(s, "classifier", x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"num_channels", "3"}, {0}};

/* A table that is worked out at load, and what pre-training on masked patches adds. */
static const char *const INERT_TENSORS[] = {"*.relative_position_index", "embeddings.mask_token",
                                            "decoder.0.*", NULL};

static const uf_rename RENAMES[] = {
    {"q_proj", "self.query"},
    {"k_proj", "self.key"},
    {"v_proj", "self.value"},
    {"o_proj", "output.dense"},
    {"mlp.fc1", "intermediate.dense"},
    {"mlp.fc2", "output.dense"},
    {0},
};

const uf_architecture uf_swin = {.build = build,
                                 .renames = RENAMES,
                                 .prefix = "swin.",
                                 .fixed_options = FIXED_OPTIONS,
                                 .inert_tensors = INERT_TENSORS};
