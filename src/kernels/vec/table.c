#include "kernels/vec/table.h"

#define TEXT_(word) #word
#define TEXT(word) TEXT_(word)
#define ENTRY(name) .name = UF_KERNEL(name),

const uf_kernels UF_PER_ISA(uf_kernels) = {
    .name = TEXT(UF_ISA), .products = UF_KERNEL(products), UF_KERNELS(ENTRY)};
