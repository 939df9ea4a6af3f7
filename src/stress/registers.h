/* A thread's registers, as the system saved them for a signal handler. What the handler writes there is in
 * the registers once it returns. */
#ifndef UF_STRESS_REGISTERS_H
#define UF_STRESS_REGISTERS_H

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

/* The vector registers that one instruction set uses. */
typedef struct {
    size_t count, bytes;
    size_t part_offsets[8]; /* x86-64: where each part of the saved state lies */
} uf_vector_registers;

uf_vector_registers uf_vector_registers_of(const char *isa);

/* Bytes count through all the registers in turn. NULL if the system did not save this one. */
uint8_t *uf_saved_vector_byte(ucontext_t *saved, const uf_vector_registers *registers, size_t byte);
/* Call it after writing there: some processors' registers are saved in two places. */
void uf_mirror_vector_registers(ucontext_t *saved);

/* The general registers have 8 bytes each, and include the stack pointer. */
size_t uf_general_register_count(void);
uint8_t *uf_saved_general_byte(ucontext_t *saved, size_t byte);

uintptr_t uf_saved_instruction(const ucontext_t *saved);

/* As the processor's manual names it. */
typedef struct {
    char text[8];
} uf_register_name;

uf_register_name uf_vector_register_name(const uf_vector_registers *registers, size_t number);
uf_register_name uf_general_register_name(size_t number);

#endif
