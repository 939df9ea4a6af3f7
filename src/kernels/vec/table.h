/* The files of this folder are compiled once for each instruction set. This names their functions apart.
 *
 * A set that only adds dot products to another, its UF_BASE_ISA, compiles the table and those products. It
 * takes the rest from its base, or its integer product from UF_INT8_ISA. */
#ifndef UF_KERNELS_VEC_TABLE_H
#define UF_KERNELS_VEC_TABLE_H

#include "kernels/vec/narrow.h"

// clang-format off
#define UF_PACKING_AND_CHECKS(each) each(pack_rows) each(pack_columns) each(summarize) each(check) each(sign) each(sign_for) each(total) \
    each(summarize_integers) each(predict_signatures) each(find_different)
#define UF_ROW_KERNELS(each)                                                                                  \
    each(activate) each(add_scaled) each(multiply) each(maximum) each(normalize) each(softmax) each(rotate)  \
    each(scale_and_shift) each(fold_batch_norm) each(sum_rows) each(normalize_rows) each(softmax_rows)       \
    each(widen) each(narrow) each(int8_scale) each(quantize)                                                 \
    each(dot) each(greatest) each(sum_exp) each(find_outside)
#define UF_OUTLIER_KERNELS(each) each(list_outliers) each(low_bytes)
// clang-format on

#ifndef UF_BASE_ISA
#define UF_BASE_ISA UF_ISA
#endif
#if defined(UF_INT8_DOTS) && !defined(UF_INT8_ISA)
#define UF_INT8_ISA UF_ISA
#elif !defined(UF_INT8_ISA)
#define UF_INT8_ISA UF_BASE_ISA
#endif
#ifdef UF_BF16_DOTS
#define UF_BF16_KERNEL(name) UF_PER_ISA(uf_##name)
#else
#define UF_BF16_KERNEL(name) UF_JOIN(uf_##name, UF_BASE_ISA)
#endif
#define UF_INT8_KERNEL(name) UF_JOIN(uf_##name, UF_INT8_ISA)

#ifdef UF_SWAPS_LANES
#define UF_KERNEL(name) UF_PER_ISA(uf_swapped_##name)
#define UF_BASE_KERNEL(name) UF_KERNEL(name)
#else
#define UF_KERNEL(name) UF_PER_ISA(uf_##name)
#define UF_BASE_KERNEL(name) UF_JOIN(uf_##name, UF_BASE_ISA)
#endif

#ifndef UF_ISA_cuda
#define UF_BOTH_KERNELS(name) UF_JOIN(uf_##name, UF_BASE_ISA), UF_JOIN(uf_swapped_##name, UF_BASE_ISA)
#define UF_DECLARE_KERNEL(name) extern __typeof__(*((uf_kernels *)0)->name) UF_BOTH_KERNELS(name);
UF_PACKING_AND_CHECKS(UF_DECLARE_KERNEL)
UF_ROW_KERNELS(UF_DECLARE_KERNEL)
UF_OUTLIER_KERNELS(UF_DECLARE_KERNEL)

#define UF_PRODUCT_MEMBER(name) extern __typeof__(*((uf_product_kernel *)0)->name)
UF_PRODUCT_MEMBER(multiply)
UF_BOTH_KERNELS(multiply_f32), UF_BF16_KERNEL(multiply_bf16), UF_BASE_KERNEL(multiply_f16),
    UF_INT8_KERNEL(multiply_integers);
UF_PRODUCT_MEMBER(operand_size)
UF_BF16_KERNEL(bf16_operand_size), UF_BASE_KERNEL(f16_operand_size), UF_INT8_KERNEL(int8_operand_size),
    UF_INT8_KERNEL(int4_operand_size);
UF_PRODUCT_MEMBER(pack)
UF_BASE_KERNEL(pack_f32), UF_BASE_KERNEL(pack_bf16), UF_BASE_KERNEL(pack_f16), UF_BASE_KERNEL(pack_int8),
    UF_BASE_KERNEL(pack_int4);
#endif

#endif
