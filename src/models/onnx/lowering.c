#include "models/onnx/lowering.h"

#include <stdio.h>

#include "ops/sliding.h"

static int64_t width_of(const uf_expr *x) {
    return uf_count_along(&x->dims, x->columns);
}

/* Adds an op that computes x, with x's shape. */
static int add(uf_lowering *l, const uf_expr *x, uf_op op, const char *role) {
    uf_shape_site(&op, x, x->columns);
    const uf_value wanted = op.value;
    const int number = uf_add_site(l, op, role);
    uf_value_set_shape(&uf_lowered_op(l, number)->value, wanted.shape, wanted.channel_axis);
    return number;
}

static int lower_input(uf_lowering *l, const uf_expr *x) {
    uf_op op = uf_op_new(&uf_op_input);
    ((uf_input_place *)uf_give_more(l, &op, sizeof(uf_input_place)))->first = l->ports[x->axis].first;
    snprintf(op.name, sizeof op.name, "input");
    return add(l, x, op, "input");
}

/* An operand as the result's rows read it: with one row if all read the same, and likewise one column. */
static uf_expr *as_operand(const uf_expr *x, uf_expr *operand, bool *is_one_row) {
    const uf_axes varies = uf_long_axes(&operand->dims) << (x->dims.count - operand->dims.count);
    uf_dims dims = x->dims;
    for (int axis = 0; axis < dims.count; axis++)
        if (!(varies & (x->columns >> axis & 1 ? x->columns : ~x->columns)))
            dims.at[axis] = 1;
    *is_one_row = !(varies & ~x->columns);
    return uf_expand(operand, dims);
}

static const char *role_of(uf_function function) {
    switch (function) {
    case UF_FN_ADD: return "add";
    case UF_FN_SUBTRACT: return "sub";
    case UF_FN_MULTIPLY: return "mul";
    case UF_FN_DIVIDE: return "div";
    case UF_FN_WHERE: return "where";
    case UF_FN_QUANTIZE_INT8:
    case UF_FN_QUANTIZE_UINT8: return "quantize";
    case UF_FN_DEQUANTIZE: return "dequantize";
    default: return "elementwise";
    }
}

/* Sums and products of whole rows have ops of their own. */
static bool choose_fast_op(const uf_formula *formula, int inputs, uf_op *op) {
    const bool scales = formula->function == UF_FN_MULTIPLY && formula->operands[1].kind == UF_NUMBER_OPERAND;
    if (!scales && (inputs != 2 || (formula->function != UF_FN_ADD && formula->function != UF_FN_MULTIPLY)))
        return false;
    op->kind = scales || formula->function == UF_FN_ADD ? &uf_op_add : &uf_op_multiply;
    op->attributes = (uf_attributes){.scale = scales ? (float)formula->operands[1].number : 1};
    return true;
}

static int lower_elementwise(uf_lowering *l, const uf_expr *x) {
    uf_op op = uf_op_new(x->activated ? &uf_op_activate : &uf_op_general_elementwise);
    if (x->activated) {
        op.in[0] = uf_stored_as(l, x->activated, x->columns), op.attributes = x->attributes;
        return add(l, x, op, "act");
    }
    uf_formula *formula = uf_give_more(l, &op, sizeof *formula);
    formula->function = x->function;
    int inputs = 0, params = 0;
    for (int i = 0; i < x->inputs; i++) {
        uf_operand *operand = &formula->operands[i];
        bool is_one_row;
        uf_expr *given = as_operand(x, x->in[i], &is_one_row);
        if (uf_is_number(given)) {
            operand->kind = UF_NUMBER_OPERAND, operand->number = uf_values(given)[0];
        } else if (!given->live && !given->by_shape && is_one_row) {
            operand->kind = UF_PARAM_OPERAND, operand->slot = params++;
            op.params[operand->slot] =
                uf_param_of(l, given, (uf_param){.rows = 1, .columns = (size_t)given->count});
        } else {
            operand->kind = UF_INPUT_OPERAND, operand->slot = inputs++;
            op.in[operand->slot] = uf_stored_as(l, given, x->columns);
            if (uf_count_along(&given->dims, x->columns) != width_of(x))
                op.kind = &uf_op_general_broadcast;
        }
    }
    if (op.kind == &uf_op_general_elementwise && choose_fast_op(formula, inputs, &op) &&
        uf_lowered_op(l, op.in[0])->value.rows != (size_t)(x->count / width_of(x))) {
        const int broadcast = op.in[0]; /* these take their shape from their first input */
        op.in[0] = op.in[1], op.in[1] = broadcast;
    }
    return add(l, x, op, role_of(x->function));
}

