/* Products of f32, and depthwise convolutions. */
#include "kernels/vec/tile.h"

UF_INLINE void take_depthwise_steps(const tile *t, int rows, int panels, tile_sums sums) {
    const size_t steps = t->segments, first = t->x_first + t->column;
    const float *w = t->product->panels + t->column * steps;
    const float *const *x = (const float *const *)t->x + t->row * steps;
    for (size_t k = 0; k < steps; k++) {
        uf_vec weights[TILE_PANELS];
        UF_UNROLL
        for (int v = 0; v < panels; v++)
            weights[v] = uf_vload(w + (v * steps + k) * UF_LANES);
        EACH_SUM sums[r][v] =
            uf_vfma(uf_vload(x[r * steps + k] + first + v * UF_LANES), weights[v], sums[r][v]);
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
