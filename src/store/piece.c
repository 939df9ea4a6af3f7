#include "store/piece.h"

#include <string.h>

bool uf_append_piece(uf_bytes *pieces, const uf_run_piece *piece, unflip_error *err) {
    const uf_piece_header *h = &piece->header;
    return uf_append(pieces, h, sizeof *h, err) &&
           uf_append(pieces, piece->runs, h->runs * sizeof(uf_run), err) &&
           uf_append(pieces, piece->observations, (size_t)h->rows * h->observed * sizeof(float), err);
}

bool uf_next_piece(const uf_bytes *pieces, size_t *offset, uf_run_piece *piece) {
    if (*offset >= pieces->count)
        return false;
    const char *at = pieces->items + *offset;
    memcpy(&piece->header, at, sizeof piece->header);
    piece->runs = (const uf_run *)(at + sizeof piece->header);
    piece->observations = (const float *)(piece->runs + piece->header.runs);
    *offset =
        (size_t)((const char *)(piece->observations + (size_t)piece->header.rows * piece->header.observed) -
                 pieces->items);
    return true;
}
