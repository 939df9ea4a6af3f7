#include "cuda/launcher.h"

#include "cuda/op_kernels.h"
#include "exec/attention.h"
#include "ops/ops.h"

enum {
    ALIGNMENT = 256,
    SCRATCH_FLOATS = 16 << 20, /* for attention, unless that leaves too few blocks to fill a GPU */
    LEAST_BLOCKS = 128,
    MOST_BLOCKS = 16384
};

/* Hands out the next bytes of the device's memory; while there are too few, only counts them. */
static void *take(uf_launcher *r, size_t size) {
    const size_t start = r->used;
    r->used += UF_ROUND_UP(size, ALIGNMENT);
    return size && r->used <= r->memory.size ? r->memory.memory + start : NULL;
}

/* A launch, with the places on the device that only the host fills in. */
typedef struct {
    uf_attention_launch attention;
    float *floats; /* [count][stride], where the result's type is narrow */
    void *zeros;
    size_t most_sources;
} layout;

static void place_rows(uf_launcher *r, uf_launch *l, size_t count) {
    r->used = r->slots_size;
    l->count = count;
    l->rows = take(r, count * sizeof *l->rows);
    l->indexes = take(r, count * sizeof *l->indexes);
    l->flags = take(r, count * (sizeof *l->flags + sizeof *l->errors));
    l->errors = l->flags ? (float *)(l->flags + count) : NULL;
}

static bool has_windows(const uf_op *op) {
    return op->inputs && op->maps[0].reach == UF_LISTED_ROWS;
}

static bool is_checked(const uf_executor *e, uf_op_list ops) {
    for (size_t i = 0; i < ops.count; i++)
        if (e->schedule->checks[ops.numbers[i]].check != UF_CHECK_NONE)
            return true;
    return false;
}

static void place_attention(uf_launcher *r, const uf_executor *e, uf_op_list ops, layout *at) {
    const uf_op *scores = uf_op_at(e, ops.numbers[0]);
    const size_t group = scores->attributes.group, rows = uf_batch_rows(e, &scores->value),
                 key_sets = group ? rows / group : e->size.sequences;
    uf_attention_launch *a = &at->attention;
    const size_t groups = a->context.count / UF_LEAST_DEVICE_QUERIES + key_sets;
    a->heads = (size_t)scores->value.heads;
    a->most_keys = uf_padded(UF_MAX(1, uf_value_keys(&scores->value, e->size.keys)));
    const size_t weights = a->most_keys > UF_SHARED_KEYS ? UF_MOST_DEVICE_QUERIES * a->most_keys : 0,
                 biases = uf_op_at(e, ops.numbers[1])->weights != UF_NONE
                              ? UF_LEAST_DEVICE_QUERIES * a->most_keys
                              : 0;
    a->blocks = UF_MIN(UF_MAX(LEAST_BLOCKS, UF_MIN(MOST_BLOCKS, SCRATCH_FLOATS / (weights + biases + 1))),
                       a->heads * groups);
    a->weights = take(r, a->blocks * weights * sizeof(float));
    a->bias_rows = take(r, a->blocks * biases * sizeof(float));
    a->groups = take(r, groups * sizeof *a->groups);
    a->buckets = take(r, 2 * UF_MAX_DISTANCE + 1);
    at->most_sources = 2 * key_sets * a->most_keys;
}

/* Places all that a launch of so many rows needs. */
static layout lay_out(uf_launcher *r, const uf_executor *e, uf_op_list ops, uf_device_kernel kernel,
                      size_t count) {
    const int last = ops.numbers[ops.count - 1];
    layout at = {.attention.context = uf_launch_of(e->schedule, r->queue->mirrors, last, kernel)};
    uf_launch *l = &at.attention.context;
    const size_t lines = count * l->stride * sizeof(float);
    const bool product = kernel == UF_DEVICE_PRODUCT;
    place_rows(r, l, count);
    if (kernel == UF_DEVICE_ATTENTION) {
        /* Scores and weights never leave their block, so attention is checked as a whole. */
        l->check = is_checked(e, ops) ? UF_CHECK_TWICE : UF_CHECK_NONE;
        l->input_types[0] = uf_input_value(e->graph, uf_op_at(e, ops.numbers[0]), 0)->type;
        place_attention(r, e, ops, &at);
    } else if (has_windows(uf_op_at(e, last))) {
        at.most_sources = count * l->segments;
        at.zeros = take(r, l->stride * sizeof(float));
    } else if (kernel == UF_DEVICE_SEQUENCE_MEAN) {
        at.most_sources = count * (l->segments = e->size.keys);
    }
    l->narrows = l->type != UF_F32 && l->check == UF_CHECK_NONE && !l->screen && l->block % 2 == 0;
    l->windows = take(r, at.most_sources * sizeof(void *));
    at.floats = take(r, l->type == UF_F32 ? 0 : lines);
    l->again = take(r, l->check == UF_CHECK_TWICE ? lines : 0);
    for (int i = 0; kernel != UF_DEVICE_ATTENTION && i < UF_DEVICE_INPUTS; i++)
        l->widened[i] =
            take(r, l->input_types[i] == UF_F32 || (product && l->check != UF_CHECK_ROW_SUMS) ? 0 : lines);
    const uf_device_param *weights = &l->params[0];
    if (weights->packed && weights->signatures)
        l->unpacked = take(r, (l->reads_table ? count : weights->rows) * uf_unpacked_size(weights->columns) *
                                  sizeof(float));
    return at;
}

