/* Attention. A block takes one head of up to 16 queries, a vector each, through scores, softmax and context.
 * Keys and values pass through shared memory, and each sum is the CPU's chain. */
#include "cuda/lanes.cuh"

enum { SLAB_DEPTH = 32, LANE_COLUMNS = 4, SLAB_WIDTH = LANE_COLUMNS * UF_LANES };

static_assert((int)UF_DEVICE_QUERIES == (int)VECTORS, "a vector for each query");

/* Its squares, summed over any head and any length, stay finite. */
static const float TAME = 1e12F;

typedef struct {
    alignas(16) float w[SLAB_DEPTH][SLAB_WIDTH + 4];
    float x[VECTORS][SLAB_DEPTH + 1];
} slab;

/* Keys are a product's columns, and values its steps. */
typedef struct {
    const float *const *rows;
    size_t first; /* column of the head */
    bool by_column;
    size_t depth, width;
} operand;

UF_INLINE bool load_slab(slab *s, const operand *o, size_t step, size_t column) {
    bool tame = true;
    for (unsigned i = threadIdx.x; i < SLAB_DEPTH * SLAB_WIDTH; i += THREADS) {
        const unsigned k = o->by_column ? i % SLAB_DEPTH : i / SLAB_WIDTH,
                       j = o->by_column ? i / SLAB_DEPTH : i % SLAB_WIDTH;
        if (step + k < o->depth && column + j < o->width) {
            s->w[k][j] = o->by_column ? o->rows[column + j][o->first + step + k]
                                      : o->rows[step + k][o->first + column + j];
            tame &= fabsf(s->w[k][j]) < TAME;
        }
    }
    return tame;
}

/* y[0, width) = x[0, depth) times the operand, for this vector's query; both are 0 if it has none. All the
 * block's threads call it. Returns whether what this thread read was tame. */
UF_INLINE bool multiply_operand(slab *s, const operand *o, const float *x, size_t depth, float *y,
                                size_t width) {
    float *own = s->x[threadIdx.x / UF_LANES];
    const unsigned first = uf_lane() * LANE_COLUMNS;
    bool tame = true;
    for (size_t column = 0; column < o->width; column += SLAB_WIDTH) {
        float sums[LANE_COLUMNS] = {};
        for (size_t step = 0; step < o->depth; step += SLAB_DEPTH) {
            const unsigned steps = step < depth ? (unsigned)UF_MIN((size_t)SLAB_DEPTH, depth - step) : 0;
            tame &= load_slab(s, o, step, column);
            for (unsigned k = uf_lane(); k < steps; k += UF_LANES)
                tame &= fabsf(own[k] = x[step + k]) < TAME;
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
    return tame;
}

/* Turns a row of scores into weights, in place. Returns whether they are in their calm range. */
UF_INLINE bool weigh_keys(const uf_attention_launch *a, float *row, size_t keys, size_t head,
                          size_t position) {
    float *biases = a->biases.data ? row + a->most_keys : NULL;
    for (size_t key = uf_lane(); biases && key < keys; key += UF_LANES)
        biases[key] = uf_relative_bias(&a->biases, a->buckets, head, (ptrdiff_t)key - (ptrdiff_t)position);
    if (a->score_type == UF_BF16)
        uf_round_to_bf16_cuda(row, keys);
    uf_softmax_cuda(row, row, keys, a->scale, biases);
    const bool calm = !a->screen || uf_find_outside_cuda(row, keys, a->low, a->high) == keys;
    if (a->softmax_type == UF_BF16)
        uf_round_to_bf16_cuda(row, keys);
    return calm;
}

UF_INLINE void attend_head(const uf_attention_launch *a, const uf_queries *q, size_t head, slab *s) {
    const uf_launch *l = &a->context;
    const unsigned query = threadIdx.x / UF_LANES;
    const bool asks = query < q->count;
    const size_t r = q->first + (asks ? query : 0), width = l->op.block, position = l->rows[r].index;
    const size_t most = a->causal ? l->rows[q->first + q->count - 1].index + 1 : q->keys;
    const size_t keys = !asks ? 0 : a->causal ? position + 1 : most;
    const size_t first = head / (size_t)(l->op.heads / a->key_heads) * width;
    const operand all_keys = {q->key_rows, first, true, width, most},
                  values = {q->value_rows, first, false, most, width};
    float *weights = a->scratch + vector_number() * 2 * a->most_keys;

    bool tame =
        multiply_operand(s, &all_keys, l->rows[r].in[0] + head * width, asks ? width : 0, weights, keys);
    if (asks && !weigh_keys(a, weights, keys, head, position))
        raise_flag(l, r, UF_FLAG_LOOK);
    tame &= multiply_operand(s, &values, weights, keys, result_row(l, r) + head * width, asks ? width : 0);
    for (size_t i = 0; a->wary && !tame && i < q->count; i++)
        raise_flag(l, q->first + i, UF_FLAG_LOOK);
}

static __global__ void __launch_bounds__(THREADS) attend_heads(ARGUMENT uf_attention_launch a) {
    __shared__ slab s;
    const size_t heads = (size_t)a.context.op.heads;
    for (size_t task = blockIdx.x; task < a.group_count * heads; task += gridDim.x)
        attend_head(&a, &a.groups[task / heads], task % heads, &s);
}
