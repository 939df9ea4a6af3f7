/* An op's attributes, with what its kind keeps in `more`. */
#include "ops/general.h"
#include "pack/description.h"
#include "pack/table.h"

enum { MOST = UF_MAX_VALUE_ROWS };

// clang-format off
static const char *const INDICES[] = {
    [UF_BY_TOKEN] = "token", [UF_BY_POSITION] = "position", [UF_BY_TYPE] = "type", [UF_BY_FIRST] = "first",
    [UF_BY_SECOND] = "second"};
static const char *const ACTIVATIONS[] = {
    [UF_IDENTITY] = "none", [UF_RELU] = "relu", [UF_GELU] = "gelu", [UF_GELU_TANH] = "gelu_tanh",
    [UF_SILU] = "silu", [UF_TANH] = "tanh", [UF_SIGMOID] = "sigmoid", [UF_RELU6] = "relu6",
    [UF_HARD_SIGMOID] = "hard_sigmoid", [UF_HARD_SWISH] = "hard_swish", [UF_QUICK_GELU] = "quick_gelu"};
static const char *const NORMS[] = {[UF_LAYER_NORM] = "layer", [UF_RMS_NORM] = "rms", [UF_UNIT_LENGTH] = "unit"};
static const char *const POOLINGS[] = {
    [UF_POOL_FIRST] = "first", [UF_POOL_MAX] = "max", [UF_POOL_MEAN] = "mean", [UF_POOL_ROOT] = "root",
    [UF_POOL_WEIGHTED] = "weighted", [UF_POOL_LAST] = "last", [UF_POOL_AFTER_PROMPT] = "after_prompt"};
static const char *const FUNCTIONS[] = {
    [UF_FN_COPY] = "copy", [UF_FN_ABS] = "abs", [UF_FN_SIGN] = "sign", [UF_FN_FLOOR] = "floor",
    [UF_FN_CEIL] = "ceil", [UF_FN_ROUND] = "round", [UF_FN_TRUNCATE] = "truncate", [UF_FN_SQRT] = "sqrt",
    [UF_FN_EXP] = "exp", [UF_FN_LOG] = "log", [UF_FN_SIN] = "sin", [UF_FN_COS] = "cos", [UF_FN_TANH] = "tanh",
    [UF_FN_SIGMOID] = "sigmoid", [UF_FN_SOFTPLUS] = "softplus", [UF_FN_ERF] = "erf",
    [UF_FN_ROUND_TO_F16] = "round_to_f16", [UF_FN_ROUND_TO_BF16] = "round_to_bf16", [UF_FN_ADD] = "add",
    [UF_FN_SUBTRACT] = "subtract", [UF_FN_MULTIPLY] = "multiply", [UF_FN_DIVIDE] = "divide",
    [UF_FN_POWER] = "power", [UF_FN_MIN] = "min", [UF_FN_MAX] = "max", [UF_FN_REMAINDER] = "remainder",
    [UF_FN_MODULO] = "modulo", [UF_FN_CLIP] = "clip", [UF_FN_WRAP] = "wrap",
    [UF_FN_QUANTIZE_INT8] = "quantize_int8", [UF_FN_QUANTIZE_UINT8] = "quantize_uint8",
    [UF_FN_DEQUANTIZE] = "dequantize", [UF_FN_WHERE] = "where", [UF_FN_IS_NAN] = "is_nan",
    [UF_FN_EQUAL] = "equal", [UF_FN_UNEQUAL] = "unequal", [UF_FN_LESS] = "less", [UF_FN_AT_MOST] = "at_most"};
static const char *const OPERANDS[] = {
    [UF_ABSENT_OPERAND] = "absent", [UF_INPUT_OPERAND] = "input", [UF_PARAM_OPERAND] = "param",
    [UF_NUMBER_OPERAND] = "number"};
static const char *const LINE_FUNCTIONS[] = {
    [UF_LINE_SUM] = "sum", [UF_LINE_MEAN] = "mean", [UF_LINE_PRODUCT] = "product", [UF_LINE_MAX] = "max",
    [UF_LINE_MIN] = "min", [UF_LINE_ARGMAX] = "argmax", [UF_LINE_SOFTMAX] = "softmax",
    [UF_LINE_LOG_SOFTMAX] = "log_softmax", [UF_LINE_RUNNING_SUM] = "running_sum"};
// clang-format on

typedef struct {
    uf_stream *s;
    uf_graph *graph;
    uf_attributes *attributes;
} more_field;

/* The op's `more`, which is made if it is to be read. NULL after a failure. */
static void *more_of_size(const more_field *m, size_t size) {
    if (m->s->reads && !m->s->failed) {
        /* Vectors are read whole, and a bias of buckets alone is read as the larger structure. */
        m->attributes->more = uf_graph_alloc(m->graph, size + UF_LANES * sizeof(float), m->s->err);
        m->attributes->more_size = size;
        uf_stream_step(m->s, m->attributes->more != NULL);
    }
    return m->s->failed ? NULL : (void *)m->attributes->more;
}

static void input_place(const more_field *m) {
    uf_input_place *place = more_of_size(m, sizeof *place);
    if (place)
        UF_INT64(m->s, place->first);
}

static void position_grid(const more_field *m) {
    uf_position_grid *grid = more_of_size(m, sizeof *grid);
    if (!grid)
        return;
    UF_INT32(m->s, grid->side, 0, MOST);
    UF_INT32(m->s, grid->height, 1, MOST);
    UF_INT32(m->s, grid->width, 1, MOST);
}

