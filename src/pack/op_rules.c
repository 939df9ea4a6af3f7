/* What each kind of op asks of its inputs, params and attributes. A kind without a row here cannot be packed.
 */
#include "ops/general.h"
#include "pack/rules.h"

static const double MOST_VALUES = 0x1p32; /* of one result */

typedef struct {
    const uf_graph *graph;
    const uf_op *op;
    const uf_value *out, *in[UF_MAX_INPUTS];
    const uf_param *params[UF_MAX_PARAMS];
    const void *more;
    size_t more_size;
} operands;

static bool is_floats(uf_type type) {
    return uf_storage_of(type) == UF_F32;
}

/* Rows of floats, which ops read where they lie. */
static bool is_table(const uf_param *param, size_t least_rows, size_t columns) {
    return param && !param->packed && param->rows >= least_rows && param->columns == columns;
}

static bool is_vector_or_absent(const uf_param *param, size_t width) {
    return !param || is_table(param, 1, width);
}

static bool reads_by_row(const operands *o, int input) {
    return o->op->maps[input].reach == UF_SAME_ROW || o->op->maps[input].reach == UF_FIRST_ROW;
}

static bool reads_all(const operands *o, int input) {
    return o->op->maps[input].reach == UF_ALL_ROWS && o->in[input]->rows != UF_TOKENS;
}

static bool all_by_row(const operands *o) {
    for (int i = 0; i < o->op->inputs; i++)
        if (!reads_by_row(o, i))
            return false;
    return true;
}

static bool elementwise(const operands *o) {
    for (int i = 0; i < o->op->inputs; i++)
        if (o->in[i]->width != o->out->width)
            return false;
    return all_by_row(o);
}

static bool with_vectors(const operands *o) {
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        if (!is_vector_or_absent(o->params[slot], o->out->width))
            return false;
    return elementwise(o);
}

static bool channel_scale(const operands *o) {
    return o->params[0] && with_vectors(o);
}

static bool batch_norm(const operands *o) {
    return o->params[0] && o->params[1] && o->params[2] && o->params[3] && with_vectors(o);
}

static bool input(const operands *o) {
    return uf_channel_step(o->out) > 0;
}

static bool lookup(const operands *o) {
    const bool replaces_one =
        o->op->attributes.index == UF_BY_FIRST || o->op->attributes.index == UF_BY_SECOND;
    return o->params[0] && o->params[0]->columns == o->out->width && (o->op->inputs || !replaces_one) &&
           elementwise(o);
}

static bool embedding(const operands *o) {
    return o->more && o->params[0] && o->params[0]->columns == o->out->width && o->out->rows != UF_TOKENS;
}

static bool constant(const operands *o) {
    return o->params[0] ? o->params[0]->columns == o->out->width : o->more != NULL;
}

/* Integer weights take whole numbers, and their scale as a second input. */
static bool product_with_weights(const operands *o, size_t depth) {
    const uf_param *weights = o->params[0];
    if (!weights || !weights->packed || weights->rows != o->out->width || weights->columns != depth ||
        !is_vector_or_absent(o->params[1], o->out->width))
        return false;
    if (!uf_is_integer(weights->type))
        return o->op->inputs == 1 && uf_storage_of(o->in[0]->type) == uf_storage_of(weights->type);
    const bool lists_outliers = o->op->inputs == 2 && uf_lists_outliers(o->in[1]);
    if (lists_outliers ? o->op->maps[0].reach != UF_SAME_ROW || o->op->maps[1].reach != UF_SAME_ROW
                       : weights->precise)
        return false;
    return o->op->inputs == 2 && o->in[0]->type == UF_INT8 &&
           o->op->in[1] == o->graph->ops.items[o->op->in[0]].in[1] && reads_by_row(o, 1);
}

static bool linear(const operands *o) {
    return reads_by_row(o, 0) && product_with_weights(o, o->in[0]->width);
}

