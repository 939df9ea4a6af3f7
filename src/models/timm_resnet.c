/* timm's ResNets, wide ResNets and ResNeXts. config.json gives only a name, for which timm's source has the
 * sizes, and `model_args`, which override them. The letters after the depth are those of He et al. 2019. */
#include <stdio.h>

#include "models/resnet.h"

typedef struct {
    const char *name;
    size_t depths[4];
    size_t cardinality, base_width; /* a bottleneck's groups, and a group's channels at first; 0: 1 and 64 */
    bool basic;                     /* blocks of two convolutions, not bottlenecks */
    char letter; /* c, d, s, t: a deep stem, which s widens and t tiers; d, t: pooled shortcuts */
} variant;

static const variant VARIANTS[] = {
    {"resnet10t", {1, 1, 1, 1}, .basic = true, .letter = 't'},
    {"resnet14t", {1, 1, 1, 1}, .letter = 't'},
    {"resnet18", {2, 2, 2, 2}, .basic = true},
    {"resnet18d", {2, 2, 2, 2}, .basic = true, .letter = 'd'},
    {"resnet26", {2, 2, 2, 2}},
    {"resnet26d", {2, 2, 2, 2}, .letter = 'd'},
    {"resnet26t", {2, 2, 2, 2}, .letter = 't'},
    {"resnet34", {3, 4, 6, 3}, .basic = true},
    {"resnet34d", {3, 4, 6, 3}, .basic = true, .letter = 'd'},
    {"resnet50", {3, 4, 6, 3}},
    {"resnet50c", {3, 4, 6, 3}, .letter = 'c'},
    {"resnet50d", {3, 4, 6, 3}, .letter = 'd'},
    {"resnet50s", {3, 4, 6, 3}, .letter = 's'},
    {"resnet50t", {3, 4, 6, 3}, .letter = 't'},
    {"resnet101", {3, 4, 23, 3}},
    {"resnet101c", {3, 4, 23, 3}, .letter = 'c'},
    {"resnet101d", {3, 4, 23, 3}, .letter = 'd'},
    {"resnet101s", {3, 4, 23, 3}, .letter = 's'},
    {"resnet152", {3, 8, 36, 3}},
    {"resnet152c", {3, 8, 36, 3}, .letter = 'c'},
    {"resnet152d", {3, 8, 36, 3}, .letter = 'd'},
    {"resnet152s", {3, 8, 36, 3}, .letter = 's'},
    {"resnet200", {3, 24, 36, 3}},
    {"resnet200d", {3, 24, 36, 3}, .letter = 'd'},
    {"wide_resnet50_2", {3, 4, 6, 3}, .base_width = 128},
    {"wide_resnet101_2", {3, 4, 23, 3}, .base_width = 128},
    {"resnext50_32x4d", {3, 4, 6, 3}, .cardinality = 32, .base_width = 4},
    {"resnext50d_32x4d", {3, 4, 6, 3}, .cardinality = 32, .base_width = 4, .letter = 'd'},
    {"resnext101_32x4d", {3, 4, 23, 3}, .cardinality = 32, .base_width = 4},
    {"resnext101_32x8d", {3, 4, 23, 3}, .cardinality = 32, .base_width = 8},
    {"resnext101_32x16d", {3, 4, 23, 3}, .cardinality = 32, .base_width = 16},
    {"resnext101_32x32d", {3, 4, 23, 3}, .cardinality = 32, .base_width = 32},
    {"resnext101_64x4d", {3, 4, 23, 3}, .cardinality = 64, .base_width = 4},
};

/* The keys of `model_args` that read_shape follows, and then those that change nothing at inference. */
static const char *const KNOWN_ARGUMENTS[] = {
    "layers",          "channels",       "cardinality", "base_width", "stem_width",
    "stem_type",       "avg_down",       "num_classes", "drop_rate",  "drop_path_rate",
    "drop_block_rate", "zero_init_last", NULL};

static const uf_fixed_option FIXED_ARGUMENTS[] = {{"in_chans", "3"},
                                                  {"global_pool", "\"avg\""},
                                                  {"output_stride", "32"},
                                                  {"replace_stem_pool", "false"},
                                                  {"block_reduce_first", "1"},
                                                  {"down_kernel_size", "1"},
                                                  {0}};

typedef struct {
    uf_size_list depths, channels;
    size_t cardinality, base_width, stem_width;
    bool basic, deep_stem, tiered_stem, pools_shortcuts, dilates_last_stage;
} shape;

