/* The input is a SentencePiece model. */
#include "text/pipeline.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    unflip_error err;
    uf_tokens tokens = {0};
    uf_tokenizer *tokenizer = UF_NEW(uf_tokenizer, 1, &err);
    if (tokenizer && uf_spm_read(tokenizer, (uf_span){(const char *)data, size}, &err) &&
        uf_templates_read(tokenizer->templates, NULL, &err))
        uf_tokenize(tokenizer, " aab  \u00E9\uFB01 ", "b", (uf_encoding){.limit = 8}, &tokens, &err);
    uf_tokens_free(&tokens);
    uf_tokenizer_close(tokenizer);
    return 0;
}
