/* A kernel is chosen only if it reads all that the op holds. Whatever is added to an op later, be it an
 * attribute, an input or a param, thus sends that op to the host until it is listed here. */
#include "cuda/op_kernels.h"

#include "ops/ops.h"

enum {
    SCALE = 1,
    EPSILON = 2,
    INDEX = 4,
    ACTIVATION = 8,
    NORM = 16,
    MASKING = 32,
    POOLING = 64,
    SLIDING = 128,
    MORE = 256
};

typedef struct {
    const uf_op_descriptor *kind;
    uf_device_kernel kernel;
    int inputs, params; /* the most that it reads */
    unsigned attributes;
} kernel_entry;

// clang-format off
static const kernel_entry KERNELS[] = {
    {&uf_op_linear,              UF_DEVICE_PRODUCT,         .inputs = 1, .params = 2},
    {&uf_op_convolution,         UF_DEVICE_PRODUCT,         .inputs = 1, .params = 2, .attributes = SLIDING},
    {&uf_op_grouped_convolution, UF_DEVICE_GROUPED_PRODUCT, .inputs = 1, .params = 2, .attributes = SLIDING},
    {&uf_op_lookup,              UF_DEVICE_LOOKUP,          .inputs = 1, .params = 1, .attributes = SCALE | INDEX},
    {&uf_op_add,                 UF_DEVICE_ADD,             .inputs = 2, .attributes = SCALE},
    {&uf_op_multiply,            UF_DEVICE_MULTIPLY,        .inputs = 2},
    {&uf_op_activate,            UF_DEVICE_ACTIVATE,        .inputs = 1, .attributes = ACTIVATION},
    {&uf_op_rotate,              UF_DEVICE_ROTATE,          .inputs = 1, .params = 1},
    {&uf_op_norm,                UF_DEVICE_NORM,            .inputs = 1, .params = 2, .attributes = NORM | EPSILON},
    {&uf_op_batch_norm,          UF_DEVICE_BATCH_NORM,      .inputs = 1, .params = 4, .attributes = EPSILON},
    {&uf_op_sliding_pool,        UF_DEVICE_MEAN_POOL,       .inputs = 1, .attributes = SLIDING | POOLING},
    {&uf_op_pool,                UF_DEVICE_SEQUENCE_MEAN,   .inputs = 1, .attributes = POOLING},
    {&uf_op_gather,              UF_DEVICE_GATHER,          .inputs = 1},
    {&uf_op_scores,              UF_DEVICE_ATTENTION,       .inputs = 2, .attributes = MASKING},
    {&uf_op_softmax,             UF_DEVICE_ATTENTION,       .inputs = 1, .params = 3, .attributes = SCALE | MASKING | MORE},
    {&uf_op_context,             UF_DEVICE_ATTENTION,       .inputs = 2, .attributes = MASKING},
};
// clang-format on

#define CLEAR(member) memset(&(member), 0, sizeof(member))

static bool is_zero(const void *memory, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const char *)memory)[i])
            return false;
    return true;
}

/* Most of a window's geometry is in the op's row map. */
static void clear_sliding(uf_sliding *s) {
    CLEAR(s->size), CLEAR(s->stride), CLEAR(s->dilation), CLEAR(s->before), CLEAR(s->after), CLEAR(s->extra);
    CLEAR(s->groups), CLEAR(s->transposed), CLEAR(s->round_up), CLEAR(s->counts_padding);
}

/* Clears, member by member, what the kernel reads. Anything that is left is unknown to it. */
static bool reads_all_attributes(const uf_op *op, unsigned read) {
    uf_attributes a;
    memcpy(&a, &op->attributes, sizeof a);
    if (read & SCALE || a.scale == 1)
        CLEAR(a.scale);
    if (read & EPSILON)
        CLEAR(a.epsilon);
    if (read & INDEX && (a.index == UF_BY_TOKEN || a.index == UF_BY_POSITION || a.index == UF_BY_TYPE ||
                         a.index == UF_BY_FIRST))
        CLEAR(a.index);
    if (read & ACTIVATION &&
        a.activation <= UF_QUICK_GELU) /* the device compiles the CPU's source for these */
        CLEAR(a.activation);
    if (read & NORM && (a.norm == UF_LAYER_NORM || a.norm == UF_RMS_NORM || a.norm == UF_UNIT_LENGTH))
        CLEAR(a.norm);
    if (read & MASKING && !(a.causal && a.group))
        CLEAR(a.causal), CLEAR(a.group);
    if (read & POOLING && (a.poolings[0] == UF_POOL_MAX || a.poolings[0] == UF_POOL_MEAN))
        CLEAR(a.pooling_count), CLEAR(a.poolings[0]);
    if (read & SLIDING)
        clear_sliding(&a.sliding);
    if (read & MORE)
        CLEAR(a.more), CLEAR(a.more_size);
    return is_zero(&a, sizeof a);
}

