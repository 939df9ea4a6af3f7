/* The names, roles and layers of an imported graph's sites, from the modules that its nodes came from. */
#include <ctype.h>
#include <stdio.h>

#include "base/file.h"
#include "models/onnx/lowering.h"

enum { MODULE_SIZE = UF_NAME_SIZE - 32 }; /* leaves room for a role and a number */

/* Keeps the end of a path that is too long, and no character that a list of sites gives a meaning. */
static void set_module(char *module, const char *path, size_t length) {
    const size_t skipped = length < MODULE_SIZE ? 0 : length - MODULE_SIZE + 1;
    for (size_t i = skipped; i < length; i++)
        *module++ = isalnum((unsigned char)path[i]) || path[i] == '.' || path[i] == '-' ? path[i] : '_';
    *module = '\0';
}

/* PyTorch's new exporter lists the scopes, as in "['', 'layer1', 'layer1.0', 'relu']". The last is the call.
 */
static bool module_from_scopes(const UfProto__Node *node, char *module) {
    for (size_t i = 0; i < node->n_metadata_props; i++) {
        if (strcmp(uf_or_empty(node->metadata_props[i]->key), UF_ONNX_SCOPES) != 0)
            continue;
        const char *quotes[4] = {0};
        for (const char *at = uf_or_empty(node->metadata_props[i]->value); (at = strchr(at, '\'')); at++)
            quotes[0] = quotes[1], quotes[1] = quotes[2], quotes[2] = quotes[3], quotes[3] = at;
        if (quotes[0])
            set_module(module, quotes[0] + 1, (size_t)(quotes[1] - quotes[0] - 1));
        return true;
    }
    return false;
}

/* The old one writes "/layer1/layer1.0/conv1/Conv", where an item of a list repeats its parent. */
static void module_from_name(const char *name, char *module) {
    char path[4 * UF_NAME_SIZE] = "";
    size_t parent = 0, used = 0;
    for (const char *end; (end = strchr(name, '/')); name = end + 1) {
        const size_t length = (size_t)(end - name), parent_length = used - parent;
        if (!length || used + length + 2 > sizeof path)
            continue;
        if (used && (length <= parent_length || name[parent_length] != '.' ||
                     strncmp(name, path + parent, parent_length) != 0))
            path[used] = '.', parent = used + 1;
        memcpy(path + parent, name, length);
        used = parent + length;
    }
    set_module(module, path, used);
}

/* A convolution with a BatchNorm folded in may be listed under the BatchNorm, but its weights keep its name.
 */
static void find_module(const UfProto__Node *node, char *module) {
    static const char SUFFIX[] = ".weight";
    *module = '\0';
    if (!node)
        return;
    const bool has_scopes = module_from_scopes(node, module);
    if (!has_scopes)
        module_from_name(uf_or_empty(node->name), module);
    const bool by_weights = has_scopes ? !strcmp(node->op_type, "Conv") : !*module;
    if (by_weights && node->n_input > 1 && uf_has_suffix(node->input[1], SUFFIX))
        set_module(module, node->input[1], strlen(node->input[1]) - strlen(SUFFIX));
}

int uf_add_site(uf_lowering *l, uf_op op, const char *role) {
    if (!*op.name)
        find_module(l->node, op.name);
    snprintf(op.role, sizeof op.role, "%s", role);
    const int number = uf_graph_add_op(l->graph, op, l->importer->err);
    uf_must(l->importer, number != UF_NONE);
    return number;
}

void uf_shape_site(uf_op *op, const uf_expr *x, uf_axes columns) {
    const uf_axes long_columns = columns & uf_long_axes(&x->dims),
                  channels = long_columns ? long_columns : columns;
    const int axis = channels ? 31 - __builtin_clz(channels) : UF_NONE,
              first = axis > 0 && x->dims.count > 2 && x->dims.at[0] == 1;
    const int64_t width = uf_count_along(&x->dims, columns);
    uf_shape shape = {2, {(size_t)(x->count / width), (size_t)width}};
    const bool keeps_axes = axis != UF_NONE && x->dims.at[axis] == width && x->dims.count > 1 &&
                            x->dims.count - first <= UF_MAX_RANK;
    if (keeps_axes)
        for (shape.rank = 0; first + shape.rank < x->dims.count; shape.rank++)
            shape.sizes[shape.rank] = (size_t)x->dims.at[first + shape.rank];
    uf_value_set_shape(&op->value, shape, keeps_axes ? axis - first : 1);
}

static bool has_role(const uf_op *op, const char *role) {
    return !strcmp(op->role, role);
}

/* The op whose value this one reads, through copies. */
static uf_op *producer(const uf_graph *graph, const uf_op *op) {
    uf_op *from = op->inputs ? &graph->ops.items[op->in[0]] : NULL;
    while (from && from->inputs == 1 && has_role(from, "copy"))
        from = &graph->ops.items[from->in[0]];
    return from;
}

