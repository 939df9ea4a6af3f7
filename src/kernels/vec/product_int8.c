/* Products of int8 rows with int8 or int4 weights. An int4 weight times its group's scale is a byte, so both
 * have the same steps, the same exact sums and the same checks. */
#include "kernels/vec/signature.h"
#include "kernels/vec/tile.h"

enum {
    GROUP_WORDS = UF_GROUP / 4, /* of bytes */
    FEW_ROWS = 2                /* which widen int4 in their registers; more share a widened copy */
};

#ifdef UF_SIGNED_DOTS
enum { STEP_OFFSET = 0 }; /* what a step adds to each weight */
#else
enum { STEP_OFFSET = UF_WEIGHT_OFFSET };
#endif

/* The high byte of an outlier, as a word of x whose other bytes are 0. */
typedef struct {
    uint32_t word;
    float x[UF_INT8_PARTS];
    int32_t step, value; /* its place in the row, and what it adds there */
} high_step;

enum { FIRST_SCALING, SECOND_SCALING, SCALINGS };

/* What a row has besides its bytes. */
typedef struct {
    uint32_t count;
    high_step steps[UF_MAX_OUTLIERS];
    float precise[SCALINGS][UF_PRECISE_STEPS]; /* its values where the weights are floats */
} row_extras;

typedef struct {
    tile tile;                          /* first, since the walk hands it back */
    float offsets[UF_MAX_PRODUCT_ROWS]; /* for each row: what undoes the offset of the weights */
    row_extras extras[UF_MAX_PRODUCT_ROWS];
    /* Where some rows have extra steps, the integers that the tile's sums start from; and where some weights
     * are floats, what they and the bias add at the end. */
    bool has_starts;
    float starts[TILE_ROWS][TILE_COLUMNS], ends[TILE_ROWS][TILE_COLUMNS];
    bool in_nibbles; /* the tile's panels hold int4 */
    int sum_bits;    /* that hold any sum of this product, with its sign */
    /* In a checked product: the tile's integers, and each row's residue so far in this block. */
    _Alignas(64) float integers[TILE_ROWS][TILE_COLUMNS];
    uf_ivec residues[UF_MAX_PRODUCT_ROWS];
} integer_tile;

/* Line `word` of the tile's panel v, as bytes. */
UF_INLINE uf_vec load_line(const integer_tile *it, bool in_nibbles, int v, size_t word) {
    const tile *t = &it->tile;
    return in_nibbles ? uf_vload_bytes(t->product, t->column + v * UF_LANES, word)
                      : uf_vload(t->panels + v * t->panel_size + word * UF_LANES);
}

UF_INLINE uf_vec take_step(const float *x, uf_vec line, uf_vec sum) {
    UF_UNROLL
    for (int part = 0; part < UF_INT8_PARTS; part++)
        sum = uf_vstep_in_place(UF_INT8, uf_vset(x[part]), uf_vpart(UF_INT8, line, part), sum);
    return sum;
}

#ifdef UF_PAIRS_SATURATE
/* The few inputs that could saturate a step get steps of their own, so sums stay exact. Each is a word and
 * its place, listed in the room that bytes leave after the row. A word of 0 ends the list. */
