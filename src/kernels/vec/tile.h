/* A product's register tile, which each type's file instantiates, and the walk that carries it over rows and
 * panels. */
#ifndef UF_KERNELS_VEC_TILE_H
#define UF_KERNELS_VEC_TILE_H

#include "kernels/vec/steps.h"
#include "kernels/vec/table.h"

enum { TILE_ROWS = 6, TILE_PANELS = 4, TILE_COLUMNS = TILE_PANELS * UF_LANES };

/* With 16 registers, a step without an instruction of its own needs working values, and so a row less. */
enum {
    SHORTER_TILE_ROWS = (int)UF_ACCUMULATORS == TILE_ROWS ? TILE_ROWS - 1 : TILE_ROWS,
    BF16_TILE_ROWS = SHORTER_TILE_ROWS,
#ifdef UF_INT8_DOTS
    INT8_TILE_ROWS = TILE_ROWS
#else
    INT8_TILE_ROWS = SHORTER_TILE_ROWS
#endif
};

typedef struct {
    const uf_product *product;
    const void *const *x;   /* [rows][segments]: the product's own rows, or the kernel's copies */
    size_t x_first;         /* in words */
    size_t segments, words; /* words of weights in a segment */
    size_t row, column;
    const float *panels; /* from `column` on */
    size_t panel_size;   /* in words */
    const char *ahead;   /* weights that a later tile needs, fetched while this one computes */
    size_t ahead_step;
} tile;

/* Calls `multiply` for each tile, none of which is taller than `tallest`. */
void UF_BASE_KERNEL(walk_tiles)(tile *t, size_t tallest,
                                void (*multiply)(tile *t, size_t rows, size_t panels));

typedef uf_vec tile_sums[TILE_ROWS][TILE_PANELS];

/* `type`, `rows` and `panels` are constants wherever these are inlined, so the sums stay in registers. The
 * loops have fixed lengths because clang decides that before it inlines. */
#define EACH_PANEL UF_UNROLL for (int v = 0; v < TILE_PANELS; v++) if (v < panels)
#define EACH_ROW UF_UNROLL for (int r = 0; r < TILE_ROWS; r++) if (r < rows)
#define EACH_SUM EACH_ROW EACH_PANEL

/* Three rows of two panels would fill the smaller register files with sums, and leave no room for a step. */
#define TILE_FITS(rows, panels)                                                                              \
    ((rows) * (panels) <= UF_ACCUMULATORS &&                                                                 \
     !((int)UF_ACCUMULATORS == TILE_ROWS && (rows) == 3 && (panels) == 2))

/* Calls function(..., rows, panels) with the tile's size as constants. Only f32 has tiles of three panels. */
#define FOR_PANELS(threes, rows, panels, function, ...)                                                      \
    ((panels) == 4 && TILE_FITS(rows, 4)               ? function(__VA_ARGS__, rows, 4)                      \
     : (threes) && (panels) == 3 && TILE_FITS(rows, 3) ? function(__VA_ARGS__, rows, 3)                      \
     : (panels) == 2 && TILE_FITS(rows, 2)             ? function(__VA_ARGS__, rows, 2)                      \
                                                       : function(__VA_ARGS__, rows, 1))
#define FOR_TILE(threes, tallest, rows, panels, ...)                                                         \
    ((rows) == 1                     ? FOR_PANELS(threes, 1, panels, __VA_ARGS__)                            \
     : (rows) == 2                   ? FOR_PANELS(threes, 2, panels, __VA_ARGS__)                            \
     : (rows) == 3                   ? FOR_PANELS(threes, 3, panels, __VA_ARGS__)                            \
     : (rows) == 4                   ? FOR_PANELS(threes, 4, panels, __VA_ARGS__)                            \
     : (rows) == 5 || (tallest) == 5 ? FOR_PANELS(threes, 5, panels, __VA_ARGS__)                            \
                                     : FOR_PANELS(threes, 6, panels, __VA_ARGS__))

UF_INLINE tile first_tile(const uf_product *p) {
    const size_t per_word = uf_per_word(uf_operand_type(p->type)), segments = uf_product_segments(p);
    return (tile){.product = p,
                  .x = p->x,
                  .x_first = p->x_first / per_word,
                  .segments = segments,
                  .words = UF_CEIL_DIV(p->depth / segments, per_word),
                  .panel_size = p->panel_depth * UF_LANES};
}

/* Floats in the copy of a narrow row. */
UF_INLINE size_t copy_size(size_t depth) {
    return uf_padded(depth) + UF_LANES;
}