static bool convolution(const operands *o) {
    const uf_sliding *window = &o->op->attributes.sliding;
    const size_t positions = window->size[0] * window->size[1];
    return (window->groups == 1 || o->op->kind == &uf_op_grouped_convolution) &&
           product_with_weights(o, positions * (o->in[0]->width / window->groups)) &&
           (is_floats(o->in[0]->type) || positions == 1 || o->in[0]->width % UF_LANES == 0);
}

static bool sliding_pool(const operands *o) {
    return o->in[0]->width == o->out->width;
}

static size_t head_width(const uf_value *value) {
    return value->width / (size_t)value->heads;
}

static bool has_heads(const uf_value *value) {
    return value->heads && !value->by_head && value->width % (size_t)value->heads == 0 &&
           head_width(value) <= UF_MAX_HEAD_WIDTH;
}

static bool head_norm(const operands *o) {
    return elementwise(o) && has_heads(o->out) && is_vector_or_absent(o->params[0], head_width(o->out));
}

static bool rotate(const operands *o) {
    return elementwise(o) && has_heads(o->out) && head_width(o->out) % 2 == 0 &&
           is_table(o->params[0], 1, head_width(o->out));
}

static bool resized_positions(const operands *o) {
    const uf_position_grid *grid = o->more;
    return grid && grid->side && elementwise(o) &&
           is_table(o->params[0], 1 + grid->side * grid->side, o->out->width);
}

static bool map_positions(const operands *o) {
    return o->out->width >= 2;
}

static bool row_scale(const operands *o) {
    return all_by_row(o) && (o->out->width == 1 || uf_lists_outliers(o->out)) && o->out->type == UF_F32;
}

static bool map_scale(const operands *o) {
    return reads_all(o, 0) && o->out->type == UF_F32;
}

static bool quantize(const operands *o) {
    const uf_op *scale = &o->graph->ops.items[o->op->in[1]];
    return all_by_row(o) && (scale->kind == &uf_op_map_scale ||
                             (scale->kind == &uf_op_row_scale && scale->in[0] == o->op->in[0]));
}

static bool attends_to_itself(const uf_graph *graph, const uf_op *scores) {
    const uf_op *keys = &graph->ops.items[scores->in[1]];
    return keys->value.rows == scores->value.rows && keys->stepwise == scores->stepwise &&
           !scores->attributes.group;
}

static bool shares_heads(const uf_value *queries, const uf_value *keys) {
    return has_heads(keys) && queries->heads % keys->heads == 0;
}

static bool scores(const operands *o) {
    return has_heads(o->in[0]) && shares_heads(o->in[0], o->in[1]) &&
           head_width(o->in[0]) == head_width(o->in[1]) && o->op->maps[0].reach == UF_SAME_ROW &&
           (!uf_op_masks_keys(o->op) || attends_to_itself(o->graph, o->op)) &&
           (!o->in[2] || (reads_all(o, 2) && is_floats(o->in[2]->type)));
}

static bool window_bias(const operands *o, const uf_attention_bias *bias) {
    const size_t side = bias->side, area = side * side;
    const size_t windows = (o->more_size - offsetof(uf_attention_bias, mask_rows)) / sizeof(int32_t);
    if (o->op->attributes.group != area || windows < o->out->rows / area ||
        o->params[0]->rows < (2 * side - 1) * (2 * side - 1))
        return false;
    for (size_t i = 0; i < windows; i++)
        if (bias->mask_rows[i] != UF_NONE &&
            (bias->mask_rows[i] < 0 ||
             !is_table(o->params[UF_SOFTMAX_MASKS], (size_t)bias->mask_rows[i] + area, area)))
            return false;
    return true;
}

static bool softmax(const operands *o) {
    const uf_attention_bias *bias = o->more;
    if (!bias)
        return true;
    if (!is_table(o->params[0], 1, (size_t)o->out->heads))
        return false;
    for (size_t i = 0; !bias->side && i < UF_COUNT(bias->buckets); i++)
        if (bias->buckets[i] >= o->params[0]->rows)
            return false;
    return bias->side ? window_bias(o, bias)
                      : attends_to_itself(o->graph, &o->graph->ops.items[o->op->in[0]]);
}

