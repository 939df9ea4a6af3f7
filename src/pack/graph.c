/* A graph's params, ops and entry points. */
#include "ops/ops.h"
#include "pack/description.h"
#include "pack/rules.h"
#include "pack/table.h"

enum { MOST = UF_MAX_VALUE_ROWS, MOST_PARAMS = UF_MAX_OPS * (UF_MAX_PARAMS + UF_MAX_COMPANIONS) };

#define KIND(name) &uf_op_##name,
#define KIND_NAME(name) #name,
static const uf_op_descriptor *const KINDS[] = {UF_OPS(KIND)};
static const char *const KIND_NAMES[] = {UF_OPS(KIND_NAME)};

// clang-format off
static const char *const TYPES[] = {
    [UF_F32] = "f32", [UF_BF16] = "bf16", [UF_INT8] = "int8", [UF_F16] = "f16", [UF_INT4] = "int4",
    [UF_WIDE_BF16] = "bf16_in_f32", [UF_WIDE_F16] = "f16_in_f32"};
static const char *const REACHES[] = {
    [UF_SAME_ROW] = "same", [UF_FIRST_ROW] = "first", [UF_LISTED_ROWS] = "listed", [UF_GROUP_ROWS] = "group",
    [UF_ALL_ROWS] = "all"};
// clang-format on

static void shape(uf_stream *s, uf_shape *axes, int least_rank) {
    UF_INT32(s, axes->rank, least_rank, UF_MAX_RANK);
    for (int axis = 0; axis < axes->rank; axis++)
        UF_INT32(s, axes->sizes[axis], 0, INT32_MAX);
}

static void param(uf_stream *s, uf_param *p, size_t params) {
    UF_NAME(s, p->name);
    UF_CHOICE(s, p->type, TYPES);
    UF_INT32(s, p->rows, 1, INT32_MAX);
    UF_INT32(s, p->columns, 1, INT32_MAX);
    UF_BOOL(s, p->packed);
    UF_BOOL(s, p->derived);
    if (uf_is_integer(p->type)) {
        UF_INT32(s, p->scales, 0, params - 1);
        UF_INT32(s, p->groups, 0, params - 1);
        UF_INT32(s, p->precise, 0, params - 1);
        UF_INT32(s, p->precise_steps, 0, params - 1);
    }
    shape(s, &p->shape, 0);
    if (!p->shape.rank)
        return;
    shape(s, &p->layout.axes, 1);
    for (int axis = 0; axis < p->layout.axes.rank; axis++)
        UF_INT64(s, p->layout.strides[axis]);
}

static void value(uf_stream *s, uf_value *v) {
    UF_CHOICE(s, v->type, TYPES);
    shape(s, &v->shape, 1);
    UF_INT32(s, v->channel_axis, 0, v->shape.rank - 1);
    UF_INT32(s, v->heads, 0, MOST);
    UF_BOOL(s, v->by_head);
    if (s->reads)
        uf_value_set_shape(v, v->shape, v->channel_axis);
}

/* A table is stored unless the op's kind makes it. */
static void row_map(uf_stream *s, uf_graph *graph, const uf_op *op, uf_row_map *map) {
    UF_CHOICE(s, map->reach, REACHES);
    if (map->reach != UF_LISTED_ROWS || op->kind->map_rows)
        return;
    UF_INT32(s, map->count, 1, MOST);
    const size_t count = op->value.rows * map->count;
    const uf_stored_table table = uf_stream_table(s, map->table, count, map->count);
    if (op->value.rows > MOST || !count || table.count != count)
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "its table of rows has the wrong size");
    int32_t *rows = s->reads && !s->failed ? uf_graph_alloc(graph, count * sizeof *rows, s->err) : NULL;
    if (!s->reads || !uf_stream_step(s, rows != NULL))
        return;
    uf_expand_table(&table, rows);
    map->table = rows;
}

static void kind(uf_stream *s, uf_op *op) {
    size_t kind_of_op = 0;
    while (!s->reads && kind_of_op < UF_COUNT(KINDS) && KINDS[kind_of_op] != op->kind)
        kind_of_op++;
    UF_CHOICE(s, kind_of_op, KIND_NAMES);
    if (s->reads)
        *op = uf_op_new(KINDS[kind_of_op]);
}

