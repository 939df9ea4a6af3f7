/* In place of text/. A pack's tokenizer is passed over, and its model takes token ids. */
#include "pack/description.h"
#include "text/offsets.h"
#include "text/tables.h"

static bool refuse(unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "this run-time was built without text");
}

void uf_pack_tokenizer(uf_stream *s, uf_model *model) {
    refuse(&model->arrays_only);
}

void uf_tokenizer_close(uf_tokenizer *tokenizer) {}
void uf_tokenizer_seal(uf_tokenizer *tokenizer) {}
void uf_tokenizer_list_memory(uf_tokenizer *tokenizer, uf_tokenizer_memory memory) {}
void uf_tokens_free(uf_tokens *tokens) {}
void uf_alignment_free(uf_alignment *alignment) {}

bool uf_tokenize(const uf_tokenizer *tokenizer, const char *text, const char *second, uf_encoding encoding,
                 uf_tokens *tokens, unflip_error *err) {
    return refuse(err);
}

bool uf_tokenize_reserve(const uf_tokenizer *tokenizer, size_t bytes, size_t count, uf_tokens *tokens,
                         unflip_error *err) {
    return refuse(err);
}

const char *uf_detokenize(const uf_tokenizer *tokenizer, const int32_t *ids, size_t count, uf_tokens *memory,
                          unflip_error *err) {
    refuse(err);
    return NULL;
}

bool uf_detokenize_reserve(const uf_tokenizer *tokenizer, size_t count, uf_tokens *memory, size_t *bytes,
                           unflip_error *err) {
    *bytes = 0;
    return true;
}

bool uf_align_tokens(const uf_tokenizer *tokenizer, const char *text, size_t which, uf_encoding encoding,
                     uf_tokens *tokens, uf_alignment *alignment, unflip_error *err) {
    return refuse(err);
}

bool uf_alignment_reserve(uf_alignment *alignment, size_t bytes, size_t count, unflip_error *err) {
    return refuse(err);
}