static int lower_reduction(uf_lowering *l, const uf_expr *x) {
    uf_op op = uf_op_new(x->layer ? x->layer : &uf_op_general_reduce);
    op.in[0] = uf_stored_as(l, x->in[0], x->columns);
    if (x->layer)
        op.attributes = (uf_attributes){
            .pooling_count = 1, .poolings = {x->line_function == UF_LINE_MAX ? UF_POOL_MAX : UF_POOL_MEAN}};
    else
        *(uf_line_function *)uf_give_more(l, &op, sizeof(uf_line_function)) = x->line_function;
    const bool softmax = x->line_function == UF_LINE_SOFTMAX || x->line_function == UF_LINE_LOG_SOFTMAX;
    return add(l, x, op, x->layer ? "pool" : softmax ? "softmax" : "reduce");
}

static int lower_product(uf_lowering *l, const uf_expr *x) {
    uf_op op = uf_op_new(&uf_op_general_product);
    for (int i = 0; i < 2; i++)
        op.in[i] = uf_stored_as(l, x->in[i], x->columns);
    op.maps[1].reach = UF_ALL_ROWS;
    op.attributes.group = (size_t)uf_size_at(x, -2);
    return add(l, x, op, "product");
}

/* The graph's input that gives the indices into a constant table just as they are; or NULL. */
static const uf_expr *fed_indices(const uf_expr *take) {
    const uf_expr *indices = take->in[0];
    while (indices->kind == UF_EXPR_RESHAPE)
        indices = indices->in[0];
    return indices->kind == UF_EXPR_INPUT && !take->in[1]->live && !take->in[1]->by_shape ? indices : NULL;
}

static int lower_take(uf_lowering *l, const uf_expr *x) {
    uf_expr *table = x->in[1];
    const uf_expr *fed = fed_indices(x);
    const size_t rows = (size_t)table->dims.at[0];
    uf_fed_port *port = fed ? &l->ports[fed->axis] : NULL;
    uf_op op = uf_op_new(!port                         ? &uf_op_general_take
                         : port->role == UF_ARRAY_PORT ? &uf_op_embedding
                                                       : &uf_op_lookup);
    if (port)
        port->table_rows = port->table_rows ? UF_MIN(port->table_rows, rows) : rows;
    if (!port)
        op.in[0] = uf_stored_as(l, x->in[0], uf_last_axis(x->in[0]));
    else if (port->role == UF_ARRAY_PORT)
        ((uf_input_place *)uf_give_more(l, &op, sizeof(uf_input_place)))->first = port->first;
    else
        op.attributes =
            (uf_attributes){.scale = 1, .index = port->role == UF_TOKEN_IDS ? UF_BY_TOKEN : UF_BY_TYPE};
    if (table->live || table->by_shape)
        op.in[1] = uf_stored_as(l, table, uf_axes_from(1, table->dims.count));
    else
        op.weights = uf_param_of(l, table, (uf_param){.rows = rows, .columns = (size_t)width_of(x)});
    return add(l, x, op, op.weights == UF_NONE ? "take" : "embed");
}

