#include "models/builder.h"

#include <string.h>

#include "base/file.h"

enum { PATH_SIZE = 256 };

static void fail_unless(uf_builder *b, bool ok) {
    b->failed |= !ok;
}

uf_checkpoint *uf_keep_checkpoint(uf_builder *b, const char *folder, const char *const *files) {
    uf_model *m = b->model;
    fail_unless(b, !b->failed && UF_RESERVE(&m->checkpoints, m->checkpoints.count + 1, b->err) &&
                       (m->checkpoints.items[m->checkpoints.count++] =
                            uf_checkpoint_open_among(folder, files, b->err)));
    return b->failed ? NULL : m->checkpoints.items[m->checkpoints.count - 1];
}

bool uf_use_checkpoint(uf_builder *b, const char *folder) {
    uf_checkpoint *checkpoint = uf_keep_checkpoint(b, folder, uf_weight_files);
    b->checkpoint = checkpoint ? checkpoint : b->checkpoint;
    return checkpoint != NULL;
}

const char *uf_without_prefix(const char *name, const char *prefix) {
    return prefix && !strncmp(name, prefix, strlen(prefix)) ? name + strlen(prefix) : name;
}

static void full_name(uf_scope s, const char *name, char path[PATH_SIZE]) {
    int used = snprintf(path, PATH_SIZE, s.tensors ? s.tensors : "", s.layer - s.first_layer);
    snprintf(path + used, PATH_SIZE - (size_t)used, "%s", name);
}

const uf_tensor *uf_find_tensor(uf_scope s, const char *name) {
    char path[PATH_SIZE], other[2 * PATH_SIZE];
    full_name(s, name, path);
    /* Old checkpoints call a LayerNorm's weight and bias gamma and beta. */
    const char *dot = strrchr(path, '.'), *old = uf_has_suffix(path, ".weight") ? ".gamma" : ".beta";
    for (int attempt = 0; attempt < (dot ? 4 : 2); attempt++) {
        const bool prefixed = attempt % 2 == 0 && s.builder->prefix, old_name = attempt >= 2;
        snprintf(other, sizeof other, "%s%.*s%s", prefixed ? s.builder->prefix : "",
                 old_name ? (int)(dot - path) : PATH_SIZE, path, old_name ? old : "");
        const uf_tensor *tensor = uf_checkpoint_find(s.builder->checkpoint, other);
        if (tensor)
            return tensor;
    }
    return NULL;
}

bool uf_has_tensor(uf_scope s, const char *name) {
    return uf_find_tensor(s, name) != NULL;
}

bool uf_tensors_differ(uf_scope s, const char *name, const char *other_name) {
    const uf_tensor *one = uf_find_tensor(s, name), *other = uf_find_tensor(s, other_name);
    bool equal = true;
    if (!s.builder->failed && one && other)
        fail_unless(s.builder, uf_tensors_equal(one, other, &equal, s.builder->err));
    return !s.builder->failed && !equal;
}

/* Leading axes of size 1 do not count, and the axes after the first make up a row, as in a convolution. */
static bool has_shape(const uf_tensor *tensor, size_t rows, size_t columns) {
    int axis = 0;
    while (rows > 1 && axis < tensor->rank && tensor->shape[axis] == 1)
        axis++;
    return tensor->count == rows * columns &&
           (rows == 1 || (axis < tensor->rank && tensor->shape[axis] == rows));
}

static const uf_tensor *need_tensor(uf_scope s, const char *name, size_t rows, size_t columns) {
    uf_builder *b = s.builder;
    const uf_tensor *tensor = uf_find_tensor(s, name);
    char text[PATH_SIZE] = "";
    if (!tensor) {
        full_name(s, name, text);
        fail_unless(b, uf_fail(b->err, UNFLIP_ERROR_FORMAT, "%s: the weights have no tensor \"%s\"",
                               b->folder, text));
    } else if (!has_shape(tensor, rows, columns)) {
        for (int i = 0; i < tensor->rank; i++)
            snprintf(text + strlen(text), 24, "%s%zu", i ? ", " : "", tensor->shape[i]);
        fail_unless(b, uf_fail(b->err, UNFLIP_ERROR_FORMAT,
                               "%s: \"%s\" has shape [%s], but config.json implies [%zu, %zu]", tensor->path,
                               tensor->name, text, rows, columns));
    }
    return b->failed ? NULL : tensor;
}

uf_op *uf_op_of(uf_scope s, uf_node node) {
    return s.builder->failed || node == UF_NONE ? NULL : &s.builder->model->graph.ops.items[node];
}

size_t uf_width(uf_scope s, uf_node node) {
    const uf_op *op = uf_op_of(s, node);
    return op ? op->value.width : 1;
}

