#include "kernels/vec/table.h"

#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)
#define ENTRY(name) .name = UF_FIRST_KERNEL(name),
#define SWAPPED_ENTRY(name) .name = UF_SWAPPED_KERNEL(name),

static const uf_kernels SWAPPED = {
    .name = TEXT(UF_ISA), SWAPPED_ENTRY(products) UF_PACKING_AND_CHECKS(ENTRY) UF_ROW_KERNELS(SWAPPED_ENTRY)};

const uf_kernels UF_PER_ISA(uf_kernels) = {.name = TEXT(UF_ISA),
                                           .other_lanes = &SWAPPED,
                                           ENTRY(products) UF_PACKING_AND_CHECKS(ENTRY)
                                               UF_ROW_KERNELS(ENTRY)};
