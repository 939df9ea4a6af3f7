/* Products of f16. Both sides are widened, so the steps and their bits are those of f32. */
#include "kernels/vec/tile.h"

static void f16_tile(tile *t, size_t rows, size_t panels) {
    FOR_TILE(false, TILE_ROWS, rows, panels, multiply_floats, t, UF_F16);
}

size_t UF_KERNEL(f16_operand_size)(size_t depth) {
    return copy_size(depth);
}

void UF_KERNEL(multiply_f16)(const uf_product *p) {
    const void *copies[UF_MAX_PRODUCT_ROWS];
    tile t = first_tile(p);
    copy_operands(UF_F16, &t, copies);
    UF_BASE_KERNEL(walk_tiles)(&t, TILE_ROWS, f16_tile);
}