static int lower_resampling(uf_lowering *l, const uf_expr *x) {
    uf_op op = uf_op_new(&uf_op_resample);
    op.in[0] = uf_stored_as(l, x->in[0], x->columns);
    const int64_t rows = x->count / width_of(x), size = x->dims.at[x->axis],
                  old_size = x->in[0]->dims.at[x->axis],
                  inner = uf_count_along(&x->dims, ~x->columns & uf_axes_from(x->axis + 1, x->dims.count));
    uf_expect(l->importer, rows <= UF_MAX_VALUE_ROWS * (int64_t)4 / x->taps, "its result has too many rows");
    int32_t *table = uf_lowering_alloc(l, (size_t)(rows * x->taps) * sizeof *table);
    float *weights = uf_give_more(l, &op, (size_t)(rows * x->taps) * sizeof *weights);
    for (int64_t i = 0; i < rows * x->taps; i++) {
        const int64_t row = i / x->taps, tap = row / inner % size * x->taps + i % x->taps;
        table[i] = (int32_t)((row / inner / size * old_size + x->indices[tap]) * inner + row % inner);
        weights[i] = (float)x->weights[tap];
    }
    op.maps[0] = (uf_row_map){.reach = UF_LISTED_ROWS, .count = (size_t)x->taps, .table = table};
    return add(l, x, op, "resize");
}

static const char *role_of_layer(const uf_op_descriptor *kind) {
    return kind == &uf_op_linear                              ? "linear"
           : kind == &uf_op_norm || kind == &uf_op_batch_norm ? "norm"
           : kind == &uf_op_sliding_pool                      ? "pool"
                                                              : "conv";
}

static int lower_layer(uf_lowering *l, const uf_expr *x) {
    uf_op op = uf_op_new(x->layer);
    op.attributes = x->attributes;
    op.in[0] = uf_stored_as(l, x->in[0], x->columns);
    /* A window reads its input as a map, although the same rows may have been made as tokens. */
    const uf_value own = uf_lowered_op(l, op.in[0])->value;
    const bool slides = x->attributes.sliding.groups;
    if (slides)
        uf_shape_site(uf_lowered_op(l, op.in[0]), x->in[0], x->columns);
    const int number = add(l, x, op, role_of_layer(x->layer));
    uf_op *added = uf_lowered_op(l, number);
    for (int slot = 0; slot + 1 < x->inputs; slot++) {
        uf_param param = {.rows = 1, .columns = added->value.width};
        if (!slot && slides)
            param = uf_convolution_weights(l->graph, added);
        else if (!slot && x->layer == &uf_op_linear)
            param = (uf_param){.rows = added->value.width, .columns = own.width, .packed = true};
        if (x->in[slot + 1])
            added->params[slot] = uf_param_of(l, x->in[slot + 1], param);
    }
    uf_lowered_op(l, op.in[0])->value = own;
    return number;
}

static int lower_heads(uf_lowering *l, const uf_expr *attention, int input, int heads) {
    static const char *const roles[] = {"attn.q", "attn.k", "attn.v"};
    int number = uf_stored_as(l, attention->in[input], attention->columns);
    if (uf_lowered_op(l, number)->value.heads && uf_lowered_op(l, number)->value.heads != heads)
        number = uf_add_copy(l, attention->in[input], attention->columns);
    uf_op *op = uf_lowered_op(l, number);
    if (!op->value.heads && op->kind != &uf_op_input)
        snprintf(op->role, sizeof op->role, "%s", roles[input]);
    op->value.heads = heads;
    return number;
}

/* A constant mask is listed in the softmax. A computed one is a value of its own, which thus stays in f32. */
static void give_mask(uf_lowering *l, const uf_expr *attention, uf_op *scores, uf_op *softmax) {
    uf_expr *given = attention->in[3];
    const double *values = given && !given->live ? uf_values(given) : NULL;
    const size_t keys = given ? (size_t)given->dims.at[2] : 1,
                 rows = values ? (size_t)given->count / keys : 0;
    uf_attention_mask *mask = uf_give_more(l, softmax, sizeof *mask + rows * uf_padded(keys) * sizeof(float));
    mask->replaces = attention->mask_replaces, mask->zeroes_nan = attention->zeroes_nan;
    if (!given)
        return;
    mask->planes = (uint32_t)given->dims.at[0], mask->queries = (uint32_t)given->dims.at[1],
    mask->keys = (uint32_t)keys;
    for (size_t i = 0; i < rows * keys; i++)
        mask->values[i / keys * uf_padded(keys) + i % keys] = (float)values[i];
    if (!values) {
        scores->in[2] = uf_add_copy(l, given, uf_last_axis(given));
        scores->maps[2].reach = UF_ALL_ROWS;
        snprintf(uf_lowered_op(l, scores->in[2])->role, UF_NAME_SIZE, "attn.mask");
    }
}