/* Copies a narrow row as the steps read it, with zeros after its end. */
UF_INLINE void copy_operand(uf_type type, const uf_product *p, size_t row, float *to) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments;
    for (size_t s = 0; s < segments; s++)
        for (size_t k = 0; k < depth; k += UF_LANES, to += UF_LANES / uf_per_word(type) * uf_parts(type)) {
            const void *from = uf_column_at(p->x[row * segments + s], type, p->x_first + k);
            if (type == UF_BF16)
                uf_vstore_bf16_operand(to, uf_vfirst(uf_vload_bf16(from), depth - k, 0));
            else if (type == UF_F16)
                uf_vstore(to, uf_vfirst(uf_vload_f16(from), depth - k, 0));
            else
                uf_vstore_int8_operand(to, uf_vfirst(uf_vload_int8(from), depth - k, 0));
        }
}

/* Turns the tile to copies of the rows, for steps that cannot read them in place. */
UF_INLINE void copy_operands(uf_type type, tile *t, const void **copies) {
    const uf_product *p = t->product;
    for (size_t r = 0; r < p->rows; r++) {
        copy_operand(type, p, r, p->operand + r * copy_size(p->depth));
        copies[r] = p->operand + r * copy_size(p->depth);
    }
    t->x = copies, t->x_first = 0;
    t->words *= t->segments, t->segments = 1;
}

UF_INLINE void start_floats(const tile *t, int rows, int panels, tile_sums sums) {
    const uf_product *p = t->product;
    if (p->resume) {
        EACH_SUM sums[r][v] = uf_vload(p->y[t->row + r] + p->y_first + t->column + v * UF_LANES);
    } else if (p->bias) {
        EACH_SUM sums[r][v] = uf_vload(p->bias + t->column + v * UF_LANES);
    } else {
        EACH_SUM sums[r][v] = uf_vset(0);
    }
}

/* One step of every sum. The tile's shorter side waits in registers while the longer passes by. */
UF_INLINE void take_part(uf_type type, const float *const *x, size_t step, const float *w, size_t panel_size,
                         int part, int rows, int panels, tile_sums sums) {
    uf_vec held[TILE_PANELS];
    if (rows < panels) {
        EACH_ROW held[r] = uf_vset(x[r][step]);
        EACH_PANEL {
            const uf_vec weights = uf_vload_part(type, w + v * panel_size, part);
            EACH_ROW sums[r][v] = uf_vstep_in_place(type, held[r], weights, sums[r][v]);
        }
        return;
    }
    EACH_PANEL held[v] = uf_vload_part(type, w + v * panel_size, part);
    EACH_ROW {
        const uf_vec input = uf_vset(x[r][step]);
        EACH_PANEL sums[r][v] = uf_vstep_in_place(type, input, held[v], sums[r][v]);
    }
}

UF_INLINE void take_steps(const tile *t, uf_type type, int rows, int panels, tile_sums sums) {
    const size_t panel_size = t->panel_size, words = t->words, ahead_step = t->ahead_step;
    const float *w = t->panels;
    const char *ahead = t->ahead;
    for (size_t s = 0; s < t->segments; s++) {
        const float *x[TILE_ROWS];
        EACH_ROW x[r] = (const float *)t->x[(t->row + r) * t->segments + s] + t->x_first;
#pragma GCC unroll 2
        for (size_t k = 0; k < words; k++, w += UF_LANES, ahead += ahead_step) {
            EACH_PANEL __builtin_prefetch(ahead + v * panel_size * sizeof *w, 0, 2);
            take_part(type, x, k * uf_parts(type), w, panel_size, 0, rows, panels, sums);
            if (uf_parts(type) == 2)
                take_part(type, x, 2 * k + 1, w = uf_reload(w), panel_size, 1, rows, panels, sums);
        }
    }
}

/* Columns of panel v that lie within the product. */
UF_INLINE size_t lanes_of(const tile *t, int v, int panels) {
    return v + 1 < panels ? UF_LANES : t->product->width - t->column - v * UF_LANES;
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

UF_INLINE void finish_tile(const tile *t, int rows, int panels, tile_sums sums) {
    const uf_product *p = t->product;
    apply_epilogue(t, rows, panels, sums);
    const size_t last_lanes = lanes_of(t, panels - 1, panels), first = p->y_first + t->column;
    EACH_ROW {
        float *y = p->y[t->row + r] + first;
        EACH_PANEL uf_vstore_first(y + v * UF_LANES, v + 1 < panels ? UF_LANES : last_lanes, sums[r][v]);
    }
}

UF_INLINE void multiply_floats(const tile *t, uf_type type, int rows, int panels) {
    tile_sums sums;
    start_floats(t, rows, panels, sums);
    take_steps(t, type, rows, panels, sums);
    finish_tile(t, rows, panels, sums);
}

#endif