static bool is_float(uf_type type) {
    return type == UF_F32 || type == UF_BF16;
}

static const kernel_entry *entry_for(const uf_graph *graph, const uf_op *op) {
    const kernel_entry *entry = KERNELS;
    while (entry->kind != op->kind)
        if (++entry == KERNELS + UF_COUNT(KERNELS))
            return NULL;
    bool known = op->inputs <= entry->inputs && is_float(op->value.type) &&
                 reads_all_attributes(op, entry->attributes);
    for (int i = 0; i < op->inputs; i++)
        known &= is_float(uf_input_value(graph, op, i)->type);
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        known &= op->params[slot] == UF_NONE ||
                 (slot < entry->params && is_float(uf_op_param(graph, op, slot)->type));
    return known ? entry : NULL;
}

static size_t segments_of(const uf_op *op) {
    return op->inputs && op->maps[0].reach == UF_LISTED_ROWS ? op->maps[0].count : 1;
}

static bool reads_rows_of_own_width(const uf_graph *graph, const uf_op *op) {
    for (int i = 0; i < op->inputs; i++)
        if (uf_input_value(graph, op, i)->width != op->value.width ||
            (op->maps[i].reach != UF_SAME_ROW && op->maps[i].reach != UF_FIRST_ROW))
            return false;
    return true;
}

static bool params_fit_rows(const uf_graph *graph, const uf_op *op, size_t columns) {
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        if (op->params[slot] != UF_NONE && uf_op_param(graph, op, slot)->columns != columns)
            return false;
    return true;
}

static bool shapes_suit(const uf_graph *graph, const uf_op *op, uf_device_kernel kernel) {
    const uf_param *weights = uf_op_param(graph, op, 0);
    const uf_value *input = op->inputs ? uf_input_value(graph, op, 0) : NULL;
    const bool listed = input && op->maps[0].reach == UF_LISTED_ROWS;
    switch (kernel) {
    case UF_DEVICE_PRODUCT:
        return input && weights && weights->packed && weights->type == input->type &&
               weights->columns == segments_of(op) * input->width &&
               (listed || op->maps[0].reach == UF_SAME_ROW);
    case UF_DEVICE_GROUPED_PRODUCT:
        return listed && weights && weights->packed && weights->type == UF_F32 && input->type == UF_F32 &&
               weights->columns * op->attributes.sliding.groups == segments_of(op) * input->width;
    case UF_DEVICE_MEAN_POOL: return listed && input->width == op->value.width;
    case UF_DEVICE_SEQUENCE_MEAN:
        return input && input->rows == UF_TOKENS && op->attributes.poolings[0] == UF_POOL_MEAN &&
               input->width == op->value.width;
    case UF_DEVICE_GATHER: return listed && op->value.width == segments_of(op) * input->width;
    case UF_DEVICE_ROTATE:
        return reads_rows_of_own_width(graph, op) && params_fit_rows(graph, op, op->value.block);
    case UF_DEVICE_MULTIPLY: return op->inputs == 2 && reads_rows_of_own_width(graph, op);
    case UF_DEVICE_ATTENTION: return false; /* one of its ops, without the others */
    default: return reads_rows_of_own_width(graph, op) && params_fit_rows(graph, op, op->value.width);
    }
}

static bool reads_all_of_bias(const uf_op *softmax) {
    if (!softmax->attributes.more)
        return softmax->weights == UF_NONE && softmax->params[UF_SOFTMAX_MASKS] == UF_NONE;
    uf_attention_bias bias;
    memcpy(&bias, softmax->attributes.more, sizeof bias);
    const bool suits =
        softmax->weights != UF_NONE && (size_t)bias.side * bias.side == softmax->attributes.group;
    CLEAR(bias.buckets), CLEAR(bias.side);
    return suits && is_zero(&bias, sizeof bias);
}

