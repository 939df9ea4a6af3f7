/* A tokenizer's files. The input is a line of text to try, then a file as fuzz_folder takes it. */
#include "text/tokenizer.h"
#include "support/fuzz.h"

static void exercise(const uf_tokenizer *tokenizer, const char *text, size_t size) {
    unflip_error err;
    uf_tokens tokens = {0};
    const uf_encoding encoding = {.limit = size % 64, .lowercase = size % 3 == 0};
    if (uf_tokenize(tokenizer, text, strchr(text, ','), encoding, &tokens, &err)) {
        size_t skipped = tokens.ids.count / 2; /* so as to start inside a character at times */
        const char *back =
            uf_detokenize(tokenizer, tokens.ids.items + skipped, tokens.ids.count - skipped, &tokens, &err);
        if (tokens.ids.count > encoding.limit || (back && back[uf_valid_prefix(uf_span_of(back))]))
            abort();
    }
    uf_tokens_free(&tokens);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uf_span rest = {(const char *)data, size};
    char *text = fuzz_line(&rest);
    const char *folder = fuzz_folder("tokenizers", rest);
    unflip_error err = {0};
    uf_tokenizer *tokenizer = folder ? uf_tokenizer_open(folder, &err) : NULL;
    if (tokenizer)
        exercise(tokenizer, text, size);
    else if (folder)
        fuzz_check_refusal(&err, folder);
    uf_tokenizer_close(tokenizer);
    free(text);
    return 0;
}