/* The same, where a table of words follows so many bytes. */
static void *more_with_table(const more_field *m, size_t head, size_t stride) {
    const char *more = m->attributes->more;
    const uf_stored_table table =
        uf_stream_table(m->s, more ? more + head : NULL,
                        more ? (m->attributes->more_size - head) / sizeof(uint32_t) : 0, stride);
    char *whole = more_of_size(m, head + table.count * sizeof(uint32_t));
    if (whole && m->s->reads)
        uf_expand_table(&table, whole + head);
    return whole;
}

static void floats(const more_field *m) {
    more_with_table(m, 0, 0);
}

static void attention_bias(const more_field *m) {
    uint32_t side = m->s->reads ? 0 : ((const uf_attention_bias *)m->attributes->more)->side;
    UF_INT32(m->s, side, 0, MOST);
    uf_attention_bias *bias = side ? more_with_table(m, offsetof(uf_attention_bias, mask_rows), 0)
                                   : more_of_size(m, sizeof bias->buckets);
    if (bias && m->s->reads)
        bias->side = side;
    if (bias && !side)
        UF_BITS(m->s, bias->buckets);
}

static void attention_mask(const more_field *m) {
    uf_attention_mask *mask = more_with_table(m, sizeof *mask, 0);
    if (!mask)
        return;
    UF_INT32(m->s, mask->planes, 0, MOST);
    UF_INT32(m->s, mask->queries, 0, MOST);
    UF_INT32(m->s, mask->keys, 0, MOST);
    UF_BOOL(m->s, mask->replaces);
    UF_BOOL(m->s, mask->zeroes_nan);
}

static void copy_plan(const more_field *m) {
    enum { PIECE_WORDS = 6 };
    _Static_assert(sizeof(uf_piece) == PIECE_WORDS * sizeof(int32_t),
                   "packs hold a piece's words in their order");
    const uf_copy_plan *given = m->attributes->more;
    uf_copy_plan *plan = more_with_table(m, sizeof *plan, given ? given->pieces_in_row * PIECE_WORDS : 0);
    if (!plan)
        return;
    UF_INT32(m->s, plan->pieces_in_row, 1, MOST);
    UF_BOOL(m->s, plan->same_in_all_rows);
}

static void formula(const more_field *m) {
    uf_formula *f = more_of_size(m, sizeof *f);
    if (!f)
        return;
    UF_CHOICE(m->s, f->function, FUNCTIONS);
    for (uf_operand *operand = f->operands; operand < f->operands + UF_MAX_OPERANDS; operand++) {
        UF_CHOICE(m->s, operand->kind, OPERANDS);
        UF_INT32(m->s, operand->slot, 0, UF_MAX_OPERANDS - 1);
        UF_BITS(m->s, operand->number);
    }
}

static void line_function(const more_field *m) {
    uf_line_function *function = more_of_size(m, sizeof *function);
    if (function)
        UF_CHOICE(m->s, function[0], LINE_FUNCTIONS);
}

static void more(uf_stream *s, uf_graph *graph, uf_op *op) {
    static const struct {
        const uf_op_descriptor *kind;
        void (*fields)(const more_field *m);
    } kinds[] = {
        {&uf_op_input, input_place},
        {&uf_op_embedding, input_place},
        {&uf_op_resized_positions, position_grid},
        {&uf_op_map_positions, position_grid},
        {&uf_op_constant, floats},
        {&uf_op_resample, floats},
        {&uf_op_softmax, attention_bias},
        {&uf_op_masked_softmax, attention_mask},
        {&uf_op_general_copy, copy_plan},
        {&uf_op_general_elementwise, formula},
        {&uf_op_general_broadcast, formula},
        {&uf_op_general_reduce, line_function},
    };
    for (size_t i = 0; i < UF_COUNT(kinds); i++)
        if (kinds[i].kind == op->kind) {
            kinds[i].fields(&(more_field){s, graph, &op->attributes});
            return;
        }
    uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "it has attributes that its kind does not take");
}

static void sliding_window(uf_stream *s, uf_sliding *window) {
    UF_INT32(s, window->groups, 0, MOST);
    if (!window->groups)
        return;
    for (int axis = 0; axis < 2; axis++) {
        UF_INT32(s, window->size[axis], 0, MOST);
        UF_INT32(s, window->stride[axis], 0, MOST);
        UF_INT32(s, window->dilation[axis], 0, MOST);
        UF_INT32(s, window->before[axis], 0, MOST);
        UF_INT32(s, window->after[axis], 0, MOST);
        UF_INT32(s, window->extra[axis], 0, MOST);
    }
    UF_BOOL(s, window->transposed);
    UF_BOOL(s, window->round_up);
    UF_BOOL(s, window->counts_padding);
}

void uf_pack_attributes(uf_stream *s, uf_graph *graph, uf_op *op) {
    uf_attributes *a = &op->attributes;
    bool has_more = a->more != NULL;
    UF_BITS(s, a->scale);
    UF_BITS(s, a->epsilon);
    UF_CHOICE(s, a->index, INDICES);
    UF_CHOICE(s, a->activation, ACTIVATIONS);
    UF_CHOICE(s, a->norm, NORMS);
    UF_BOOL(s, a->causal);
    UF_INT32(s, a->group, 0, MOST);
    UF_INT32(s, a->key_window, 0, INT32_MAX);
    UF_INT32(s, a->pooling_count, 0, UF_MAX_POOLINGS);
    for (int i = 0; i < a->pooling_count; i++)
        UF_CHOICE(s, a->poolings[i], POOLINGS);
    sliding_window(s, &a->sliding);
    UF_BOOL(s, has_more);
    if (has_more)
        more(s, graph, op);
}