static uf_settings nested_settings(uf_settings config, const char *key) {
    config.json = uf_setting(config, key);
    return config;
}

static bool is_known_argument(const char *key) {
    for (const char *const *known = KNOWN_ARGUMENTS; *known; known++)
        if (!strcmp(key, *known))
            return true;
    for (const uf_fixed_option *fixed = FIXED_ARGUMENTS; fixed->key; fixed++)
        if (!strcmp(key, fixed->key))
            return true;
    return false;
}

static void refuse_other_arguments(uf_settings arguments) {
    const char *key;
    json_t *value;
    uf_refuse_changed(arguments, FIXED_ARGUMENTS);
    json_object_foreach ((json_t *)arguments.json, key, value) {
        if (!is_known_argument(key))
            uf_only(arguments, key, "null");
    }
}

static const variant *find_variant(uf_settings config, const char *key, const char *name) {
    for (const variant *v = VARIANTS; v < VARIANTS + UF_COUNT(VARIANTS); v++)
        if (!strcmp(name, v->name))
            return v;
    uf_refuse(config, key,
              "is not one of timm's ResNets, wide ResNets and ResNeXts, which are all of timm's that load by "
              "name; export it to ONNX");
    return VARIANTS;
}

static const variant *named_variant(uf_settings config) {
    return find_variant(config, "architecture", uf_text(config, "architecture", ""));
}

static void check(uf_settings config) {
    named_variant(config);
    refuse_other_arguments(nested_settings(config, "model_args"));
}

static shape read_shape(const variant *v, uf_settings arguments) {
    uf_size_list depths = {UF_COUNT(v->depths)};
    memcpy(depths.sizes, v->depths, sizeof v->depths);
    const char *stem = uf_text(arguments, "stem_type",
                               v->letter == 't' ? "deep_tiered"
                               : v->letter      ? "deep"
                                                : "");
    return (shape){.depths = uf_sizes(arguments, "layers", depths),
                   .channels = uf_sizes(arguments, "channels", (uf_size_list){4, {64, 128, 256, 512}}),
                   .cardinality =
                       uf_size(arguments, "cardinality", v->cardinality ? (long)v->cardinality : 1),
                   .base_width = uf_size(arguments, "base_width", v->base_width ? (long)v->base_width : 64),
                   .stem_width = uf_size(arguments, "stem_width", v->letter && v->letter != 's' ? 32 : 64),
                   .basic = v->basic,
                   .deep_stem = strstr(stem, "deep") != NULL,
                   .tiered_stem = strstr(stem, "tiered") != NULL,
                   .pools_shortcuts = uf_switch(arguments, "avg_down", v->letter == 'd' || v->letter == 't')};
}

static uf_node add_stem(uf_scope s, const shape *net, uf_node image) {
    const size_t width = net->stem_width, first = net->tiered_stem ? 3 * (width / 4) : width;
    const uf_resnet_unit plain = {"conv1", "bn1", .width = 64, .side = 7, .stride = 2},
                         deep[] = {{"conv1.0", "conv1.1", .width = first, .side = 3, .stride = 2},
                                   {"conv1.3", "conv1.4", .width = width, .side = 3, .stride = 1},
                                   {"conv1.6", "bn1", .width = 2 * width, .side = 3, .stride = 1}};
    if (!first)
        uf_refuse(nested_settings(uf_config(s.builder), "model_args"), "stem_width",
                  "leaves the stem no channel");
    return uf_add_resnet_stem(s, net->deep_stem ? deep : &plain, net->deep_stem ? UF_COUNT(deep) : 1, UF_RELU,
                              image);
}

static uf_resnet_block describe_block(const shape *net, size_t channels, size_t stride) {
    const size_t inner = channels * net->base_width / 64 * net->cardinality,
                 out = net->basic ? channels : channels * UF_BOTTLENECK_EXPANSION;
    const uf_resnet_unit basic[3] = {{"conv1", "bn1", .width = out, .side = 3, .stride = stride},
                                     {"conv2", "bn2", .width = out, .side = 3, .stride = 1}};
    const uf_resnet_unit bottleneck[] = {
        {"conv1", "bn1", .width = inner, .side = 1, .stride = 1},
        {"conv2", "bn2", .width = inner, .side = 3, .stride = stride, .groups = net->cardinality},
        {"conv3", "bn3", .width = out, .side = 1, .stride = 1}};
    uf_resnet_block block = {.shortcut = {net->pools_shortcuts ? "downsample.1" : "downsample.0",
                                          net->pools_shortcuts ? "downsample.2" : "downsample.1",
                                          .width = out, .side = 1, .stride = stride},
                             .pools_shortcut = net->pools_shortcuts,
                             .activation = UF_RELU};
    memcpy(block.branch, net->basic ? basic : bottleneck, sizeof block.branch);
    return block;
}

