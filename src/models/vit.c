/* The Vision Transformer (Dosovitskiy et al. 2021). Its embedding is the class token's last state, unless
 * sentence-transformers modules follow it. */
#include "models/blocks.h"

static void build(uf_builder *b) {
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
    const size_t size = uf_size(config, "image_size", 224), patch = uf_size(config, "patch_size", 16);
    const size_t tokens = b->model->positions = 1 + (size / patch) * (size / patch);
    if (patch > size || size > 4096 || tokens > UF_MAX_TOKENS)
        uf_refuse(config, "image_size", "does not suit the patch size");
    uf_read_image_processor(b, "ViTImageProcessor", (int)size, (int)size);
    b->model->vision.patch = (int)patch;

    uf_scope s = {b, UF_ENCODER, UF_NONE, .tensors = "embeddings."};
    uf_node x = uf_emit(s, "pixels",
                        (uf_op){.kind = &uf_op_input,
                                .value = {.shape = {2, {UF_TOKENS, 3 * patch * patch}}, .channel_axis = 1}},
                        UF_NONE, UF_NONE);
    x = uf_linear(s, "embed", (uf_matrix){"patch_embeddings.projection", stack.width}, true, x);
    x = uf_lookup(s, "class", (uf_matrix){"cls_token", 1}, stack.width, UF_BY_FIRST, 1, x);
    x = uf_lookup(s, "position", (uf_matrix){"position_embeddings", tokens}, stack.width, UF_BY_POSITION, 1,
                  x);
    x = uf_layers(b, &stack, x, UF_NONE);
    s.tensors = NULL;
    x = uf_norm_of(s, "norm", "layernorm", UF_LAYER_NORM, stack.epsilon, x);
    if (uf_has_module(b->folders.modules, "Pooling")) {
        uf_embed_sentences(b, x);
        return;
    }
    s.layer = UF_OUTSIDE;
    x = uf_pool_first(s, x);
    uf_serve(b, UNFLIP_EMBED, x);
    if (uf_is_classifier(b, "ForImageClassification"))
        uf_classify(s, "classifier", x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {
    {"num_channels", "3"}, {"is_decoder", "false"}, {"is_causal", "false"}, {0}};

/* The pooler, which no head reads, and what pre-training on masked patches adds. */
static const char *const INERT_TENSORS[] = {"pooler.dense.*", "embeddings.mask_token", "decoder.0.*", NULL};

static const uf_rename RENAMES[] = {
    {"layers.", "encoder.layer."}, {"q_proj", "attention.query"},
    {"k_proj", "attention.key"},   {"v_proj", "attention.value"},
    {"o_proj", "output.dense"},    {"mlp.fc1", "intermediate.dense"},
    {"mlp.fc2", "output.dense"},   {0},
};

const uf_architecture uf_vit = {
    .build = build,
    .prefix = "vit.",
    .fixed_options = FIXED_OPTIONS,
    .inert_tensors = INERT_TENSORS,
    .renames = RENAMES,
};
