#include "stress/registers.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

#if defined(__x86_64__)

#include <cpuid.h>

/* The saved state is in XSAVE's standard form: Intel's manual, volume 1, chapter 13. */
enum { XMM = 1, YMM_HIGH_HALVES = 2, ZMM_HIGH_HALVES = 6, ZMM_16_TO_31 = 7 };
enum { XMM_OFFSET = 160, LINUX_NOTE_OFFSET = 464, PARTS_IN_USE_OFFSET = 512, XSAVE_LEAF = 0xD };

uf_vector_registers uf_vector_registers_of(const char *isa) {
    uf_vector_registers registers = {.count = 16, .bytes = 16, .part_offsets[XMM] = XMM_OFFSET};
    if (!strncmp(isa, "avx512", 6))
        registers.count = 32, registers.bytes = 64;
    else if (!strncmp(isa, "avx", 3))
        registers.bytes = 32;
    for (unsigned part = YMM_HIGH_HALVES, size, offset, unused; part <= ZMM_16_TO_31; part++)
        if (__get_cpuid_count(XSAVE_LEAF, part, &size, &offset, &unused, &unused))
            registers.part_offsets[part] = offset;
    return registers;
}

/* A part that holds only zeros may be marked as unused, and is then neither saved nor restored. */
static uint8_t *saved_part(ucontext_t *saved, const uf_vector_registers *registers, int part, size_t size) {
    uint8_t *state = (uint8_t *)saved->uc_mcontext.fpregs, *start = state + registers->part_offsets[part];
    const struct _fpx_sw_bytes *note = (const void *)(state + LINUX_NOTE_OFFSET);
    if (note->magic1 != FP_XSTATE_MAGIC1)
        return part == XMM ? start : NULL;
    if (!(note->xstate_bv >> part & 1))
        return NULL;
    uint64_t *in_use = (void *)(state + PARTS_IN_USE_OFFSET);
    if (!(*in_use >> part & 1))
        memset(start, 0, size);
    *in_use |= (uint64_t)1 << part;
    return start;
}

uint8_t *uf_saved_vector_byte(ucontext_t *saved, const uf_vector_registers *registers, size_t byte) {
    const size_t number = byte / registers->bytes, within = byte % registers->bytes;
    const int part = number >= 16  ? ZMM_16_TO_31
                     : within < 16 ? XMM
                     : within < 32 ? YMM_HIGH_HALVES
                                   : ZMM_HIGH_HALVES;
    const size_t width = part == ZMM_16_TO_31 ? 64 : part == ZMM_HIGH_HALVES ? 32 : 16;
    uint8_t *start = saved_part(saved, registers, part, 16 * width);
    return start ? start + number % 16 * width + within % width : NULL;
}

/* In the order of the system's gregs. */
static const char *const GENERAL_NAMES[] = {"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
                                            "rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx", "rsp"};
_Static_assert(REG_R8 == 0 && REG_RSP == UF_COUNT(GENERAL_NAMES) - 1, "the names follow gregs");

size_t uf_general_register_count(void) {
    return UF_COUNT(GENERAL_NAMES);
}

uint8_t *uf_saved_general_byte(ucontext_t *saved, size_t byte) {
    return (uint8_t *)saved->uc_mcontext.gregs + byte;
}

uintptr_t uf_saved_instruction(const ucontext_t *saved) {
    return (uintptr_t)saved->uc_mcontext.gregs[REG_RIP];
}

uf_register_name uf_vector_register_name(const uf_vector_registers *registers, size_t number) {
    uf_register_name name;
    snprintf(name.text, sizeof name.text, "%cmm%d", "xyz"[registers->bytes / 32], (int)(number % 32));
    return name;
}

uf_register_name uf_general_register_name(size_t number) {
    uf_register_name name;
    snprintf(name.text, sizeof name.text, "%s", GENERAL_NAMES[number]);
    return name;
}

#elif defined(__aarch64__)