/* Writes the classes into the config as transformers spells them. Returns false if the model has none. */
static bool translate_classes(uf_builder *b) {
    const uf_settings config = uf_config(b), pretrained = nested_settings(config, "pretrained_cfg");
    const size_t count =
        uf_whole(nested_settings(config, "model_args"), "num_classes",
                 (long)uf_whole(config, "num_classes", (long)uf_whole(pretrained, "num_classes", 1000)));
    const json_t *names = uf_setting(config, "label_names") ? uf_setting(config, "label_names")
                                                            : uf_setting(pretrained, "label_names");
    json_t *labels = json_object();
    bool ok = labels && !json_object_set_new(b->model->config, "num_labels", json_integer((json_int_t)count));
    for (size_t i = 0; ok && json_array_size(names) == count && i < count; i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        ok = !json_object_set(labels, key, json_array_get(names, i));
    }
    ok = ok && (!json_object_size(labels) || !json_object_set(b->model->config, "id2label", labels));
    json_decref(labels);
    if (!ok && !b->failed)
        b->failed = !uf_fail_memory(b->err);
    return count > 0;
}

/* The stage's first block keeps the dilation that it had, in the convolution that would have had the stride.
 */
static void dilate(uf_resnet_block *block, const shape *net, bool first) {
    block->branch[0].dilation = first ? 1 : 2;
    block->branch[1].dilation = first && !net->basic ? 1 : 2;
}

static uf_node add_features(uf_scope s, const shape *net, uf_node image) {
    const size_t stages = UF_MIN(net->depths.count, net->channels.count);
    uf_node x = add_stem(s, net, image);
    const char *prefix = s.tensors ? s.tensors : "";
    char tensors[UF_NAME_SIZE];
    s.tensors = tensors, s.layer = 0;
    for (size_t stage = 0; stage < stages; stage++) {
        const bool dilated = net->dilates_last_stage && stage + 1 == stages;
        snprintf(tensors, sizeof tensors, "%slayer%zu.%%d.", prefix, stage + 1);
        s.first_layer = s.layer;
        for (size_t i = 0; i < net->depths.sizes[stage] && !s.builder->failed; i++, s.layer++) {
            uf_resnet_block block =
                describe_block(net, net->channels.sizes[stage], stage && !i && !dilated ? 2 : 1);
            if (!block.branch[0].width)
                uf_refuse(nested_settings(uf_config(s.builder), "model_args"), "base_width",
                          "leaves a block no channel");
            if (dilated)
                dilate(&block, net, !i);
            x = uf_add_resnet_block(s, &block, x);
        }
    }
    return x;
}

uf_node uf_timm_resnet_features(uf_scope s, const char *architecture, bool dilates_last_stage,
                                uf_node image) {
    const uf_settings config = uf_config(s.builder);
    shape net =
        read_shape(find_variant(config, "backbone", architecture), (uf_settings){.builder = s.builder});
    net.dilates_last_stage = dilates_last_stage;
    if (dilates_last_stage && net.pools_shortcuts)
        uf_refuse(config, "dilation", "is not implemented for a backbone with pooled shortcuts");
    return add_features(s, &net, image);
}

static void build(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_scope s = {.builder = b, .layer = UF_NONE};
    const shape net = read_shape(named_variant(config), nested_settings(config, "model_args"));
    uf_read_timm_preprocessing(b);
    const uf_node x = add_features(s, &net, uf_image_input(s));
    uf_add_resnet_head(b, translate_classes(b) ? "fc" : NULL, x);
}

static const uf_fixed_option FIXED_OPTIONS[] = {{"global_pool", "\"avg\""}, {0}};
static const char *const INERT_TENSORS[] = {"*.num_batches_tracked", NULL};

const uf_architecture uf_timm_resnet = {
    .build = build, .check = check, .fixed_options = FIXED_OPTIONS, .inert_tensors = INERT_TENSORS};