/* Whether the op's window, sliding over its input seen as this map, gives its rows. */
static bool slides_over(const uf_graph *graph, const uf_op *op, uf_shape map) {
    uf_op input = graph->ops.items[op->in[0]], again = *op;
    uf_graph pair = {.ops = {.items = &input, .count = 1}};
    uf_value_set_shape(&input.value, map, 0);
    again.in[0] = 0;
    const bool same = op->kind->shape(&pair, &again, NULL) && again.value.rows == op->value.rows &&
                      op->kind->map_rows(&pair, &again, NULL) &&
                      (!op->maps[0].table || (again.maps[0].count == op->maps[0].count &&
                                              !memcmp(again.maps[0].table, op->maps[0].table,
                                                      op->value.rows * op->maps[0].count * sizeof(int32_t))));
    uf_arena_free(&pair.tables);
    return same;
}

/* An imported graph may slide a window over rows whose site has other axes, such as tokens. */
static uf_shape map_under_window(const uf_graph *graph, const uf_op *op) {
    const uf_value *input = uf_input_value(graph, op, 0);
    if (!input->channel_axis && slides_over(graph, op, input->shape))
        return input->shape;
    for (size_t height = 1; height <= input->rows; height++) {
        const uf_shape map = {3, {input->width, height, input->rows / height}};
        if (input->rows % height == 0 && slides_over(graph, op, map))
            return map;
    }
    return (uf_shape){2, {input->width, input->rows}};
}

static void op_fields(uf_stream *s, uf_graph *graph, uf_op *op, size_t earlier_ops) {
    kind(s, op);
    UF_NAME(s, op->name);
    UF_NAME(s, op->role);
    UF_WORD(s, op->stack);
    UF_INT32(s, op->layer, UF_NONE, UF_MAX_OPS);
    UF_BOOL(s, op->in_branch);
    UF_BOOL(s, op->stepwise);
    value(s, &op->value);
    UF_INT32(s, op->inputs, 0, UF_MAX_INPUTS);
    for (int i = 0; i < op->inputs; i++) {
        UF_INT32(s, op->in[i], 0, earlier_ops - 1);
        row_map(s, graph, op, &op->maps[i]);
    }
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        UF_INT32(s, op->params[slot], UF_NONE, graph->params.count - 1);
    uf_pack_attributes(s, graph, op);
}

static void ops(uf_stream *s, uf_graph *graph) {
    const size_t count = uf_stream_count(s, graph->ops.count, UF_MAX_OPS, 1, "ops");
    if (s->reads && !s->failed)
        uf_stream_step(s, UF_RESERVE(&graph->ops, count, s->err));
    for (size_t number = 0; number < count && !s->failed; number++) {
        uf_op read = {0}, *op = s->reads ? &read : &graph->ops.items[number];
        op_fields(s, graph, op, number);
        uf_shape map =
            !s->reads && op->attributes.sliding.groups ? map_under_window(graph, op) : (uf_shape){0};
        if (op->attributes.sliding.groups)
            shape(s, &map, 2);
        if (s->reads && !s->failed)
            uf_stream_step(s, uf_add_checked_op(graph, *op, map, s->err));
        if (s->failed)
            uf_prefix_error(s->err, "op %zu", number);
    }
}

static void entry_point(uf_stream *s, const uf_graph *graph, uf_entry_point *entry) {
    UF_TEXT(s, entry->name);
    UF_INT32(s, entry->modes, 1, (2 << UNFLIP_SCORE) - 1);
    UF_BOOL(s, entry->stepwise);
    UF_LIST(s, &entry->outputs, UF_MAX_OPS);
    for (size_t i = 0; i < entry->outputs.count; i++) {
        UF_NAME(s, entry->outputs.items[i].name);
        UF_INT32(s, entry->outputs.items[i].op, 0, graph->ops.count - 1);
    }
}

void uf_pack_graph(uf_stream *s, uf_model *model) {
    uf_graph *graph = &model->graph;
    UF_CHOICE(s, graph->type, TYPES);
    UF_BOOL(s, graph->pure);
    UF_BOOL(s, graph->sizes_vary);
    UF_LIST(s, &graph->params, MOST_PARAMS);
    for (size_t i = 0; i < graph->params.count; i++)
        param(s, &graph->params.items[i], graph->params.count);
    if (s->reads && !s->failed)
        uf_stream_step(s, uf_check_params(graph, s->err));
    ops(s, graph);
    UF_LIST(s, &graph->entries, UF_MAX_ENTRIES);
    for (size_t i = 0; i < graph->entries.count; i++)
        entry_point(s, graph, &graph->entries.items[i]);
}
