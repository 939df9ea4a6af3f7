/* Transformer layers, after Vaswani et al. 2017, section 3. */
#include "models/blocks.h"

#include <math.h>
#include <string.h>

typedef struct {
    uf_scope scope;
    const uf_stack *stack;
    const uf_attention_bias *relative; /* or NULL */
    int rotary_tables[2]; /* the params that all layers share: the stack's, and its local layers' */
} layer;

static bool is_local(const layer *l) {
    return l->stack->local.key_window &&
           (!l->stack->local.layers || l->stack->local.layers[l->scope.layer - l->stack->first_layer]);
}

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

bool *uf_read_layer_types(uf_builder *b, uf_stack *stack) {
    const json_t *types = uf_setting(uf_config(b), "layer_types");
    bool *local = uf_builder_alloc(b, stack->layers * sizeof *local);
    stack->local.layers = local;
    for (size_t i = 0; types && local && i < stack->layers; i++) {
        const char *type = json_string_value(json_array_get(types, i));
        local[i] = type && stack->local.key_window && !strcmp(type, "sliding_attention");
        if (!local[i] && (!type || strcmp(type, "full_attention") != 0))
            uf_refuse(uf_config(b), "layer_types",
                      "must give each layer full_attention, or sliding_attention with a window");
    }
    return types ? NULL : local;
}

uf_node uf_stack_norm(uf_scope s, const uf_stack *stack, const char *role, const char *tensor, uf_node x) {
    return (stack->unbiased.norm ? uf_unbiased_norm : uf_norm_of)(s, role, tensor, stack->norm,
                                                                  stack->epsilon, x);
}

/* Projection `part` of those named: a matrix of its own, or its share of a packed one. */
static uf_matrix projection(const uf_stack *stack, const char *const *names, int count, int part,
                            size_t rows) {
    const bool packed = count > 1 && !strcmp(names[0], names[1]);
    return (uf_matrix){.name = names[part],
                       .rows = rows,
                       .part = packed ? part : 0,
                       .parts = packed ? count : 1,
                       .transposed = stack->transposed};
}

static uf_op op_on_heads(const layer *l, const uf_op_descriptor *kind, uf_node x) {
    const uf_op *input = uf_op_of(l->scope, x);
    return (uf_op){.kind = kind, .value.heads = input ? input->value.heads : 0};
}

static uf_node normalize_heads(const layer *l, const char *role, const char *tensor, uf_node x) {
    uf_op op = op_on_heads(l, &uf_op_head_norm, x);
    op.attributes.norm = l->stack->norm, op.attributes.epsilon = (float)l->stack->epsilon;
    const uf_node y = uf_emit(l->scope, role, op, x, UF_NONE);
    uf_give_weights(l->scope, y, (uf_matrix){tensor, 1}, uf_head_width(l->stack));
    return y;
}

static uf_node rotate(layer *l, const char *role, uf_node x) {
    const uf_stack *stack = l->stack;
    const bool local = stack->local.rotations && is_local(l);
    const size_t positions = l->scope.builder->model->positions, d = uf_head_width(stack);
    int *shared = &l->rotary_tables[local];
    const uf_node y = uf_emit(l->scope, role, op_on_heads(l, &uf_op_rotate, x), x, UF_NONE);
    float *table = *shared == UF_NONE ? uf_give_table(l->scope, y, 0, positions, d) : NULL;
    uf_op *rotated = uf_op_of(l->scope, y);
    if (table) {
        uf_fill_rotary(local ? stack->local.rotations : &stack->rotations, d, positions, table);
        *shared = rotated->weights;
    }
    if (rotated)
        rotated->weights = *shared;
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
        uf_give_weights((uf_scope){.builder = l->scope.builder}, weights,
                        (uf_matrix){stack->relative.tensor, stack->relative.buckets}, stack->heads);
    if (stack->window.side)
        uf_bias_windows(l->scope, stack, weights);
    return weights;
}

/* The queries, keys and values. The last two come from `memory` where there is one. */
static void project(const layer *l, const uf_attention_names *names, uf_node x, uf_node memory,
                    uf_node qkv[3]) {
    const uf_scope s = l->scope;
    const uf_stack *stack = l->stack;
    const char *const roles[] = {"q", "k", "v"}, *const tensors[] = {names->q, names->k, names->v};
    const bool self = memory == UF_NONE;
    uf_node inputs[] = {x, self ? x : memory, self ? x : memory};
    if (stack->positions.added) {
        inputs[0] = uf_add(s, "position", x, stack->positions.own);
        inputs[1] = self ? inputs[0] : uf_add(s, "k_position", memory, stack->positions.memory);
    }
    for (int i = 0; i < 3; i++) {
        const size_t heads = i && stack->key_heads ? stack->key_heads : stack->heads;
        qkv[i] = uf_linear(s, roles[i], projection(stack, tensors, 3, i, heads * uf_head_width(stack)),
                           !stack->unbiased.qkv, inputs[i]);
        if (uf_op_of(s, qkv[i]))
            uf_op_of(s, qkv[i])->value.heads = (int)heads;
    }
}

