/* An ONNX file without its weights. A pack carries one, to import it again for inputs of other shapes. */
#include "models/onnx/import.h"
#include "models/onnx/onnx.h"

enum { EXTERNAL = 1 }; /* where ONNX says a tensor's data is */

/* Matrices and tables are only ever referred to. Any other tensor may be computed with, for some shape. */
static bool is_left_out(const uf_model *model, const uf_onnx_file *file, size_t initializer) {
    for (const uf_op *op = model->graph.ops.items; op < model->graph.ops.items + model->graph.ops.count; op++)
        if (op->weights != UF_NONE && op->kind != &uf_op_constant &&
            uf_op_param(&model->graph, op, 0)->rows > 1 &&
            model->sources.items[op->weights].tensor == &file->stored[initializer].tensor)
            return !file->read_by_value[initializer];
    return false;
}

static void *copy_in(uf_arena *memory, const void *bytes, size_t size, unflip_error *err) {
    void *copy = uf_arena_alloc(memory, size + 1, err);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

static bool strip_initializers(const uf_model *model, const uf_onnx_file *file, UfProto__Graph *graph,
                               uf_arena *memory, unflip_error *err) {
    if (!(graph->initializer =
              copy_in(memory, graph->initializer, graph->n_initializer * sizeof(void *), err)))
        return false;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const uf_stored_tensor *stored = &file->stored[i];
        UfProto__Tensor *tensor = graph->initializer[i] =
            copy_in(memory, graph->initializer[i], sizeof *tensor, err);
        if (!tensor)
            return false;
        if (!stored->type)
            continue;
        const bool left_out = is_left_out(model, file, i);
        tensor->n_external_data = 0;
        tensor->has_data_location = left_out, tensor->data_location = left_out ? EXTERNAL : 0;
        tensor->has_raw_data = !left_out,
        tensor->raw_data.len = left_out ? 0 : stored->tensor.count * stored->type->size;
        if (!(tensor->raw_data.data = uf_arena_alloc(memory, tensor->raw_data.len + 1, err)) ||
            !uf_read_at(stored->descriptor, stored->offset, tensor->raw_data.len, tensor->raw_data.data, err))
            return uf_fail_at(err, "%s", file->path);
    }
    return true;
}

/* Exporters note stack traces there, with the paths of the machine that they ran on. */
static bool strip_nodes(UfProto__Graph *graph, uf_arena *memory, unflip_error *err) {
    if (!(graph->node = copy_in(memory, graph->node, graph->n_node * sizeof(void *), err)))
        return false;
    for (size_t i = 0; i < graph->n_node; i++) {
        UfProto__Node *node = graph->node[i] = copy_in(memory, graph->node[i], sizeof *node, err);
        if (!node)
            return false;
        node->base.n_unknown_fields = 0;
        while (node->n_metadata_props &&
               strcmp(uf_or_empty((*node->metadata_props)->key), UF_ONNX_SCOPES) != 0)
            node->metadata_props++, node->n_metadata_props--;
        node->n_metadata_props = UF_MIN(1, node->n_metadata_props);
    }
    return true;
}

bool uf_strip_onnx(const uf_model *model, uf_bytes *stripped, unflip_error *err) {
    const uf_onnx_file *file = uf_onnx_file_of(model);
    UfProto__Model proto = *file->proto;
    UfProto__Graph graph = *file->graph;
    uf_arena memory = {0};
    proto.graph = &graph;
    proto.base.n_unknown_fields = graph.base.n_unknown_fields = 0;
    const bool ok = strip_initializers(model, file, &graph, &memory, err) &&
                    strip_nodes(&graph, &memory, err) &&
                    UF_RESERVE(stripped, uf_proto__model__get_packed_size(&proto), err);
    if (ok)
        stripped->count = uf_proto__model__pack(&proto, (uint8_t *)stripped->items);
    uf_arena_free(&memory);
    return ok;
}
