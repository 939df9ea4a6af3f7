/* An error-correcting code over some memory's bits, in 3.2% more memory. */
#ifndef UF_GUARD_CODE_H
#define UF_GUARD_CODE_H

#include "guard/seal.h"

enum { UF_CODE_SYMBOLS = 255, UF_CODE_CHECKS = 4, UF_CODE_DATA = UF_CODE_SYMBOLS - UF_CODE_CHECKS };
enum { UF_CODE_REACH = 1 << 20 }; /* bytes that share a codeword lie no further apart than this */
enum { UF_CODE_ROW = 4160 };      /* bytes; a code with shorter rows has less parity for little memory */

typedef struct {
    uf_seal data, parity;
    size_t row;
    size_t first_view; /* of the two codes, the one that mends first */
    bool owns_parity;
    uint8_t encoder[32 * UF_CODE_DATA * UF_CODE_CHECKS], checker[32 * UF_CODE_SYMBOLS * UF_CODE_CHECKS];
    uint8_t power[UF_CODE_SYMBOLS], logarithm[256];
    uint8_t root[256]; /* a solution y of y^2 + y = index, or 0 */
} uf_code;

/* The code is empty until uf_code_encode. The second keeps its parity in memory that others own. */
uf_code *uf_code_new(void *memory, size_t size, unflip_error *err);
uf_code *uf_code_over(void *memory, size_t size, void *parity, size_t row, unflip_error *err);
size_t uf_code_parity_size(size_t size, size_t row);
void uf_code_free(uf_code *code); /* NULL is allowed */

/* Takes the data as it is for the truth. */
void uf_code_encode(uf_code *code, uf_pool *pool);

/* A code that was made earlier, over the same bytes and perhaps more after them. */
typedef struct {
    size_t size, row;
    const uint8_t *parity;
    const uint32_t *crcs; /* one for each chunk of the data */
} uf_stored_code;

/* The same as uf_code_encode, but it copies what it can. `stored` may be NULL. */
void uf_code_encode_from(uf_code *code, const uf_stored_code *stored, uf_pool *pool);

typedef enum { UF_MENDED, UF_STUBBORN /* a few chunks stay damaged */, UF_HOPELESS } uf_mending;

/* Mends the chunks that both seals have marked as damaged. */
uf_mending uf_code_mend(uf_code *code, uf_pool *pool);

#endif
