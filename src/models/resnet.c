/* ResNet (He et al. 2016), as transformers saves it. A layer is a residual block, and they are numbered
 * through all the stages. Its embedding is the mean of the last feature map. */
#include "models/resnet.h"

#include <stdio.h>

#include "ops/sliding.h"

static const double EPSILON = 1e-5;

typedef struct {
    const char *conv, *norm, *act;
} site_names;

static const site_names NUMBERED[] = {
    {"conv1", "norm1", "act1"}, {"conv2", "norm2", "act2"}, {"conv3", "norm3", NULL}};

static uf_node add_unit(uf_scope s, site_names names, uf_resnet_unit unit, uf_node x) {
    const size_t dilation = UF_MAX(1, unit.dilation);
    uf_sliding window = uf_square_window(unit.side, unit.stride, unit.side / 2 * dilation);
    window.dilation[0] = window.dilation[1] = dilation;
    window.groups = UF_MAX(1, unit.groups);
    x = uf_convolution(s, names.conv, (uf_matrix){unit.conv_tensor, unit.width}, window, false, x);
    return uf_batch_norm(s, names.norm, unit.norm_tensor, EPSILON, x);
}

uf_node uf_add_resnet_stem(uf_scope s, const uf_resnet_unit *units, size_t count, uf_activation activation,
                           uf_node x) {
    s.layer = UF_NONE;
    for (size_t i = 0; i < count; i++) {
        const site_names names = i + 1 < count ? NUMBERED[i] : (site_names){"conv", "norm", "act"};
        x = uf_with_role(s, "act", uf_activate(s, names.act, activation, add_unit(s, names, units[i], x)));
    }
    return uf_sliding_pool(s, "pool", UF_POOL_MAX, uf_square_window(3, 2, 1), x);
}

static uf_node add_shortcut(uf_scope s, const uf_resnet_block *block, uf_node x) {
    uf_resnet_unit unit = block->shortcut;
    if (unit.stride == 1 && uf_width(s, x) == unit.width)
        return x;
    if (block->pools_shortcut && unit.stride > 1) {
        uf_sliding window = uf_square_window(2, unit.stride, 0);
        window.round_up = true;
        x = uf_sliding_pool(s, "shortcut_pool", UF_POOL_MEAN, window, x);
        unit.stride = 1;
    }
    return add_unit(s, (site_names){"shortcut", "shortcut_norm"}, unit, x);
}

uf_node uf_add_resnet_block(uf_scope s, const uf_resnet_block *block, uf_node x) {
    uf_scope branch = s;
    branch.in_branch = true;
    uf_node y = x;
    for (size_t i = 0; i < UF_COUNT(block->branch) && block->branch[i].conv_tensor; i++) {
        if (i)
            y = uf_with_role(s, "act", uf_activate(branch, NUMBERED[i - 1].act, UF_RELU, y));
        y = add_unit(branch, NUMBERED[i], block->branch[i], y);
    }
    return uf_activate(s, "act", block->activation, uf_add(s, "sum", y, add_shortcut(s, block, x)));
}

void uf_add_resnet_head(uf_builder *b, const char *classifier, uf_node x) {
    const uf_scope s = {.builder = b, .layer = UF_OUTSIDE};
    x = uf_pool_all(s, UF_POOL_MEAN, x);
    uf_serve(b, UNFLIP_EMBED, x);
    if (classifier)
        uf_classify(s, classifier, x);
}

#define TENSORS(module) module ".convolution", module ".normalization"

typedef struct {
    bool bottleneck, strides_first;
    uf_activation activation;
} block_kind;

static uf_resnet_block describe_block(const block_kind *kind, size_t width, size_t stride) {
    uf_resnet_block block = {.branch = {{TENSORS("layer.0"), .width = width, .side = 3, .stride = 1},
                                        {TENSORS("layer.1"), .width = width, .side = 3, .stride = 1}},
                             .shortcut = {TENSORS("shortcut"), .width = width, .side = 1, .stride = stride},
                             .activation = kind->activation};
    if (kind->bottleneck) {
        block.branch[0].side = 1;
        block.branch[0].width = block.branch[1].width = width / UF_BOTTLENECK_EXPANSION;
        block.branch[2] = (uf_resnet_unit){TENSORS("layer.2"), .width = width, .side = 1, .stride = 1};
    }
    block.branch[kind->bottleneck && !kind->strides_first].stride = stride;
    return block;
}

uf_node uf_resnet_features(uf_scope s, uf_settings config, uf_node image) {
    const uf_size_list depths = uf_sizes(config, "depths", (uf_size_list){4, {3, 4, 6, 3}}),
                       widths = uf_sizes(config, "hidden_sizes", (uf_size_list){4, {256, 512, 1024, 2048}});
    const char *layer_type = uf_text(config, "layer_type", "bottleneck");
    const block_kind kind = {
        .bottleneck = !strcmp(layer_type, "bottleneck"),
        .strides_first = uf_switch(config, "downsample_in_bottleneck", false),
        .activation = uf_activation_named(config, "hidden_act", uf_text(config, "hidden_act", "relu"))};
    if (!kind.bottleneck && strcmp(layer_type, "basic") != 0)
        uf_refuse(config, "layer_type", "is not implemented");

    const uf_resnet_unit stem = {TENSORS("embedder.embedder"), .width = uf_size(config, "embedding_size", 64),
                                 .side = 7, .stride = 2};
    uf_node x = uf_add_resnet_stem(s, &stem, 1, kind.activation, image);
    const char *prefix = s.tensors ? s.tensors : "";
    char tensors[UF_NAME_SIZE];
    s.tensors = tensors, s.layer = 0;
    for (size_t stage = 0; stage < UF_MIN(depths.count, widths.count); stage++) {
        const size_t stride = stage || uf_switch(config, "downsample_in_first_stage", false) ? 2 : 1;
        if (kind.bottleneck && widths.sizes[stage] < UF_BOTTLENECK_EXPANSION)
            uf_refuse(config, "hidden_sizes", "leaves a bottleneck no channel");
        snprintf(tensors, sizeof tensors, "%sencoder.stages.%zu.layers.%%d.", prefix, stage);
        s.first_layer = s.layer;
        for (size_t i = 0; i < depths.sizes[stage] && !s.builder->failed; i++, s.layer++) {
            const uf_resnet_block block = describe_block(&kind, widths.sizes[stage], i ? 1 : stride);
            x = uf_add_resnet_block(s, &block, x);
        }
    }
    return x;
}

static void build(uf_builder *b) {
    const uf_scope s = {.builder = b, .layer = UF_NONE};
    uf_read_image_processor(b, "ConvNextImageProcessor", 0, 0);
    const uf_node x = uf_resnet_features(s, uf_config(b), uf_image_input(s));
    uf_add_resnet_head(b, uf_is_classifier(b, "ForImageClassification") ? "classifier.1" : NULL, x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"num_channels", "3"}, {0}};
static const char *const INERT_TENSORS[] = {"*.num_batches_tracked", NULL};

const uf_architecture uf_resnet = {
    .build = build, .prefix = "resnet.", .fixed_options = FIXED_OPTIONS, .inert_tensors = INERT_TENSORS};