uf_node uf_emit(uf_scope s, const char *role, uf_op given, uf_node first, uf_node second) {
    static const char *const stacks[UF_PARTS] = {"encoder", "decoder"};
    uf_builder *b = s.builder;
    if (b->failed)
        return UF_NONE;
    uf_op op = uf_op_new(given.kind);
    op.attributes = given.attributes, op.value = given.value, op.maps[0] = given.maps[0];
    op.stack = s.stack_name ? s.stack_name : stacks[s.stack], op.stepwise = s.stack == UF_DECODER;
    op.layer = UF_MAX(s.layer, UF_NONE), op.in_branch = s.in_branch;
    op.in[0] = first, op.in[1] = second;
    snprintf(op.role, sizeof op.role, "%s%s%s", s.block ? s.block : "", s.block ? "." : "", role);
    if (s.layer == UF_OUTSIDE)
        memcpy(op.name, op.role, sizeof op.name);
    else if (s.layer == UF_NONE)
        snprintf(op.name, sizeof op.name, "%s.%.64s", op.stack, op.role);
    else
        snprintf(op.name, sizeof op.name, "%s.%d.%.64s", op.stack, s.layer, op.role);
    const uf_node node = uf_graph_add_op(&b->model->graph, op, b->err);
    fail_unless(b, node != UF_NONE || uf_fail_at(b->err, "%s", b->folder));
    return node;
}

uf_node uf_with_role(uf_scope s, const char *role, uf_node node) {
    uf_op *op = uf_op_of(s, node);
    if (op)
        snprintf(op->role, sizeof op->role, "%s", role);
    return node;
}

/* The encoder's outputs are the values that the decoder's steps read of it. */
static bool serve_steps(uf_graph *graph, unflip_mode mode, uf_node logits, unflip_error *err) {
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++)
        for (int i = 0; op->stepwise && i < op->inputs; i++) {
            const uf_op *input = &graph->ops.items[op->in[i]];
            if (!input->stepwise && !uf_graph_add_output(graph, "encode", mode, input->name, op->in[i], err))
                return false;
        }
    return uf_graph_add_output(graph, "decode", mode, "logits", logits, err);
}

void uf_serve(uf_builder *b, unflip_mode mode, uf_node node) {
    uf_graph *graph = &b->model->graph;
    if (b->failed)
        return;
    fail_unless(b, mode == UNFLIP_EMBED ? uf_graph_add_output(graph, "embed", mode, "embedding", node, b->err)
                   : mode == UNFLIP_CLASSIFY
                       ? uf_graph_add_output(graph, "classify", mode, "logits", node, b->err)
                       : serve_steps(graph, mode, node, b->err));
}

void *uf_builder_alloc(uf_builder *b, size_t size) {
    void *memory = b->failed ? NULL : uf_graph_alloc(&b->model->graph, size, b->err);
    fail_unless(b, memory);
    return memory;
}

static int add_param(uf_builder *b, const uf_op *user, const char *suffix, uf_param param, uf_source source) {
    uf_model *m = b->model;
    for (size_t i = 0; source.tensor && i < m->sources.count; i++)
        if (m->sources.items[i].tensor == source.tensor && m->sources.items[i].first == source.first) {
            m->graph.params.items[i].packed |= param.packed;
            return (int)i;
        }
    snprintf(param.name, sizeof param.name, "%s%s", user->name, suffix);
    fail_unless(b, !b->failed && UF_PUSH(&m->graph.params, param, b->err) &&
                       UF_PUSH(&m->sources, source, b->err));
    return (int)m->graph.params.count - 1;
}

static void give_transposed_weights(uf_scope s, uf_op *op, const char *name, uf_matrix matrix,
                                    size_t columns) {
    const size_t all_rows = matrix.rows * (size_t)UF_MAX(1, matrix.parts);
    const uf_source source = {.tensor = need_tensor(s, name, columns, all_rows),
                              .first = matrix.rows * (size_t)matrix.part,
                              .stride = all_rows};
    const uf_param param = {.rows = matrix.rows,
                            .columns = columns,
                            .shape = {2, {columns, matrix.rows}},
                            .layout = {.axes = {2, {matrix.rows, columns}}, .strides = {1, matrix.rows}},
                            .packed = true};
    op->weights = add_param(s.builder, op, "", param, source);
}

void uf_give_weights(uf_scope s, uf_node node, uf_matrix matrix, size_t columns) {
    uf_op *op = uf_op_of(s, node);
    if (!op)
        return;
    char name[PATH_SIZE];
    snprintf(name, sizeof name, "%s.weight", matrix.name);
    /* A bare parameter has no suffix. */
    const char *found =
        uf_has_suffix(matrix.name, ".weight") || uf_has_tensor(s, matrix.name) ? matrix.name : name;
    if (matrix.transposed) {
        give_transposed_weights(s, op, found, matrix, columns);
        return;
    }
    uf_source source = {.tensor =
                            need_tensor(s, found, matrix.rows * (size_t)UF_MAX(1, matrix.parts), columns),
                        .first = matrix.rows * columns * (size_t)matrix.part};
    uf_param param = {.rows = matrix.rows, .columns = columns, .packed = op->kind->product != NULL};
    op->weights = add_param(s.builder, op, "", param, source);
}

