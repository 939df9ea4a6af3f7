/* Matrix products. A block takes a tile of the result through the whole depth, a slice at a time, while the
 * next slices are on their way into its shared memory. */
#include "cuda/tile_sums.cuh"

#ifdef __CUDACC__
UF_INLINE void start_copy(void *shared, const void *global) { /* of 16 bytes */
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(shared)),
        "l"(global));
}

UF_INLINE void end_copy_group(void) {
    asm volatile("cp.async.commit_group;");
}

template <int UNFINISHED> UF_INLINE void await_copy_groups(void) {
    asm volatile("cp.async.wait_group %0;" ::"n"(UNFINISHED) : "memory");
}
#endif

/* Four words of a row that may straddle its segments, or its end. Past the depth, x is -0 and the weights are
 * +0: adding their product changes no sum, not even -0. */
template <uf_type TYPE>
static __device__ __noinline__ void gather_inputs(float *to, const uf_launch *l, unsigned row,
                                                  unsigned word) {
    const unsigned count = 4 * uf_per_word(TYPE), first = word * uf_per_word(TYPE), width = l->input_width,
                   depth = l->params[0].columns;
    if (first + count <= depth && (width % count == 0 || width == depth)) {
        start_copy(to, uf_column_at(segment_at(l, row, first / width), TYPE, first % width));
        return;
    }
    for (unsigned i = 0, k = first; i < count; i++, k++) {
        const float x = k < depth ? value_at(segment_at(l, row, k / width), TYPE, k % width) : -0.0F;
        if (TYPE == UF_F32)
            to[i] = x;
        else
            ((uint16_t *)to)[i] = (uint16_t)(uf_bits_of(x) >> 16);
    }
}

/* One thread's share of each slice, in quads of words. Rows and panels past the end repeat the last. */
template <uf_type TYPE, typename shape> struct loader {
    enum {
        X_QUADS = UF_CEIL_DIV(4 * shape::ROWS, shape::SIZE),
        W_QUADS = UF_CEIL_DIV(4 * shape::COLUMNS, shape::SIZE)
    };
    const float *x[X_QUADS], *w[W_QUADS];
    unsigned first_row, words, plain_words; /* those that lie in one segment, and need no care */

    static __device__ unsigned x_row(int i) {
        return (i * shape::SIZE + threadIdx.x) / 4;
    }
    /* A warp takes four words of two panels. */
    static __device__ unsigned w_word(int i) {
        return (i * shape::SIZE + threadIdx.x) / 8 % SLICE_WORDS;
    }
    static __device__ unsigned w_column(int i) {
        return (i * shape::SIZE + threadIdx.x) / (8 * SLICE_WORDS) * 32 + threadIdx.x % 8 * 4;
    }

    __device__ loader(const uf_launch *l, unsigned row, unsigned column)
        : first_row(row), words(UF_CEIL_DIV(l->params[0].columns, uf_per_word(TYPE))),
          plain_words(l->segments == 1 ? l->params[0].columns / uf_per_word(TYPE) : 0) {
        UF_UNROLL
        for (int i = 0; i < X_QUADS; i++)
            x[i] =
                (const float *)segment_at(l, UF_MIN(row + x_row(i), l->count - 1), 0) + threadIdx.x % 4 * 4;
        UF_UNROLL
        for (int i = 0; i < W_QUADS; i++) {
            const size_t panel = UF_MIN(column + w_column(i), l->end - 1) / UF_LANES;
            w[i] = l->params[0].data + (panel * words + w_word(i)) * UF_LANES + w_column(i) % UF_LANES;
        }
    }

    template <bool PLAIN>
    __device__ void fetch_quads(const uf_launch *l, slice<shape::ROWS, shape::COLUMNS> *s,
                                unsigned word) const {
        UF_UNROLL
        for (int i = 0; i < X_QUADS; i++) {
            if (4 * shape::ROWS < shape::SIZE && x_row(i) >= shape::ROWS)
                break;
            float *to = &s->x[x_row(i)][threadIdx.x % 4 * 4];
            if (PLAIN)
                start_copy(to, x[i] + word);
            else
                gather_inputs<TYPE>(to, l, UF_MIN(first_row + x_row(i), l->count - 1),
                                    word + threadIdx.x % 4 * 4);
        }
        UF_UNROLL
        for (int i = 0; i < W_QUADS; i++) {
            float *to = &s->w[s->weight_row(w_word(i))][w_column(i)];
            if (PLAIN || word + w_word(i) < words)
                start_copy(to, w[i] + word * UF_LANES);
            else
                *(run<4> *)to = run<4>{};
        }
    }

    __device__ void fetch(const uf_launch *l, slice<shape::ROWS, shape::COLUMNS> *s, unsigned word) const {
        if (word + SLICE_WORDS <= plain_words)
            fetch_quads<true>(l, s, word);
        else if (word < words)
            fetch_quads<false>(l, s, word);
        end_copy_group();
    }
};

