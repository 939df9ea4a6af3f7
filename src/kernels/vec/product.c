/* Matrix products: one register tile, and the loops that walk it over rows and panels. */
#include "kernels/vec/activations.h"
#include "kernels/vec/table.h"

enum {
    TILE_ROWS = 6,
    TILE_PANELS = 4,
    /* With 16 registers, a narrow step's working values leave room for a row less. */
    NARROW_TILE_ROWS = (int)UF_ACCUMULATORS == TILE_ROWS ? TILE_ROWS - 1 : TILE_ROWS
};

typedef struct {
    const uf_product *product;
    const void *const *x;   /* [rows][segments]: the product's own rows, or the kernel's copies */
    size_t x_first;         /* in words */
    size_t segments, words; /* words of weights in a segment */
    size_t row, column;
    const char *ahead; /* weights that a later tile needs, fetched while this one computes */
    size_t ahead_step;
    const float *offsets;      /* in int8, for each row: what undoes the offset of the weights */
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

static size_t no_operand(size_t depth) {
    (void)depth;
    return 0;
}

typedef uf_vec tile_sums[TILE_ROWS][TILE_PANELS];

/* `type`, `rows` and `panels` are constants wherever these are inlined, so the sums stay in registers. */
#define EACH_SUM UF_UNROLL for (int r = 0; r < rows; r++) UF_UNROLL for (int v = 0; v < panels; v++)

UF_INLINE void start_sums(const tile *t, uf_type type, int rows, int panels, tile_sums sums) {
    const uf_product *p = t->product;
    if (type == UF_INT8) {
        EACH_SUM sums[r][v] = take_extra_steps(t->x[t->row + r], p->depth,
                                               p->panels + (t->column + v * UF_LANES) * p->panel_depth,
                                               uf_vset(t->offsets[t->row + r]));
    } else if (p->resume) {
        EACH_SUM sums[r][v] = uf_vload(p->y[t->row + r] + p->y_first + t->column + v * UF_LANES);
    } else if (p->bias) {
        EACH_SUM sums[r][v] = uf_vload(p->bias + t->column + v * UF_LANES);
    } else {
        EACH_SUM sums[r][v] = uf_vset(0);
    }
}

UF_INLINE void take_steps(const tile *t, uf_type type, int rows, int panels, tile_sums sums) {
    const size_t panel_size = t->product->panel_depth * UF_LANES, words = t->words,
                 ahead_step = t->ahead_step;
    const float *w = t->product->panels + t->column * t->product->panel_depth;
    const char *ahead = t->ahead;
    for (size_t s = 0; s < t->segments; s++) {
        const float *x[TILE_ROWS];
        UF_UNROLL
        for (int r = 0; r < rows; r++)
            x[r] = (const float *)t->x[(t->row + r) * t->segments + s] + t->x_first;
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
                    const uf_vec input = uf_vset(x[r][k * uf_parts(type) + part]);
                    UF_UNROLL
                    for (int v = 0; v < panels; v++)
                        sums[r][v] = uf_vstep(type, input, weights[v], sums[r][v]);
                }
            }
        }
    }
}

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

/* Columns of panel v that lie within the product. */
UF_INLINE size_t lanes_of(const tile *t, int v, int panels) {
    return v + 1 < panels ? UF_LANES : t->product->width - t->column - v * UF_LANES;
}

UF_INLINE void scale_integers(const tile *t, int rows, int panels, tile_sums sums) {
    const uf_product *p = t->product;
    if (p->totals) {
        EACH_SUM uf_vstore(
            t->totals[t->row + r],
            uf_vadd_ints(uf_vload(t->totals[t->row + r]), uf_vfirst(sums[r][v], lanes_of(t, v, panels), 0)));
    }
    EACH_SUM sums[r][v] = uf_vfma(uf_vfrom_ints(sums[r][v]),
                                  uf_vmul(uf_vset(*(const float *)p->x_scales[t->row + r]),
                                          uf_vload(p->w_scales + t->column + v * UF_LANES)),
                                  p->bias ? uf_vload(p->bias + t->column + v * UF_LANES) : uf_vset(0));
}

/* These need no working values, so they are applied in the registers. */
UF_INLINE bool clamps(uf_activation activation) {
    return activation == UF_RELU || activation == UF_RELU6;
}

UF_INLINE void apply_epilogue(const tile *t, int rows, int panels, tile_sums sums) {
    const uf_epilogue *e = &t->product->epilogue;
    if (e->scale) {
        EACH_SUM sums[r][v] = uf_vfma(sums[r][v], uf_vload(e->scale + t->column + v * UF_LANES),
                                      uf_vload(e->shift + t->column + v * UF_LANES));
    }
    if (e->addends) {
        EACH_SUM sums[r][v] =
            uf_vadd(sums[r][v], uf_vload(e->addends[t->row + r] + t->column + v * UF_LANES));
    }
    if (clamps(e->activation)) {
        EACH_SUM sums[r][v] = uf_vmax(uf_vset(0), sums[r][v]);
    }
    if (e->activation == UF_RELU6) {
        EACH_SUM sums[r][v] = uf_vmin(uf_vset(6), sums[r][v]);
    }
}