void uf_give_bias(uf_scope s, uf_node node, const char *name, uf_matrix matrix) {
    uf_op *op = uf_op_of(s, node);
    if (!op)
        return;
    char usual[PATH_SIZE];
    snprintf(usual, sizeof usual, "%s.bias", matrix.name);
    uf_source source = {
        .tensor = need_tensor(s, name ? name : usual, 1, matrix.rows * (size_t)UF_MAX(1, matrix.parts)),
        .first = matrix.rows * (size_t)matrix.part};
    op->bias = add_param(s.builder, op, ".bias", (uf_param){.rows = 1, .columns = matrix.rows}, source);
}

void uf_give_param(uf_scope s, uf_node node, int slot, const char *name, uf_param param) {
    uf_op *op = uf_op_of(s, node);
    if (!op)
        return;
    const size_t rows = param.shape.rank ? param.shape.sizes[0] : param.rows;
    const uf_source source = {.tensor = need_tensor(s, name, rows, param.rows * param.columns / rows)};
    op->params[slot] = add_param(s.builder, op, uf_op_param_suffix(op, slot), param, source);
}

float *uf_give_table(uf_scope s, uf_node node, int slot, size_t rows, size_t columns) {
    uf_builder *b = s.builder;
    uf_op *op = uf_op_of(s, node);
    float *table = op ? UF_NEW(float, rows *columns, b->err) : NULL;
    fail_unless(b, table);
    if (table)
        op->params[slot] = add_param(b, op, uf_op_param_suffix(op, slot),
                                     (uf_param){.rows = rows, .columns = columns, .derived = true},
                                     (uf_source){.table = table});
    if (!b->failed)
        return table;
    free(table);
    return NULL;
}

uf_node uf_lookup(uf_scope s, const char *role, uf_matrix table, size_t width, uf_index index, float scale,
                  uf_node addend) {
    uf_node y = uf_emit(
        s, role,
        (uf_op){.kind = &uf_op_lookup, .value.width = width, .attributes = {.scale = scale, .index = index}},
        addend, UF_NONE);
    if (table.name)
        uf_give_weights(s, y, table, width);
    if (index == UF_BY_TOKEN)
        s.builder->model->vocabulary = table.rows;
    return y;
}

uf_node uf_linear(uf_scope s, const char *role, uf_matrix matrix, bool bias, uf_node x) {
    uf_node y = uf_emit(s, role, (uf_op){.kind = &uf_op_linear, .value.width = matrix.rows}, x, UF_NONE);
    uf_give_weights(s, y, matrix, uf_width(s, x));
    if (bias)
        uf_give_bias(s, y, NULL, matrix);
    return y;
}

uf_node uf_unbiased_norm(uf_scope s, const char *role, const char *tensor, uf_norm_kind kind, double epsilon,
                         uf_node x) {
    const size_t width = uf_width(s, x);
    uf_node y = uf_emit(s, role,
                        (uf_op){.kind = &uf_op_norm, .attributes = {.epsilon = (float)epsilon, .norm = kind}},
                        x, UF_NONE);
    if (tensor)
        uf_give_weights(s, y, (uf_matrix){tensor, 1}, width);
    return y;
}

uf_node uf_norm_of(uf_scope s, const char *role, const char *tensor, uf_norm_kind kind, double epsilon,
                   uf_node x) {
    const uf_node y = uf_unbiased_norm(s, role, tensor, kind, epsilon, x);
    if (kind == UF_LAYER_NORM)
        uf_give_bias(s, y, NULL, (uf_matrix){tensor, uf_width(s, x)});
    return y;
}

uf_node uf_activate(uf_scope s, const char *role, uf_activation activation, uf_node x) {
    return uf_emit(s, role, (uf_op){.kind = &uf_op_activate, .attributes.activation = activation}, x,
                   UF_NONE);
}

uf_node uf_add(uf_scope s, const char *role, uf_node a, uf_node b) {
    return uf_emit(s, role, (uf_op){.kind = &uf_op_add, .attributes.scale = 1}, a, b);
}

uf_node uf_pool_all(uf_scope s, uf_pooling pooling, uf_node x) {
    const uf_op op = {.kind = &uf_op_pool, .attributes = {.pooling_count = 1, .poolings = {pooling}}};
    return uf_emit(s, "pool", op, x, UF_NONE);
}

uf_node uf_pool_first(uf_scope s, uf_node x) {
    return uf_pool_all(s, UF_POOL_FIRST, x);
}
