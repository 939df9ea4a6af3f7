/* Matrix products: one register tile, and the loops that walk it over rows and panels. */
#include "kernels/vec/table.h"

enum { TILE_ROWS = 6, TILE_PANELS = 4 };

typedef struct {
    const uf_product *product;
    size_t row, column;
    const char *ahead; /* weights that a later tile needs, fetched while this one computes */
    size_t ahead_step;
    float (*totals)[UF_LANES]; /* of each row's integers, in this block */
} tile;

#ifdef UF_PAIRS_SATURATE
/* The few inputs that could saturate a step get steps of their own, so sums stay exact. Each is a word and
 * its place, listed in the room that bytes leave after the row. A word of 0 ends the list. */
UF_INLINE void list_extra_steps(float *x, size_t depth) {
    const size_t words = uf_padded(depth) / 4;
    float *list = x + words;
    for (size_t k = 0; k < words; k += 4) {
        float excess[4];
        for (unsigned left = uf_shed_excess(x + k, excess); left; left &= left - 1) {
            *list++ = excess[uf_first_lane(left)];
            *list++ = uf_float_of((uint32_t)k + uf_first_lane(left));
        }
    }
    *list = 0;
}

UF_INLINE uf_vec take_extra_steps(const float *x, size_t depth, const float *panel, uf_vec sum) {
    for (const float *list = x + uf_padded(depth) / 4; uf_bits_of(list[0]); list += 2)
        sum = uf_vint8_dot(uf_vset(list[0]), uf_vload(panel + (size_t)uf_bits_of(list[1]) * UF_LANES), sum);
    return sum;
}
#else
#define list_extra_steps(x, depth) (void)0
#define take_extra_steps(x, depth, panel, sum) (sum)
#endif

/* A narrow row as the steps read it. After it comes what undoes the 128 that is added to int8 weights. */
UF_INLINE void prepare_operand(const uf_product *p, size_t row, uf_type type) {
    const float *x = p->x[row] + p->x_first;
    float *const start = p->operand + row * uf_operand_size(p->depth), *to = start;
    uf_vec total = uf_vset(0);
    for (size_t k = 0; k < p->depth; k += UF_LANES, to += UF_LANES / uf_per_word(type) * uf_parts(type)) {
        const uf_vec v = uf_vload_first(x + k, p->depth - k);
        if (type == UF_BF16) {
            uf_vstore_bf16_operand(to, v);
        } else {
            uf_vstore_int8_operand(to, uf_vto_ints(v));
            total = uf_vadd_ints(total, uf_vto_ints(v));
        }
    }
    if (type == UF_INT8)
        list_extra_steps(start, p->depth);
    start[uf_padded(p->depth)] = uf_float_of(0 - 128 * uf_isum(uf_ifold(total)));
}

UF_INLINE uf_vec first_sum(const uf_product *p, uf_type type, const float *x, size_t row, size_t column) {
    if (type == UF_INT8)
        return take_extra_steps(x, p->depth, p->panels + column * p->panel_depth,
                                uf_vset(x[uf_padded(p->depth)]));
    if (p->resume)
        return uf_vload(p->y[row] + p->y_first + column);
    return p->bias ? uf_vload(p->bias + column) : uf_vset(0);
}

UF_INLINE void store_sum(const tile *t, uf_type type, size_t row, size_t column, size_t left, uf_vec sum) {
    const uf_product *p = t->product;
    if (type == UF_INT8) {
        if (p->totals_at)
            uf_vstore(t->totals[row], uf_vadd_ints(uf_vload(t->totals[row]), uf_vfirst(sum, left, 0)));
        sum = uf_vfma(uf_vfrom_ints(sum), uf_vmul(uf_vset(*p->x_scales[row]), uf_vload(p->w_scales + column)),
                      p->bias ? uf_vload(p->bias + column) : uf_vset(0));
    }
    uf_vstore_first(p->y[row] + p->y_first + column, left, sum);
}

/* `type`, `rows` and `panels` are constants wherever this is inlined, so the sums stay in registers. */
UF_INLINE void multiply_tile(const tile *t, uf_type type, int rows, int panels) {
    const uf_product *p = t->product;
    const size_t words = UF_CEIL_DIV(p->depth, uf_per_word(type)), panel_size = p->panel_depth * UF_LANES,
                 ahead_step = t->ahead_step;
    const float *w = p->panels + t->column * p->panel_depth, *x[TILE_ROWS];
    const char *ahead = t->ahead;
    uf_vec sums[TILE_ROWS][TILE_PANELS];
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        x[r] = type == UF_F32 ? p->x[t->row + r] + p->x_first
                              : p->operand + (t->row + r) * uf_operand_size(p->depth);
        UF_UNROLL
        for (int v = 0; v < panels; v++)
            sums[r][v] = first_sum(p, type, x[r], t->row + r, t->column + v * UF_LANES);
    }
