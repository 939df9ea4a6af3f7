/* Prints what the fastest kernels make of every case, to compare between processors. An argument says which
 * kernels those must be. */
#include <inttypes.h>
#include <stdio.h>

#include "support/kernel_cases.h"

int main(int argc, char **argv) {
    static kernel_case c;
    const uf_kernels *kernels = uf_kernels_choose(NULL, NULL);
    if (argc > 1 && strcmp(argv[1], kernels->name) != 0) {
        fprintf(stderr, "the kernels are %s, and not %s\n", kernels->name, argv[1]);
        return 1;
    }
    for (unsigned i = 0; i < KERNEL_CASES; i++)
        for (size_t t = 0; t < UF_COUNT(PORTABLE_TYPES); t++)
            printf("case %u, %s: %016" PRIx64 "\n", i, UF_TYPE_NAMES[PORTABLE_TYPES[t]],
                   kernel_case_digest(&c, kernels, i, PORTABLE_TYPES[t]));
    return 0;
}
