/* Attention. A block takes one head of some queries through scores, softmax and context, and each of its
 * vectors takes HIGH of those queries. Keys and values pass through shared memory, and each sum is the CPU's
 * chain. */
#include "cuda/lanes.cuh"

enum { SLAB_DEPTH = 32, MOST_WIDE = 4, SLAB_FLOATS = MOST_WIDE * UF_LANES * (SLAB_DEPTH + 4) };

static_assert((int)UF_LEAST_DEVICE_QUERIES == (int)VECTORS, "at least a query for each vector");

/* The squares of smaller values, summed over any head and any length, stay finite. */
static const float LARGE = 1e12F;

/* One head's columns of the keys, the values or the queries. */
typedef struct {
    const void *const *rows;
    uf_type type;
    unsigned first, width, count;
} operand;

/* Columns past the head's end read as 0. */
UF_INLINE run<4> head_quad(const void *row, const operand *o, unsigned column) {
    if (o->width % 4 == 0)
        return quad_at(row, o->type, o->first + column);
    run<4> quad;
    UF_UNROLL
    for (unsigned i = 0; i < 4; i++)
        quad.at[i] = column + i < o->width ? value_at(row, o->type, o->first + column + i) : 0;
    return quad;
}

UF_INLINE bool is_small(run<4> q) {
    return fabsf(q.at[0]) + fabsf(q.at[1]) + fabsf(q.at[2]) + fabsf(q.at[3]) < LARGE;
}

/* One thread's share of the next ROWS by COLUMNS of an operand, on its way while the last are multiplied. */
template <int ROWS, int COLUMNS> struct slab_loader {
    enum { ACROSS = COLUMNS / 4, QUADS = ROWS * ACROSS / THREADS, STRIDE = COLUMNS + 4 };
    run<4> quads[QUADS];

    __device__ void fetch(const operand *o, unsigned first_row, unsigned first_column) {
        UF_UNROLL
        for (int i = 0; i < QUADS; i++) {
            const unsigned row = first_row + (i * THREADS + threadIdx.x) / ACROSS,
                           column = first_column + threadIdx.x % ACROSS * 4;
            quads[i] = row < o->count && column < o->width ? head_quad(o->rows[row], o, column) : run<4>{};
        }
    }

    __device__ bool put(float *slab) const {
        bool small = true;
        UF_UNROLL
        for (int i = 0; i < QUADS; i++) {
            *(run<4> *)&slab[(i * THREADS + threadIdx.x) / ACROSS * STRIDE + threadIdx.x % ACROSS * 4] =
                quads[i];
            small &= is_small(quads[i]);
        }
        return small;
    }
};

/* Keys are a product's columns, and values its steps. A lane has WIDE columns of each slab. */
template <bool KEYS, int HIGH, int WIDE> struct slab_sums {
    enum { WIDTH = WIDE * UF_LANES };
    using loader = slab_loader<KEYS ? (int)WIDTH : (int)SLAB_DEPTH, KEYS ? (int)SLAB_DEPTH : (int)WIDTH>;
    float sums[HIGH][WIDE];

    static __device__ unsigned column(int j) {
        return KEYS ? j * UF_LANES + uf_lane() : uf_lane() * WIDE + j;
    }

    /* Steps [k, k + 4) of the slab. Unless it is WHOLE, a query takes only those before its depth. */
    template <bool WHOLE>
    __device__ void add(const float *slab, unsigned k, const float *const *x, unsigned step,
                        const unsigned *depths) {
        float w[4][WIDE];
        UF_UNROLL
        for (int n = 0; n < 4 * WIDE; n++) {
            const int s = n / WIDE, j = n % WIDE;
            w[s][j] = KEYS ? run_at<4>(&slab[column(j) * loader::STRIDE + k]).at[s]
                           : run_at<WIDE>(&slab[(k + s) * loader::STRIDE + column(0)]).at[j];
        }
        UF_UNROLL
        for (int i = 0; i < HIGH; i++) {
            const run<4> own = run_at<4>(x[i] + step + k);
            UF_UNROLL
            for (int n = 0; n < 4 * WIDE; n++)
                if (WHOLE || step + k + n / WIDE < depths[i])
                    sums[i][n % WIDE] = fmaf(own.at[n / WIDE], w[n / WIDE][n % WIDE], sums[i][n % WIDE]);
        }
    }
};

/* Multiplies each of this vector's rows x[0, depth) by the operand, and gives each sum to `keep`. The depths
 * must not fall. All the block's threads call it. Returns whether what this thread read was not large. */
