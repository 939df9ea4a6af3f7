/* The Vision Transformer (Dosovitskiy et al. 2021). Its embedding is the class token's last state, unless
 * sentence-transformers modules follow it. */
#include "models/blocks.h"

uf_stack uf_vit_stack(uf_builder *b) {
    const uf_settings config = uf_config(b);
    uf_stack stack = {
        .tensors = "encoder.layer.%d.",
        .attn = {.q = "attention.attention.query",
                 .k = "attention.attention.key",
                 .v = "attention.attention.value",
                 .out = "attention.output.dense",
                 .norm = "layernorm_before"},
        .ffn = {.up = "intermediate.dense", .down = "output.dense", .norm = "layernorm_after"},
        .head_width = uf_size(config, "head_dim", 0),
        .pre_norm = true,
        .unbiased.qkv = !uf_switch(config, "qkv_bias", true),
    };
    uf_read_sizes(b, &stack, "gelu");
    return stack;
}

static uf_scope embeddings(uf_builder *b) {
    return (uf_scope){.builder = b, .stack = UF_ENCODER, .layer = UF_NONE, .tensors = "embeddings."};
}

uf_node uf_embed_patches(uf_builder *b, size_t width, size_t leading, size_t usual_patch) {
    uf_vision *vision = &b->model->vision;
    const size_t patch = uf_size(uf_config(b), "patch_size", (long)usual_patch);
    const size_t patches = ((size_t)vision->height / patch) * ((size_t)vision->width / patch);
    if (!patches || leading + patches > UF_MAX_TOKENS)
        uf_refuse(uf_config(b), "patch_size", "does not suit the image_size");
    b->model->positions = leading + patches;
    vision->patch = (int)patch;

    const uf_scope s = embeddings(b);
    const uf_op pixels = {.kind = &uf_op_input,
                          .value = {.shape = {2, {UF_TOKENS, 3 * patch * patch}}, .channel_axis = 1}};
    uf_node x = uf_emit(s, "pixels", pixels, UF_NONE, UF_NONE);
    x = uf_linear(s, "embed", (uf_matrix){"patch_embeddings.projection", width}, true, x);
    return uf_lookup(s, "class", (uf_matrix){"cls_token", 1}, width, UF_BY_FIRST, 1, x);
}

uf_node uf_add_patch_positions(uf_builder *b, uf_node x) {
    const uf_scope s = embeddings(b);
    return uf_lookup(s, "position", (uf_matrix){"position_embeddings", b->model->positions}, uf_width(s, x),
                     UF_BY_POSITION, 1, x);
}

uf_node uf_vit_encoder(uf_builder *b, const uf_stack *stack, uf_node x) {
    uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_NONE};
    x = uf_stack_norm(s, stack, "norm", "layernorm", uf_layers(b, stack, x, UF_NONE));
    s.layer = UF_OUTSIDE;
    if (uf_has_module(b->folders.modules, "Pooling"))
        uf_embed_sentences(b, x);
    else
        uf_serve(b, UNFLIP_EMBED, uf_pool_first(s, x));
    return x;
}

static void build(uf_builder *b) {
    const uf_stack stack = uf_vit_stack(b);
    const int side = (int)uf_size(uf_config(b), "image_size", 224);
    uf_read_image_processor(b, "ViTImageProcessor", side, side);
    uf_vit_encoder(b, &stack, uf_add_patch_positions(b, uf_embed_patches(b, stack.width, 1, 16)));
    if (uf_is_classifier(b, "ForImageClassification"))
        uf_classify((uf_scope){.builder = b, .stack = UF_ENCODER, .layer = UF_OUTSIDE}, "classifier",
                    uf_graph_output(&b->model->graph, UNFLIP_EMBED));
}

const uf_fixed_option uf_vit_fixed_options[] = {
    {"num_channels", "3"}, {"is_decoder", "false"}, {"is_causal", "false"}, {0}};

/* The pooler, which no head reads, and what pre-training on masked patches adds. */
const char *const uf_vit_inert_tensors[] = {"pooler.dense.*", "embeddings.mask_token", "decoder.0.*", NULL};

const uf_rename uf_vit_renames[] = {
    {"layers.", "encoder.layer."}, {"q_proj", "attention.query"},
    {"k_proj", "attention.key"},   {"v_proj", "attention.value"},
    {"o_proj", "output.dense"},    {"mlp.fc1", "intermediate.dense"},
    {"mlp.fc2", "output.dense"},   {0},
};

const uf_architecture uf_vit = {
    .build = build,
    .prefix = "vit.",
    .fixed_options = uf_vit_fixed_options,
    .inert_tensors = uf_vit_inert_tensors,
    .renames = uf_vit_renames,
};