#pragma GCC unroll 2
    for (size_t k = 0; k < words; k++, w += UF_LANES, ahead += ahead_step) {
        UF_UNROLL
        for (int part = 0; part < uf_parts(type); part++) {
            uf_vec weights[TILE_PANELS];
            UF_UNROLL
            for (int v = 0; v < panels; v++) {
                weights[v] = uf_vpart(type, uf_vload(w + v * panel_size), part);
                if (!part)
                    __builtin_prefetch(ahead + v * panel_size * sizeof *w, 0, 2);
            }
            UF_UNROLL
            for (int r = 0; r < rows; r++) {
                uf_vec input = uf_vset(x[r][k * uf_parts(type) + part]);
                UF_UNROLL
                for (int v = 0; v < panels; v++)
                    sums[r][v] = uf_vstep(type, input, weights[v], sums[r][v]);
            }
        }
    }
    const size_t left = p->width - t->column;
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        UF_UNROLL
        for (int v = 0; v < panels; v++)
            store_sum(t, type, t->row + r, t->column + v * UF_LANES,
                      v + 1 < panels ? UF_LANES : left - v * UF_LANES, sums[r][v]);
    }
}

UF_INLINE void multiply_rows(const tile *t, uf_type type, int rows, size_t panels) {
    if (panels == 4 && rows * 4 <= UF_ACCUMULATORS)
        multiply_tile(t, type, rows, 4);
    else if (panels == 2 && rows * 2 <= UF_ACCUMULATORS)
        multiply_tile(t, type, rows, 2);
    else
        multiply_tile(t, type, rows, 1);
}

/* With 16 registers, a narrow step's working values leave room for a row less. */
UF_INLINE size_t tallest(uf_type type) {
    return (int)UF_ACCUMULATORS == TILE_ROWS && type != UF_F32 ? TILE_ROWS - 1 : TILE_ROWS;
}

UF_INLINE void multiply(const tile *t, uf_type type, size_t rows, size_t panels) {
    switch (rows) {
    case 1: multiply_rows(t, type, 1, panels); break;
    case 2: multiply_rows(t, type, 2, panels); break;
    case 3: multiply_rows(t, type, 3, panels); break;
    case 4: multiply_rows(t, type, 4, panels); break;
    case 5: multiply_rows(t, type, 5, panels); break;
    default: multiply_rows(t, type, (int)tallest(type), panels); break;
    }
}

static void multiply_f32(const tile *t, size_t rows, size_t panels) {
    multiply(t, UF_F32, rows, panels);
}

static void multiply_bf16(const tile *t, size_t rows, size_t panels) {
    multiply(t, UF_BF16, rows, panels);
}

static void multiply_int8(const tile *t, size_t rows, size_t panels) {
    multiply(t, UF_INT8, rows, panels);
}

static void store_totals(const tile *t) {
    const uf_product *p = t->product;
    for (size_t r = 0; r < p->rows; r++) {
        p->y[r][p->totals_at + t->column / p->block] = uf_float_of(uf_isum(uf_ifold(uf_vload(t->totals[r]))));
        uf_vstore(t->totals[r], uf_vset(0));
    }
}

void UF_KERNEL(product)(const uf_product *p) {
    static void (*const multipliers[UF_TYPES])(const tile *, size_t, size_t) = {multiply_f32, multiply_bf16,
                                                                                multiply_int8};
    /* Tiles of even height: 25 rows are five tiles of five, and none is left with one row. */
    const size_t tiles = UF_CEIL_DIV(p->rows, tallest(p->type)), height = p->rows / tiles,
                 taller = p->rows % tiles;
    const size_t line = UF_LANES * sizeof(float), words = UF_CEIL_DIV(p->depth, uf_per_word(p->type));
    float totals[UF_MAX_PRODUCT_ROWS][UF_LANES];
    if (p->totals_at)
        memset(totals, 0, p->rows * line);
    for (size_t r = 0; p->type == UF_BF16 && r < p->rows; r++)
        prepare_operand(p, r, UF_BF16);
    for (size_t r = 0; p->type == UF_INT8 && r < p->rows; r++)
        prepare_operand(p, r, UF_INT8);
    size_t panels = TILE_PANELS;
    tile t = {.product = p, .ahead_step = UF_CEIL_DIV(line, tiles), .totals = totals};
    for (; t.column < p->width; t.column += panels * UF_LANES) {
        while (panels * (height + (taller > 0)) > UF_ACCUMULATORS ||
               t.column + (panels - 1) * UF_LANES >= p->width)
            panels /= 2;
        const size_t end = t.column + panels * UF_LANES;
        t.ahead = (const char *)(p->panels + end * p->panel_depth);
        t.row = 0;
        for (size_t i = 0; i < tiles; i++) {
            multipliers[p->type](&t, height + (i < taller), panels);
            t.row += height + (i < taller);
            t.ahead += t.ahead_step * words;
        }
        if (p->totals_at && (end % p->block == 0 || end >= p->width))
            store_totals(&t);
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
