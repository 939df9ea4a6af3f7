/* The files of this folder are compiled once for each instruction set. This names their functions apart. */
#ifndef UF_KERNELS_VEC_TABLE_H
#define UF_KERNELS_VEC_TABLE_H

#include "kernels/vec/narrow.h"

// clang-format off
#define UF_PACKING_AND_CHECKS(each) each(pack_rows) each(pack_columns) each(summarize) each(check) each(sign) each(sign_for) each(total)
#define UF_ROW_KERNELS(each)                                                                                  \
    each(activate) each(add_scaled) each(multiply) each(maximum) each(normalize) each(softmax) each(rotate)  \
    each(scale_and_shift) each(fold_batch_norm) each(sum_rows)                                               \
    each(widen) each(narrow) each(int8_scale) each(quantize)                                                 \
    each(dot) each(greatest) each(sum_exp) each(find_outside)
// clang-format on

#define UF_FIRST_KERNEL(name) UF_PER_ISA(uf_##name)
#define UF_SWAPPED_KERNEL(name) UF_PER_ISA(uf_swapped_##name)
#ifdef UF_SWAPS_LANES
#define UF_KERNEL(name) UF_SWAPPED_KERNEL(name)
#else
#define UF_KERNEL(name) UF_FIRST_KERNEL(name)
#endif

#ifndef UF_ISA_cuda
#define UF_DECLARE_KERNEL(name)                                                                              \
    extern __typeof__(*((uf_kernels *)0)->name) UF_FIRST_KERNEL(name), UF_SWAPPED_KERNEL(name);
UF_PACKING_AND_CHECKS(UF_DECLARE_KERNEL)
UF_ROW_KERNELS(UF_DECLARE_KERNEL)
extern const uf_product_kernel UF_FIRST_KERNEL(products)[UF_TYPES], UF_SWAPPED_KERNEL(products)[UF_TYPES];
extern __typeof__(*((uf_product_kernel *)0)->pack) UF_FIRST_KERNEL(pack_f32), UF_FIRST_KERNEL(pack_bf16),
    UF_FIRST_KERNEL(pack_int8);
#endif

#endif
