/* The input is a text for the tokenizer in the folder that UNFLIP_FUZZ_TOKENIZER names. */
#include "text/tokenizer.h"
#include "text/unicode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Stopping at the limit must give the ids that cutting afterwards would. */
static bool is_cut_from(const uf_tokens *cut, const uf_tokens *whole, size_t limit) {
    return cut->ids.count == UF_MIN(limit, whole->ids.count) &&
           cut->truncated == (whole->ids.count > limit) &&
           !memcmp(cut->ids.items, whole->ids.items, (cut->ids.count - cut->closing) * sizeof(int32_t));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uf_tokenizer *tokenizer;
    static uf_tokens whole, cut;
    unflip_error err;
    const char *folder = getenv("UNFLIP_FUZZ_TOKENIZER");
    if (!tokenizer && !(folder && (tokenizer = uf_tokenizer_open(folder, &err))))
        abort();
    char *text = uf_copy_text((const char *)data, size, &err);
    size_t limit = 2 + size % 16;
    if (text && uf_tokenize(tokenizer, text, NULL, (uf_encoding){.limit = SIZE_MAX}, &whole, &err)) {
        if (!uf_tokenize(tokenizer, text, NULL, (uf_encoding){.limit = limit}, &cut, &err) ||
            !is_cut_from(&cut, &whole, limit))
            abort();
        free(uf_detokenize(tokenizer, whole.ids.items, whole.ids.count, &err));
    }
    free(text);
    return 0;
}
