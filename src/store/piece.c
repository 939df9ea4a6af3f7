#include "store/piece.h"

#include <string.h>

/* So that the next piece's runs are aligned. */
static size_t padded_detail_bytes(const uf_piece_header *header) {
    return UF_ROUND_UP((size_t)header->detail_bytes, sizeof(uint32_t));
}

bool uf_append_piece(uf_bytes *pieces, const uf_run_piece *piece, unflip_error *err) {
    const uf_piece_header *h = &piece->header;
    return uf_append(pieces, h, sizeof *h, err) &&
           uf_append(pieces, piece->runs, h->runs * sizeof(uf_run), err) &&
           uf_append(pieces, piece->observations, (size_t)h->rows * h->observed * sizeof(float), err) &&
           uf_append(pieces, h->detail_bytes ? piece->details : "", h->detail_bytes, err) &&
           uf_append(pieces, &(uint32_t){0}, padded_detail_bytes(h) - h->detail_bytes, err);
}

bool uf_next_piece(const uf_bytes *pieces, size_t *offset, uf_run_piece *piece) {
    if (*offset >= pieces->count)
        return false;
    const char *at = pieces->items + *offset;
    memcpy(&piece->header, at, sizeof piece->header);
    piece->runs = (const uf_run *)(at + sizeof piece->header);
    piece->observations = (const float *)(piece->runs + piece->header.runs);
    piece->details =
        (const char *)(piece->observations + (size_t)piece->header.rows * piece->header.observed);
    *offset = (size_t)(piece->details + padded_detail_bytes(&piece->header) - pieces->items);
    return true;
}