static int lower_attention(uf_lowering *l, const uf_expr *x) {
    const int heads = (int)(width_of(x) / uf_size_at(x, -1));
    const bool masked = x->in[3] || x->zeroes_nan, has_windows = x->count / width_of(x) > uf_size_at(x, -2);
    uf_op scores = uf_op_new(&uf_op_scores),
          softmax = uf_op_new(masked ? &uf_op_masked_softmax : &uf_op_softmax),
          context = uf_op_new(&uf_op_context);
    scores.in[0] = lower_heads(l, x, 0, heads);
    scores.in[1] = lower_heads(l, x, 1, heads);
    context.in[1] = lower_heads(l, x, 2, heads);
    scores.attributes.group = has_windows ? (size_t)uf_size_at(x, -2) : 0;
    softmax.attributes.scale = x->attributes.scale;
    if (masked)
        give_mask(l, x, &scores, &softmax);
    softmax.in[0] = uf_add_site(l, scores, "attn.scores");
    context.in[0] = uf_add_site(l, softmax, "attn.softmax");
    return uf_add_site(l, context, "attn.context");
}

static int lower_one(uf_lowering *l, const uf_expr *x) {
    switch (x->kind) {
    case UF_EXPR_INPUT: return lower_input(l, x);
    case UF_EXPR_ELEMENTWISE: return lower_elementwise(l, x);
    case UF_EXPR_REDUCE: return lower_reduction(l, x);
    case UF_EXPR_PRODUCT: return lower_product(l, x);
    case UF_EXPR_TAKE: return lower_take(l, x);
    case UF_EXPR_RESAMPLE: return lower_resampling(l, x);
    case UF_EXPR_LAYER: return lower_layer(l, x);
    default: return lower_attention(l, x);
    }
}

static void pass_need_back(const uf_expr *x) {
    if (x->activated)
        x->activated->needed = true;
    else if (x->kind != UF_EXPR_TAKE || !fed_indices(x))
        for (int i = 0; i < x->inputs; i++)
            if (x->in[i])
                x->in[i]->needed = true;
}

/* A result is read in the order of its site's axes, which must then be the tensor's own. */
static int lower_result(uf_lowering *l, uf_expr *x) {
    if (!x->count)
        return UF_NONE;
    const uf_axes natural = uf_natural_columns(x) & uf_long_axes(&x->dims);
    const bool one_axis = x->live && __builtin_popcount(natural) == 1 && x->dims.count <= UF_MAX_RANK;
    const uf_axes columns = one_axis ? natural : uf_last_axis(x);
    const int64_t step = columns ? uf_strides(&x->dims).at[__builtin_ctz(columns)] : 1;
    const int number = uf_stored_as(l, x, columns);
    return uf_channel_step(&uf_lowered_op(l, number)->value) == (size_t)step ? number
                                                                             : uf_add_copy(l, x, columns);
}

void uf_lower(uf_lowering *l, uf_expr *const *tensors, size_t count, int *ops) {
    uf_importer *importer = l->importer;
    const size_t recorded = importer->exprs.count;
    for (size_t i = 0; i < count; i++)
        tensors[i]->needed = true;
    for (size_t i = recorded; i-- > 0;)
        if (importer->exprs.items[i]->needed)
            pass_need_back(importer->exprs.items[i]);
    for (size_t i = 0; i < recorded; i++) {
        uf_expr *x = importer->exprs.items[i];
        importer->node = l->node = x->node;
        if (x->needed && x->live && !uf_is_view(x))
            x->op = lower_one(l, x);
    }
    importer->node = l->node = NULL;
    for (size_t i = 0; i < count; i++)
        ops[i] = lower_result(l, tensors[i]);
    if (!l->graph->ops.count) /* all the outputs are empty, but an entry point needs one */
        ops[0] = uf_add_constant(l, uf_number_like(tensors[0], 0), 1);
    uf_name_sites(l);
}
