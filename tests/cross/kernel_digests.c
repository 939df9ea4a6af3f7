/* Prints what this build's kernels make of every case, to compare between processors. */
#include <inttypes.h>
#include <stdio.h>

#include "support/kernel_cases.h"

int main(void) {
    static kernel_case c;
    const uf_kernels *kernels = uf_kernels_choose(NULL, NULL);
    fprintf(stderr, "kernels: %s\n", kernels->name);
    for (unsigned i = 0; i < KERNEL_CASES; i++)
        printf("f32 %016" PRIx64 " int8 %016" PRIx64 "\n", kernel_case_digest(&c, kernels, i, UF_F32),
               kernel_case_digest(&c, kernels, i, UF_INT8));
    return 0;
}
