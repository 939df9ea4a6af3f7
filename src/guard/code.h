/* An error-correcting code over some memory's bits, in 3.2% more memory. */
#ifndef UF_GUARD_CODE_H
#define UF_GUARD_CODE_H

#include "guard/seal.h"

enum { UF_CODE_SYMBOLS = 255, UF_CODE_CHECKS = 4, UF_CODE_DATA = UF_CODE_SYMBOLS - UF_CODE_CHECKS };
enum { UF_CODE_REACH = 1 << 20 }; /* bytes that share a codeword lie no further apart than this */

typedef struct {
    uf_seal data, parity;
    uint8_t encoder[32 * UF_CODE_DATA * UF_CODE_CHECKS], checker[32 * UF_CODE_SYMBOLS * UF_CODE_CHECKS];
    uint8_t power[UF_CODE_SYMBOLS], logarithm[256];
    uint8_t root[256]; /* a solution y of y^2 + y = index, or 0 */
} uf_code;

/* `memory` comes from uf_pages_new. The code is empty until uf_code_encode. */
uf_code *uf_code_new(void *memory, size_t size, unflip_error *err);
void uf_code_free(uf_code *code); /* NULL is allowed */

/* Takes the data as it is for the truth. */
void uf_code_encode(uf_code *code, uf_pool *pool);

typedef enum { UF_MENDED, UF_STUBBORN /* a few chunks stay damaged */, UF_HOPELESS } uf_mending;

/* Mends the chunks that both seals have marked as damaged. */
uf_mending uf_code_mend(uf_code *code, uf_pool *pool);

#endif
