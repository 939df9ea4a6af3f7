/* Goes through a graph's nodes in order, and runs each one's operator. */
#include <stdio.h>

#include "models/onnx/operator.h"

static const uf_operator *find_operator(const UfProto__Node *node) {
    static const uf_operator *const tables[] = {uf_layout_operators, uf_math_operators,
                                                uf_layer_operators,  uf_window_operators,
                                                uf_resize_operators, uf_sequence_operators};
    for (size_t i = 0; uf_is_onnx_domain(node->domain) && i < UF_COUNT(tables); i++)
        for (const uf_operator *row = tables[i]; row->name; row++)
            if (!strcmp(row->name, uf_or_empty(node->op_type)))
                return row;
    return NULL;
}

/* A node without a name goes by its first output's. */
static const char *name_of(const UfProto__Node *node) {
    return node->name && *node->name ? node->name : node->n_output ? node->output[0] : "";
}

/* With each one's first node, cut to `room` characters at the front. */
static size_t list_missing(const UfProto__Node *const *nodes, size_t count, size_t room, char *text,
                           size_t size) {
    size_t used = 0;
    for (size_t i = 0; i < count && used < size; i++) {
        const char *name = name_of(nodes[i]),
                   *domain = uf_is_onnx_domain(nodes[i]->domain) ? "" : nodes[i]->domain;
        const bool cut = strlen(name) > room;
        used += (size_t)snprintf(text + used, size - used, "%s%s%s%s", i ? ", " : "", domain,
                                 *domain ? "." : "", uf_or_empty(nodes[i]->op_type));
        if (room && used < size)
            used += (size_t)snprintf(text + used, size - used, " (node \"%s%s\")", cut ? "..." : "",
                                     cut ? name + strlen(name) - room : name);
    }
    return used;
}

bool uf_check_operators(const uf_onnx_file *file, unflip_error *err) {
    const UfProto__Node *missing[64];
    size_t count = 0;
    for (size_t n = 0; n < file->graph->n_node && count < UF_COUNT(missing); n++) {
        const UfProto__Node *node = file->graph->node[n];
        bool known = find_operator(node);
        for (size_t i = 0; !known && i < count; i++)
            known = !strcmp(uf_or_empty(missing[i]->op_type), uf_or_empty(node->op_type));
        if (!known)
            missing[count++] = node;
    }
    char text[sizeof err->message];
    const size_t fits = sizeof text - UF_MIN(strlen(file->path) + 48, sizeof text / 2);
    for (size_t room = 128; count && list_missing(missing, count, room, text, sizeof text) >= fits && room;)
        room = room > 8 ? room / 2 : 0;
    return !count || uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "%s: these operators are not implemented: %s",
                             file->path, text);
}

void uf_name_tensor(uf_importer *importer, const char *name, uf_expr *x) {
    int32_t *number = uf_map_insert(&importer->names, name, strlen(name), 0, importer->err);
    uf_must(importer, number);
    *number = x->number;
}

/* An initializer is looked at when it is first read, so that an unused one cannot refuse the model. Until
 * then its name stands for -1 - its place. */
uf_expr *uf_named_tensor(uf_importer *importer, const char *name) {
    int32_t *number = uf_map_find(&importer->names, name, strlen(name));
    uf_expect(importer, number, "no input, initializer or earlier node gives \"%s\"", name);
    if (*number < 0) {
        const uf_stored_tensor *stored = &importer->file->stored[-1 - *number];
        uf_expr *x = uf_file_tensor(importer, importer->file->graph->initializer[-1 - *number],
                                    stored->type ? stored : NULL);
        x->by_shape = false;
        *number = x->number;
    }
    return importer->exprs.items[*number];
}

/* These change nothing at inference in f32. */
static bool is_inert(const char *attribute) {
    static const char *const INERT[] = {
        "consumed_inputs", "is_test", "momentum",          "precision",  "ratio",        "round_mode",
        "saturate",        "seed",    "softmax_precision", "stash_type", "storage_order"};
    for (size_t i = 0; i < UF_COUNT(INERT); i++)
        if (!strcmp(attribute, INERT[i]))
            return true;
    return false;
}

static uf_call begin_call(uf_importer *importer, const UfProto__Node *node, const uf_operator *row) {
    const uf_call call = {
        .importer = importer,
        .node = node,
        .opset = importer->file->opset,
        .variant = row->variant,
        .in = uf_import_alloc(importer, (int64_t)node->n_input + UF_LISTED_INPUTS, sizeof(uf_expr *)),
        .out = uf_import_alloc(importer, (int64_t)node->n_output + UF_LISTED_INPUTS, sizeof(uf_expr *)),
        .inputs = (int)node->n_input,
        .outputs = (int)node->n_output,
        .was_read = uf_import_alloc(importer, (int64_t)node->n_attribute, sizeof(bool))};
    importer->node = node, importer->by_shape = false;
    for (int i = 0; i < call.inputs; i++)
        if (*node->input[i]) {
            call.in[i] = uf_named_tensor(importer, node->input[i]);
            importer->by_shape |= call.in[i]->by_shape;
        }
    for (int i = 0; i < row->required_inputs; i++)
        uf_expect(importer, call.in[i], "input %d is missing", i);
    return call;
}

static void run_node(uf_importer *importer, const UfProto__Node *node) {
    const uf_operator *row = find_operator(node);
    uf_call call = begin_call(importer, node, row);
    call.out[0] = row->run(&call);
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!call.was_read[i] && !is_inert(uf_or_empty(node->attribute[i]->name)))
            uf_reject(importer, UNFLIP_ERROR_UNSUPPORTED, "the attribute \"%s\" is not implemented",
                      uf_or_empty(node->attribute[i]->name));
    for (int i = 0; i < call.outputs; i++) {
        if (!*node->output[i])
            continue;
        if (!call.out[i])
            uf_reject(importer, UNFLIP_ERROR_UNSUPPORTED, "output %d is not implemented", i);
        if (call.out[i]->dims.count > UF_MAX_ONNX_RANK)
            uf_reject(importer, UNFLIP_ERROR_LIMIT, "its result has more than %d axes", UF_MAX_ONNX_RANK);
        uf_name_tensor(importer, node->output[i], call.out[i]);
    }
}

void uf_walk_nodes(uf_importer *importer) {
    const UfProto__Graph *graph = importer->file->graph;
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = uf_or_empty(graph->initializer[i]->name);
        uf_must(importer,
                uf_map_insert(&importer->names, name, strlen(name), -1 - (int32_t)i, importer->err));
    }
    for (size_t i = 0; i < graph->n_node; i++)
        run_node(importer, graph->node[i]);
    importer->node = NULL, importer->by_shape = false;
}

void uf_blame_node(const UfProto__Node *node, unflip_error *err) {
    uf_prefix_error(err, "%s node \"%s\"", uf_or_empty(node->op_type), name_of(node));
}
