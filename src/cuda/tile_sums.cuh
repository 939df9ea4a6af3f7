/* The sums of a product's tile, which stay in the registers of DOWN by ACROSS warps. In f32 an output is the
 * CPU's one chain of fused multiply-adds, and in bf16 one chain of the tensor cores' steps. */
#include "cuda/lanes.cuh"

enum { SLICE_WORDS = 16 }; /* a word is one f32 or two bf16 */

/* The spare columns, and the order of the weights' rows, spread a warp's reads over the banks. */
template <int ROWS, int COLUMNS> struct alignas(16) slice {
    float x[ROWS][SLICE_WORDS], w[SLICE_WORDS][COLUMNS + 8];

    static __device__ unsigned weight_row(unsigned word) {
        return word % 4 * 4 + word / 4;
    }
};

template <int ROWS, int COLUMNS> struct alignas(16) finished_tile { float sums[ROWS][COLUMNS + 4]; };

template <int ROWS_, int COLUMNS_, int DOWN, int ACROSS> struct tile_shape {
    enum {
        ROWS = ROWS_,
        COLUMNS = COLUMNS_,
        SIZE = DOWN * ACROSS * WARP, /* in threads */
        WARP_ROWS = ROWS / DOWN,
        WARP_COLUMNS = COLUMNS / ACROSS
    };
    static __device__ unsigned first_row() {
        return threadIdx.x / WARP / ACROSS * WARP_ROWS;
    }
    static __device__ unsigned first_column() {
        return threadIdx.x / WARP % ACROSS * WARP_COLUMNS;
    }
};

/* A warp's lanes stand 4 by 8, in an order in which neighbours read the same address. */
template <typename shape> struct fused_sums {
    enum { HIGH = shape::WARP_ROWS / 4, WIDE = shape::WARP_COLUMNS / 8, RUN = UF_MIN(WIDE, 4) };
    float sums[HIGH][WIDE];

    static __device__ unsigned row(int i) {
        return shape::first_row() + 4 * i + threadIdx.x % 2 + threadIdx.x % WARP / 16 * 2;
    }
    static __device__ unsigned column(int j) {
        return shape::first_column() + j / RUN * 8 * RUN + threadIdx.x / 2 % 8 * RUN + j % RUN;
    }

    __device__ void add(const slice<shape::ROWS, shape::COLUMNS> *s) {
        UF_UNROLL
        for (int first = 0; first < SLICE_WORDS; first += 4) {
            run<4> x[HIGH];
            UF_UNROLL
            for (int i = 0; i < HIGH; i++)
                x[i] = run_at<4>(&s->x[row(i)][first]);
            UF_UNROLL
            for (int k = 0; k < 4; k++) {
                UF_UNROLL
                for (int j = 0; j < WIDE; j += RUN) {
                    const run<RUN> w = run_at<RUN>(&s->w[s->weight_row(first + k)][column(j)]);
                    UF_UNROLL
                    for (int n = 0; n < HIGH * RUN; n++)
                        sums[n / RUN][j + n % RUN] =
                            fmaf(x[n / RUN].at[k], w.at[n % RUN], sums[n / RUN][j + n % RUN]);
                }
            }
        }
    }
};

#ifdef __CUDACC__
/* Adds a [16, 16] times b [16, 8]. The PTX manual says which lane holds what: "Matrix Fragments for
 * mma.m16n8k16 with floating point type". */
UF_INLINE void mma_bf16(float *const *sums, const uint32_t *a, const uint32_t *b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(*sums[0]), "+f"(*sums[1]), "+f"(*sums[2]), "+f"(*sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif

/* The weights are a step's first operand, and their columns and words are dealt to the lanes so that each
 * lane's share lies together in the slice. Every shape of tile takes the same steps, so a result does not
 * depend on the batch. */
template <typename shape> struct tensor_sums {
    enum { HIGH = shape::WARP_ROWS / 4, WIDE = shape::WARP_COLUMNS / 8, RUN = 2 };
    float sums[HIGH][WIDE];

    static __device__ unsigned row(int i) {
        return shape::first_row() + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
    }
    static __device__ unsigned column(int j) {
        return shape::first_column() + j / 2 * 16 + threadIdx.x % WARP / 4 * 2 + j % 2;
    }

    __device__ void add(const slice<shape::ROWS, shape::COLUMNS> *s) {
        const unsigned first = threadIdx.x % 4 * 4;
        run<4> x[HIGH / 2];
        UF_UNROLL
        for (int i = 0; i < HIGH / 2; i++)
            x[i] = run_at<4>(&s->x[shape::first_row() + 8 * i + threadIdx.x % WARP / 4][first]);
        UF_UNROLL
        for (int k = 0; k < 4; k += 2) {
            UF_UNROLL
            for (int j = 0; j < WIDE; j += 2) {
                const run<2> low = run_at<2>(&s->w[4 * k + first / 4][column(j)]),
                             high = run_at<2>(&s->w[4 * k + 4 + first / 4][column(j)]);
                const uint32_t a[] = {uf_bits_of(low.at[0]), uf_bits_of(low.at[1]), uf_bits_of(high.at[0]),
                                      uf_bits_of(high.at[1])};
                UF_UNROLL
                for (int i = 0; i < HIGH; i += 2) {
                    const uint32_t b[] = {uf_bits_of(x[i / 2].at[k]), uf_bits_of(x[i / 2].at[k + 1])};
                    float *const step[] = {&sums[i][j], &sums[i + 1][j], &sums[i][j + 1],
                                           &sums[i + 1][j + 1]};
                    mma_bf16(step, a, b);
                }
            }
        }
    }
};
