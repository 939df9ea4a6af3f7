/* Carries a product's tile over its rows and panels. */
#include "kernels/vec/activations.h"
#include "kernels/vec/tile.h"

UF_INLINE void activate_rows(float *const *y, size_t rows, size_t first, size_t count,
                             uf_activation activation) {
    for (size_t r = 0; r < rows; r++)
        activate_all(y[r] + first, y[r] + first, count, activation);
}

/* The other activations follow the tile's stores, while those are in the first-level cache. */
static void activate_tile(const tile *t, size_t rows, size_t panels) {
    const uf_product *p = t->product;
    FOR_ACTIVATION(p->epilogue.activation, activate_rows, p->y + t->row, rows, p->y_first + t->column,
                   panels * UF_LANES)
}

/* Every row passes by one stretch of weights while that is in the cache. */
void UF_KERNEL(walk_tiles)(tile *t, size_t tallest, void (*multiply)(tile *, size_t, size_t)) {
    const uf_product *p = t->product;
    if (!p->rows)
        return;
    /* Tiles of even height: 25 rows are five tiles of five, and none is left with one row. */
    const size_t tiles = UF_CEIL_DIV(p->rows, tallest), height = p->rows / tiles, taller = p->rows % tiles;
    const bool activates = p->epilogue.activation != UF_IDENTITY && !clamps(p->epilogue.activation);
    size_t panels = TILE_PANELS;
    t->ahead_step = UF_CEIL_DIV(UF_LANES * sizeof(float), tiles);
    for (; t->column < p->width; t->column += panels * UF_LANES) {
        while (!TILE_FITS(height + (taller > 0), panels) || t->column + (panels - 1) * UF_LANES >= p->width)
            panels = p->type == UF_F32 ? panels - 1 : panels / 2;
        const size_t end = t->column + panels * UF_LANES;
        t->panels = p->panels + t->column * p->panel_depth;
        t->ahead = (const char *)(p->panels + end * p->panel_depth);
        t->row = 0;
        for (size_t i = 0; i < tiles; i++) {
            multiply(t, height + (i < taller), panels);
            if (activates)
                activate_tile(t, height + (i < taller), panels);
            t->row += height + (i < taller);
            t->ahead += t->ahead_step * t->words * t->segments;
        }
    }
}
