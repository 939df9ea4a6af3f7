/* Products of bf16. */
#include "kernels/vec/tile.h"

static void bf16_tile(tile *t, size_t rows, size_t panels) {
    FOR_TILE(false, BF16_TILE_ROWS, rows, panels, multiply_floats, t, UF_BF16);
}

/* Native instructions read rows in place, unless a row ends within a word. */
size_t UF_KERNEL(bf16_operand_size)(size_t depth) {
    return UF_BF16_PARTS == 1 && depth % 2 == 0 ? 0 : copy_size(depth);
}

void UF_KERNEL(multiply_bf16)(const uf_product *p) {
    const void *copies[UF_MAX_PRODUCT_ROWS];
    tile t = first_tile(p);
    if (UF_KERNEL(bf16_operand_size)(p->depth))
        copy_operands(UF_BF16, &t, copies);
    UF_BASE_KERNEL(walk_tiles)(&t, BF16_TILE_ROWS, bf16_tile);
}
