/* Matrix products: one register tile, and the loops that walk it over rows and panels. */
#include "kernels/vec/table.h"

enum { TILE_ROWS = 6, TILE_PANELS = 4 };

typedef struct {
    const uf_product *product;
    size_t row, column;
    const char *ahead; /* weights that a later tile needs, fetched while this one computes */
    size_t ahead_step;
} tile;

UF_INLINE uf_vec first_sum(const uf_product *p, size_t row, size_t column) {
    if (p->resume)
        return uf_vload(p->y[row] + p->y_first + column);
    return p->bias ? uf_vload(p->bias + column) : uf_vset(0);
}

/* `rows` and `panels` are constants wherever this is inlined, so the sums stay in registers. */
UF_INLINE void multiply_tile(const tile *t, int rows, int panels) {
    const uf_product *p = t->product;
    const size_t depth = p->depth, panel_size = p->panel_depth * UF_LANES, ahead_step = t->ahead_step;
    const float *w = p->panels + t->column * p->panel_depth, *x[TILE_ROWS];
    const char *ahead = t->ahead;
    uf_vec sums[TILE_ROWS][TILE_PANELS];
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        x[r] = p->x[t->row + r] + p->x_first;
        UF_UNROLL
        for (int v = 0; v < panels; v++)
            sums[r][v] = first_sum(p, t->row + r, t->column + v * UF_LANES);
    }
#pragma GCC unroll 2
    for (size_t k = 0; k < depth; k++, w += UF_LANES, ahead += ahead_step) {
        uf_vec weights[TILE_PANELS];
        UF_UNROLL
        for (int v = 0; v < panels; v++) {
            weights[v] = uf_vload(w + v * panel_size);
            __builtin_prefetch(ahead + v * panel_size * sizeof *w, 0, 2);
        }
        UF_UNROLL
        for (int r = 0; r < rows; r++) {
            uf_vec input = uf_vset(x[r][k]);
            UF_UNROLL
            for (int v = 0; v < panels; v++)
                sums[r][v] = uf_vfma(input, weights[v], sums[r][v]);
        }
    }
    const size_t left = p->width - t->column;
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        float *y = p->y[t->row + r] + p->y_first + t->column;
        UF_UNROLL
        for (int v = 0; v < panels; v++)
            uf_vstore_first(y + v * UF_LANES, v + 1 < panels ? UF_LANES : left - v * UF_LANES, sums[r][v]);
    }
}

UF_INLINE void multiply_rows(const tile *t, int rows, size_t panels) {
    if (panels == 4 && rows * 4 <= UF_ACCUMULATORS)
        multiply_tile(t, rows, 4);
    else if (panels == 2 && rows * 2 <= UF_ACCUMULATORS)
        multiply_tile(t, rows, 2);
    else
        multiply_tile(t, rows, 1);
}

static void multiply(const tile *t, size_t rows, size_t panels) {
    switch (rows) {
    case 1: multiply_rows(t, 1, panels); break;
    case 2: multiply_rows(t, 2, panels); break;
    case 3: multiply_rows(t, 3, panels); break;
    case 4: multiply_rows(t, 4, panels); break;
    case 5: multiply_rows(t, 5, panels); break;
    default: multiply_rows(t, 6, panels); break;
    }
}

void UF_KERNEL(product)(const uf_product *p) {
    /* Tiles of even height: 25 rows are five tiles of five, and none is left with one row. */
    const size_t tiles = UF_CEIL_DIV(p->rows, TILE_ROWS), height = p->rows / tiles, taller = p->rows % tiles;
    const size_t line = UF_LANES * sizeof(float), panel_bytes = p->panel_depth * line;
    size_t panels = TILE_PANELS;
    tile t = {.product = p, .ahead_step = UF_CEIL_DIV(line, tiles)};
    for (; t.column < p->width; t.column += panels * UF_LANES) {
        while (panels * (height + (taller > 0)) > UF_ACCUMULATORS ||
               t.column + (panels - 1) * UF_LANES >= p->width)
            panels /= 2;
        t.ahead = (const char *)(p->panels + t.column * p->panel_depth) + panels * panel_bytes;
        t.row = 0;
        for (size_t i = 0; i < tiles; i++) {
            multiply(&t, height + (i < taller), panels);
            t.row += height + (i < taller);
            t.ahead += t.ahead_step * p->depth;
        }
    }
}

void UF_KERNEL(pack_rows)(float *panels, const float *const *rows, size_t count, size_t first, size_t depth) {
    for (size_t j = 0; j < count; j += UF_LANES) {
        const float *from[UF_LANES];
        for (size_t i = 0; i < UF_LANES; i++)
            from[i] = rows[UF_MIN(j + i, count - 1)];
        size_t k = 0;
        for (; k + 4 <= depth; k += 4) {
            uf_vec columns[4];
            uf_vgather4(from, first + k, columns);
            UF_UNROLL
            for (int c = 0; c < 4; c++, panels += UF_LANES)
                uf_vstore(panels, columns[c]);
        }
        for (; k < depth; k++)
            for (size_t i = 0; i < UF_LANES; i++)
                *panels++ = from[i][first + k];
    }
}

void UF_KERNEL(pack_columns)(float *panels, const float *const *rows, size_t count, size_t first,
                             size_t width) {
    for (size_t k = 0; k < count; k++)
        for (size_t j = 0; j < width; j += UF_LANES)
            uf_vstore(panels + j * count + k * UF_LANES, uf_vload(rows[k] + first + j));
}