/* Whether the mask has enough queries and keys depends on the number of tokens, which uf_check_ends knows. */
static bool masked_softmax(const operands *o) {
    const uf_attention_mask *mask = o->more;
    const uf_op *scored = &o->graph->ops.items[o->op->in[0]];
    const size_t group = o->op->attributes.group;
    if (!mask || uf_op_masks_keys(o->op) || o->op->stepwise)
        return false;
    if (!mask->planes)
        return true;
    const size_t rows = (size_t)mask->planes * mask->queries;
    const uf_value *computed = scored->inputs > 2 ? uf_input_value(o->graph, scored, 2) : NULL;
    return rows && mask->keys &&
           (mask->planes == 1 ||
            mask->planes >= (group ? o->out->rows / group : 1) * (size_t)o->out->heads) &&
           (computed ? computed->rows >= rows && computed->width >= mask->keys
                     : (o->more_size - sizeof *mask) / sizeof(float) / uf_padded(mask->keys) >= rows);
}

static bool context(const operands *o) {
    const uf_op *ops = o->graph->ops.items, *scored = &ops[ops[o->op->in[0]].in[0]];
    const uf_op *keys = &ops[scored->in[1]], *values = &ops[o->op->in[1]];
    return shares_heads(o->in[0], o->in[1]) && values->value.rows == keys->value.rows &&
           values->stepwise == keys->stepwise;
}

static bool pool(const operands *o) {
    return o->op->attributes.pooling_count > 0;
}

static bool gather(const operands *o) {
    return o->op->maps[0].reach == UF_LISTED_ROWS;
}

static bool resample(const operands *o) {
    const uf_row_map *map = &o->op->maps[0];
    if (!gather(o) || o->in[0]->width != o->out->width ||
        o->more_size != o->out->rows * map->count * sizeof(float))
        return false;
    for (size_t i = 0; i < o->out->rows * map->count; i++)
        if (map->table[i] < 0)
            return false;
    return true;
}

static bool stays_within(int64_t first, int64_t step, int64_t count, size_t size) {
    const int64_t last = first + step * (count - 1);
    return first >= 0 && first < (int64_t)size && last >= 0 && last < (int64_t)size;
}

static bool piece_fits(const operands *o, const uf_piece *piece) {
    const uf_value *from = piece->input >= 0 && piece->input < o->op->inputs ? o->in[piece->input] : NULL;
    if (!from)
        return piece->input == UF_NONE && piece->count >= 0;
    return piece->count > 0 && stays_within(piece->column, piece->column_step, piece->count, from->width) &&
           (reads_by_row(o, piece->input)
                ? !piece->row_step
                : stays_within(piece->row, piece->row_step, piece->count, from->rows));
}

static bool general_copy(const operands *o) {
    const uf_copy_plan *plan = o->more;
    const size_t rows = plan && plan->same_in_all_rows ? 1 : o->out->rows;
    if (!plan || !rows || o->more_size != sizeof *plan + rows * plan->pieces_in_row * sizeof(uf_piece))
        return false;
    for (size_t row = 0; row < rows; row++) {
        const uf_piece *piece = plan->pieces + row * plan->pieces_in_row, *end = piece + plan->pieces_in_row;
        size_t filled = 0;
        for (; piece < end && filled < o->out->width; filled += (size_t)piece++->count)
            if (!piece_fits(o, piece))
                return false;
        if (filled != o->out->width)
            return false;
    }
    return true;
}

static int operands_needed(uf_function function) {
    if (function >= UF_FN_CLIP && function <= UF_FN_WHERE)
        return 3;
    return function < UF_FN_ADD || function == UF_FN_IS_NAN ? 1 : 2;
}

