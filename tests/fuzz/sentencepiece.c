/* Any bytes, as a SentencePiece model and as the normalization rules that one holds. */
#include "support/fuzz.h"
#include "text/charsmap.h"
#include "text/files/reading.h"

static const char TEXT[] = " aab\x01\x02  b\r\ne\u0301 \uFB01\U0001F600 ";

static void try_rules(uf_span bytes) {
    uf_charsmap map = {0};
    uf_bytes out = {0};
    unflip_error err;
    if (uf_charsmap_read(&map, bytes, &err) && uf_charsmap_apply(&map, uf_span_of(TEXT), &out, &err) &&
        uf_charsmap_apply_spm(&map, uf_span_of(TEXT), &out, &err) &&
        uf_valid_prefix(uf_span_in(&out)) < out.count)
        abort();
    free(out.items);
    uf_charsmap_free(&map);
}

static void try_model(uf_span bytes) {
    unflip_error err;
    uf_tokens tokens = {0};
    uf_tokenizer *tokenizer = UF_NEW(uf_tokenizer, 1, &err);
    if (tokenizer && uf_spm_read(tokenizer, bytes, &err) &&
        uf_templates_read(tokenizer->templates, NULL, &err))
        uf_tokenize(tokenizer, TEXT, "b", (uf_encoding){.limit = 8}, &tokens, &err);
    uf_tokens_free(&tokens);
    uf_tokenizer_close(tokenizer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_rules((uf_span){(const char *)data, size});
    try_model((uf_span){(const char *)data, size});
    return 0;
}
