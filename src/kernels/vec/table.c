#include "kernels/vec/tile.h"

#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)
#define ENTRY(name) .name = UF_BASE_KERNEL(name),
#define SWAPPED_ENTRY(name) .name = UF_JOIN(uf_swapped_##name, UF_BASE_ISA),

static size_t no_operand(size_t depth) {
    (void)depth;
    return 0;
}

#define PANEL_KERNEL(type, rows, product, operand)                                                           \
    {                                                                                                        \
        .tile_rows = (rows), .tile_columns = TILE_COLUMNS, .multiply = (product), .operand_size = (operand), \
        .pack = UF_BASE_KERNEL(pack_##type), .unpack = uf_panel_unpack, .index = uf_panel_index,             \
        .place = uf_panel_place                                                                              \
    }

#define F32_KERNEL PANEL_KERNEL(f32, TILE_ROWS, UF_BASE_KERNEL(multiply_f32), no_operand)

static const uf_product_kernel PRODUCTS[UF_TYPES] = {
    [UF_F32] = F32_KERNEL,
    [UF_WIDE_BF16] = F32_KERNEL,
    [UF_WIDE_F16] = F32_KERNEL,
    [UF_BF16] =
        PANEL_KERNEL(bf16, BF16_TILE_ROWS, UF_BF16_KERNEL(multiply_bf16), UF_BF16_KERNEL(bf16_operand_size)),
    [UF_F16] = PANEL_KERNEL(f16, TILE_ROWS, UF_BASE_KERNEL(multiply_f16), UF_BASE_KERNEL(f16_operand_size)),
    [UF_INT8] = PANEL_KERNEL(int8, INT8_TILE_ROWS, UF_INT8_KERNEL(multiply_integers),
                             UF_INT8_KERNEL(int8_operand_size)),
    [UF_INT4] = PANEL_KERNEL(int4, INT8_TILE_ROWS, UF_INT8_KERNEL(multiply_integers),
                             UF_INT8_KERNEL(int4_operand_size)),
};

static const uf_product_kernel SWAPPED_PRODUCTS[UF_TYPES] = {
    [UF_F32] = PANEL_KERNEL(f32, TILE_ROWS, UF_JOIN(uf_swapped_multiply_f32, UF_BASE_ISA), no_operand)};

// clang-format off
static const uf_kernels SWAPPED = {
    .name = TEXT(UF_ISA),
    .products = SWAPPED_PRODUCTS,
    UF_PACKING_AND_CHECKS(ENTRY) UF_ROW_KERNELS(SWAPPED_ENTRY) UF_OUTLIER_KERNELS(SWAPPED_ENTRY)};

const uf_kernels UF_PER_ISA(uf_kernels) = {
    .name = TEXT(UF_ISA),
    .other_lanes = &SWAPPED,
    .products = PRODUCTS,
    UF_PACKING_AND_CHECKS(ENTRY) UF_ROW_KERNELS(ENTRY) UF_OUTLIER_KERNELS(ENTRY)};
// clang-format on