/* softmax(Q K^T / sqrt(d)) V, projected. */
static uf_node attention(layer *l, const uf_attention_names *names, uf_node x, uf_node memory) {
    const uf_scope s = l->scope;
    const uf_stack *stack = l->stack;
    const bool self = memory == UF_NONE;
    uf_node qkv[3];
    project(l, names, stack->window.side ? uf_enter_windows(s, stack, x) : x, memory, qkv);
    if (names->q_norm) {
        qkv[0] = normalize_heads(l, "q_norm", names->q_norm, qkv[0]);
        qkv[1] = normalize_heads(l, "k_norm", names->k_norm, qkv[1]);
    }
    if (stack->rotary) {
        qkv[0] = rotate(l, "q_rotary", qkv[0]);
        qkv[1] = rotate(l, "k_rotary", qkv[1]);
    }
    const uf_attributes pairs = {.causal = self && (stack->causal || stack->part == UF_DECODER),
                                 .key_window = self && is_local(l) ? stack->local.key_window : 0,
                                 .group = stack->window.side * stack->window.side};
    const uf_node scores =
        uf_emit(s, "scores", (uf_op){.kind = &uf_op_scores, .attributes = pairs}, qkv[0], qkv[1]);
    const uf_node context =
        uf_emit(s, "context", (uf_op){.kind = &uf_op_context}, softmax(l, scores, self), qkv[2]);
    const uf_node out = uf_linear(s, "out", projection(stack, &names->out, 1, 0, stack->width),
                                  !stack->unbiased.out, context);
    return stack->window.side ? uf_leave_windows(s, stack, out) : out;
}

/* down(act(up x)), or down(act(gate x) * up x). */
static uf_node feed_forward(const layer *l, uf_node x) {
    const uf_scope s = l->scope;
    const uf_stack *stack = l->stack;
    const char *const tensors[] = {stack->ffn.up, stack->ffn.gate};
    const int count = stack->ffn.gate ? 2 : 1, up_part = stack->ffn.gate_first;
    uf_node up = uf_linear(s, "up", projection(stack, tensors, count, up_part, stack->inner),
                           !stack->unbiased.up, x),
            gate = up;
    if (stack->ffn.gate)
        gate = uf_linear(s, "gate", projection(stack, tensors, count, !up_part, stack->inner),
                         !stack->unbiased.up, x);
    uf_node hidden = uf_activate(s, "act", stack->activation, gate);
    if (stack->ffn.gate)
        hidden = uf_emit(s, "mul", (uf_op){.kind = &uf_op_multiply}, hidden, up);
    return uf_linear(s, "down", projection(stack, &stack->ffn.down, 1, 0, stack->width),
                     !stack->unbiased.down, hidden);
}

/* Norm(x + Sublayer(x)), or x + Sublayer(Norm(x)). Without `names` the sublayer is the feed-forward one. */
static uf_node residual(layer *l, const char *block, const uf_attention_names *names, uf_node x,
                        uf_node memory) {
    const uf_stack *stack = l->stack;
    const char *norm = names ? names->norm : stack->ffn.norm,
               *scale = names ? names->scale : stack->ffn.scale;
    const bool normalized = stack->skips_first_norm && names && l->scope.layer == stack->first_layer;
    l->scope.block = block;
    uf_node y = stack->pre_norm && !normalized ? uf_stack_norm(l->scope, stack, "norm", norm, x) : x;
    l->scope.in_branch = true;
    y = names ? attention(l, names, y, memory) : feed_forward(l, y);
    if (scale) {
        y = uf_emit(l->scope, "scale", (uf_op){.kind = &uf_op_channel_scale}, y, UF_NONE);
        uf_give_weights(l->scope, y, (uf_matrix){scale, 1}, stack->width);
    }
    l->scope.in_branch = false;
    y = uf_add(l->scope, "sum", y, x);
    return stack->pre_norm ? y : uf_stack_norm(l->scope, stack, "norm", norm, y);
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
                         .stack_name = stack->name,
                         .layer = stack->first_layer,
                         .tensors = stack->tensors,
                         .first_layer = stack->first_layer},
               .stack = stack,
               .rotary_tables = {UF_NONE, UF_NONE}};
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
