/* Which bytes of a text each of its tokens stands for. */
#ifndef UF_TEXT_OFFSETS_H
#define UF_TEXT_OFFSETS_H

#include "text/tokenizer.h"

/* Whole characters, without the spaces around them. A token of spaces alone has start == end. */
typedef struct {
    size_t start, end;
} uf_offsets;

/* One thread's result and working memory. All zeros to start; reusing it avoids allocation. */
typedef struct {
    UF_ARRAY(uf_offsets) offsets;
    UF_ARRAY(struct uf_traced_byte) normalized;
    uf_bytes spelling;
} uf_alignment;

/* Gives the offsets of the tokens that uf_tokenize has just made of `text`, its first (0) or second (1). */
bool uf_align_tokens(const uf_tokenizer *tokenizer, const char *text, size_t which, uf_encoding encoding,
                     uf_tokens *tokens, uf_alignment *alignment, unflip_error *err);

/* Room for any text of so many bytes and at most `count` tokens. */
bool uf_alignment_reserve(uf_alignment *alignment, size_t bytes, size_t count, unflip_error *err);
void uf_alignment_free(uf_alignment *alignment);

#endif
