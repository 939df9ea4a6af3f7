#include "models/onnx/import.h"

#include "models/onnx/operator.h"

size_t uf_onnx_inputs(const uf_onnx_file *file, const UfProto__Port **ports) {
    const UfProto__Graph *graph = file->graph;
    size_t count = 0;
    for (size_t i = 0; i < graph->n_input && count <= UF_MAX_PORTS; i++) {
        bool filled = false;
        for (size_t k = 0; !filled && k < graph->n_initializer; k++)
            filled = !strcmp(uf_or_empty(graph->initializer[k]->name), uf_or_empty(graph->input[i]->name));
        if (!filled && count++ < UF_MAX_PORTS)
            ports[count - 1] = graph->input[i];
    }
    return count;
}

static bool feeds_convolution(const UfProto__Graph *graph, const char *name) {
    for (size_t i = 0; i < graph->n_node; i++)
        if (!strcmp(graph->node[i]->op_type, "Conv") && graph->node[i]->n_input &&
            !strcmp(graph->node[i]->input[0], name))
            return true;
    return false;
}

/* An image's channels come after its batch, unless it ends in a few. It goes by the sizes that the file
 * declares, so that inputs of all shapes lie alike. */
static uf_axes input_columns(const uf_importer *importer, const UfProto__Port *port, const uf_expr *x) {
    enum { MOST_COLOURS = 4 };
    const int rank = x->dims.count;
    const int64_t last = rank ? port->type->tensor_type->shape->dim[rank - 1]->dim_value : 0;
    const bool is_map = rank > 2 && rank <= UF_MAX_RANK && uf_is_float(x) &&
                        (feeds_convolution(importer->file->graph, uf_or_empty(port->name)) ||
                         (rank > 3 && (last <= 0 || last > MOST_COLOURS)));
    return is_map ? 1U << 1 : uf_last_axis(x);
}

static void name_inputs(uf_importer *importer, uf_imported *imported, const unflip_shape *shapes,
                        const uf_port_role *roles) {
    const UfProto__Port *ports[UF_MAX_PORTS];
    imported->input_count = uf_onnx_inputs(importer->file, ports);
    for (size_t i = 0; i < imported->input_count; i++) {
        uf_dims dims = {0};
        imported->shapes[i].rank = shapes[i].rank;
        for (size_t axis = 0; axis < shapes[i].rank; axis++)
            uf_append_dim(importer, &dims,
                          (int64_t)(imported->shapes[i].sizes[axis] = shapes[i].sizes[axis]));
        uf_expr *x = uf_expr_new(importer, UF_EXPR_INPUT, dims, NULL, 0);
        x->type = (uf_onnx_type_number)ports[i]->type->tensor_type->elem_type;
        x->live = x->count > 0, x->axis = (int)i, x->columns = input_columns(importer, ports[i], x);
        imported->ports[i] =
            (uf_fed_port){.role = roles ? roles[i] : UF_ARRAY_PORT, .first = imported->floats};
        imported->floats += (size_t)x->count;
        if (imported->ports[i].role == UF_TOKEN_MASK) { /* a text runs without padding */
            importer->by_shape = true;
            x = uf_expand(uf_number_like(x, 1), dims);
            importer->by_shape = false;
        }
        uf_name_tensor(importer, uf_or_empty(ports[i]->name), x);
    }
}

static bool holds_probabilities(const uf_expr *x) {
    while (uf_is_view(x) && x->inputs == 1)
        x = x->in[0];
    return (x->kind == UF_EXPR_ELEMENTWISE && x->function == UF_FN_SIGMOID) ||
           (x->kind == UF_EXPR_REDUCE && x->line_function == UF_LINE_SOFTMAX);
}

static uf_expr *as_column(uf_expr *x) {
    return uf_reshape(x, uf_splice_dims(x->importer, &x->dims, x->dims.count, 0, (uf_dims){1, {1}}));
}

static void lower_outputs(uf_importer *importer, uf_imported *imported, uf_wanted_outputs wanted) {
    const UfProto__Graph *graph = importer->file->graph;
    uf_expr *outputs[UF_MAX_PORTS];
    imported->output_count = wanted == UF_ALL_OUTPUTS ? graph->n_output : 1;
    for (size_t i = 0; i < imported->output_count; i++) {
        unflip_array *array = &imported->outputs[i];
        uf_expr *x = uf_named_tensor(importer, array->name = uf_or_empty(graph->output[i]->name));
        if (wanted == UF_PAIRED_OUTPUTS)
            x = uf_concat((uf_expr *[]){as_column(x), as_column(uf_named_tensor(
                                                          importer, uf_or_empty(graph->output[1]->name)))},
                          2, x->dims.count);
        if (x->dims.count > UF_MAX_ARRAY_RANK)
            uf_reject(importer, UNFLIP_ERROR_LIMIT, "the output \"%s\" has more than %d axes", array->name,
                      UF_MAX_ARRAY_RANK);
        for (int axis = 0; axis < x->dims.count; axis++)
            array->shape.sizes[array->shape.rank++] = (size_t)x->dims.at[axis];
        imported->probabilities[i] = holds_probabilities(outputs[i] = x);
    }
    uf_lowering lowering = {.importer = importer, .graph = &importer->model->graph, .ports = imported->ports};
    uf_lower(&lowering, outputs, imported->output_count, imported->output_ops);
    importer->model->has_outliers = uf_has_causal_mask(importer);
}

static bool try_import(uf_importer *importer, const unflip_shape *shapes, const uf_port_role *roles,
                       uf_wanted_outputs wanted) {
    if (setjmp(importer->failed))
        return false;
    uf_imported *imported = UF_NEW(uf_imported, 1, importer->err);
    uf_must(importer, imported);
    importer->model->imported = imported;
    name_inputs(importer, imported, shapes, roles);
    uf_walk_nodes(importer);
    lower_outputs(importer, imported, wanted);
    return true;
}

bool uf_import(const uf_onnx_file *file, const unflip_shape *shapes, const uf_port_role *roles,
               uf_wanted_outputs wanted, uf_model *model, unflip_error *err) {
    uf_importer importer = {.file = file, .model = model, .err = err};
    const bool ok = try_import(&importer, shapes, roles, wanted);
    if (!ok && importer.node)
        uf_blame_node(importer.node, err);
    free(importer.exprs.items);
    uf_map_free(&importer.names);
    uf_arena_free(&importer.memory);
    return ok || uf_fail_at(err, "%s", file->path);
}
