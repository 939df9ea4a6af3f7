/* DETR (Carion et al. 2020): a ResNet, a transformer's encoder over its last feature map, and a decoder that
 * turns a fixed set of queries into objects. The decoder runs once, on all queries, and has no causal mask.
 */
#include "models/resnet.h"

static const char PREFIX[] = "model.";

/* A backbone can return the maps of earlier stages too. DETR reads the last that it returns. */
static void require_last_stage(uf_settings backbone, size_t stages) {
    const json_t *indices = uf_setting(backbone, "out_indices");
    const double last = json_number_value(json_array_get(indices, json_array_size(indices) - 1));
    if (indices && last != -1 && last != (double)stages)
        uf_refuse(backbone, "out_indices", "does not end with the last stage");
}

static uf_node add_backbone(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const uf_scope s = {
        .builder = b, .layer = UF_NONE, .stack_name = "backbone", .tensors = "backbone.conv_encoder.model."};
    uf_settings backbone = config;
    backbone.json =
        uf_setting(config, uf_setting(config, "backbone_config") ? "backbone_config" : "backbone_kwargs");
    uf_only(backbone, "num_channels", "3");
    const char *type = uf_text(backbone, "model_type",
                               uf_switch(config, "use_timm_backbone", true) ? "timm_backbone" : "resnet");
    if (!strcmp(type, "resnet")) {
        require_last_stage(backbone, uf_sizes(backbone, "depths", (uf_size_list){.count = 4}).count);
        return uf_resnet_features(s, backbone, uf_image_input(s));
    }
    if (strcmp(type, "timm_backbone") != 0)
        uf_refuse(backbone, "model_type", "is not implemented as a backbone");
    require_last_stage(backbone, 4);
    const bool dilated = !json_object_size(backbone.json) && uf_switch(config, "dilation", false);
    const size_t stride = uf_size(backbone, "output_stride", dilated ? 16 : 32);
    if (stride != 16 && stride != 32)
        uf_refuse(backbone, "output_stride", "is not implemented");
    return uf_timm_resnet_features(s, uf_text(backbone, "backbone", uf_text(config, "backbone", "resnet50")),
                                   stride == 16, uf_image_input(s));
}

static uf_stack stack_of(uf_builder *b, bool encoder) {
    const uf_settings config = uf_config(b);
    return (uf_stack){
        .name = encoder ? "encoder" : "decoder",
        .tensors = encoder ? "encoder.layers.%d." : "decoder.layers.%d.",
        .attn = {.q = "self_attn.q_proj",
                 .k = "self_attn.k_proj",
                 .v = "self_attn.v_proj",
                 .out = "self_attn.out_proj",
                 .norm = "self_attn_layer_norm"},
        .cross = {.q = "encoder_attn.q_proj",
                  .k = "encoder_attn.k_proj",
                  .v = "encoder_attn.v_proj",
                  .out = "encoder_attn.out_proj",
                  .norm = "encoder_attn_layer_norm"},
        .ffn = {.up = "fc1", .down = "fc2", .norm = "final_layer_norm"},
        .layers = uf_size(config, encoder ? "encoder_layers" : "decoder_layers", 6),
        .width = uf_size(config, "d_model", 256),
        .inner = uf_size(config, encoder ? "encoder_ffn_dim" : "decoder_ffn_dim", 2048),
        .heads = uf_size(config, encoder ? "encoder_attention_heads" : "decoder_attention_heads", 8),
        .activation = uf_activation_named(config, "activation_function",
                                          uf_text(config, "activation_function", "relu")),
        .epsilon = 1e-5,
        .positions.added = true,
    };
}

/* Each position of the map becomes a token. Sets the stack's positions. */
static uf_node add_encoder(uf_builder *b, uf_stack *stack, uf_node map) {
    const uf_scope s = {.builder = b, .layer = UF_NONE};
    const uf_node x = uf_linear(s, "embed", (uf_matrix){"input_projection", stack->width}, true, map);
    uf_position_grid *grid = uf_builder_alloc(b, sizeof *grid);
    if (stack->width % 4)
        uf_refuse(uf_config(b), "d_model", "is not a multiple of 4");
    uf_op *tokens = uf_op_of(s, x);
    if (!tokens || !grid)
        return UF_NONE;
    *grid = (uf_position_grid){.height = tokens->value.shape.sizes[1], .width = tokens->value.shape.sizes[2]};
    uf_value_set_shape(&tokens->value, (uf_shape){2, {tokens->value.rows, stack->width}}, 1);
    const uf_op sines = {.kind = &uf_op_map_positions,
                         .value.width = stack->width,
                         .attributes = {.more = grid, .more_size = sizeof *grid}};
    stack->positions.own = uf_emit(s, "position", sines, UF_NONE, UF_NONE);
    return uf_layers(b, stack, x, UF_NONE);
}

