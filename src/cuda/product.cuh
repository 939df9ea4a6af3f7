/* Matrix products. A block takes a tile of the result through the whole depth, so in f32 an output is the
 * CPU's one chain of fused multiply-adds, and in bf16 one chain of the tensor cores' steps. */
#include "cuda/lanes.cuh"

/* Slices of x and of the weights, in words: one f32 or two bf16. The spare columns spread them over the
 * banks.
 */
template <int ROWS, int COLUMNS, int DEPTH> struct alignas(16) slices {
    float x[DEPTH][ROWS + 8], w[DEPTH][COLUMNS + 8];
};

/* One thread's share of the next slices, on its way from global memory while these are multiplied. */
template <uf_type TYPE, int ROWS, int COLUMNS, int DEPTH> struct loader {
    enum {
        PER_WORD = 1 << TYPE,
        X_QUADS = ROWS * DEPTH * PER_WORD / 4 / THREADS,
        W_QUADS = COLUMNS * DEPTH / 4 / THREADS
    };
    float4 x[X_QUADS], w[W_QUADS];
    const void *const *segments; /* of this thread's row */
    unsigned column;

    __device__ loader(const uf_launch *l, unsigned first_row, unsigned first_column)
        : x(), w(), segments(l->windows + UF_MIN(first_row + threadIdx.x % ROWS, l->count - 1) * l->segments),
          column(first_column) {}

    static __device__ unsigned x_step(int quad) {
        return (threadIdx.x / ROWS * X_QUADS + quad) * 4;
    }

    /* Inputs [k, k + 4), in one access unless they may lie in two segments. */
    __device__ float4 read_quad(const uf_launch *l, unsigned k) const {
        const unsigned width = l->input_width, depth = l->params[0].columns;
        if (width % 4 && width != depth) {
            float v[4];
            UF_UNROLL
            for (unsigned i = 0; i < 4; i++)
                v[i] = k + i < depth ? value_at(segments[(k + i) / width], TYPE, (k + i) % width) : 0;
            return make_float4(v[0], v[1], v[2], v[3]);
        }
        const void *from = uf_column_at(segments[k / width], TYPE, k % width);
        if (TYPE == UF_F32)
            return *(const float4 *)from;
        const uint64_t bits = *(const uint64_t *)from;
        return make_float4(
            uf_stored_value(TYPE, (uint16_t)bits), uf_stored_value(TYPE, (uint16_t)(bits >> 16)),
            uf_stored_value(TYPE, (uint16_t)(bits >> 32)), uf_stored_value(TYPE, (uint16_t)(bits >> 48)));
    }

    /* Past the depth, x is -0 and the weights are +0: adding their product changes no sum, not even -0. */
    __device__ void fetch(const uf_launch *l, unsigned word) {
        const unsigned depth = l->params[0].columns, words = UF_CEIL_DIV(depth, PER_WORD), end = l->end;
        UF_UNROLL
        for (int i = 0; i < X_QUADS; i++) {
            const unsigned k = word * PER_WORD + x_step(i);
            const float4 v = k < depth ? read_quad(l, k) : make_float4(0, 0, 0, 0);
            x[i] = make_float4(k < depth ? v.x : -0.0F, k + 1 < depth ? v.y : -0.0F,
                               k + 2 < depth ? v.z : -0.0F, k + 3 < depth ? v.w : -0.0F);
        }
        UF_UNROLL
        for (int i = 0; i < W_QUADS; i++) {
            const unsigned quad = i * THREADS + threadIdx.x;
            const unsigned panel = column + quad / (4 * DEPTH) * UF_LANES, k = word + quad / 4 % DEPTH;
            w[i] = panel < end && k < words ? *(const float4 *)(l->params[0].data + (size_t)panel * words +
                                                                (k * UF_LANES + quad % 4 * 4))
                                            : make_float4(0, 0, 0, 0);
        }
    }

    static __device__ float pair(float low, float high) {
        return uf_float_of(uf_bits_of(low) >> 16 | (uf_bits_of(high) & 0xFFFF0000));
    }

    __device__ void put(slices<ROWS, COLUMNS, DEPTH> *s) const {
        UF_UNROLL
        for (int i = 0; i < X_QUADS; i++) {
            const unsigned k = x_step(i) / PER_WORD, row = threadIdx.x % ROWS;
            s->x[k][row] = TYPE == UF_F32 ? x[i].x : pair(x[i].x, x[i].y);
            s->x[k + 1][row] = TYPE == UF_F32 ? x[i].y : pair(x[i].z, x[i].w);
            if (TYPE == UF_F32)
                s->x[k + 2][row] = x[i].z, s->x[k + 3][row] = x[i].w;
        }
        UF_UNROLL
        for (int i = 0; i < W_QUADS; i++) {
            const unsigned quad = i * THREADS + threadIdx.x;
            *(float4 *)&s->w[quad / 4 % DEPTH][quad / (4 * DEPTH) * UF_LANES + quad % 4 * 4] = w[i];
        }
    }
};

