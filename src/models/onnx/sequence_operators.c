/* The operators that are whole layers over a sequence: attention, and recurrent layers, which are unrolled.
 */
#include "models/onnx/operator.h"

/* [batch, token, head * channel] as [batch, head, token, channel]. */
static uf_expr *split_heads(uf_expr *x, int64_t heads) {
    uf_expect(x->importer, x->dims.count == 4 || (x->dims.count == 3 && heads > 0),
              "it needs four axes, or three and heads");
    const int64_t *at = x->dims.at;
    return x->dims.count == 4
               ? x
               : uf_swap_axes(uf_reshape(x, (uf_dims){4, {at[0], at[1], heads, at[2] / heads}}), 1, 2);
}

/* Neighbouring heads share their keys and values. */
static uf_expr *repeat_heads(uf_expr *x, int64_t heads) {
    const int64_t *at = x->dims.at;
    uf_expect(x->importer, at[1], "it has no heads");
    uf_expr *y = uf_reshape(x, (uf_dims){5, {at[0], at[1], 1, at[2], at[3]}});
    y = uf_expand(y, (uf_dims){5, {at[0], at[1], heads / at[1], at[2], at[3]}});
    return uf_reshape(y, (uf_dims){4, {at[0], heads, at[2], at[3]}});
}

static uf_expr *hide_unless(uf_expr *seen, const uf_expr *scores) {
    return uf_ternary(UF_FN_WHERE, seen, uf_number_like(scores, 0), uf_number_like(scores, -INFINITY));
}

enum { MASK = 3, PAST_KEYS, KEY_COUNTS = 6 };

/* Both may be NULL. */
static uf_expr *also_hide(uf_expr *mask, uf_expr *seen, const uf_expr *scores) {
    uf_expr *more = seen ? hide_unless(seen, scores) : NULL;
    return mask && more ? uf_binary(UF_FN_ADD, mask, more) : mask ? mask : more;
}

/* Which keys are at most `limit` after each query, or before it if `sign` is -1. NULL for no limit. */
static uf_expr *within(uf_call *c, const uf_expr *scores, uf_expr *key_counts, int sign, int64_t limit) {
    if (limit < 0)
        return NULL;
    uf_expr *queries = uf_counting(c->importer, scores->dims, 2);
    if (key_counts) /* the queries are then the last of the keys */
        queries = uf_binary(UF_FN_ADD, queries,
                            uf_with_number(UF_FN_SUBTRACT, key_counts, (double)scores->dims.at[2]));
    else if (c->in[PAST_KEYS])
        queries = uf_with_number(UF_FN_ADD, queries, (double)c->in[PAST_KEYS]->dims.at[2]);
    uf_expr *ahead = uf_binary(UF_FN_SUBTRACT, uf_counting(c->importer, scores->dims, 3), queries);
    return uf_with_number(UF_FN_AT_MOST, uf_with_number(UF_FN_MULTIPLY, ahead, sign), (double)limit);
}

/* What is added to the scores, or NULL. */
static uf_expr *attention_mask(uf_call *c, const uf_expr *scores) {
    uf_expr *mask = c->in[MASK],
            *key_counts = c->in[KEY_COUNTS] ? uf_along_axis(c->in[KEY_COUNTS], scores, 0) : NULL;
    if (mask) {
        mask = mask->type == UF_ONNX_BOOL ? hide_unless(mask, scores) : mask;
        const int64_t missing = UF_MAX(0, uf_size_at(scores, -1) - uf_size_at(mask, -1));
        mask = uf_pad(mask, uf_axis(c, -1, mask->dims.count), 0, missing, uf_number_like(scores, -INFINITY));
    }
    if (key_counts)
        mask = also_hide(mask, uf_binary(UF_FN_LESS, uf_counting(c->importer, scores->dims, 3), key_counts),
                         scores);
    const int64_t ahead = uf_int_attribute(c, "right_window_size", -1);
    mask = also_hide(mask, within(c, scores, key_counts, 1, uf_int_attribute(c, "is_causal", 0) ? 0 : ahead),
                     scores);
    return also_hide(mask, within(c, scores, key_counts, -1, uf_int_attribute(c, "left_window_size", -1)),
                     scores);
}

/* A query that may see no key gets weights of 0. */
static uf_expr *zero_hidden_rows(uf_expr *x, uf_expr *mask) {
    uf_expr *hidden =
        mask ? uf_with_number(UF_FN_EQUAL, uf_reduce(UF_LINE_MAX, mask, uf_last_axis(mask)), -INFINITY)
             : NULL;
    return !hidden || uf_is_filled_with(hidden, 0) ? x
                                                   : uf_ternary(UF_FN_WHERE, hidden, uf_number_like(x, 0), x);
}