static void list_saturating_steps(float *x, size_t depth) {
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

UF_INLINE void take_saturating_steps(const integer_tile *it, size_t row, int panels, uf_vec *sums) {
    const float *list = (const float *)it->tile.x[row] + uf_padded(it->tile.product->depth) / 4;
    for (; uf_bits_of(list[0]); list += 2) {
        EACH_PANEL sums[v] = take_step(list, load_line(it, it->in_nibbles, v, uf_bits_of(list[1])), sums[v]);
    }
}

enum { STEPS_SATURATE = true };
#else
#define list_saturating_steps(x, depth) (void)0
#define take_saturating_steps(it, row, panels, sums) (void)0
enum { STEPS_SATURATE = false };
#endif

/* High bytes come first, so that their sums can be shifted into place. */
UF_INLINE void make_starts(integer_tile *it, size_t rows, int panels, bool in_nibbles) {
    for (size_t r = 0, row = it->tile.row; r < rows; r++, row++) {
        const row_extras *extras = &it->extras[row];
        uf_vec sums[TILE_PANELS] = {uf_vset(0), uf_vset(0), uf_vset(0), uf_vset(0)};
        for (const high_step *step = extras->steps; step < extras->steps + extras->count; step++) {
            EACH_PANEL sums[v] = take_step(step->x, load_line(it, in_nibbles, v, step->word), sums[v]);
        }
        EACH_PANEL sums[v] = uf_vadd_ints(uf_vshift_left(sums[v], 8), uf_vset(it->offsets[row]));
        take_saturating_steps(it, row, panels, sums);
        if (in_nibbles) {
            EACH_PANEL sums[v] = uf_vadd_ints(sums[v], uf_vload(it->starts[r] + v * UF_LANES));
        }
        EACH_PANEL uf_vstore(it->starts[r] + v * UF_LANES, sums[v]);
    }
}

UF_INLINE void make_ends(integer_tile *it, size_t rows, size_t v, int scaling) {
    const uf_product *p = it->tile.product;
    const size_t column = it->tile.column + v * UF_LANES;
    const uf_vec bias = p->bias ? uf_vload(p->bias + column) : uf_vset(0);
    uf_vec weights[UF_PRECISE_STEPS];
    UF_UNROLL
    for (int k = 0; k < UF_PRECISE_STEPS; k++)
        weights[k] = uf_vload(p->precise + column * UF_PRECISE_STEPS + k * UF_LANES);
    for (size_t r = 0; r < rows; r++) {
        uf_vec sum = bias;
        UF_UNROLL
        for (int k = 0; k < UF_PRECISE_STEPS; k++)
            sum = uf_vfma(uf_vset(it->extras[it->tile.row + r].precise[scaling][k]), weights[k], sum);
        uf_vstore(it->ends[r] + v * UF_LANES, sum);
    }
}

/* Kept out of the tile, which has a copy for each of its sizes. */
__attribute__((noinline)) static void take_extra_steps(integer_tile *it, size_t rows, size_t panels) {
    enum { USUAL_PANELS = UF_ACCUMULATORS / TILE_ROWS >= TILE_PANELS ? TILE_PANELS : 1 };
    if (it->has_starts && panels == USUAL_PANELS && !it->in_nibbles)
        make_starts(it, rows, USUAL_PANELS, false);
    else if (it->has_starts)
        make_starts(it, rows, (int)panels, it->in_nibbles);
    for (size_t v = 0; it->tile.product->precise && v < panels; v++)
        make_ends(it, rows, v, FIRST_SCALING);
}

/* Makes the tile's starts from one row's steps over panels of int4, whose depth is whole groups. Integers add
 * up in any order, so a panel's steps take turns among a few sums, which need not wait for each other. */
__attribute__((noinline)) static void int4_tile(integer_tile *it, size_t panels) {
    enum { SUMS = (int)UF_ACCUMULATORS > TILE_ROWS ? 4 : 2 };
    const tile *t = &it->tile;
    const uf_product *p = t->product;
    const size_t ahead = TILE_PANELS * t->panel_size;
    const float *w = t->panels;
    for (size_t v = 0; v < panels; v++) {
        const float *x = (const float *)t->x[t->row] + t->x_first,
                    *groups = p->groups + (t->column + v * UF_LANES) * uf_group_words(p->depth);
        uf_vec sums[SUMS];
        UF_UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] = uf_vset(0);
        for (size_t group = 0; group < p->depth / UF_GROUP; group++) {
            const uf_widening by = uf_group_widening(groups, group);
            UF_UNROLL
            for (int k = 0; k < GROUP_WORDS; k++, x += UF_INT8_PARTS) {
                const float *line = uf_reload(w) + k / 2 * UF_LANES;
                if (k % 2 == 0)
                    __builtin_prefetch(line + ahead, 0, 2);
                sums[k % SUMS] = take_step(x, uf_vwiden_nibbles(uf_vload(line), k % 2, by), sums[k % SUMS]);
            }
            w += GROUP_WORDS / 2 * UF_LANES;
        }
        UF_UNROLL
        for (int i = 1; i < SUMS; i++)
            sums[0] = uf_vadd_ints(sums[0], sums[i]);
        uf_vstore(it->starts[0] + v * UF_LANES, sums[0]);
    }
}

/* What is added to the tile's scaled sums, in rows that lie `stride` apart. */
UF_INLINE const float *ends_of(const integer_tile *it, size_t *stride) {
    static const float zeros[TILE_COLUMNS];
    const uf_product *p = it->tile.product;
    *stride = p->precise ? TILE_COLUMNS : 0;
    return p->precise ? it->ends[0] : p->bias ? p->bias + it->tile.column : zeros;
}

