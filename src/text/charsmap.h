/* SentencePiece's compiled normalization rules, and the two ways in which they are applied. */
#ifndef UF_TEXT_CHARSMAP_H
#define UF_TEXT_CHARSMAP_H

#include "text/unicode.h"

/* A map of all zeros leaves text as it is. */
typedef struct {
    uint32_t *units; /* a double-array trie */
    size_t unit_count;
    char *replacements;
    size_t replacements_size;
    bool starts_rule[128];
} uf_charsmap;

bool uf_charsmap_read(uf_charsmap *map, uf_span bytes, unflip_error *err);
bool uf_charsmap_read_base64(uf_charsmap *map, uf_span text, unflip_error *err);
void uf_charsmap_free(uf_charsmap *map);

/* As tokenizers' Precompiled: grapheme by grapheme. */
bool uf_charsmap_apply(const uf_charsmap *map, uf_span text, uf_bytes *out, unflip_error *err);

/* As SentencePiece: longest rules first; then spaces are trimmed, collapsed and marked, and one is prefixed.
 */
bool uf_charsmap_apply_spm(const uf_charsmap *map, uf_span text, uf_bytes *out, unflip_error *err);

#endif