bool uf_launcher_reserve(uf_launcher *r, uf_executor *e, size_t size) {
    const uf_schedule *s = e->schedule;
    size_t most_bytes = 0, most_rows = 0, most_sources = 0;
    r->slots_size = UF_ROUND_UP(size, ALIGNMENT) + ALIGNMENT;
    for (const uf_stage *stage = s->stages.items; stage < s->stages.items + s->stages.count; stage++)
        for (size_t i = 0; i < stage->ops.count; i += uf_ops_together(e, stage, i).count) {
            const uf_op_list ops = uf_ops_together(e, stage, i);
            const uf_device_kernel kernel = uf_device_kernel_for(e->graph, r->queue->mirrors, ops);
            const size_t rows = uf_batch_rows(e, &uf_op_at(e, ops.numbers[0])->value);
            place_rows(r, &(uf_launch){0}, rows); /* rows from the host are verified and compared here too */
            const size_t sources = kernel ? lay_out(r, e, ops, kernel, rows).most_sources : 0;
            most_bytes = UF_MAX(most_bytes, r->used);
            most_rows = UF_MAX(most_rows, rows);
            most_sources = UF_MAX(most_sources, sources);
        }
    unflip_error *err = &r->queue->error;
    if (!uf_queue_grow(r->queue, &r->memory, most_bytes + ALIGNMENT) ||
        !uf_queue_grow(r->queue, &r->answers, most_rows * (sizeof *r->flags + sizeof *r->errors)))
        return false;
    e->slots = r->memory.memory, e->slots_size = r->slots_size;
    r->flags = (uint32_t *)r->answers.memory;
    return UF_RESERVE(&r->rows, most_rows, err) && UF_RESERVE(&r->indexes, most_rows, err) &&
           UF_RESERVE(&r->groups, most_rows, err) && UF_RESERVE(&r->sources, most_sources, err);
}

void uf_launcher_free(uf_launcher *r) {
    uf_queue_release(r->queue, &r->memory);
    uf_queue_release(r->queue, &r->answers);
    free(r->rows.items);
    free(r->indexes.items);
    free(r->sources.items);
    free(r->groups.items);
}

/* Of rows that lie evenly, only the first two have been listed. */
static void send_rows(uf_launcher *r, uf_launch *l, bool even) {
    if (even) {
        l->rows = NULL;
        l->first_rows[0] = r->rows.items[0], l->first_rows[1] = r->rows.items[l->count > 1];
    } else {
        uf_queue_send(r->queue, (void *)l->rows, r->rows.items, l->count * sizeof *l->rows);
    }
}

static void clear_flags(uf_launcher *r, const uf_launch *l) {
    r->queue->device->calls->clear(l->flags, l->count * sizeof *l->flags);
}

static bool read_flags(uf_launcher *r, const uf_launch *l) {
    r->errors = (float *)(r->flags + l->count);
    r->queue->device->calls->transfer(r->flags, l->flags, l->count * (sizeof *l->flags + sizeof *l->errors));
    return uf_queue_wait(r->queue);
}

static uf_device_row stored_row(const uf_executor *e, int op, uf_row row) {
    return (uf_device_row){.stored = e->table.rows[uf_table_place(e, op, row)],
                           .signatures = e->schedule->checks[op].sign ? uf_row_signatures(e, op, row) : NULL};
}