UF_INLINE uf_vec scale_sum(uf_vec sum, const void *x_scale, uf_vec w_scales, uf_vec ends) {
    return uf_vfma(uf_vfrom_ints(sum), uf_vmul(uf_vset(*(const float *)x_scale), w_scales), ends);
}

UF_INLINE void scale_integers(integer_tile *it, int rows, int panels, tile_sums sums) {
    const tile *t = &it->tile;
    const uf_product *p = t->product;
    if (p->residues) {
        EACH_SUM uf_vstore(it->integers[r] + v * UF_LANES, sums[r][v]);
    }
    size_t stride;
    const float *ends = ends_of(it, &stride);
    EACH_SUM sums[r][v] =
        scale_sum(sums[r][v], p->x_scales[t->row + r], uf_vload(p->w_scales + t->column + v * UF_LANES),
                  uf_vload(ends + r * stride + v * UF_LANES));
}

UF_INLINE void multiply_integers(integer_tile *it, int rows, int panels) {
    const tile *t = &it->tile;
    tile_sums sums;
    if (STEPS_SATURATE || it->has_starts) {
        EACH_SUM sums[r][v] = uf_vload(it->starts[r] + v * UF_LANES);
    } else {
        EACH_SUM sums[r][v] = uf_vset(it->offsets[t->row + r]);
    }
    take_steps(t, UF_INT8, rows, panels, sums);
    scale_integers(it, rows, panels, sums);
    finish_tile(t, rows, panels, sums);
}

__attribute__((noinline)) static void int8_tile(integer_tile *it, size_t rows, size_t panels) {
    FOR_TILE(false, INT8_TILE_ROWS, rows, panels, multiply_integers, it);
}

/* Native instructions read rows in place, unless a row ends within a word. */
size_t UF_KERNEL(int8_operand_size)(size_t depth) {
    return UF_INT8_PARTS == 1 && !STEPS_SATURATE && depth % 4 == 0 ? 0 : copy_size(depth);
}

/* A tile's panels as bytes lie after the copies of the rows. */
size_t UF_KERNEL(int4_operand_size)(size_t depth) {
    const size_t bytes = TILE_COLUMNS * 2 * UF_CEIL_DIV(depth, uf_per_word(UF_INT4));
    return UF_KERNEL(int8_operand_size)(depth) + UF_CEIL_DIV(bytes, UF_MAX_PRODUCT_ROWS);
}

/* Turns the tile to a copy of its panels as bytes, which all the product's rows then read. */
__attribute__((noinline)) static void widen_panels(tile *t, size_t panels) {
    const uf_product *p = t->product;
    const size_t lines = p->panel_depth;
    const float *from = t->panels;
    float *to = p->operand + UF_MAX_PRODUCT_ROWS * UF_KERNEL(int8_operand_size)(p->depth);
    t->panels = to, t->panel_size = 2 * lines * UF_LANES;
    for (size_t column = t->column; column < t->column + panels * UF_LANES; column += UF_LANES) {
        const float *groups = p->groups + column * uf_group_words(p->depth);
        for (size_t line = 0; line < lines;) {
            const uf_widening by = uf_group_widening(groups, line / (GROUP_WORDS / 2));
            for (const size_t end = UF_MIN(lines, line + GROUP_WORDS / 2); line < end; line++) {
                const uf_vec words = uf_vload(from);
                uf_vstore(to, uf_vwiden_nibbles(words, false, by));
                uf_vstore(to + UF_LANES, uf_vwiden_nibbles(words, true, by));
                from += UF_LANES, to += 2 * UF_LANES;
            }
        }
    }
}

