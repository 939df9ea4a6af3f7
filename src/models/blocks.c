/* Transformer layers, after Vaswani et al. 2017, section 3. */
#include "models/blocks.h"

#include <math.h>
#include <string.h>

typedef struct {
    uf_scope scope;
    const uf_stack *stack;
    const uf_attention_bias *relative; /* or NULL */
    int rotary_table;                  /* one param for all layers */
} layer;

size_t uf_head_width(const uf_stack *stack) {
    return stack->head_width ? stack->head_width : stack->width / stack->heads;
}

void uf_read_sizes(uf_builder *b, uf_stack *stack, const char *activation) {
    const uf_settings config = uf_config(b);
    stack->layers = uf_size(config, "num_hidden_layers", UF_REQUIRED);
    stack->width = uf_size(config, "hidden_size", UF_REQUIRED);
    stack->inner = uf_size(config, "intermediate_size", UF_REQUIRED);
    stack->heads = uf_size(config, "num_attention_heads", UF_REQUIRED);
    stack->epsilon = uf_real(config, "layer_norm_eps", 1e-12);
    stack->activation =
        uf_activation_named(config, "hidden_act", uf_json_text(config.json, "hidden_act", activation));
}

/* Projection `part` of those named: a matrix of its own, or its share of a packed one. */
static uf_matrix projection(const char *const *names, int count, int part, size_t rows) {
    bool packed = count > 1 && !strcmp(names[0], names[1]);
    return (uf_matrix){names[part], rows, packed ? part : 0, packed ? count : 1};
}

static uf_node rotate(layer *l, const char *role, uf_node x) {
    const uf_op *input = uf_op_of(l->scope, x);
    if (!input)
        return UF_NONE;
    uf_op op = {.kind = &uf_op_rotate, .value.heads = input->value.heads};
    uf_node y = uf_emit(l->scope, role, op, x, UF_NONE);
    const size_t positions = l->scope.builder->model->positions;
    float *table =
        l->rotary_table == UF_NONE ? uf_give_table(l->scope, y, 0, positions, uf_head_width(l->stack)) : NULL;
    uf_op *rotated = uf_op_of(l->scope, y);
    if (table) {
        uf_fill_rotary(l->stack, positions, table);
        l->rotary_table = rotated->weights;
    }
    if (rotated)
        rotated->weights = l->rotary_table;
    return y;
}

static uf_node softmax(const layer *l, uf_node scores, bool self) {
    const uf_stack *stack = l->stack;
    uf_op op = {.kind = &uf_op_softmax,
                .attributes.scale = stack->unscaled ? 1 : (float)(1 / sqrt((double)uf_head_width(stack)))};
    if (self && l->relative)
        op.attributes.more = l->relative, op.attributes.more_size = sizeof l->relative->buckets;
    const uf_node weights = uf_emit(l->scope, "softmax", op, scores, UF_NONE);
    if (op.attributes.more)
        uf_give_weights((uf_scope){l->scope.builder}, weights,
                        (uf_matrix){stack->relative.tensor, stack->relative.buckets}, stack->heads);
    if (stack->window.side)
        uf_bias_windows(l->scope, stack, weights);
    return weights;
}

/* softmax(Q K^T / sqrt(d)) V, projected. Keys and values come from `memory` where there is one. */
static uf_node attention(layer *l, const uf_attention_names *names, uf_node x, uf_node memory) {
    const uf_scope s = l->scope;
    const uf_stack *stack = l->stack;
    const size_t d = uf_head_width(stack);
    const char *const roles[] = {"q", "k", "v"}, *const tensors[] = {names->q, names->k, names->v};
    const bool self = memory == UF_NONE;
    uf_node qkv[3];
    x = stack->window.side ? uf_enter_windows(s, stack, x) : x;
    for (int i = 0; i < 3; i++) {
        size_t heads = i && stack->key_heads ? stack->key_heads : stack->heads;
        qkv[i] = uf_linear(s, roles[i], projection(tensors, 3, i, heads * d), !stack->unbiased.qkv,
                           i && !self ? memory : x);
        if (uf_op_of(s, qkv[i]))
            uf_op_of(s, qkv[i])->value.heads = (int)heads;
    }
    if (stack->rotary) {
        qkv[0] = rotate(l, "q_rotary", qkv[0]);
        qkv[1] = rotate(l, "k_rotary", qkv[1]);
    }
    const uf_attributes pairs = {.causal = self && stack->part == UF_DECODER,
                                 .group = stack->window.side * stack->window.side};
    const uf_node scores =
        uf_emit(s, "scores", (uf_op){.kind = &uf_op_scores, .attributes = pairs}, qkv[0], qkv[1]);
    const uf_node context =
        uf_emit(s, "context", (uf_op){.kind = &uf_op_context}, softmax(l, scores, self), qkv[2]);
    const uf_node out =
        uf_linear(s, "out", (uf_matrix){names->out, stack->width}, !stack->unbiased.out, context);
    return stack->window.side ? uf_leave_windows(s, stack, out) : out;
}