/* NULL unless that input is read a row at a time. */
static const void *input_row(const uf_executor *e, const uf_op *op, int input, uf_row row) {
    const uf_reach reach = op->maps[input].reach;
    if (input >= op->inputs || (reach != UF_SAME_ROW && reach != UF_FIRST_ROW))
        return NULL;
    return e->table
        .rows[uf_table_place(e, op->in[input], (uf_row){row.of, reach == UF_SAME_ROW ? row.index : 0})];
}

/* Appends the rows under a row's window. Returns how many of them a mean divides by. */
static uint32_t list_window(uf_launcher *r, const uf_executor *e, const uf_op *op, uf_row row,
                            const void *padding) {
    const uf_row_map *map = &op->maps[0];
    void *const *rows = uf_rows_of(&e->table, e->graph, op->in[0], row.of);
    uint32_t counted = 0;
    for (const int32_t *listed = map->table + row.index * map->count, *end = listed + map->count;
         listed < end; listed++) {
        r->sources.items[r->sources.count++] = *listed < 0 ? padding : rows[*listed];
        counted += *listed >= 0 || (*listed == UF_PADDING && op->attributes.sliding.counts_padding);
    }
    return counted;
}

/* Appends the rows that a text's mean takes, and returns how many they are. */
static uint32_t list_sequence(uf_launcher *r, const uf_executor *e, const uf_op *op, uf_row row,
                              size_t room) {
    const size_t end = row.of->feed->tokens, first = UF_MIN(row.of->feed->pool_first, end - 1);
    memcpy(r->sources.items + r->sources.count, uf_rows_of(&e->table, e->graph, op->in[0], row.of) + first,
           (end - first) * sizeof(void *));
    r->sources.count += room;
    return (uint32_t)(end - first);
}

/* Lists the chosen rows' windows and indexes. Returns whether the kernel reads the indexes. */
static bool list_indexes(uf_launcher *r, const uf_executor *e, uf_op_list ops, const layout *at) {
    const uf_launch *l = &at->attention.context;
    const uf_op *op = uf_op_at(e, ops.numbers[0]);
    const bool multiplies = l->kernel == UF_DEVICE_PRODUCT || l->kernel == UF_DEVICE_GROUPED_PRODUCT,
               by_position =
                   l->kernel == UF_DEVICE_ROTATE || op->attributes.causal || at->attention.bias_rows;
    r->sources.count = 0;
    if (!has_windows(op) && l->kernel != UF_DEVICE_SEQUENCE_MEAN && !l->reads_table && !by_position)
        return false;
    for (size_t i = 0; i < e->chosen.count; i++) {
        const uf_row row = e->chosen.items[i];
        r->indexes.items[i] =
            (uint32_t)(has_windows(op) ? list_window(r, e, op, row, multiplies ? at->zeros : NULL)
                       : l->kernel == UF_DEVICE_SEQUENCE_MEAN ? list_sequence(r, e, op, row, l->segments)
                       : l->kernel == UF_DEVICE_CLASS_TOKEN   ? row.index
                       : l->reads_table                       ? op->kind->table_row(e->graph, op, row)
                                                              : uf_position(row));
    }
    return !multiplies;
}

/* One of an op's inputs, which it need not have. */
typedef struct {
    const uf_op *op;
    int input;
} operand;

/* True if the whole batch's rows of the value were computed here, and so lie in their order in its slot. */
static bool lies_evenly(const uf_executor *e, int op) {
    return !memchr(e->own.items + e->table.starts[op], false, uf_batch_rows(e, &uf_op_at(e, op)->value));
}

static bool is_read_evenly(const uf_executor *e, operand o) {
    if (o.input >= o.op->inputs)
        return true;
    const uf_reach reach = o.op->maps[o.input].reach;
    return reach == UF_SAME_ROW ? lies_evenly(e, o.op->in[o.input]) : reach != UF_FIRST_ROW;
}

static void send_chosen(uf_launcher *r, const uf_executor *e, const operand *operands, int result,
                        layout *at) {
    uf_launch *l = &at->attention.context;
    const bool even = l->count <= 2 || (lies_evenly(e, result) && is_read_evenly(e, operands[0]) &&
                                        is_read_evenly(e, operands[1]));
    for (size_t i = 0; i < (even ? UF_MIN(l->count, 2) : l->count); i++) {
        uf_device_row *row = &r->rows.items[i];
        *row = stored_row(e, result, e->chosen.items[i]);
        row->out = l->type == UF_F32 ? row->stored : at->floats ? at->floats + i * l->stride : NULL;
        for (int input = 0; input < UF_DEVICE_INPUTS; input++)
            row->in[input] = input_row(e, operands[input].op, operands[input].input, e->chosen.items[i]);
    }
    send_rows(r, l, even);
}

