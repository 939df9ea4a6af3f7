/* Swin's windows (Liu et al. 2021). The map is padded with zeros to whole windows, rolled by the layer's
 * shift, and cut up. A window's rows then lie together, where attention takes them as a group. */
#include <stddef.h>

#include "models/blocks.h"

static const float MASKED = -100; /* and not minus infinity: a huge score still gets through, as in PyTorch */

typedef struct {
    size_t side, shift, height, width;
    size_t down, across; /* windows */
} grid;

static grid grid_of(uf_scope s, const uf_stack *stack) {
    const size_t side = stack->window.side;
    return (grid){.side = side,
                  .shift = stack->window.shifts && (s.layer - s.first_layer) % 2 ? side / 2 : 0,
                  .height = stack->window.map_height,
                  .width = stack->window.map_width,
                  .down = UF_CEIL_DIV(stack->window.map_height, side),
                  .across = UF_CEIL_DIV(stack->window.map_width, side)};
}

static size_t windowed_rows(const grid *g) {
    return g->down * g->across * g->side * g->side;
}

/* The row of the map that lands at a row of the windows. */
static int32_t map_row(const grid *g, size_t row) {
    const size_t window = row / (g->side * g->side), within = row % (g->side * g->side);
    const size_t y = (window / g->across * g->side + within / g->side + g->shift) % (g->down * g->side),
                 x = (window % g->across * g->side + within % g->side + g->shift) % (g->across * g->side);
    return y < g->height && x < g->width ? (int32_t)(y * g->width + x) : UF_PADDING;
}

static uf_node gather(uf_scope s, const char *role, const int32_t *table, size_t rows, size_t pieces,
                      uf_node x) {
    const uf_op op = {.kind = &uf_op_gather,
                      .value = {.shape = {2, {rows, pieces * uf_width(s, x)}}, .channel_axis = 1},
                      .maps = {{.reach = UF_LISTED_ROWS, .count = pieces, .table = table}}};
    return uf_emit(s, role, op, x, UF_NONE);
}

static bool is_one_window(const grid *g) {
    return g->height == g->side && g->width == g->side;
}

uf_node uf_enter_windows(uf_scope s, const uf_stack *stack, uf_node x) {
    const grid g = grid_of(s, stack);
    if (is_one_window(&g))
        return x;
    int32_t *table = uf_builder_alloc(s.builder, windowed_rows(&g) * sizeof *table);
    for (size_t row = 0; table && row < windowed_rows(&g); row++)
        table[row] = map_row(&g, row);
    return gather(s, "windows", table, windowed_rows(&g), 1, x);
}

uf_node uf_leave_windows(uf_scope s, const uf_stack *stack, uf_node x) {
    const grid g = grid_of(s, stack);
    if (is_one_window(&g))
        return x;
    int32_t *table = uf_builder_alloc(s.builder, g.height * g.width * sizeof *table);
    for (size_t row = 0; table && row < windowed_rows(&g); row++)
        if (map_row(&g, row) >= 0)
            table[map_row(&g, row)] = (int32_t)row;
    return gather(s, "map", table, g.height * g.width, 1, x);
}

/* Rolling brings the map's first rows and columns round into the last windows. There, positions from opposite
 * edges must not see each other. The edges that a window is on give three kinds of mask. */
enum { LAST_DOWN = 1, LAST_ACROSS = 2, MASK_KINDS = 3 };

static void fill_masks(const grid *g, float *masks) {
    const size_t area = g->side * g->side, seam = g->side - g->shift;
    for (size_t kind = 1; kind <= MASK_KINDS; kind++)
        for (size_t query = 0; query < area; query++)
            for (size_t key = 0; key < area; key++) {
                const bool apart = (kind & LAST_DOWN && (query / g->side < seam) != (key / g->side < seam)) ||
                                   (kind & LAST_ACROSS && (query % g->side < seam) != (key % g->side < seam));
                *masks++ = apart ? MASKED : 0;
            }
}

void uf_bias_windows(uf_scope s, const uf_stack *stack, uf_node softmax) {
    const grid g = grid_of(s, stack);
    const size_t area = g.side * g.side, windows = g.down * g.across,
                 size = offsetof(uf_attention_bias, mask_rows) + windows * sizeof(int32_t);
    uf_attention_bias *bias = uf_builder_alloc(s.builder, size);
    if (!bias)
        return;
    bias->side = (uint32_t)g.side;
    for (size_t w = 0; w < windows; w++) {
        const size_t kind =
            (w / g.across == g.down - 1) * LAST_DOWN + (w % g.across == g.across - 1) * LAST_ACROSS;
        bias->mask_rows[w] = g.shift && kind ? (int32_t)((kind - 1) * area) : UF_NONE;
    }
    uf_op_of(s, softmax)->attributes.more = bias;
    uf_op_of(s, softmax)->attributes.more_size = size;
    uf_give_weights(s, softmax, (uf_matrix){stack->window.table, (2 * g.side - 1) * (2 * g.side - 1)},
                    stack->heads);
    float *masks = g.shift ? uf_give_table(s, softmax, UF_SOFTMAX_MASKS, MASK_KINDS * area, area) : NULL;
    if (masks)
        fill_masks(&g, masks);
}

uf_node uf_merge_patches(uf_scope s, size_t height, size_t width, uf_node x) {
    const size_t across = UF_CEIL_DIV(width, 2), rows = UF_CEIL_DIV(height, 2) * across;
    int32_t *table = uf_builder_alloc(s.builder, 4 * rows * sizeof *table);
    for (size_t i = 0; table && i < 4 * rows; i++) { /* the four go column by column */
        const size_t row = i / 4 / across * 2 + i % 2, column = i / 4 % across * 2 + i / 2 % 2;
        table[i] = row < height && column < width ? (int32_t)(row * width + column) : UF_PADDING;
    }
    return gather(s, "patches", table, rows, 4, x);
}