/* down(act(up x)), or down(act(gate x) * up x). */
static uf_node feed_forward(const layer *l, uf_node x) {
    const uf_scope s = l->scope;
    const uf_stack *stack = l->stack;
    const char *const tensors[] = {stack->ffn.up, stack->ffn.gate};
    const int count = stack->ffn.gate ? 2 : 1;
    uf_node up = uf_linear(s, "up", projection(tensors, count, 0, stack->inner), !stack->unbiased.up, x),
            gate = up;
    if (stack->ffn.gate)
        gate = uf_linear(s, "gate", projection(tensors, count, 1, stack->inner), !stack->unbiased.up, x);
    uf_node hidden = uf_activate(s, "act", stack->activation, gate);
    if (stack->ffn.gate)
        hidden = uf_emit(s, "mul", (uf_op){.kind = &uf_op_multiply}, hidden, up);
    return uf_linear(s, "down", (uf_matrix){stack->ffn.down, stack->width}, !stack->unbiased.down, hidden);
}

/* Norm(x + Sublayer(x)), or x + Sublayer(Norm(x)). Without `names` the sublayer is the feed-forward one. */
static uf_node residual(layer *l, const char *block, const uf_attention_names *names, uf_node x,
                        uf_node memory) {
    const uf_stack *stack = l->stack;
    const char *norm = names ? names->norm : stack->ffn.norm;
    l->scope.block = block;
    uf_node y = stack->pre_norm ? uf_norm_of(l->scope, "norm", norm, stack->norm, stack->epsilon, x) : x;
    l->scope.in_branch = true;
    y = names ? attention(l, names, y, memory) : feed_forward(l, y);
    l->scope.in_branch = false;
    y = uf_add(l->scope, "sum", y, x);
    return stack->pre_norm ? y : uf_norm_of(l->scope, "norm", norm, stack->norm, stack->epsilon, y);
}

static void check_heads(uf_builder *b, const uf_stack *stack) {
    const size_t d = uf_head_width(stack);
    if (b->failed)
        return;
    if ((!stack->head_width && stack->width % stack->heads) ||
        (stack->key_heads && stack->heads % stack->key_heads))
        b->failed =
            !uf_fail(b->err, UNFLIP_ERROR_FORMAT, "%s/config.json: %zu heads do not divide the layer evenly",
                     b->folder, stack->heads);
    else if (d < 2 || d > UF_MAX_HEAD_WIDTH || (stack->rotary && d % 2))
        b->failed = !uf_fail(b->err, UNFLIP_ERROR_LIMIT,
                             "%s/config.json: heads of width %zu are not implemented", b->folder, d);
}

uf_node uf_layers(uf_builder *b, const uf_stack *stack, uf_node x, uf_node memory) {
    layer l = {.scope = {.builder = b,
                         .stack = stack->part,
                         .layer = stack->first_layer,
                         .tensors = stack->tensors,
                         .first_layer = stack->first_layer},
               .stack = stack,
               .rotary_table = UF_NONE};
    check_heads(b, stack);
    uf_attention_bias *relative = stack->relative.tensor ? uf_builder_alloc(b, sizeof *relative) : NULL;
    if ((l.relative = relative))
        uf_fill_buckets(stack, relative->buckets);
    for (; !b->failed && (size_t)(l.scope.layer - stack->first_layer) < stack->layers; l.scope.layer++) {
        x = residual(&l, "attn", &stack->attn, x, UF_NONE);
        if (memory != UF_NONE)
            x = residual(&l, "cross", &stack->cross, x, memory);
        x = residual(&l, "ffn", NULL, x, UF_NONE);
    }
    return x;
}
