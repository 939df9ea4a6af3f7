/* Products of f32, and depthwise convolutions. */
#include "kernels/vec/tile.h"

/* On x86 the compilers do better by themselves, since a step can read its input from memory. */
UF_INLINE uf_vec depthwise_step(uf_vec x, uf_vec w, uf_vec sum) {
#ifdef UF_ISA_neon
    return uf_vstep_in_place(UF_F32, x, w, sum);
#else
    return uf_vfma(x, w, sum);
#endif
}

UF_INLINE void take_depthwise_steps(const tile *t, int rows, int panels, tile_sums sums) {
    const size_t steps = t->segments, first = t->x_first + t->column;
    const float *w = t->product->panels + t->column * steps;
    const float *const *x = (const float *const *)t->x + t->row * steps;
    for (size_t k = 0; k < steps; k++) {
        EACH_PANEL {
            const uf_vec weights = uf_vload(w + (v * steps + k) * UF_LANES);
            EACH_ROW sums[r][v] =
                depthwise_step(uf_vload(x[r * steps + k] + first + v * UF_LANES), weights, sums[r][v]);
        }
    }
}

UF_INLINE void multiply_depthwise(const tile *t, int rows, int panels) {
    tile_sums sums;
    start_floats(t, rows, panels, sums);
    take_depthwise_steps(t, rows, panels, sums);
    finish_tile(t, rows, panels, sums);
}

static void f32_tile(tile *t, size_t rows, size_t panels) {
    FOR_TILE(true, TILE_ROWS, rows, panels, multiply_floats, t, UF_F32);
}

static void depthwise_tile(tile *t, size_t rows, size_t panels) {
    FOR_TILE(true, TILE_ROWS, rows, panels, multiply_depthwise, t);
}

void UF_KERNEL(multiply_f32)(const uf_product *p) {
    tile t = first_tile(p);
    UF_BASE_KERNEL(walk_tiles)(&t, TILE_ROWS, p->depthwise ? depthwise_tile : f32_tile);
}