static uf_expr *attention(uf_call *c) {
    const int64_t key_heads = uf_int_attribute(c, "kv_num_heads", 0),
                  shown = uf_int_attribute(c, "qk_matmul_output_mode", 0);
    const double cap = uf_float_attribute(c, "softcap", 0);
    uf_expr *queries = split_heads(c->in[0], uf_int_attribute(c, "q_num_heads", 0)), *repeated[2];
    for (int i = 0; i < 2; i++) {
        uf_expr *past = c->in[PAST_KEYS + i], *own = split_heads(c->in[1 + i], key_heads);
        c->out[1 + i] = past ? uf_concat((uf_expr *[]){split_heads(past, 0), own}, 2, 2) : own;
        repeated[i] = repeat_heads(c->out[1 + i], queries->dims.at[1]);
    }
    uf_expr *steps[4], *scores = uf_matrix_product(queries, uf_swap_axes(repeated[0], 2, 3));
    steps[0] = scores = uf_with_number(UF_FN_MULTIPLY, scores,
                                       uf_float_attribute(c, "scale", 1 / sqrt((double)queries->dims.at[3])));
    if (cap > 0)
        scores = uf_with_number(UF_FN_MULTIPLY,
                                uf_unary(UF_FN_TANH, uf_with_number(UF_FN_DIVIDE, scores, cap)), cap);
    steps[1] = scores;
    uf_expr *mask = attention_mask(c, scores);
    steps[2] = mask ? uf_binary(UF_FN_ADD, scores, mask) : scores;
    uf_expr *weights = uf_reduce(UF_LINE_SOFTMAX, steps[2], uf_last_axis(steps[2]));
    steps[3] = zero_hidden_rows(weights, mask);
    c->out[3] = shown >= 0 && shown < 4 ? steps[shown] : NULL;
    uf_expr *y = zero_hidden_rows(uf_matrix_product(weights, repeated[1]), mask);
    const int64_t *at = y->dims.at;
    return c->in[0]->dims.count == 4
               ? y
               : uf_reshape(uf_swap_axes(y, 1, 2), (uf_dims){3, {at[0], at[2], at[1] * at[3]}});
}

enum { WEIGHTS = 1, RECURRENT_WEIGHTS, BIASES, LENGTHS, FIRST_STATE, FIRST_CELL, PEEPHOLES };
enum { GRU_GATES = 3, LSTM_GATES = 4 };

/* One direction of a recurrent layer. */
typedef struct {
    int64_t width;
    uf_expr *weights, *bias; /* the recurrent ones: [gate * width, width] and [gate * width] */
    uf_expr *state, *cell;   /* [batch, width] */
    bool resets_last;
} recurrence;

static uf_expr *pick(uf_expr *x, int64_t index) {
    uf_expect(x->importer, x->dims.count > 1, "an input has too few axes");
    return uf_reshape(uf_slice(x, 0, index, 1, 1), uf_splice_dims(x->importer, &x->dims, 0, 1, (uf_dims){0}));
}

static uf_expr *gates(const recurrence *r, uf_expr *x, int axis, int first, int count) {
    return uf_slice(x, axis, first * r->width, count * r->width, 1);
}

static uf_expr *affine(uf_expr *x, uf_expr *weights, uf_expr *bias) {
    uf_expr *y = uf_matrix_product(x, uf_swap_axes(weights, 0, 1));
    return bias ? uf_binary(UF_FN_ADD, y, bias) : y;
}

static uf_expr *recur(const recurrence *r, uf_expr *x, int first, int count) {
    return affine(x, gates(r, r->weights, 0, first, count),
                  r->bias ? gates(r, r->bias, 0, first, count) : NULL);
}

/* The gates are the input's, the output's, the forgetting one, and the new cell. */
static void lstm_step(recurrence *r, uf_expr *driven) {
    uf_expr *sums = uf_binary(UF_FN_ADD, driven, recur(r, r->state, 0, LSTM_GATES)),
            *open = uf_unary(UF_FN_SIGMOID, gates(r, sums, 1, 0, 3));
    r->cell = uf_binary(
        UF_FN_ADD, uf_binary(UF_FN_MULTIPLY, gates(r, open, 1, 2, 1), r->cell),
        uf_binary(UF_FN_MULTIPLY, gates(r, open, 1, 0, 1), uf_unary(UF_FN_TANH, gates(r, sums, 1, 3, 1))));
    r->state = uf_binary(UF_FN_MULTIPLY, gates(r, open, 1, 1, 1), uf_unary(UF_FN_TANH, r->cell));
}