static bool general_elementwise(const operands *o) {
    const uf_formula *formula = o->more;
    for (int i = 0; formula && i < UF_MAX_OPERANDS; i++) {
        const uf_operand *operand = &formula->operands[i];
        if ((operand->kind == UF_ABSENT_OPERAND && i < operands_needed(formula->function)) ||
            (operand->kind == UF_INPUT_OPERAND && operand->slot >= o->op->inputs) ||
            (operand->kind == UF_PARAM_OPERAND && !is_table(o->params[operand->slot], 1, o->out->width)))
            return false;
    }
    return formula && (o->op->kind == &uf_op_general_broadcast ? all_by_row(o) : elementwise(o));
}

static bool general_reduce(const operands *o) {
    const uf_line_function *function = o->more;
    return function && all_by_row(o) && o->out->width == (*function < UF_LINE_SOFTMAX ? 1 : o->in[0]->width);
}

static bool general_product(const operands *o) {
    const size_t group = o->op->attributes.group;
    return group && o->out->rows != UF_TOKENS && reads_by_row(o, 0) && reads_all(o, 1) &&
           o->in[0]->width == o->in[1]->width &&
           o->in[1]->rows >= UF_CEIL_DIV(o->out->rows, group) * o->out->width;
}

static bool general_take(const operands *o) {
    return o->out->rows != UF_TOKENS && o->out->rows <= o->in[0]->rows * o->in[0]->width &&
           (o->params[0] ? o->params[0]->columns == o->out->width
                         : o->in[1] && reads_all(o, 1) && o->in[1]->width == o->out->width);
}

typedef struct {
    const uf_op_descriptor *kind;
    int least_inputs, most_inputs, most_params;
    bool (*holds)(const operands *o);
} rule;

// clang-format off
static const rule RULES[] = {
    {&uf_op_input,               0, 0, 0, input},
    {&uf_op_lookup,              0, 1, 1, lookup},
    {&uf_op_linear,              1, 2, 2, linear},
    {&uf_op_convolution,         1, 2, 2, convolution},
    {&uf_op_grouped_convolution, 1, 1, 2, convolution},
    {&uf_op_add,                 1, 2, 0, elementwise},
    {&uf_op_multiply,            2, 2, 0, elementwise},
    {&uf_op_activate,            1, 1, 0, elementwise},
    {&uf_op_rotate,              1, 1, 1, rotate},
    {&uf_op_norm,                1, 1, 2, with_vectors},
    {&uf_op_head_norm,           1, 1, 1, head_norm},
    {&uf_op_channel_scale,       1, 1, 1, channel_scale},
    {&uf_op_resized_positions,   1, 1, 1, resized_positions},
    {&uf_op_map_positions,       0, 0, 0, map_positions},
    {&uf_op_batch_norm,          1, 1, 4, batch_norm},
    {&uf_op_row_scale,           1, 1, 0, row_scale},
    {&uf_op_map_scale,           1, 1, 0, map_scale},
    {&uf_op_quantize,            2, 2, 0, quantize},
    {&uf_op_scores,              2, 3, 0, scores},
    {&uf_op_softmax,             1, 1, 3, softmax},
    {&uf_op_context,             2, 2, 0, context},
    {&uf_op_pool,                1, 1, 0, pool},
    {&uf_op_sliding_pool,        1, 1, 0, sliding_pool},
    {&uf_op_masked_softmax,      1, 1, 0, masked_softmax},
    {&uf_op_constant,            0, 0, 1, constant},
    {&uf_op_embedding,           0, 0, 1, embedding},
    {&uf_op_resample,            1, 1, 0, resample},
    {&uf_op_general_copy,        0, 4, 0, general_copy},
    {&uf_op_general_elementwise, 0, 3, 3, general_elementwise},
    {&uf_op_general_broadcast,   1, 3, 3, general_elementwise},
    {&uf_op_general_reduce,      1, 1, 0, general_reduce},
    {&uf_op_general_product,     2, 2, 0, general_product},
    {&uf_op_general_take,        1, 2, 1, general_take},
    {&uf_op_gather,              1, 1, 0, gather},
};
// clang-format on