/* Takes the tile's sums through the op that is fused into the product, if there is one, and stores them. */
template <typename shape>
UF_INLINE void store_tile(const uf_launch *l, const finished_tile<shape::ROWS, shape::COLUMNS> *tile,
                          unsigned first_row, unsigned first_column) {
    enum { QUADS = shape::COLUMNS / 4 };
    const unsigned own = threadIdx.x % QUADS * 4, column = first_column + own,
                   rows = UF_MIN((size_t)shape::ROWS, l->count - first_row);
    if (column >= l->end)
        return;
#pragma unroll 2
    for (unsigned r = threadIdx.x / QUADS; r < rows; r += shape::SIZE / QUADS) {
        const uf_device_row row = row_at(l, first_row + r);
        run<4> y = run_at<4>(&tile->sums[r][own]);
        if (l->fused && l->sums_type == UF_BF16)
            y = widen_quad(round_quad(y));
        if (l->fused == UF_DEVICE_ADD) {
            const run<4> addend = quad_at(row.in[1], l->input_types[1], column);
            UF_UNROLL
            for (int i = 0; i < 4; i++)
                y.at[i] += addend.at[i];
        } else if (l->fused == UF_DEVICE_ACTIVATE) {
            uf_vactivate(y.at, 4, l->activation);
        }
        if (l->narrows)
            *(run<2> *)uf_column_at(row.stored, UF_BF16, column) = round_quad(y);
        else
            *(run<4> *)(row.out + column - l->first) = y;
    }
}

template <uf_type TYPE, template <typename> class sums_of, typename shape, int SLICES, int RESIDENT>
static __global__ void __launch_bounds__(shape::SIZE, RESIDENT) multiply_tiles(ARGUMENT uf_launch l) {
    using sums = sums_of<shape>;
    auto *slices = (slice<shape::ROWS, shape::COLUMNS> *)shared_memory;
    const unsigned across = UF_CEIL_DIV((unsigned)(l.end - l.first), shape::COLUMNS);
    const unsigned row = blockIdx.x / across * shape::ROWS,
                   column = l.first + blockIdx.x % across * shape::COLUMNS;
    const loader<TYPE, shape> next(&l, row, column);
#pragma unroll 1
    for (unsigned i = 0; i + 1 < SLICES; i++)
        next.fetch(&l, &slices[i], i * SLICE_WORDS);
    sums t;
    UF_UNROLL
    for (int j = 0; j < sums::WIDE; j++) {
        const size_t c = column + sums::column(j);
        UF_UNROLL
        for (int i = 0; i < sums::HIGH; i++)
            t.sums[i][j] = l.params[1].data && c < l.end ? l.params[1].data[c] : 0;
    }
    for (unsigned word = 0, now = 0, spent = SLICES - 1; word < next.words; word += SLICE_WORDS) {
        await_copy_groups<SLICES - 2>();
        __syncthreads(); /* no thread is then still reading the spent slice */
        next.fetch(&l, &slices[spent], word + (SLICES - 1) * SLICE_WORDS);
        t.add(&slices[now]);
        spent = now, now = now + 1 < SLICES ? now + 1 : 0;
    }
    __syncthreads();
    auto *tile = (finished_tile<shape::ROWS, shape::COLUMNS> *)shared_memory;
    UF_UNROLL
    for (int i = 0; i < sums::HIGH; i++) {
        UF_UNROLL
        for (int j = 0; j < sums::WIDE; j += sums::RUN)
            *(run<sums::RUN> *)&tile->sums[sums::row(i)][sums::column(j)] = run_of<sums::RUN>(&t.sums[i][j]);
    }
    __syncthreads();
    store_tile<shape>(&l, tile, row, column);
}

/* One way to cut a product. */
typedef struct {
    void (*kernel)(uf_launch);
    size_t rows, columns, threads, shared_bytes;
    double speed; /* on a full GPU, against the type's other tilings */
} tiling;

template <uf_type TYPE, template <typename> class sums, typename shape, int SLICES, int RESIDENT>
static constexpr tiling tiling_of(double speed) {
    return {multiply_tiles<TYPE, sums, shape, SLICES, RESIDENT>,
            shape::ROWS,
            shape::COLUMNS,
            shape::SIZE,
            UF_MAX(SLICES * sizeof(slice<shape::ROWS, shape::COLUMNS>),
                   sizeof(finished_tile<shape::ROWS, shape::COLUMNS>)),
            speed};
}

static size_t count_tiles(const tiling *t, const uf_launch *l) {
    return UF_CEIL_DIV(l->count, t->rows) * UF_CEIL_DIV(l->end - l->first, t->columns);
}

/* Takes the tiling under which the busiest multiprocessor ends soonest. */
static void multiply(const uf_launch *l, size_t multiprocessors) {
    enum { TILINGS = 3 };
    static const tiling all[][TILINGS] = {
        {tiling_of<UF_F32, fused_sums, tile_shape<128, 128, 4, 2>, 3, 2>(1),
         tiling_of<UF_F32, fused_sums, tile_shape<64, 64, 2, 2>, 4, 4>(0.85),
         tiling_of<UF_F32, fused_sums, tile_shape<16, 32, 4, 1>, 8, 4>(0.3)},
        {tiling_of<UF_BF16, tensor_sums, tile_shape<128, 128, 2, 4>, 4, 2>(1),
         tiling_of<UF_BF16, tensor_sums, tile_shape<64, 64, 2, 2>, 4, 4>(0.7),
         tiling_of<UF_BF16, tensor_sums, tile_shape<16, 32, 2, 2>, 8, 4>(0.2)}};
    const tiling *best = all[l->params[0].type == UF_BF16];
    double soonest = INFINITY;
    for (const tiling &t : all[l->params[0].type == UF_BF16]) {
        const size_t turns = UF_CEIL_DIV(count_tiles(&t, l), multiprocessors);
        const double time = (double)(turns * t.rows * t.columns) / t.speed;
        if (time < soonest)
            best = &t, soonest = time;
    }
    launch(best->kernel, count_tiles(best, l), l, best->threads, best->shared_bytes);
}
