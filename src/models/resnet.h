/* The parts that transformers' ResNets and timm's share. */
#ifndef UF_MODELS_RESNET_H
#define UF_MODELS_RESNET_H

#include "models/blocks.h"

enum { UF_BOTTLENECK_EXPANSION = 4 }; /* a bottleneck block's output has this many times its base channels */

/* A convolution and its BatchNorm. */
typedef struct {
    const char *conv_tensor, *norm_tensor;
    size_t width, side, stride;
    size_t groups, dilation; /* 0 counts as 1 */
} uf_resnet_unit;

typedef struct {
    uf_resnet_unit branch[3]; /* a basic block leaves the last one empty */
    uf_resnet_unit shortcut;  /* used where the block changes the map's size or its channels */
    bool pools_shortcut;      /* an average pool takes the place of the shortcut's stride */
    uf_activation activation; /* after the sum */
} uf_resnet_block;

/* The stem's first units, if it has several, are numbered: conv1, norm1, act1. Ends with the max pool. */
uf_node uf_add_resnet_stem(uf_scope scope, const uf_resnet_unit *units, size_t count,
                           uf_activation activation, uf_node image);
uf_node uf_add_resnet_block(uf_scope scope, const uf_resnet_block *block, uf_node x);
/* Pools the last map into the embedding. `classifier` is the last layer's tensor, or NULL. */
void uf_add_resnet_head(uf_builder *builder, const char *classifier, uf_node x);

/* The last feature map of a ResNet within a larger model. The scope's `tensors` come before its tensor names.
 * timm's may dilate the last stage in place of its stride, as output_stride 16 does. */
uf_node uf_resnet_features(uf_scope scope, uf_settings config, uf_node image);
uf_node uf_timm_resnet_features(uf_scope scope, const char *architecture, bool dilates_last_stage,
                                uf_node image);

#endif