static bool is_plain_attention(const uf_graph *graph, uf_op_list ops) {
    const uf_op_descriptor *const kinds[] = {&uf_op_scores, &uf_op_softmax, &uf_op_context};
    if (ops.count != UF_COUNT(kinds))
        return false;
    for (size_t i = 0; i < ops.count; i++) {
        const uf_op *op = &graph->ops.items[ops.numbers[i]];
        if (op->kind != kinds[i] || !entry_for(graph, op) || op->maps[0].reach != UF_SAME_ROW ||
            (i && op->in[0] != ops.numbers[i - 1]) || (op->value.by_head && op->value.type != UF_F32) ||
            (op->inputs > 1 && op->maps[1].reach != (op->attributes.group ? UF_GROUP_ROWS : UF_ALL_ROWS)))
            return false;
    }
    const uf_op *scores = &graph->ops.items[ops.numbers[0]], *softmax = &graph->ops.items[ops.numbers[1]],
                *context = &graph->ops.items[ops.numbers[2]];
    const uf_value *keys = uf_input_value(graph, scores, 1), *values = uf_input_value(graph, context, 1);
    return keys->heads == values->heads && keys->width == values->width && softmax->bias == UF_NONE &&
           reads_all_of_bias(softmax);
}

static bool params_are_on_device(const uf_graph *graph, uf_mirrors *mirrors, const uf_op *op) {
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        if (op->params[slot] != UF_NONE && !uf_mirrored(mirrors, uf_op_param_data(graph, op, slot)))
            return false;
    return true;
}

uf_device_kernel uf_device_kernel_for(const uf_graph *graph, uf_mirrors *mirrors, uf_op_list ops) {
    for (size_t i = 0; i < ops.count; i++)
        if (!params_are_on_device(graph, mirrors, &graph->ops.items[ops.numbers[i]]))
            return UF_NO_DEVICE_KERNEL;
    if (ops.count > 1)
        return is_plain_attention(graph, ops) ? UF_DEVICE_ATTENTION : UF_NO_DEVICE_KERNEL;
    const uf_op *op = &graph->ops.items[ops.numbers[0]];
    const kernel_entry *entry = entry_for(graph, op);
    if (!entry || !shapes_suit(graph, op, entry->kernel))
        return UF_NO_DEVICE_KERNEL;
    if (entry->kernel == UF_DEVICE_LOOKUP && op->attributes.index == UF_BY_FIRST)
        return UF_DEVICE_CLASS_TOKEN;
    if (entry->kernel == UF_DEVICE_MEAN_POOL && op->attributes.poolings[0] == UF_POOL_MAX)
        return UF_DEVICE_MAX_POOL;
    return entry->kernel;
}

uf_launch uf_launch_of(const uf_schedule *schedule, uf_mirrors *mirrors, int number,
                       uf_device_kernel kernel) {
    const uf_graph *graph = schedule->graph;
    const uf_op *op = &graph->ops.items[number];
    const uf_site_checks *checks = &schedule->checks[number];
    uf_launch l = {.kernel = kernel,
                   .type = op->value.type,
                   .width = op->value.width,
                   .block = op->value.block,
                   .input_width = op->inputs ? uf_input_value(graph, op, 0)->width : 0,
                   .scale = op->attributes.scale,
                   .epsilon = op->attributes.epsilon,
                   .activation = op->attributes.activation,
                   .norm = op->attributes.norm,
                   .groups = op->attributes.sliding.groups,
                   .reads_table = op->kind->table_row != NULL,
                   .check = checks->check,
                   .checksums = uf_mirrored(mirrors, checks->checksums),
                   .sign = checks->sign,
                   .screen = checks->screen,
                   .segments = segments_of(op),
                   .end = op->value.width};
    l.stride = uf_padded(UF_MAX(l.width, l.input_width)) + UF_LANES;
    for (int i = 0; i < UF_MIN(op->inputs, UF_DEVICE_INPUTS); i++)
        l.input_types[i] = uf_input_value(graph, op, i)->type;
    for (int slot = 0; slot < UF_DEVICE_PARAMS; slot++) {
        const uf_param *param = uf_op_param(graph, op, slot);
        if (param)
            l.params[slot] =
                (uf_device_param){.data = uf_mirrored(mirrors, param->data),
                                  .rows = param->rows,
                                  .columns = param->columns,
                                  .type = param->type,
                                  .packed = param->packed,
                                  .signatures = uf_mirrored(mirrors, checks->param_signatures[slot])};
    }
    if (checks->screen)
        schedule->guard->safe_range(schedule->guard, number, &l.low, &l.high);
    return l;
}
