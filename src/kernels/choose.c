#include "kernels/kernels.h"

#include <string.h>

extern const uf_kernels uf_kernels_avx512bf16, uf_kernels_avx512, uf_kernels_avx2, uf_kernels_neon,
    uf_kernels_plain;

const uf_kernels *uf_kernels_choose(const char *name, unflip_error *err) {
    const struct {
        const uf_kernels *kernels;
        bool runs;
    } tables[] = {
#if defined(__x86_64__)
        {&uf_kernels_avx512bf16, __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512bf16") &&
                                     __builtin_cpu_supports("avx512vnni")},
        {&uf_kernels_avx512, __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw")},
        {&uf_kernels_avx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#elif defined(__aarch64__)
        {&uf_kernels_neon, true},
#endif
        {&uf_kernels_plain, true},
    };
    for (size_t i = 0; i < UF_COUNT(tables); i++)
        if (tables[i].runs && (!name || !strcmp(name, tables[i].kernels->name)))
            return tables[i].kernels;
    uf_fail(err, UNFLIP_ERROR_USAGE, "UNFLIP_ISA: this processor does not run the instruction set \"%s\"",
            name);
    return NULL;
}
