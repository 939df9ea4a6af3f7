#include "kernels/kernels.h"

#include <string.h>

#include "base/system.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

const char *const UF_ISA_NAMES[] = {"avx512bf16", "avx512vnni", "avx512", "avxvnni", "avx2",
                                    "neondot",    "neon",       "plain",  NULL};

extern const uf_kernels uf_kernels_avx512bf16, uf_kernels_avx512vnni, uf_kernels_avx512, uf_kernels_avxvnni,
    uf_kernels_avx2, uf_kernels_neondot, uf_kernels_neon, uf_kernels_plain;

#if defined(__x86_64__)
#define HAS_AVX512 (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw"))

/* Clang 14's __builtin_cpu_supports knows neither of these two features. */
static bool has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}

static bool has_avx_vnni(void) {
    enum { AVX_VNNI = 1 << 4 };
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) &&
           a & AVX_VNNI;
}
#endif

const uf_kernels *uf_kernels_choose(const char *name, unflip_error *err) {
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
#endif
    const struct {
        const uf_kernels *kernels;
        bool runs;
    } tables[] = {
#if defined(__x86_64__)
#ifndef UF_WITHOUT_AVX512
        {&uf_kernels_avx512bf16,
         HAS_AVX512 && __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bf16")},
        {&uf_kernels_avx512vnni, HAS_AVX512 && __builtin_cpu_supports("avx512vnni")},
        {&uf_kernels_avx512, HAS_AVX512},
#endif
        {&uf_kernels_avxvnni, avx2 && has_avx_vnni()},
        {&uf_kernels_avx2, avx2},
#elif defined(__aarch64__)
        {&uf_kernels_neondot, uf_has_arm_dot_products()},
        {&uf_kernels_neon, true},
#endif
#ifndef UF_WITHOUT_PLAIN
        {&uf_kernels_plain, true},
#endif
    };
    for (size_t i = 0; i < UF_COUNT(tables); i++)
        if (tables[i].runs && (!name || !strcmp(name, tables[i].kernels->name)))
            return tables[i].kernels;
    uf_fail(err, UNFLIP_ERROR_USAGE, "UNFLIP_ISA: this processor does not run the instruction set \"%s\"",
            name);
    return NULL;
}