/* The queries of a block: enough for the longest run of chosen rows that may see the same keys. */
static size_t queries_at_once(const uf_executor *e, const uf_op *scores, size_t head_width) {
    size_t longest = 0, queries = UF_LEAST_DEVICE_QUERIES;
    for (size_t i = 0; i < e->states.count; i++)
        longest = UF_MAX(longest, e->states.items[i].chosen);
    if (scores->attributes.group)
        longest = UF_MIN(longest, scores->attributes.group);
    while (queries < UF_MIN(longest, UF_MOST_DEVICE_QUERIES) &&
           2 * queries * head_width <= UF_SHARED_QUERY_VALUES)
        queries *= 2;
    return queries;
}

/* Cuts the chosen rows into groups that see the same keys. */
static void list_queries(uf_launcher *r, const uf_executor *e, uf_op_list ops, const uf_attention_launch *a,
                         const uf_launch *softmax) {
    const uf_op *scores = uf_op_at(e, ops.numbers[0]);
    const uf_attention_bias *bias = uf_op_at(e, ops.numbers[1])->attributes.more;
    const size_t size = scores->attributes.group;
    uf_queries group = {0};
    r->groups.count = 0;
    for (size_t i = 0; i < e->chosen.count; i++) {
        const uf_row *row = &e->chosen.items[i];
        const size_t window = size ? row->index / size : 0;
        const bool new_keys = !i || row[-1].of != row->of || (size && row[-1].index / size != window);
        if (new_keys) {
            const void **rows = r->sources.items + r->sources.count;
            group.keys = (uint32_t)uf_find_keys(e, scores, uf_state_of(*row), window, rows);
            uf_find_keys(e, uf_op_at(e, ops.numbers[2]), uf_state_of(*row), window, rows + group.keys);
            group.key_rows = a->context.windows + r->sources.count,
            group.value_rows = group.key_rows + group.keys;
            group.masks = bias && bias->side && bias->mask_rows[window] != UF_NONE
                              ? softmax->params[UF_SOFTMAX_MASKS].data +
                                    (size_t)bias->mask_rows[window] * uf_padded(size)
                              : NULL;
            r->sources.count += 2 * (size_t)group.keys;
        }
        if (new_keys || r->groups.items[r->groups.count - 1].count == a->queries) {
            group.first = (uint32_t)i;
            r->groups.items[r->groups.count++] = group;
        }
        r->groups.items[r->groups.count - 1].count++;
    }
}

static void prepare_attention(uf_launcher *r, const uf_executor *e, uf_op_list ops, uf_attention_launch *a,
                              const uf_launch *softmax) {
    const uf_op *scores = uf_op_at(e, ops.numbers[0]);
    const uf_attention_bias *bias = uf_op_at(e, ops.numbers[1])->attributes.more;
    a->queries = queries_at_once(e, scores, a->context.block);
    list_queries(r, e, ops, a, softmax);
    a->group_count = r->groups.count;
    a->key_heads = (size_t)uf_input_value(e->graph, scores, 1)->heads;
    a->key_type = uf_input_value(e->graph, scores, 1)->type, a->value_type = a->context.input_types[1];
    a->causal = scores->attributes.causal;
    a->flags_large_values = a->context.check != UF_CHECK_NONE;
    a->scale = softmax->scale, a->screen = softmax->screen, a->low = softmax->low, a->high = softmax->high;
    a->biases = softmax->params[0], a->farthest = UF_MAX_DISTANCE, a->side = bias ? bias->side : 0;
    uf_queue_send(r->queue, (void *)a->groups, r->groups.items, r->groups.count * sizeof *a->groups);
    if (bias)
        uf_queue_send(r->queue, (void *)a->buckets, bias->buckets, sizeof bias->buckets);
}

static void compute(const uf_device_calls *calls, const uf_attention_launch *a) {
    if (a->context.kernel == UF_DEVICE_ATTENTION)
        calls->attend(a);
    else
        calls->compute(&a->context);
}