UF_INLINE void add_residues(integer_tile *it, size_t rows, int panels, bool ends_vary) {
    const tile *t = &it->tile;
    const uf_product *p = t->product;
    size_t stride;
    const float *ends = ends_of(it, &stride);
    uf_vec factors[TILE_PANELS], negated[TILE_PANELS], scales[TILE_PANELS], biases[TILE_PANELS];
    EACH_PANEL {
        factors[v] = uf_vswap(load_factors(t->column + v * UF_LANES, lanes_of(t, v, panels)));
        negated[v] = uf_vmultiply_ints(factors[v], uf_vset_bits(UINT32_MAX));
        scales[v] = uf_vswap(uf_vload(p->w_scales + t->column + v * UF_LANES));
        biases[v] = uf_vswap(uf_vload(ends + v * UF_LANES));
    }
    const uf_vec half_range = uf_vset_bits(1U << (it->sum_bits - 1));
    for (size_t r = 0; r < rows; r++) {
        uf_ivec residue = it->residues[t->row + r];
        if (t->column % PERIOD == 0)
            residue = uf_iadd(uf_iadd(residue, residue), residue);
        EACH_PANEL {
            const uf_vec sum = uf_vswap(uf_vload(it->integers[r] + v * UF_LANES));
            const uf_vec y =
                scale_sum(sum, p->x_scales[t->row + r], scales[v],
                          ends_vary ? uf_vswap(uf_vload(ends + r * stride + v * UF_LANES)) : biases[v]);
            /* Modulo 2^32, like errors in the top bits of several sums cancel. They leave the range, though.
             */
            const uf_vec excess = uf_vshift_right(uf_vadd_ints(sum, half_range), it->sum_bits);
            residue = uf_iadd(residue,
                              uf_ifold(uf_vadd_ints(uf_vadd_ints(uf_vmultiply_halves(y, factors[v]), excess),
                                                    uf_vmultiply_ints(sum, negated[v]))));
        }
        it->residues[t->row + r] = residue;
    }
}

/* Scales the tile's sums a second time, on swapped lanes. It is a function of its own so that it shares no
 * register with the first. integer_checks.c says what a residue is for. */
__attribute__((noinline)) static void scale_again(integer_tile *it, size_t rows, size_t panels) {
    const bool ends_vary = it->tile.product->precise;
    for (size_t v = 0; ends_vary && v < panels; v++)
        make_ends(it, rows, v, SECOND_SCALING);
    if (panels == 4)
        add_residues(it, rows, 4, ends_vary);
    else if (panels == 2)
        add_residues(it, rows, 2, ends_vary);
    else
        add_residues(it, rows, 1, ends_vary);
}

static void store_residues(integer_tile *it) {
    const uf_product *p = it->tile.product;
    const size_t block = (uint32_t)it->tile.column / (uint32_t)p->block;
    uint32_t sums[UF_MAX_PRODUCT_ROWS];
    size_t r = 0;
    for (; r + UF_ROWS_AT_ONCE <= p->rows; r += UF_ROWS_AT_ONCE)
        uf_isums(it->residues + r, UF_ROWS_AT_ONCE, sums + r, 1);
    for (; r < p->rows; r++)
        sums[r] = uf_isum(it->residues[r]);
    for (r = 0; r < p->rows; r++)
        p->residues[r][block] = sums[r], it->residues[r] = uf_izero();
}

static void fetch(const float *panels, size_t floats) {
    for (size_t i = 0; i < floats; i += UF_LANES)
        __builtin_prefetch(panels + i);
}

/* The steps fetch the next weights, and this all that goes with them. */
static void fetch_scaling(const uf_product *p, size_t column) {
    fetch(p->w_scales + column, TILE_COLUMNS);
    if (p->precise)
        fetch(p->precise + column * UF_PRECISE_STEPS, TILE_COLUMNS * UF_PRECISE_STEPS);
    if (p->type == UF_INT4)
        fetch(p->groups + column * uf_group_words(p->depth), TILE_COLUMNS * uf_group_words(p->depth));
}

static void multiply_tile(tile *t, size_t rows, size_t panels) {
    integer_tile *it = (integer_tile *)t;
    const uf_product *p = t->product;
    const size_t end = t->column + panels * UF_LANES;
    if (!t->row)
        fetch_scaling(p, end);
    if (p->type == UF_INT4 && !it->in_nibbles && !t->row)
        widen_panels(t, panels);
    if (it->in_nibbles) /* first, since it reads the weights in their order, and leaves them in the cache */
        int4_tile(it, panels);
    if (it->has_starts || p->precise)
        take_extra_steps(it, rows, panels);
    int8_tile(it, rows, panels);
    if (!p->residues)
        return;
    scale_again(it, rows, panels);
    if (t->row + rows == p->rows && (end >= p->width || (uint32_t)end % (uint32_t)p->block == 0))
        store_residues(it);
}