/* Threads stand 16 by 16. Each has its rows and columns in runs of up to 4, which it reads at once. */
template <int ROWS, int COLUMNS> struct fused_sums {
    enum { HIGH = ROWS / 16, WIDE = COLUMNS / 16 };
    float sums[HIGH][WIDE];

    static __device__ unsigned place(int count, unsigned thread, int i) {
        const int run = UF_MIN(count, 4);
        return i / run * 16 * run + thread * run + i % run;
    }
    static __device__ unsigned row(int i) {
        return place(HIGH, threadIdx.x / 16, i);
    }
    static __device__ unsigned column(int j) {
        return place(WIDE, threadIdx.x % 16, j);
    }

    template <int DEPTH>
    __device__ void add(const slices<ROWS, COLUMNS, DEPTH> *s, unsigned /* words left */) {
        UF_UNROLL
        for (int k = 0; k < DEPTH; k++) {
            UF_UNROLL
            for (int i = 0; i < HIGH; i++) {
                UF_UNROLL
                for (int j = 0; j < WIDE; j++)
                    sums[i][j] = fmaf(s->x[k][row(i)], s->w[k][column(j)], sums[i][j]);
            }
        }
    }
};

#ifdef __CUDACC__
/* 16 rows by 8 columns, over 16 inputs. The PTX manual says which lane holds what: "Matrix Fragments for
 * mma.m16n8k16 with floating point type". */
UF_INLINE void mma_bf16(float *upper, float *lower, const uint32_t *x, const uint32_t *w) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
                 : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(w[0]), "r"(w[1]));
}
#endif

/* Each of the 8 warps has a part of the tile. In each 16 by 8 of that, a lane has two rows and two columns.
 */
template <int ROWS, int COLUMNS> struct tensor_sums {
    enum { DOWN = ROWS > 16 ? 2 : 1, ACROSS = 8 / DOWN, HIGH = ROWS / DOWN / 8, WIDE = COLUMNS / ACROSS / 4 };
    float sums[HIGH][WIDE];

    static __device__ unsigned row(int i) {
        return threadIdx.x / 32 / ACROSS * (ROWS / DOWN) + i * 8 + threadIdx.x % 32 / 4;
    }
    static __device__ unsigned first_column(int j) {
        return threadIdx.x / 32 % ACROSS * (COLUMNS / ACROSS) + j / 2 * 8;
    }
    static __device__ unsigned column(int j) {
        return first_column(j) + threadIdx.x % 4 * 2 + j % 2;
    }

    /* Every shape of tile takes the same steps, so a result does not depend on the batch. */
    template <int DEPTH> __device__ void add(const slices<ROWS, COLUMNS, DEPTH> *s, unsigned words_left) {
        UF_UNROLL
        for (unsigned step = 0; step < DEPTH; step += 8) {
            const unsigned k = step + threadIdx.x % 4;
            if (step >= words_left)
                break;
            UF_UNROLL
            for (int i = 0; i < HIGH; i += 2) {
                const uint32_t x[] = {uf_bits_of(s->x[k][row(i)]), uf_bits_of(s->x[k][row(i + 1)]),
                                      uf_bits_of(s->x[k + 4][row(i)]), uf_bits_of(s->x[k + 4][row(i + 1)])};
                UF_UNROLL
                for (int j = 0; j < WIDE; j += 2) {
                    const unsigned n = first_column(j) + threadIdx.x % 32 / 4;
                    const uint32_t w[] = {uf_bits_of(s->w[k][n]), uf_bits_of(s->w[k + 4][n])};
                    mma_bf16(&sums[i][j], &sums[i + 1][j], x, w);
                }
            }
        }
    }
};