static const rule *rule_for(const uf_op *op) {
    for (const rule *r = RULES; r < RULES + UF_COUNT(RULES); r++)
        if (r->kind == op->kind)
            return r;
    return NULL;
}

/* An axis of tokens has no other long axis beside it among the rows'. */
static bool is_sound_shape(const uf_value *value) {
    double rows = 1;
    int token_axes = 0;
    for (int axis = value->by_head; axis < value->shape.rank; axis++)
        if (axis != value->channel_axis) {
            token_axes += value->shape.sizes[axis] == UF_TOKENS;
            rows *= (double)UF_MAX(1, value->shape.sizes[axis]);
        }
    const double width = (double)value->shape.sizes[value->channel_axis];
    return (value->by_head || (width && (size_t)value->heads <= value->width)) && rows <= UF_MAX_VALUE_ROWS &&
           rows * width <= MOST_VALUES && (!token_axes || (token_axes == 1 && rows == 1));
}

static bool is_softmax(const uf_op *op) {
    return op->kind == &uf_op_softmax || op->kind == &uf_op_masked_softmax;
}

static bool slides(const uf_op *op) {
    return op->kind == &uf_op_convolution || op->kind == &uf_op_grouped_convolution ||
           op->kind == &uf_op_sliding_pool;
}

/* Scores, softmax and context come in a row, and nothing else reads the first two. */
static bool keeps_attention_together(const uf_graph *graph, const uf_op *op) {
    const int last = (int)graph->ops.count - 1;
    const uf_op *open = last >= 0 && graph->ops.items[last].value.by_head ? &graph->ops.items[last] : NULL;
    for (int i = open != NULL; i < op->inputs; i++)
        if (uf_input_value(graph, op, i)->by_head)
            return false;
    if (!open)
        return !is_softmax(op) && op->kind != &uf_op_context &&
               op->value.by_head == (op->kind == &uf_op_scores);
    return op->in[0] == last && op->maps[0].reach == UF_SAME_ROW && op->value.by_head == is_softmax(op) &&
           (is_softmax(open) ? op->kind == &uf_op_context && has_heads(uf_input_value(graph, op, 1))
                             : is_softmax(op));
}

/* What a descriptor relies on when it works out the op's shape. */
static bool check_wiring(const uf_graph *graph, const uf_op *op, const rule *r, uf_shape map,
                         unflip_error *err) {
    bool counts_fit = op->inputs >= r->least_inputs && op->inputs <= r->most_inputs;
    for (int slot = r->most_params; slot < UF_MAX_PARAMS; slot++)
        counts_fit &= op->params[slot] == UF_NONE;
    if (!uf_require(counts_fit, "it has too many or too few inputs or params", err) ||
        !uf_require(is_sound_shape(&op->value), "its shape is impossible", err) ||
        !uf_require(keeps_attention_together(graph, op), "it breaks up attention", err))
        return false;
    uf_value seen = {0};
    if (map.rank)
        uf_value_set_shape(&seen, map, 0);
    const bool has_map = map.rank && map.rank <= 3 && slides(op) &&
                         seen.rows == uf_input_value(graph, op, 0)->rows &&
                         seen.width == uf_input_value(graph, op, 0)->width;
    return uf_require(slides(op) ? has_map : !map.rank, "its window has no map to slide over", err) &&
           uf_require(op->kind != &uf_op_map_positions || op->attributes.more, "it has no grid", err);
}

static bool maps_fit(const operands *o) {
    for (int i = 0; i < o->op->inputs; i++) {
        const uf_row_map *map = &o->op->maps[i];
        const int64_t rows = (int64_t)o->in[i]->rows;
        if (map->reach == UF_GROUP_ROWS && !(uf_op_is_attention(o->op) && i == 1))
            return false;
        if (map->reach == UF_LISTED_ROWS && (!map->table || rows == UF_TOKENS || o->out->rows == UF_TOKENS))
            return false;
        for (size_t k = 0; map->reach == UF_LISTED_ROWS && k < o->out->rows * map->count; k++)
            if (map->table[k] < UF_PAST_PADDING || map->table[k] >= rows)
                return false;
    }
    return true;
}