/* The queries start at zero, and differ only in their learned positions. */
static uf_node add_decoder(uf_builder *b, uf_node memory, uf_node memory_positions) {
    const uf_scope s = {.builder = b, .layer = UF_NONE, .stack_name = "decoder"};
    uf_stack stack = stack_of(b, false);
    const size_t queries = uf_size(uf_config(b), "num_queries", 100);
    const uf_op table = {.kind = &uf_op_lookup,
                         .value = {.rows = queries, .width = stack.width},
                         .attributes = {.scale = 1, .index = UF_BY_POSITION}};
    stack.positions.memory = memory_positions;
    stack.positions.own = uf_emit(s, "position", table, UF_NONE, UF_NONE);
    uf_give_weights(s, stack.positions.own, (uf_matrix){"query_position_embeddings", queries}, stack.width);
    const uf_node zeros = uf_emit(s, "embed", table, UF_NONE, UF_NONE);
    uf_give_table(s, zeros, 0, queries, stack.width);
    return uf_stack_norm(s, &stack, "norm", "decoder.layernorm", uf_layers(b, &stack, zeros, memory));
}

/* Logits for each label and for "no object", and a box as shares of the image: centre, width and height. */
static void add_heads(uf_builder *b, uf_node x) {
    uf_scope s = {.builder = b, .layer = UF_OUTSIDE, .stack_name = "decoder"};
    const size_t width = uf_width(s, x);
    uf_serve(b, UNFLIP_CLASSIFY,
             uf_linear(s, "head", (uf_matrix){"class_labels_classifier", uf_count_labels(b) + 1}, true, x));
    s.block = "box", s.tensors = "bbox_predictor.layers.";
    x = uf_activate(s, "act1", UF_RELU, uf_linear(s, "dense1", (uf_matrix){"0", width}, true, x));
    x = uf_activate(s, "act2", UF_RELU, uf_linear(s, "dense2", (uf_matrix){"1", width}, true, x));
    x = uf_activate(s, "sigmoid", UF_SIGMOID, uf_linear(s, "head", (uf_matrix){"2", 4}, true, x));
    b->failed = b->failed ||
                !uf_graph_add_output(&b->model->graph, "classify", UNFLIP_CLASSIFY, "pred_boxes", x, b->err);
}

/* For images of the size that the model's uf_vision gives. No param depends on that size. */
static void add_network(uf_builder *b) {
    uf_stack encoder = stack_of(b, true);
    const uf_node memory = add_encoder(b, &encoder, add_backbone(b));
    add_heads(b, add_decoder(b, memory, encoder.positions.own));
}

static bool build_for_size(uf_model *variant, const uf_model *base, const unflip_shape *image,
                           unflip_error *err) {
    uf_builder b = {.model = variant,
                    .folder = "the model at this image's size",
                    .checkpoint = base->checkpoints.items[0],
                    .prefix = PREFIX,
                    .err = err};
    variant->config = json_incref(base->config);
    variant->vision = base->vision;
    variant->vision.height = (int)image->sizes[1];
    variant->vision.width = (int)image->sizes[2];
    variant->head = base->head;
    add_network(&b);
    return !b.failed;
}

static void build(uf_builder *b) {
    uf_model *m = b->model;
    if (!uf_is_classifier(b, "ForObjectDetection"))
        uf_refuse(uf_config(b), "architectures", "is not implemented; DetrForObjectDetection is");
    uf_read_image_processor(b, "DetrImageProcessor", 0, 0);
    add_network(b);
    uf_read_labels(b, uf_count_labels(b));
    m->build_variant = build_for_size;
    m->usual_mode = UNFLIP_CLASSIFY;
    m->head.kind = UNFLIP_HEAD_BOXES;
}

static const uf_fixed_option FIXED_OPTIONS[] = {
    {"num_channels", "3"},       {"position_embedding_type", "\"sine\""},
    {"auxiliary_loss", "false"}, {"is_decoder", "false"},
    {"is_causal", "false"},      {0}};

static const uf_key_alias ALIASES[] = {{"hidden_size", "d_model"},
                                       {"num_attention_heads", "encoder_attention_heads"},
                                       {"num_hidden_layers", "encoder_layers"},
                                       {0}};

static const char *const INERT_TENSORS[] = {"*.num_batches_tracked", NULL};

static const uf_rename RENAMES[] = {
    {"backbone.model", "backbone.conv_encoder.model"}, {"o_proj", "out_proj"}, {"mlp.fc", "fc"}, {0}};

const uf_architecture uf_detr = {
    .build = build,
    .prefix = PREFIX,
    .fixed_options = FIXED_OPTIONS,
    .aliases = ALIASES,
    .inert_tensors = INERT_TENSORS,
    .renames = RENAMES,
};
