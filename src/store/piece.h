/* Runs travel and are stored in pieces. */
#ifndef UF_STORE_PIECE_H
#define UF_STORE_PIECE_H

#include "base/memory.h"
#include "store/run.h"

/* Some rows of one trial of one cell. */
typedef struct {
    uint32_t cell, trial;
    uint32_t rows, runs;    /* how many of each follow */
    uint32_t observed;      /* floats for each row */
    uint32_t weight_faults; /* of the whole trial */
    uint32_t weight_bit;    /* as uf_run's bit */
    uint32_t reloaded;      /* 1 if the weights had to come from the checkpoint */
    uint32_t detail_bytes;  /* 0 where an earlier format kept no details */
} uf_piece_header;

typedef struct {
    uf_piece_header header;
    const uf_run *runs;
    const float *observations;
    const char *details; /* as in store/details.h */
} uf_run_piece;

/* A buffer of pieces holds each one's header, runs, observations and details, end to end. */
bool uf_append_piece(uf_bytes *pieces, const uf_run_piece *piece, unflip_error *err);

/* Reads the piece at *offset, and moves that past it. False at the end. */
bool uf_next_piece(const uf_bytes *pieces, size_t *offset, uf_run_piece *piece);

#endif