/* Turns a product's launch to the result of the op that follows it. Returns that op's other input. */
static operand fuse(const uf_executor *e, int product, int follower, uf_launch *l) {
    const uf_op *op = uf_op_at(e, follower);
    const operand other = {.op = op, .input = op->in[0] == product};
    l->fused = op->inputs > 1 ? UF_DEVICE_ADD : UF_DEVICE_ACTIVATE;
    l->sums_type = l->type, l->type = op->value.type, l->narrows = l->type != UF_F32;
    l->activation = op->attributes.activation;
    if (op->inputs > 1)
        l->input_types[1] = uf_input_value(e->graph, op, other.input)->type;
    return other;
}

bool uf_launch_ops(uf_launcher *r, const uf_executor *e, uf_op_list ops, uf_device_kernel kernel,
                   int follower) {
    const uf_device_calls *calls = r->queue->device->calls;
    const uf_op *first = uf_op_at(e, ops.numbers[0]);
    layout at = lay_out(r, e, ops, kernel, e->chosen.count);
    uf_launch *l = &at.attention.context, with_params = *l;
    const operand operands[] = {
        {first, 0}, follower == UF_NONE ? (operand){first, 1} : fuse(e, ops.numbers[0], follower, l)};
    send_chosen(r, e, operands, follower == UF_NONE ? ops.numbers[ops.count - 1] : follower, &at);
    if (list_indexes(r, e, ops, &at))
        uf_queue_send(r->queue, (void *)l->indexes, r->indexes.items, l->count * sizeof *l->indexes);
    if (kernel == UF_DEVICE_ATTENTION) {
        with_params = uf_launch_of(e->schedule, r->queue->mirrors, ops.numbers[1], kernel);
        with_params.count = l->count, with_params.flags = l->flags;
        prepare_attention(r, e, ops, &at.attention, &with_params);
    }
    const bool may_flag = l->check != UF_CHECK_NONE || l->screen || with_params.screen;
    if (may_flag)
        clear_flags(r, l);
    uf_queue_send(r->queue, (void *)l->windows, r->sources.items, r->sources.count * sizeof(void *));
    if (at.zeros)
        calls->clear(at.zeros, l->stride * sizeof(float));

    compute(calls, &at.attention);
    /* Before the check, so that no moment lies between it and the signature. */
    if (l->sign || (l->type != UF_F32 && !l->narrows))
        calls->store(l);
    if ((l->second = l->check == UF_CHECK_TWICE))
        compute(calls, &at.attention);
    if (l->check != UF_CHECK_NONE || l->screen)
        calls->check(l);
    if (with_params.check != UF_CHECK_NONE)
        calls->check_params(&with_params);
    if (may_flag)
        return read_flags(r, l);
    memset(r->flags, 0,
           l->count * sizeof *r->flags); /* no kernel could raise one, so there is no need to wait */
    return !r->queue->error.code;
}

/* Runs a kernel over the stored rows that have been listed. */
static bool examine(uf_launcher *r, const uf_executor *e, int op, size_t count, bool even,
                    void (*kernel)(const uf_launch *)) {
    if (!count || r->queue->error.code)
        return !r->queue->error.code;
    uf_launch l = uf_launch_of(e->schedule, r->queue->mirrors, op, UF_NO_DEVICE_KERNEL);
    place_rows(r, &l, count);
    send_rows(r, &l, even);
    clear_flags(r, &l);
    kernel(&l);
    return read_flags(r, &l);
}

bool uf_launch_verification(uf_launcher *r, const uf_executor *e, int op, const uf_rows *rows) {
    const bool even = rows->count == uf_batch_rows(e, &uf_op_at(e, op)->value);
    for (size_t i = 0; i < (even ? UF_MIN(rows->count, 2) : rows->count); i++)
        r->rows.items[i] = stored_row(e, op, rows->items[i]);
    return examine(r, e, op, rows->count, even, r->queue->device->calls->verify);
}

bool uf_launch_comparison(uf_launcher *r, const uf_executor *e, int op, const uf_rows *rows) {
    for (size_t i = 0; i < rows->count; i++) {
        const uf_row row = rows->items[i];
        const uf_records *clean = uf_state_of(row)->sequence->clean;
        r->rows.items[i] = stored_row(e, op, row);
        r->rows.items[i].in[0] = uf_kept_row(e, op, clean, row.index);
        r->rows.items[i].in[1] = uf_kept_signatures(e, op, clean, row.index);
    }
    return examine(r, e, op, rows->count, false, r->queue->device->calls->compare);
}
