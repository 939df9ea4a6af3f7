/* A tap is a place in a run and the bits to change there. */
#ifndef UF_EXEC_TAP_H
#define UF_EXEC_TAP_H

#include "graph/graph.h"

typedef enum {
    UF_AT_COMPUTE, /* as the value is produced */
    UF_AT_CHECK,   /* one side of its block's check: column is 2 * block, plus 1 for the observed side */
    UF_AT_MEMORY,  /* at rest, after its check */
    UF_AT_SECOND,  /* in the second computation of an op that is checked by one */
    UF_AT_CACHE    /* in a decoder's cache, just before a later step. The executor never sees these */
} uf_phase;

typedef struct {
    int32_t op;
    uint32_t head; /* of scores and softmax; 0 elsewhere, where the column says it */
    uint32_t row, column;
    uint32_t clear, flip;   /* after = (before & ~clear) ^ flip */
    uint32_t before, after; /* once it has landed */
    uint8_t phase, attempt; /* attempt: of the block */
    uint8_t pass;           /* of the whole input, which a guard may have run again */
    uint8_t beam;
    uint16_t step;  /* in the cache, the step of decoding that it comes before; 0 elsewhere */
    bool follows;   /* a further value of a fault that strikes several */
    bool permanent; /* it lands in every pass, attempt and second computation */
} uf_tap;

typedef UF_ARRAY(uf_tap) uf_taps;

static inline uint32_t uf_struck_bits(uint32_t before, uint32_t clear, uint32_t flip) {
    return (before & ~clear) ^ flip;
}

/* The executor's order: by op, head and row, then the rest. */
void uf_taps_sort(uf_tap *taps, size_t count);
int uf_tap_compare(const void *a, const void *b);

/* The first of the sorted taps that is not before the given row. */
size_t uf_taps_seek(const uf_tap *taps, size_t count, int op, uint32_t head, uint32_t row);

typedef struct {
    /* Told of each tap as it lands; never by two threads at once. */
    void (*landed)(void *context, const uf_tap *tap);
    /* Optional: taps for a retry of `count` values, or sides of a check, from place->column on. */
    size_t (*redraw)(void *context, const uf_tap *place, size_t count, uf_tap *taps);
    void *context;
} uf_tap_hooks;

#endif
