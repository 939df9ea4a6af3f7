/* Names a place in this process's code. */
#ifndef UF_STRESS_SYMBOLS_H
#define UF_STRESS_SYMBOLS_H

#include <stdint.h>

typedef struct {
    char function[96]; /* empty where the file has been stripped of its symbols */
    char address[96];  /* as "libunflip.so+0x1a2b", for addr2line */
} uf_code_place;

uf_code_place uf_code_place_of(uintptr_t instruction);

#endif