enum { STACK_POINTER = 31 };

uf_vector_registers uf_vector_registers_of(const char *isa) {
    (void)isa;
    return (uf_vector_registers){.count = 32, .bytes = 16};
}

/* The saved state is a list of records, as in Linux's asm/sigcontext.h. */
static void *find_record(ucontext_t *saved, uint32_t magic) {
    for (uint8_t *at = saved->uc_mcontext.__reserved;;) {
        const struct _aarch64_ctx *record = (const void *)at;
        if (record->magic == magic)
            return at;
        if (!record->magic)
            return NULL;
        at = record->magic == EXTRA_MAGIC ? (uint8_t *)((const struct extra_context *)record)->datap
                                          : at + record->size;
    }
}

/* The NEON registers are the low bytes of the SVE registers. Where both were saved, Linux restores those
 * bytes from the NEON record, and QEMU from the SVE record. */
void uf_mirror_vector_registers(ucontext_t *saved) {
    const struct fpsimd_context *neon = find_record(saved, FPSIMD_MAGIC);
    struct sve_context *sve = find_record(saved, SVE_MAGIC);
    if (!neon || !sve || sve->head.size < SVE_SIG_CONTEXT_SIZE(sve_vq_from_vl(sve->vl)))
        return;
    for (size_t i = 0; i < UF_COUNT(neon->vregs); i++)
        memcpy((uint8_t *)sve + SVE_SIG_ZREG_OFFSET(sve_vq_from_vl(sve->vl), i), &neon->vregs[i],
               sizeof *neon->vregs);
}

uint8_t *uf_saved_vector_byte(ucontext_t *saved, const uf_vector_registers *registers, size_t byte) {
    (void)registers;
    struct fpsimd_context *neon = find_record(saved, FPSIMD_MAGIC);
    return neon ? (uint8_t *)neon->vregs + byte : NULL;
}

size_t uf_general_register_count(void) {
    return STACK_POINTER + 1;
}

uint8_t *uf_saved_general_byte(ucontext_t *saved, size_t byte) {
    return byte / 8 == STACK_POINTER ? (uint8_t *)&saved->uc_mcontext.sp + byte % 8
                                     : (uint8_t *)saved->uc_mcontext.regs + byte;
}

uintptr_t uf_saved_instruction(const ucontext_t *saved) {
    return saved->uc_mcontext.pc;
}

uf_register_name uf_vector_register_name(const uf_vector_registers *registers, size_t number) {
    (void)registers;
    uf_register_name name;
    snprintf(name.text, sizeof name.text, "v%d", (int)(number % 32));
    return name;
}

uf_register_name uf_general_register_name(size_t number) {
    uf_register_name name = {"sp"};
    if (number < STACK_POINTER)
        snprintf(name.text, sizeof name.text, "x%d", (int)number);
    return name;
}

#else /* No register of another processor is known, and `stress` says so. */

uf_vector_registers uf_vector_registers_of(const char *isa) {
    (void)isa;
    return (uf_vector_registers){0};
}

uint8_t *uf_saved_vector_byte(ucontext_t *saved, const uf_vector_registers *registers, size_t byte) {
    (void)saved, (void)registers, (void)byte;
    return NULL;
}

size_t uf_general_register_count(void) {
    return 0;
}

uint8_t *uf_saved_general_byte(ucontext_t *saved, size_t byte) {
    (void)saved, (void)byte;
    return NULL;
}

uintptr_t uf_saved_instruction(const ucontext_t *saved) {
    (void)saved;
    return 0;
}

uf_register_name uf_vector_register_name(const uf_vector_registers *registers, size_t number) {
    (void)registers, (void)number;
    return (uf_register_name){""};
}

uf_register_name uf_general_register_name(size_t number) {
    (void)number;
    return (uf_register_name){""};
}

#endif

#ifndef __aarch64__
void uf_mirror_vector_registers(ucontext_t *saved) {
    (void)saved;
}
#endif