template <uf_type TYPE, typename tile, int ROWS, int COLUMNS, int DEPTH>
static __global__ void __launch_bounds__(THREADS, TYPE == UF_F32 ? 2 : 1)
    multiply_tiles(ARGUMENT uf_launch l) {
    __shared__ slices<ROWS, COLUMNS, DEPTH> both[2];
    const unsigned across = UF_CEIL_DIV(l.end - l.first, COLUMNS),
                   words = UF_CEIL_DIV(l.params[0].columns, uf_per_word(TYPE));
    const unsigned row = blockIdx.x / across * ROWS, column = l.first + blockIdx.x % across * COLUMNS;
    tile t;
    UF_UNROLL
    for (int j = 0; j < tile::WIDE; j++) {
        const size_t c = column + tile::column(j);
        UF_UNROLL
        for (int i = 0; i < tile::HIGH; i++)
            t.sums[i][j] = l.params[1].data && c < l.end ? l.params[1].data[c] : 0;
    }
    loader<TYPE, ROWS, COLUMNS, DEPTH> next(&l, row, column);
    next.fetch(&l, 0);
    for (unsigned word = 0; word < words; word += DEPTH) {
        next.put(&both[word / DEPTH % 2]);
        __syncthreads(); /* no thread is then still reading the other slices */
        next.fetch(&l, word + DEPTH);
        if (TYPE != UF_F32 || ROWS > 16 ||
            row + tile::row(0) < l.count) /* a warp's lanes must take tensor steps together */
            t.add(&both[word / DEPTH % 2], words - word);
    }
    UF_UNROLL
    for (int i = 0; i < tile::HIGH; i++) {
        float *y = row + tile::row(i) < l.count ? l.rows[row + tile::row(i)].out : NULL;
        UF_UNROLL
        for (int j = 0; j < tile::WIDE; j++)
            if (y && column + tile::column(j) < l.end)
                y[column - l.first + tile::column(j)] = t.sums[i][j];
    }
}

/* Launches these tiles if they are enough to fill a large GPU, or the last resort. */
template <uf_type TYPE, template <int, int> class sums, int ROWS, int COLUMNS, int DEPTH>
static bool multiply_in(const uf_launch *l) {
    enum { PLENTY = 96 };
    const size_t tiles = UF_CEIL_DIV(l->count, ROWS) * UF_CEIL_DIV(l->end - l->first, COLUMNS);
    if (ROWS > 16 && (tiles < PLENTY || l->count <= ROWS / 2))
        return false;
    launch(multiply_tiles<TYPE, sums<ROWS, COLUMNS>, ROWS, COLUMNS, DEPTH>, tiles, l);
    return true;
}

static bool multiply(const uf_launch *l) {
    if (l->params[0].type == UF_F32)
        return multiply_in<UF_F32, fused_sums, 128, 128, 16>(l) ||
               multiply_in<UF_F32, fused_sums, 64, 64, 16>(l) ||
               multiply_in<UF_F32, fused_sums, 16, 16, 64>(l);
    return multiply_in<UF_BF16, tensor_sums, 128, 128, 16>(l) ||
           multiply_in<UF_BF16, tensor_sums, 64, 64, 16>(l) ||
           multiply_in<UF_BF16, tensor_sums, 16, 64, 32>(l);
}