UF_INLINE void multiply_tile(const tile *t, uf_type type, bool depthwise, int rows, int panels) {
    const uf_product *p = t->product;
    tile_sums sums;
    start_sums(t, type, rows, panels, sums);
    if (depthwise)
        take_depthwise_steps(t, rows, panels, sums);
    else
        take_steps(t, type, rows, panels, sums);
    if (type == UF_INT8)
        scale_integers(t, rows, panels, sums);
    apply_epilogue(t, rows, panels, sums);
    const size_t last_lanes = lanes_of(t, panels - 1, panels), first = p->y_first + t->column;
    UF_UNROLL
    for (int r = 0; r < rows; r++) {
        float *y = p->y[t->row + r] + first;
        UF_UNROLL
        for (int v = 0; v < panels; v++)
            uf_vstore_first(y + v * UF_LANES, v + 1 < panels ? UF_LANES : last_lanes, sums[r][v]);
    }
}

UF_INLINE void multiply_rows(const tile *t, uf_type type, bool depthwise, int rows, size_t panels) {
    if (panels == 4 && rows * 4 <= UF_ACCUMULATORS)
        multiply_tile(t, type, depthwise, rows, 4);
    else if (panels == 3 && type == UF_F32 && rows * 3 <= UF_ACCUMULATORS)
        multiply_tile(t, type, depthwise, rows, 3);
    else if (panels == 2 && rows * 2 <= UF_ACCUMULATORS)
        multiply_tile(t, type, depthwise, rows, 2);
    else
        multiply_tile(t, type, depthwise, rows, 1);
}

UF_INLINE size_t tallest(uf_type type) {
    return type == UF_F32 ? TILE_ROWS : NARROW_TILE_ROWS;
}

UF_INLINE void multiply_any_tile(const tile *t, uf_type type, bool depthwise, size_t rows, size_t panels) {
    switch (rows) {
    case 1: multiply_rows(t, type, depthwise, 1, panels); break;
    case 2: multiply_rows(t, type, depthwise, 2, panels); break;
    case 3: multiply_rows(t, type, depthwise, 3, panels); break;
    case 4: multiply_rows(t, type, depthwise, 4, panels); break;
    case 5: multiply_rows(t, type, depthwise, 5, panels); break;
    default: multiply_rows(t, type, depthwise, (int)tallest(type), panels); break;
    }
}

static void f32_tile(const tile *t, size_t rows, size_t panels) {
    multiply_any_tile(t, UF_F32, false, rows, panels);
}

static void depthwise_tile(const tile *t, size_t rows, size_t panels) {
    multiply_any_tile(t, UF_F32, true, rows, panels);
}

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

static void store_totals(const tile *t) {
    const uf_product *p = t->product;
    for (size_t r = 0; r < p->rows; r++) {
        p->totals[r][t->column / p->block] = uf_isum(uf_ifold(uf_vload(t->totals[r])));
        uf_vstore(t->totals[r], uf_vset(0));
    }
}

/* Every row passes by one stretch of weights while that is in the cache. */
static void walk_tiles(tile *t, void (*multiply)(const tile *, size_t, size_t)) {
    const uf_product *p = t->product;
    if (!p->rows)
        return;
    /* Tiles of even height: 25 rows are five tiles of five, and none is left with one row. */
    const size_t tiles = UF_CEIL_DIV(p->rows, tallest(p->type)), height = p->rows / tiles,
                 taller = p->rows % tiles;
    const bool activates = p->epilogue.activation != UF_IDENTITY && !clamps(p->epilogue.activation);
    size_t panels = TILE_PANELS;
    t->ahead_step = UF_CEIL_DIV(UF_LANES * sizeof(float), tiles);
    for (; t->column < p->width; t->column += panels * UF_LANES) {
        while (panels * (height + (taller > 0)) > UF_ACCUMULATORS ||
               t->column + (panels - 1) * UF_LANES >= p->width)
            panels = p->type == UF_F32 ? panels - 1 : panels / 2;
        const size_t end = t->column + panels * UF_LANES;
        t->ahead = (const char *)(p->panels + end * p->panel_depth);
        t->row = 0;
        for (size_t i = 0; i < tiles; i++) {
            multiply(t, height + (i < taller), panels);
            if (activates)
                activate_tile(t, height + (i < taller), panels);
            t->row += height + (i < taller);
            t->ahead += t->ahead_step * t->words * t->segments;
        }
        if (t->totals && (end % p->block == 0 || end >= p->width))
            store_totals(t);
    }
}

static tile first_tile(const uf_product *p) {
    const size_t per_word = uf_per_word(p->type), segments = uf_product_segments(p);
    return (tile){.product = p,
                  .x = p->x,
                  .x_first = p->x_first / per_word,
                  .segments = segments,
                  .words = UF_CEIL_DIV(p->depth / segments, per_word)};
}

