/* DeiT (Touvron et al. 2021): ViT with a second token, which learned from a teacher. */
#include "models/blocks.h"

/* The mean of a head on each of the two tokens. */
static uf_node distilled_logits(uf_scope s, uf_node class_token, uf_node tokens) {
    const size_t labels = uf_count_labels(s.builder);
    const uf_node own = uf_linear(s, "head", (uf_matrix){"cls_classifier", labels}, true, class_token);
    s.builder->model->vision.unpooled_tokens = 1;
    s.block = "distillation";
    const uf_node taught = uf_linear(s, "head", (uf_matrix){"distillation_classifier", labels}, true,
                                     uf_pool_all(s, UF_POOL_AFTER_PROMPT, tokens));
    s.block = "head";
    return uf_emit(s, "mean", (uf_op){.kind = &uf_op_add, .attributes.scale = 0.5F},
                   uf_add(s, "sum", own, taught), UF_NONE);
}

static void build(uf_builder *b) {
    const uf_stack stack = uf_vit_stack(b);
    const int side = (int)uf_size(uf_config(b), "image_size", 224);
    uf_read_image_processor(b, "DeiTImageProcessor", side, side);

    uf_scope s = {.builder = b, .stack = UF_ENCODER, .layer = UF_NONE};
    uf_node x = uf_embed_patches(b, stack.width, 2, 16);
    x = uf_lookup(s, "distillation", (uf_matrix){"embeddings.distillation_token", 1}, stack.width,
                  UF_BY_SECOND, 1, x);
    x = uf_vit_encoder(b, &stack, uf_add_patch_positions(b, x));
    const uf_node class_token = uf_graph_output(&b->model->graph, UNFLIP_EMBED);
    s.layer = UF_OUTSIDE;
    if (uf_is_classifier(b, "ForImageClassification"))
        uf_classify(s, "classifier", class_token);
    else if (uf_is_classifier(b, "ForImageClassificationWithTeacher"))
        uf_serve_classes(s, distilled_logits(s, class_token, x));
}

const uf_architecture uf_deit = {
    .build = build,
    .prefix = "deit.",
    .fixed_options = uf_vit_fixed_options,
    .inert_tensors = uf_vit_inert_tensors,
    .renames = uf_vit_renames,
};
