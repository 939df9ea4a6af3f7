/* A model folder's tokenizer, giving the ids and the text that transformers gives. */
#ifndef UF_TEXT_TOKENIZER_H
#define UF_TEXT_TOKENIZER_H

#include "base/memory.h"

typedef struct uf_tokenizer uf_tokenizer;

/* One thread's result and working memory. All zeros to start; reusing it avoids allocation. */
typedef struct {
    UF_ARRAY(int32_t) ids;
    size_t second_start; /* ids from here on have token type 1; ids.count where none has */
    size_t closing;      /* how many special tokens end the ids */
    struct {
        size_t first, count;
    } texts[2]; /* where each text's own ids lie */
    bool truncated;
    struct uf_token_scratch *scratch;
} uf_tokens;

typedef struct {
    size_t limit; /* ids at most, special tokens included; text is cut on the right, a pair's longer first */
    bool lowercase; /* sentence-transformers' extra do_lower_case */
    bool bare;      /* add no special tokens, as add_special_tokens=False */
} uf_encoding;

/* The files that can hold a vocabulary, each with another that it needs, or NULL. Best first, then zeros. */
typedef struct {
    const char *name, *partner;
} uf_vocabulary_file;

extern const uf_vocabulary_file uf_vocabulary_files[];
bool uf_has_tokenizer(const char *folder);

/* Threads may share the result. */
uf_tokenizer *uf_tokenizer_open(const char *folder, unflip_error *err);
void uf_tokenizer_close(uf_tokenizer *tokenizer); /* NULL is allowed */

/* Adds the special tokens. `second` may be NULL. Invalid UTF-8 is an error. */
bool uf_tokenize(const uf_tokenizer *tokenizer, const char *text, const char *second, uf_encoding encoding,
                 uf_tokens *tokens, unflip_error *err);
void uf_tokens_free(uf_tokens *tokens);

/* Valid UTF-8, without special tokens or ids outside the vocabulary. It lies in `memory` until that is used
 * again; `memory`'s ids are left alone. */
const char *uf_detokenize(const uf_tokenizer *tokenizer, const int32_t *ids, size_t count, uf_tokens *memory,
                          unflip_error *err);

/* Room to turn any texts of so many bytes in all into at most `count` ids. */
bool uf_tokenize_reserve(const uf_tokenizer *tokenizer, size_t bytes, size_t count, uf_tokens *tokens,
                         unflip_error *err);

/* Room for any `count` ids and their text, whose size is at most *bytes. */
bool uf_detokenize_reserve(const uf_tokenizer *tokenizer, size_t count, uf_tokens *memory, size_t *bytes,
                           unflip_error *err);

size_t uf_tokenizer_size(const uf_tokenizer *tokenizer);        /* one more than the greatest id */
const char *uf_tokenizer_file(const uf_tokenizer *tokenizer);   /* the name of its vocabulary's file */
const char *uf_tokenizer_folder(const uf_tokenizer *tokenizer); /* these two are NULL in a pack's */

/* tokenizer_config.json's model_max_length; SIZE_MAX where it is absent or huge. */
size_t uf_tokenizer_max_length(const uf_tokenizer *tokenizer);

#endif
