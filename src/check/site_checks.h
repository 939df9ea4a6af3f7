/* The checks that one site gets. */
#ifndef UF_CHECK_SITE_CHECKS_H
#define UF_CHECK_SITE_CHECKS_H

#include "graph/graph.h"

typedef enum {
    UF_CHECK_NONE,
    UF_CHECK_BLOCKS,  /* a weighted checksum for each block of a product's rows */
    UF_CHECK_TWICE,   /* each block against the signature of a second computation */
    UF_CHECK_ROW_SUMS /* Ma 2023: plain row sums, and one flag for all the rows of an input */
} uf_check;

typedef struct {
    uf_check check;
    /* Of a product's weights: from the kernel `summarize`, or Ma's column sums and then the bias's sum. */
    const float *checksums;
    /* For each param that no checksum covers, a signature of each of its rows. */
    const uint32_t *param_signatures[UF_MAX_PARAMS];
    bool screen; /* show the guard every value */
    bool sign;   /* verify the rows after their last use; needs a check by block */
    bool custom; /* show a user's own guard the whole tensor */
} uf_site_checks;

/* Under UF_CHECK_ROW_SUMS: a row's sum, less what its inputs and the bias predict. */
UF_SHARED float uf_row_sum_error(float sum, float of_inputs, float of_bias) {
    return sum - (of_inputs + of_bias);
}

enum { UF_SIGNED_PIECE = 1024 };

/* A param's row is signed in pieces of that many values, whose signatures are chained. */
UF_SHARED uint32_t uf_chain_signature(uint32_t so_far, uint32_t piece) {
    return so_far * 0x9E3779B1 + piece;
}

#endif