static uint32_t sum_bytes(const uf_product *p, size_t row) {
    const size_t segments = uf_product_segments(p), depth = p->depth / segments;
    uf_vec total = uf_vset(0);
    for (size_t s = 0; s < segments; s++) {
        const char *x = uf_column_at(p->x[row * segments + s], UF_INT8, p->x_first);
        size_t k = 0;
        for (; UF_INT8_PARTS == 1 && !STEPS_SATURATE && k + 4 * UF_LANES <= depth; k += 4 * UF_LANES)
            total = uf_vint8_dot(uf_vload((const float *)(x + k)), uf_vset(uf_float_of(0x01010101)), total);
        for (; k < depth; k += UF_LANES)
            total = uf_vadd_ints(total, uf_vfirst(uf_vload_int8(x + k), depth - k, 0));
    }
    return uf_isum(uf_ifold(total));
}

static high_step step_of(uf_outlier outlier) {
    const size_t byte = outlier.step % 4;
    high_step step = {.word = (uint32_t)(outlier.step / 4),
                      .step = (int32_t)outlier.step,
                      .value = outlier.high * UF_OUTLIER_UNIT};
    step.x[byte % UF_INT8_PARTS] =
        uf_float_of(UF_INT8_PARTS == 1 ? (uint32_t)(uint8_t)outlier.high << 8 * byte
                                       : (uint32_t)(uint16_t)outlier.high << byte / 2 * 16);
    return step;
}

/* Returns what the row's outliers add to the sum of its bytes. */
static uint32_t read_outliers(const uf_product *p, size_t row, row_extras *extras) {
    uint32_t count = 0, total = 0;
    for (uf_outlier outlier; uf_read_outlier(p, row, count, &outlier); count++) {
        extras->steps[count] = step_of(outlier);
        total += (uint32_t)extras->steps[count].value;
    }
    extras->count = count;
    return total;
}

static void read_precise_inputs(integer_tile *it, int scaling) {
    const uf_product *p = it->tile.product;
    int32_t steps[UF_PRECISE_STEPS];
    for (size_t k = 0; k < UF_PRECISE_STEPS; k++)
        steps[k] = (int32_t)uf_precise_step(p->precise_steps, k, p->depth);
    for (size_t r = 0; r < p->rows; r++) {
        row_extras *extras = &it->extras[r];
        const int8_t *x = (const int8_t *)p->x[r] + p->x_first;
        const float scale = *(const float *)p->x_scales[r];
        int32_t highs[UF_PRECISE_STEPS] = {0};
        for (const high_step *step = extras->steps; step < extras->steps + extras->count; step++)
            for (size_t k = 0; k < UF_PRECISE_STEPS; k++)
                highs[k] += -(steps[k] == step->step) & step->value;
        for (size_t k = 0; k < UF_PRECISE_STEPS; k++)
            extras->precise[scaling][k] = (float)(x[steps[k]] + highs[k]) * scale;
    }
}

static int count_sum_bits(const uf_product *p) {
    const uint64_t inputs = p->depth + (p->outliers ? UF_MAX_OUTLIERS * UF_OUTLIER_UNIT : 0);
    return UF_MIN(31, 65 - __builtin_clzll(inputs * UF_WEIGHT_OFFSET * UF_WEIGHT_OFFSET));
}

void UF_KERNEL(multiply_integers)(const uf_product *p) {
    const void *copies[UF_MAX_PRODUCT_ROWS];
    integer_tile it;
    it.tile = first_tile(p);
    it.sum_bits = count_sum_bits(p);
    fetch_scaling(p, 0);
    it.in_nibbles =
        p->type == UF_INT4 && p->rows <= FEW_ROWS && it.tile.segments == 1 && p->depth % UF_GROUP == 0;
    it.has_starts = STEPS_SATURATE || p->outliers || it.in_nibbles;
    if (UF_KERNEL(int8_operand_size)(p->depth))
        copy_operands(UF_INT8, &it.tile, copies);
    if (it.in_nibbles) /* int8's tile is left with only the scaling */
        it.tile.words = 0;
    for (size_t r = 0; r < p->rows; r++) {
        list_saturating_steps(p->operand + r * copy_size(p->depth), p->depth);
        const uint32_t high = read_outliers(p, r, &it.extras[r]);
        it.residues[r] = uf_izero();
        it.offsets[r] = STEP_OFFSET == 0 ? 0 : uf_float_of(0 - STEP_OFFSET * (sum_bytes(p, r) + high));
    }
    for (int scaling = 0; p->precise && scaling < (p->residues ? SCALINGS : 1); scaling++)
        read_precise_inputs(&it, scaling);
    UF_BASE_KERNEL(walk_tiles)(&it.tile, it.in_nibbles ? 1 : INT8_TILE_ROWS, multiply_tile);
}
