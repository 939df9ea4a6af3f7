/* Graphs for inputs of other shapes than the one that a pack stores. */
#include "models/variants.h"
#include "models/onnx/onnx.h"
#include "ops/ops.h"
#include "pack/pack.h"
#include "pack/rules.h"

static bool refuse(uf_model *variant, const uf_model *base, const unflip_shape *shapes, unflip_error *err) {
    (void)variant, (void)base, (void)shapes;
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "the pack has no graph for inputs of this shape");
}

static void *copy_of(uf_graph *graph, const void *bytes, size_t size, unflip_error *err) {
    void *copy = uf_graph_alloc(graph, size + UF_LANES * sizeof(float), err);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

static bool is_map(const uf_value *value) {
    return value->shape.rank == 3 && !value->channel_axis;
}

/* Gives the op the shape that its new inputs lead to. A map that the stored graph indexes as tokens is
 * indexed so again, and is the one whose positions later ops tell. */
static bool resize_op(uf_graph *graph, uf_op *op, uf_shape *flattened, unflip_error *err) {
    const bool was_map = is_map(&op->value);
    if (op->kind == &uf_op_map_positions) {
        const uf_position_grid grid = {.height = UF_MAX(1, flattened->sizes[1]),
                                       .width = UF_MAX(1, flattened->sizes[2])};
        if (!(op->attributes.more = copy_of(graph, &grid, sizeof grid, err)))
            return false;
    }
    if (!op->kind->shape)
        uf_value_set_shape(&op->value, uf_input_value(graph, op, 0)->shape,
                           uf_input_value(graph, op, 0)->channel_axis);
    else if (!op->kind->shape(graph, op, err))
        return uf_fail_at(err, "%s", op->name);
    if (is_map(&op->value) && !was_map) {
        *flattened = op->value.shape;
        uf_value_set_shape(&op->value, (uf_shape){2, {op->value.rows, op->value.width}}, 1);
    }
    return true;
}

/* An op whose attributes or tables were worked out for the stored size cannot follow another. */
static bool can_resize(const uf_op *op) {
    for (int i = 0; !op->kind->map_rows && i < op->inputs; i++)
        if (op->maps[i].table)
            return false;
    return !op->attributes.more || op->kind == &uf_op_map_positions;
}

static bool copy_entries(uf_graph *graph, const uf_graph *from, int shift, unflip_error *err) {
    for (const uf_entry_point *entry = from->entries.items; entry < from->entries.items + from->entries.count;
         entry++)
        for (size_t i = 0; i < entry->outputs.count; i++) {
            const int op = entry->outputs.items[i].op + shift;
            if (!uf_require(op >= 0 && (size_t)op < graph->ops.count, "the pack's head is incomplete", err) ||
                !uf_graph_add_output(graph, entry->name, (unflip_mode)__builtin_ctz(entry->modes),
                                     entry->outputs.items[i].name, op, err))
                return false;
        }
    return true;
}

/* Without what uf_graph_finish derived for the stored graph. */
static uf_op unfinished(const uf_op *stored) {
    uf_op op = *stored;
    op.entries = op.modes = 0, op.cached = false;
    return op;
}

static bool resize_graph(uf_model *variant, const uf_model *base, const unflip_shape *image,
                         unflip_error *err) {
    uf_graph *graph = &variant->graph;
    const uf_graph *stored = &base->graph;
    uf_shape flattened = {0};
    graph->type = stored->type;
    variant->head = base->head;
    for (size_t i = 0; i < stored->params.count; i++)
        if (!UF_PUSH(&graph->params, stored->params.items[i], err) ||
            !UF_PUSH(&variant->sources, (uf_source){0}, err))
            return false;
    for (size_t i = 0; i < stored->ops.count; i++) {
        uf_op op = unfinished(&stored->ops.items[i]);
        if (!can_resize(&op))
            return refuse(variant, base, image, err);
        if (op.kind == &uf_op_input)
            op.value.shape = (uf_shape){3, {3, image->sizes[1], image->sizes[2]}}, op.value.channel_axis = 0;
        if (!resize_op(graph, &op, &flattened, err) ||
            !uf_add_checked_op(
                graph, op,
                op.attributes.sliding.groups ? uf_input_value(graph, &op, 0)->shape : (uf_shape){0}, err))
            return false;
    }
    uf_feed_limits limits = uf_limits_of(base);
    limits.floats = uf_element_count(image);
    return copy_entries(graph, stored, 0, err) && uf_check_ends(variant, &limits, err);
}

/* The params of the head follow the imported ones. Like its ops, they go back to f32, to be narrowed again.
 */
static bool add_head_params(uf_model *variant, const uf_model *base, const uf_op *op, unflip_error *err) {
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        for (size_t i = variant->graph.params.count; (int)i <= op->params[slot]; i++) {
            uf_param param = base->graph.params.items[i];
            param.type = UF_F32, param.scales = param.groups = param.precise = param.precise_steps = 0;
            if (!UF_PUSH(&variant->graph.params, param, err) ||
                !UF_PUSH(&variant->sources, base->sources.items[i], err))
                return false;
        }
    return true;
}

/* What turns the imported output into an embedding or logits is the same for every length. */
static bool add_head(uf_model *variant, const uf_model *base, unflip_error *err) {
    const uf_graph *stored = &base->graph;
    const size_t first = stored->ops.count - base->pack->extras.head_ops;
    const int shift = (int)variant->graph.ops.count - (int)first;
    variant->head = base->head, variant->usual_mode = base->usual_mode;
    for (size_t number = first; number < stored->ops.count; number++) {
        uf_op op = unfinished(&stored->ops.items[number]);
        op.value.type = UF_F32;
        if (op.inputs != 1 || op.in[0] + shift < 0 || op.attributes.more || op.attributes.sliding.groups ||
            !can_resize(&op) || uf_op_is_attention(&op))
            return refuse(variant, base, NULL, err);
        op.in[0] += shift;
        if (!add_head_params(variant, base, &op, err) ||
            !resize_op(&variant->graph, &op, &(uf_shape){0}, err) ||
            !uf_add_checked_op(&variant->graph, op, (uf_shape){0}, err))
            return false;
    }
    return copy_entries(&variant->graph, stored, shift, err);
}

static bool import_graph(uf_model *variant, const uf_model *base, const unflip_shape *shapes,
                         unflip_error *err) {
    const uf_packed_file *file = uf_pack_find_file(base->pack, UF_PACKED_GRAPH);
    if (!file)
        return refuse(variant, base, shapes, err);
    if (!uf_pack_verify_extras(base->pack, err) ||
        !uf_read_stripped_onnx(base, uf_pack_source_name(&base->pack->source), file->bytes.start,
                               file->bytes.size, err) ||
        !uf_import_variant(variant, base, shapes, err))
        return false;
    const size_t tokens = variant->head.kind == UNFLIP_HEAD_ARRAYS ? 0 : shapes->sizes[0];
    const uf_feed_limits limits = {.least_ids = tokens,
                                   .most_tokens = UF_MAX(1, tokens),
                                   .floats = variant->imported->floats,
                                   .model = base};
    return (!tokens || (uf_require(limits.floats == tokens * base->inputs.count,
                                   "the pack's graph takes no text", err) &&
                        add_head(variant, base, err))) &&
           uf_check_ends(variant, &limits, err);
}

bool uf_pack_allow_variants(uf_model *model, unflip_error *err) {
    const bool resizes =
        model->pack->extras.variants == UF_RESIZED_VARIANTS && uf_takes_images(model) && !model->vision.patch;
    if (!resizes && !model->imported)
        return true;
    model->build_variant = model->imported ? import_graph : resize_graph;
    return (!model->imported || (model->onnx = uf_onnx_new(err))) && (model->variants = uf_variants_new(err));
}