template <bool KEYS, int HIGH, int WIDE, typename keeper>
UF_INLINE bool multiply_operand(float *slab, const operand *o, const float *const *x, const unsigned *depths,
                                keeper keep) {
    using tile = slab_sums<KEYS, HIGH, WIDE>;
    const unsigned depth = KEYS ? o->width : o->count, width = KEYS ? o->count : o->width;
    typename tile::loader next;
    bool small = true;
    next.fetch(o, 0, 0);
    for (unsigned column = 0; column < width; column += tile::WIDTH) {
        tile t = {};
        for (unsigned step = 0; step < depth; step += SLAB_DEPTH) {
            __syncthreads();
            small &= next.put(slab);
            __syncthreads();
            const bool last = step + SLAB_DEPTH >= depth;
            const unsigned next_step = last ? 0 : step + SLAB_DEPTH,
                           next_column = column + last * tile::WIDTH;
            next.fetch(o, KEYS ? next_column : next_step, KEYS ? next_step : next_column);
            unsigned k = 0;
            for (; k < SLAB_DEPTH && step + k + 4 <= depths[0]; k += 4)
                t.template add<true>(slab, k, x, step, depths);
            for (; k < SLAB_DEPTH && step + k < depths[HIGH - 1]; k += 4)
                t.template add<false>(slab, k, x, step, depths);
        }
        UF_UNROLL
        for (int n = 0; n < HIGH * WIDE; n++)
            if (column + tile::column(n % WIDE) < width)
                keep(n / WIDE, column + tile::column(n % WIDE), t.sums[n / WIDE][n % WIDE]);
    }
    __syncwarp(uf_lane_mask()); /* other lanes read what was kept */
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

/* Turns row r's scores into weights, in place. */
UF_INLINE void weigh_keys(const uf_attention_launch *a, const uf_queries *q, size_t r, float *row,
                          size_t keys, size_t head) {
    float *biases = a->biases.data ? a->bias_rows + vector_number() * a->most_keys : NULL;
    for (size_t key = uf_lane(); biases && key < keys; key += UF_LANES)
        biases[key] = bias_of(a, q, head, a->context.indexes[r], key);
    uf_softmax_cuda(row, row, keys, a->scale, biases);
    if (a->screen && uf_find_outside_cuda(row, keys, a->low, a->high) < keys)
        raise_flag(&a->context, r, UF_FLAG_OUT_OF_RANGE);
}

UF_SHARED size_t query_stride(const uf_attention_launch *a) {
    return UF_ROUND_UP(a->context.block, 4) + 4;
}

UF_SHARED size_t weight_stride(const uf_attention_launch *a) {
    return a->weights ? a->most_keys : a->most_keys + 4;
}

static size_t attention_shared_bytes(const uf_attention_launch *a) {
    return (SLAB_FLOATS + a->queries * (query_stride(a) + (a->weights ? 0 : weight_stride(a)))) *
           sizeof(float);
}

template <int HIGH>
UF_INLINE void attend_head(const uf_attention_launch *a, const uf_queries q, unsigned head) {
    const uf_launch *l = &a->context;
    const unsigned vector = threadIdx.x / UF_LANES ^ l->second; /* as in find_piece */
    const unsigned width = l->block, most = a->causal ? l->indexes[q.first + q.count - 1] + 1 : q.keys,
                   first = head / (unsigned)(a->heads / a->key_heads) * width;
    const operand queries = {NULL, l->input_types[0], head * width, width, q.count},
                  keys = {q.key_rows, a->key_type, first, width, most},
                  values = {q.value_rows, a->value_type, first, width, most};
    float *const slab = shared_memory, *const all_queries = slab + SLAB_FLOATS,
                 *const all_weights = a->weights ? a->weights + blockIdx.x * a->queries * a->most_keys
                                                 : all_queries + a->queries * query_stride(a);
    /* A place past the last query repeats that query, and its result is dropped. */
    float *x[HIGH], *weights[HIGH];
    void *y[HIGH];
    unsigned widths[HIGH], seen[HIGH];
    bool small = true;
    UF_UNROLL
    for (int i = 0; i < HIGH; i++) {
        const unsigned query = i * VECTORS + vector, r = q.first + UF_MIN(query, q.count - 1);
        const uf_device_row row = row_at(l, r);
        x[i] = all_queries + query * query_stride(a), weights[i] = all_weights + query * weight_stride(a);
        y[i] = query >= q.count ? NULL : l->narrows ? row.stored : result_row(l, r);
        widths[i] = vector < q.count ? width : 0;
        seen[i] = vector >= q.count ? 0 : a->causal ? l->indexes[r] + 1 : most;
        for (unsigned k = 4 * uf_lane(); k < widths[i]; k += 4 * UF_LANES)
            small &= is_small(*(run<4> *)&x[i][k] = head_quad(row.in[0], &queries, k));
    }

    const auto keep_score = [&](int i, unsigned key, float sum) { weights[i][key] = sum; };
    small &= multiply_operand < true, HIGH, HIGH == 4 ? 4 : 2 > (slab, &keys, x, widths, keep_score);
    UF_UNROLL
    for (int i = 0; i < HIGH; i++)
        if (y[i])
            weigh_keys(a, &q, q.first + i * VECTORS + vector, weights[i], seen[i], head);
    const auto keep_result = [&](int i, unsigned column, float sum) {
        if (y[i] && l->narrows)
            ((uint16_t *)y[i])[queries.first + column] = (uint16_t)round_pair(sum, 0);
        else if (y[i])
            ((float *)y[i])[queries.first + column] = sum;
    };
    small &= width <= 2 * UF_LANES
                 ? multiply_operand<false, HIGH, 2>(slab, &values, weights, seen, keep_result)
                 : multiply_operand<false, HIGH, 4>(slab, &values, weights, seen, keep_result);
    for (size_t i = 0; a->flags_large_values && !small && i < q.count; i++)
        raise_flag(l, q.first + i, UF_FLAG_OUT_OF_RANGE);
}

template <int HIGH>
static __global__ void __launch_bounds__(THREADS, HIGH == 4 ? 2 : 4)
    attend_heads(ARGUMENT uf_attention_launch a) {
    const unsigned heads = a.heads;
    for (unsigned task = blockIdx.x; task < a.group_count * heads; task += gridDim.x)
        attend_head<HIGH>(&a, a.groups[task / heads], task % heads);
}

static void attend(const uf_attention_launch *a) {
    const size_t high = a->queries / VECTORS;
    launch(high == 1   ? attend_heads<1>
           : high == 2 ? attend_heads<2>
                       : attend_heads<4>,
           UF_MIN(a->blocks, a->group_count * a->heads), a, THREADS, attention_shared_bytes(a));
}
