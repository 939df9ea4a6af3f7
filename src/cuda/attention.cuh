/* Attention. A block takes one head of up to 16 queries, a vector each, through scores, softmax and context.
 * Keys and values pass through shared memory, and each sum is the CPU's chain. */
#include "cuda/lanes.cuh"

enum { SLAB_DEPTH = 32, LANE_COLUMNS = 4, SLAB_WIDTH = LANE_COLUMNS * UF_LANES };

static_assert((int)UF_DEVICE_QUERIES == (int)VECTORS, "a vector for each query");

/* The squares of smaller values, summed over any head and any length, stay finite. */
static const float LARGE = 1e12F;

typedef struct {
    alignas(16) float w[SLAB_DEPTH][SLAB_WIDTH + 4];
    float x[VECTORS][SLAB_DEPTH + 1];
} slab;

/* Keys are a product's columns, and values its steps. */
typedef struct {
    const void *const *rows;
    uf_type type;
    size_t first; /* column of the head */
    bool by_column;
    size_t depth, width;
} operand;

UF_INLINE bool load_slab(slab *s, const operand *o, size_t step, size_t column) {
    bool small = true;
    for (unsigned i = threadIdx.x; i < SLAB_DEPTH * SLAB_WIDTH; i += THREADS) {
        const unsigned k = o->by_column ? i % SLAB_DEPTH : i / SLAB_WIDTH,
                       j = o->by_column ? i / SLAB_DEPTH : i % SLAB_WIDTH;
        if (step + k < o->depth && column + j < o->width) {
            s->w[k][j] = o->by_column ? value_at(o->rows[column + j], o->type, o->first + step + k)
                                      : value_at(o->rows[step + k], o->type, o->first + column + j);
            small &= fabsf(s->w[k][j]) < LARGE;
        }
    }
    return small;
}

/* y[0, width) = x[0, depth) times the operand, for this vector's query; both are 0 if it has none. All the
 * block's threads call it. Returns whether what this thread read was not large. */
UF_INLINE bool multiply_operand(slab *s, const operand *o, const void *x, uf_type type, size_t depth,
                                float *y, size_t width) {
    float *own = s->x[threadIdx.x / UF_LANES];
    const unsigned first = uf_lane() * LANE_COLUMNS;
    bool small = true;
    for (size_t column = 0; column < o->width; column += SLAB_WIDTH) {
        float sums[LANE_COLUMNS] = {};
        for (size_t step = 0; step < o->depth; step += SLAB_DEPTH) {
            const unsigned steps = step < depth ? (unsigned)UF_MIN((size_t)SLAB_DEPTH, depth - step) : 0;
            small &= load_slab(s, o, step, column);
            for (unsigned k = uf_lane(); k < steps; k += UF_LANES)
                small &= fabsf(own[k] = value_at(x, type, step + k)) < LARGE;
            __syncthreads();
            for (unsigned k = 0; k < steps; k++) {
                UF_UNROLL
                for (int j = 0; j < LANE_COLUMNS; j++)
                    sums[j] = fmaf(own[k], s->w[k][first + j], sums[j]);
            }
            __syncthreads();
        }
        UF_UNROLL
        for (int j = 0; j < LANE_COLUMNS; j++)
            if (column + first + j < width)
                y[column + first + j] = sums[j];
    }
    __syncwarp(uf_lane_mask()); /* other lanes read y */
    return small;
}

/* What the positions of a query and a key add to their score. */
UF_INLINE float bias_of(const uf_attention_launch *a, const uf_queries *q, size_t head, size_t position,
                        size_t key) {
    const float *entries = a->biases.data + head;
    const size_t step = uf_padded(a->biases.columns), side = a->side;
    if (!side) {
        const ptrdiff_t distance = (ptrdiff_t)key - (ptrdiff_t)position;
        return entries[a->buckets[UF_MAX(-a->farthest, UF_MIN(distance, a->farthest)) + a->farthest] * step];
    }
    const size_t query = position % q->keys, down = query / side + side - 1 - key / side,
                 across = query % side + side - 1 - key % side;
    const float bias = entries[(down * (2 * side - 1) + across) * step];
    return q->masks ? bias + q->masks[query * uf_padded(q->keys) + key] : bias;
}

/* Turns a row of scores into weights, in place. Returns whether they are in their safe range. */
UF_INLINE bool weigh_keys(const uf_attention_launch *a, const uf_queries *q, float *row, size_t keys,
                          size_t head, size_t position) {
    float *biases = a->biases.data ? row + a->most_keys : NULL;
    for (size_t key = uf_lane(); biases && key < keys; key += UF_LANES)
        biases[key] = bias_of(a, q, head, position, key);
    uf_softmax_cuda(row, row, keys, a->scale, biases);
    return !a->screen || uf_find_outside_cuda(row, keys, a->low, a->high) == keys;
}

UF_INLINE void attend_head(const uf_attention_launch *a, const uf_queries *q, size_t head, slab *s) {
    const uf_launch *l = &a->context;
    const unsigned query = threadIdx.x / UF_LANES ^ l->second; /* as in find_piece */
    const bool asks = query < q->count;
    const size_t r = q->first + (asks ? query : 0), width = l->block, position = l->rows[r].index;
    const size_t most = a->causal ? l->rows[q->first + q->count - 1].index + 1 : q->keys;
    const size_t keys = !asks ? 0 : a->causal ? position + 1 : most;
    const size_t first = head / (a->heads / a->key_heads) * width;
    const operand all_keys = {q->key_rows, a->key_type, first, true, width, most},
                  values = {q->value_rows, a->value_type, first, false, most, width};
    const void *x = uf_column_at(l->rows[r].in[0], l->input_types[0], head * width);
    float *weights = a->scratch + vector_number() * 2 * a->most_keys;

    bool small = multiply_operand(s, &all_keys, x, l->input_types[0], asks ? width : 0, weights, keys);
    if (asks && !weigh_keys(a, q, weights, keys, head, position))
        raise_flag(l, r, UF_FLAG_OUT_OF_RANGE);
    small &= multiply_operand(s, &values, weights, UF_F32, keys, result_row(l, r) + head * width,
                              asks ? width : 0);
    for (size_t i = 0; a->flags_large_values && !small && i < q->count; i++)
        raise_flag(l, q->first + i, UF_FLAG_OUT_OF_RANGE);
}

static __global__ void __launch_bounds__(THREADS) attend_heads(ARGUMENT uf_attention_launch a) {
    __shared__ slab s;
    for (size_t task = blockIdx.x; task < a.group_count * a.heads; task += gridDim.x)
        attend_head(&a, &a.groups[task / a.heads], task % a.heads, &s);
}