static void multiply_f32(const uf_product *p) {
    tile t = first_tile(p);
    walk_tiles(&t, p->depthwise ? depthwise_tile : f32_tile);
}

#ifndef UF_SWAPS_LANES /* narrow products have checksums, and no second computation */
/* Native instructions read narrow rows in place, unless a row ends within a word. */
static size_t narrow_operand_size(size_t depth) {
    return UF_NARROW_PARTS == 1 && depth % 4 == 0 ? 0 : uf_padded(depth) + UF_LANES;
}

/* Copies a narrow row as the steps read it, with zeros after its end. */
UF_INLINE void copy_operand(uf_type type, const uf_product *p, size_t row, float *start) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments;
    float *to = start;
    for (size_t s = 0; s < segments; s++)
        for (size_t k = 0; k < depth; k += UF_LANES, to += UF_LANES / uf_per_word(type) * uf_parts(type)) {
            const void *from = uf_column_at(p->x[row * segments + s], type, p->x_first + k);
            if (type == UF_BF16)
                uf_vstore_bf16_operand(to, uf_vfirst(uf_vload_bf16(from), depth - k, 0));
            else
                uf_vstore_int8_operand(to, uf_vfirst(uf_vload_int8(from), depth - k, 0));
        }
    if (type == UF_INT8)
        list_extra_steps(start, p->depth);
}

/* The bits of the integer that undoes the weights' offset in this row's sums. */
static float undo_offset(const uf_product *p, size_t row) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments;
    uf_vec total = uf_vset(0);
    for (size_t s = 0; s < segments; s++) {
        const char *x = uf_column_at(p->x[row * segments + s], UF_INT8, p->x_first);
        size_t k = 0;
        for (; UF_NARROW_PARTS == 1 && k + 4 * UF_LANES <= depth; k += 4 * UF_LANES)
            total = uf_vint8_dot(uf_vload((const float *)(x + k)), uf_vset(uf_float_of(0x01010101)), total);
        for (; k < depth; k += UF_LANES)
            total = uf_vadd_ints(total, uf_vfirst(uf_vload_int8(x + k), depth - k, 0));
    }
    return uf_float_of(0 - UF_WEIGHT_OFFSET * uf_isum(uf_ifold(total)));
}

static void bf16_tile(const tile *t, size_t rows, size_t panels) {
    multiply_any_tile(t, UF_BF16, false, rows, panels);
}

static void int8_tile(const tile *t, size_t rows, size_t panels) {
    multiply_any_tile(t, UF_INT8, false, rows, panels);
}

/* Turns the tile to copies of the rows, where the steps cannot read them in place. */
UF_INLINE void copy_operands(uf_type type, tile *t, const void **copies) {
    const uf_product *p = t->product;
    const size_t size = narrow_operand_size(p->depth);
    if (!size)
        return;
    for (size_t r = 0; r < p->rows; r++) {
        copy_operand(type, p, r, p->operand + r * size);
        copies[r] = p->operand + r * size;
    }
    t->x = copies, t->x_first = 0;
    t->words *= t->segments, t->segments = 1;
}

static void multiply_bf16(const uf_product *p) {
    const void *copies[UF_MAX_PRODUCT_ROWS];
    tile t = first_tile(p);
    copy_operands(UF_BF16, &t, copies);
    walk_tiles(&t, bf16_tile);
}

static void multiply_int8(const uf_product *p) {
    const void *copies[UF_MAX_PRODUCT_ROWS];
    float offsets[UF_MAX_PRODUCT_ROWS], totals[UF_MAX_PRODUCT_ROWS][UF_LANES];
    tile t = first_tile(p);
    copy_operands(UF_INT8, &t, copies);
    for (size_t r = 0; r < p->rows; r++)
        offsets[r] = undo_offset(p, r);
    t.offsets = offsets;
    t.totals = p->totals ? memset(totals, 0, p->rows * sizeof *totals) : NULL;
    walk_tiles(&t, int8_tile);
}
#endif

#define PANEL_KERNEL(type, rows, operand)                                                                    \
    {                                                                                                        \
        .tile_rows = (rows), .tile_columns = TILE_PANELS * UF_LANES, .multiply = multiply_##type,            \
        .operand_size = (operand), .pack = UF_FIRST_KERNEL(pack_##type), .unpack = uf_panel_unpack,          \
        .index = uf_panel_index, .place = uf_panel_place                                                     \
    }

const uf_product_kernel UF_KERNEL(products)[UF_TYPES] = {
    [UF_F32] = PANEL_KERNEL(f32, TILE_ROWS, no_operand),
#ifndef UF_SWAPS_LANES
    [UF_BF16] = PANEL_KERNEL(bf16, NARROW_TILE_ROWS, narrow_operand_size),
    [UF_INT8] = PANEL_KERNEL(int8, NARROW_TILE_ROWS, narrow_operand_size),
#endif
};