/* Whole numbers go only from a quantize to a product. */
static bool types_fit(const operands *o) {
    for (int i = 0; i < o->op->inputs; i++)
        if ((o->in[i]->type == UF_INT8 && (i || !uf_op_multiplies_weights(o->op))) ||
            (o->op->kind->needs_f32_inputs && !is_floats(o->in[i]->type)))
            return false;
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        if (o->params[slot] && uf_is_integer(o->params[slot]->type) && !o->params[slot]->scales)
            return false;
    return o->out->type != UF_INT4 && (o->out->type == UF_INT8) == (o->op->kind == &uf_op_quantize) &&
           (!o->out->by_head || is_floats(o->out->type));
}

/* A step of decoding has only its new tokens' rows, and reaches others only as cached keys and values. */
static bool steps_fit(const operands *o) {
    for (int i = 0; i < o->op->inputs; i++) {
        const bool in_steps = o->graph->ops.items[o->op->in[i]].stepwise;
        const bool cached = uf_op_is_attention(o->op) && i == 1 && o->op->maps[i].reach == UF_ALL_ROWS &&
                            o->in[i]->rows == UF_TOKENS;
        if (o->op->stepwise ? !cached && !(in_steps && o->op->maps[i].reach == UF_SAME_ROW) : in_steps)
            return false;
    }
    return !o->op->stepwise || o->out->rows == UF_TOKENS;
}

static bool check_operands(const uf_graph *graph, const uf_op *op, const rule *r, unflip_error *err) {
    operands o = {.graph = graph,
                  .op = op,
                  .out = &op->value,
                  .more = op->attributes.more,
                  .more_size = op->attributes.more_size};
    for (int i = 0; i < op->inputs; i++)
        o.in[i] = uf_input_value(graph, op, i);
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        o.params[slot] = uf_op_param(graph, op, slot);
    return uf_require(maps_fit(&o), "it reads rows that its inputs lack", err) &&
           uf_require(types_fit(&o), "its types do not suit its kind", err) &&
           uf_require(steps_fit(&o), "it does not suit a step of decoding", err) &&
           uf_require(r->holds(&o), "its inputs, params and attributes do not suit each other", err);
}

/* A site may have other axes than its op derives, over the same rows and columns. */
static bool take_stored_value(uf_op *added, const uf_value *stored, unflip_error *err) {
    const uf_value derived = added->value;
    if (derived.by_head)
        added->value.type = stored->type;
    else
        added->value = *stored;
    return uf_require(derived.rows == stored->rows && derived.width == stored->width &&
                          derived.heads == stored->heads,
                      "its shape is not the one that its inputs give", err);
}

bool uf_add_checked_op(uf_graph *graph, uf_op op, uf_shape map, unflip_error *err) {
    const rule *r = rule_for(&op);
    if (!r)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "a pack cannot hold an op of the kind \"%s\"",
                       op.kind->name);
    if (!check_wiring(graph, &op, r, map, err))
        return false;
    const uf_value own = op.inputs ? *uf_input_value(graph, &op, 0) : (uf_value){0};
    if (map.rank) {
        op.maps[0] = (uf_row_map){0};
        uf_value_set_shape(&graph->ops.items[op.in[0]].value, map, 0);
    }
    /* A window's table may be large, and is made only if the stored shape bears it out. */
    uf_op shaped = op;
    const bool fits =
        !map.rank || (op.kind->shape(graph, &shaped, err) && take_stored_value(&shaped, &op.value, err));
    const int number = fits ? uf_graph_add_op(graph, op, err) : UF_NONE;
    if (map.rank)
        graph->ops.items[op.in[0]].value = own;
    return number != UF_NONE && ((take_stored_value(&graph->ops.items[number], &op.value, err) &&
                                  check_operands(graph, &graph->ops.items[number], r, err)) ||
                                 uf_fail_at(err, "%s", op.name));
}
