/* ResNet (He et al. 2016), as transformers saves it. A layer is a residual block, and they are numbered
 * through all the stages. Its embedding is the mean of the last feature map. */
#include <stdio.h>

#include "models/blocks.h"
#include "ops/sliding.h"

static const double EPSILON = 1e-5;

enum { NAME_SIZE = 64, BOTTLENECK = 4 /* times fewer channels within such a block */ };

typedef struct {
    const char *conv, *norm; /* the sites' names */
    const char *module;
    size_t width, side, stride;
} unit;

/* A convolution and its BatchNorm. */
static uf_node add_unit(uf_scope s, unit u, uf_node x) {
    char conv[NAME_SIZE], norm[NAME_SIZE];
    snprintf(conv, sizeof conv, "%s.convolution", u.module);
    snprintf(norm, sizeof norm, "%s.normalization", u.module);
    x = uf_convolution(s, u.conv, (uf_matrix){conv, u.width}, uf_square_window(u.side, u.stride, u.side / 2),
                       false, x);
    return uf_batch_norm(s, u.norm, norm, EPSILON, x);
}

typedef struct {
    bool bottleneck, strides_first;
    uf_activation activation;
} block_kind;

static uf_node add_block(uf_scope s, const block_kind *kind, size_t width, size_t stride, uf_node x) {
    const size_t inner = width / BOTTLENECK;
    const unit basic[] = {{"conv1", "norm1", "layer.0", width, 3, stride},
                          {"conv2", "norm2", "layer.1", width, 3, 1}};
    const unit bottleneck[] = {{"conv1", "norm1", "layer.0", inner, 1, kind->strides_first ? stride : 1},
                               {"conv2", "norm2", "layer.1", inner, 3, kind->strides_first ? 1 : stride},
                               {"conv3", "norm3", "layer.2", width, 1, 1}};
    uf_scope branch = s;
    branch.in_branch = true;
    uf_node y = x;
    for (size_t i = 0; i < (kind->bottleneck ? UF_COUNT(bottleneck) : UF_COUNT(basic)); i++) {
        if (i)
            y = uf_with_role(s, "act", uf_activate(branch, i == 1 ? "act1" : "act2", UF_RELU, y));
        y = add_unit(branch, (kind->bottleneck ? bottleneck : basic)[i], y);
    }
    if (stride != 1 || uf_width(s, x) != width)
        x = add_unit(s, (unit){"shortcut", "shortcut_norm", "shortcut", width, 1, stride}, x);
    return uf_activate(s, "act", kind->activation, uf_add(s, "sum", y, x));
}

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_size_list depths = uf_sizes(config, "depths", (uf_size_list){4, {3, 4, 6, 3}}),
                       widths = uf_sizes(config, "hidden_sizes", (uf_size_list){4, {256, 512, 1024, 2048}});
    const char *layer_type = uf_text(config, "layer_type", "bottleneck");
    const block_kind kind = {
        .bottleneck = !strcmp(layer_type, "bottleneck"),
        .strides_first = uf_switch(config, "downsample_in_bottleneck", false),
        .activation = uf_activation_named(config, "hidden_act", uf_text(config, "hidden_act", "relu"))};
    if (!kind.bottleneck && strcmp(layer_type, "basic") != 0)
        uf_refuse(config, "layer_type", "is not implemented");
    uf_read_image_processor(b, "ConvNextImageProcessor", 0, 0);

    uf_scope s = {.builder = b, .layer = UF_NONE};
    const unit stem = {"conv", "norm", "embedder.embedder", uf_size(config, "embedding_size", 64), 7, 2};
    uf_node x = uf_activate(s, "act", kind.activation, add_unit(s, stem, uf_image_input(s)));
    x = uf_sliding_pool(s, "pool", UF_POOL_MAX, uf_square_window(3, 2, 1), x);
    char tensors[NAME_SIZE];
    uf_scope block = {.builder = b, .tensors = tensors};
    for (size_t stage = 0; stage < UF_MIN(depths.count, widths.count); stage++) {
        const size_t stride = stage || uf_switch(config, "downsample_in_first_stage", false) ? 2 : 1;
        snprintf(tensors, sizeof tensors, "encoder.stages.%zu.layers.%%d.", stage);
        block.first_layer = block.layer;
        for (size_t i = 0; i < depths.sizes[stage] && !b->failed; i++, block.layer++)
            x = add_block(block, &kind, widths.sizes[stage], i ? 1 : stride, x);
    }
    s.layer = UF_OUTSIDE;
    x = uf_pool_all(s, UF_POOL_MEAN, x);
    uf_serve(b, UNFLIP_EMBED, x);
    if (uf_is_classifier(b, "ForImageClassification"))
        uf_classify(s, "classifier.1", x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"num_channels", "3"}, {0}};
static const char *const INERT_TENSORS[] = {"*.num_batches_tracked", NULL};

const uf_architecture uf_resnet = {
    .build = build, .prefix = "resnet.", .fixed_options = FIXED_OPTIONS, .inert_tensors = INERT_TENSORS};