/* The gates are the update's, the reset's, and the new state. */
static void gru_step(recurrence *r, uf_expr *driven) {
    uf_expr *open = uf_unary(UF_FN_SIGMOID,
                             uf_binary(UF_FN_ADD, gates(r, driven, 1, 0, 2), recur(r, r->state, 0, 2))),
            *reset = gates(r, open, 1, 1, 1);
    uf_expr *kept = r->resets_last ? uf_binary(UF_FN_MULTIPLY, reset, recur(r, r->state, 2, 1))
                                   : recur(r, uf_binary(UF_FN_MULTIPLY, reset, r->state), 2, 1),
            *fresh = uf_unary(UF_FN_TANH, uf_binary(UF_FN_ADD, gates(r, driven, 1, 2, 1), kept));
    r->state = uf_binary(
        UF_FN_ADD, fresh,
        uf_binary(UF_FN_MULTIPLY, gates(r, open, 1, 0, 1), uf_binary(UF_FN_SUBTRACT, r->state, fresh)));
}

/* Gives the states of all steps, [step, 1, batch, width], and the last state and cell, [1, batch, width]. */
static void unroll(uf_call *c, int direction, bool backwards, uf_expr *results[3]) {
    uf_expr *x = c->in[0], *biases = c->in[BIASES] ? pick(c->in[BIASES], direction) : NULL;
    recurrence r = {.width = c->in[RECURRENT_WEIGHTS]->dims.at[2],
                    .weights = pick(c->in[RECURRENT_WEIGHTS], direction),
                    .resets_last = uf_int_attribute(c, "linear_before_reset", 0)};
    const int64_t steps = x->dims.at[0], batch = x->dims.at[1];
    const uf_dims state_dims = {2, {batch, r.width}};
    uf_only_int(c, "hidden_size", r.width);
    r.bias = biases ? gates(&r, biases, 0, c->variant, c->variant) : NULL;
    r.state = uf_expand(c->in[FIRST_STATE] ? pick(c->in[FIRST_STATE], direction) : uf_number_like(x, 0),
                        state_dims);
    r.cell =
        uf_expand(c->in[FIRST_CELL] ? pick(c->in[FIRST_CELL], direction) : uf_number_like(x, 0), state_dims);
    uf_expr *driven = affine(x, pick(c->in[WEIGHTS], direction),
                             biases ? gates(&r, biases, 0, 0, c->variant) : NULL),
            **states = uf_import_alloc(c->importer, steps, sizeof(uf_expr *));
    uf_expect(c->importer, driven->dims.count == 3, "its biases have too many axes");
    for (int64_t i = 0; i < steps; i++) {
        const int64_t step = backwards ? steps - 1 - i : i;
        (c->variant == LSTM_GATES ? lstm_step : gru_step)(&r, pick(driven, step));
        states[step] = uf_reshape(r.state, (uf_dims){4, {1, 1, batch, r.width}});
    }
    results[0] = uf_concat(states, (int)steps, 0);
    results[1] = uf_reshape(r.state, (uf_dims){3, {1, batch, r.width}});
    results[2] = uf_reshape(r.cell, (uf_dims){3, {1, batch, r.width}});
}

static uf_expr *recurrent_layer(uf_call *c) {
    enum { FORWARD, REVERSE, BOTH };
    const int way = uf_choice_attribute(c, "direction",
                                        (const char *[]){"forward", "reverse", "bidirectional", NULL}),
              directions = way == BOTH ? 2 : 1;
    uf_only_int(c, "layout", 0);
    uf_only_int(c, "input_forget", 0);
    for (int i = 0; i <= RECURRENT_WEIGHTS; i++)
        uf_expect(c->importer, c->in[i]->dims.count == 3 && c->in[i]->count, "input %d needs three axes", i);
    if (c->in[PEEPHOLES] ||
        (c->in[LENGTHS] && !uf_is_filled_with(c->in[LENGTHS], (double)c->in[0]->dims.at[0])))
        uf_reject(c->importer, UNFLIP_ERROR_UNSUPPORTED,
                  "peepholes and padded sequences are not implemented");
    uf_expr *results[2][3] = {0};
    for (int direction = 0; direction < directions; direction++)
        unroll(c, direction, way == REVERSE || direction, results[direction]);
    for (int i = 0; i < 3; i++)
        c->out[i] = uf_concat((uf_expr *[]){results[0][i], results[1][i]}, directions, i == 0);
    return c->out[0];
}

const uf_operator uf_sequence_operators[] = {{"Attention", attention, 3},
                                             {"GRU", recurrent_layer, 3, GRU_GATES},
                                             {"LSTM", recurrent_layer, 3, LSTM_GATES},
                                             {0}};