static void set_role(uf_op *op, const char *role) {
    snprintf(op->role, sizeof op->role, "%s", role);
}

/* In a transformer, linear layers get the roles that they have in a checkpoint. */
static void find_transformer_roles(const uf_graph *graph) {
    bool attends = false;
    for (uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++) {
        uf_op *from = producer(graph, op), *before = from ? producer(graph, from) : NULL;
        attends |= op->kind == &uf_op_context;
        if (from && has_role(op, "attn.q") && op->kind != &uf_op_linear && has_role(from, "linear") &&
            from->value.width > op->value.width)
            set_role(from, "attn.qkv");
        if (!from || !attends || !has_role(op, "linear"))
            continue;
        if (from->kind == &uf_op_context)
            set_role(op, "attn.out");
        else if (before && has_role(from, "act") && has_role(before, "linear") &&
                 before->value.width > op->value.width)
            set_role(before, "ffn.up"), set_role(from, "ffn.act"), set_role(op, "ffn.down");
    }
}

/* The length of the part of a path that names a layer: up to its first number, as in "layer1.0", or to that
 * of a block within it, as in "stages.2.blocks.5". 0 if it has none. */
static size_t layer_prefix(const char *path) {
    size_t length = 0;
    bool lists_blocks = false;
    for (const char *part = path; *part; part += *part == '.') {
        const size_t size = strcspn(part, ".");
        size_t letters = size;
        while (letters && isdigit((unsigned char)part[letters - 1]))
            letters--;
        const bool counted =
            letters < size && (!letters || (letters >= 6 && !strncmp(part + letters - 6, "layer_", 6)));
        if (counted && (!length || lists_blocks))
            length = (size_t)(part - path) + size;
        lists_blocks = !strncmp(part, "blocks.", 7) || !strncmp(part, "layers.", 7);
        part += size;
    }
    return length;
}

static int32_t *entry(uf_lowering *l, char table, const char *key, size_t length, int32_t initial) {
    char tagged[UF_NAME_SIZE + 2] = {'\0', table}; /* no tensor's name starts like this */
    for (size_t i = 0; i < length; i++)
        tagged[2 + i] = (char)tolower((unsigned char)key[i]);
    int32_t *value = uf_map_insert(&l->importer->names, tagged, length + 2, initial, l->importer->err);
    uf_must(l->importer, value);
    return value;
}

enum { LAYERS = 'l', PARENTS = 'p', TAKEN = 't' };

/* Where no module has a number, each product with weights starts a layer. */
static void number_layers(uf_lowering *l) {
    uf_op *const ops = l->graph->ops.items, *const end = ops + l->graph->ops.count;
    int count = 0;
    for (uf_op *op = ops; op < end; op++)
        if (layer_prefix(op->name)) {
            op->layer = *entry(l, LAYERS, op->name, layer_prefix(op->name), count);
            count += op->layer == count;
        }
    int layer = UF_NONE;
    for (uf_op *op = ops; !count && op < end; op++)
        op->layer = layer += uf_op_multiplies_weights(op);
}

/* The last op of a module without children has the module's path. The others add their roles to it. */
static void name_op(uf_lowering *l, uf_op *op, const uf_op *next) {
    const size_t length = strlen(op->name);
    const bool is_output =
        op->kind == &uf_op_input || (length && !*entry(l, PARENTS, op->name, length, false) &&
                                     (!next || strcmp(next->name, op->name) != 0));
    const char *dot = strrchr(op->role, '.');
    char stem[UF_NAME_SIZE - 12];
    snprintf(stem, sizeof stem, "%.*s%s%.16s", MODULE_SIZE, op->name, is_output || !length ? "" : ".",
             is_output ? ""
             : dot     ? dot + 1
                       : op->role);
    snprintf(op->name, sizeof op->name, "%s", stem);
    while (*entry(l, TAKEN, op->name, strlen(op->name), 0))
        snprintf(op->name, sizeof op->name, "%s_%d", stem, ++*entry(l, TAKEN, stem, strlen(stem), 0));
    *entry(l, TAKEN, op->name, strlen(op->name), 0) = 1;
}

void uf_name_sites(uf_lowering *l) {
    uf_op *const ops = l->graph->ops.items, *const end = ops + l->graph->ops.count;
    find_transformer_roles(l->graph);
    number_layers(l);
    for (const uf_op *op = ops; op < end; op++)
        for (const char *dot = op->name; (dot = strchr(dot, '.')); dot++)
            *entry(l, PARENTS, op->name, (size_t)(dot - op->name), true) = true;
    for (uf_op *op = ops; op < end; op++) {
        name_op(l, op, op + 1 < end ? op + 1 : NULL);
        for (int slot = 0; slot < UF_MAX_PARAMS; slot++) {
            uf_param *param = op->params[slot] == UF_NONE ? NULL : &l->graph->params.items[op->params[slot]];
            if (param && !*param->name)
                snprintf(param->name, sizeof param->name, "%s%s", op->name, uf_op_param_suffix(op, slot));
        }
    }
}
