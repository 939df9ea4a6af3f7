/* Any text: through each kind of tokenizer, and through BLEU's and chrF's, which meet what a faulty model
 * writes. */
#include <glob.h>

#include "support/fuzz.h"
#include "tasks/ngrams.h"
#include "text/tokenizer.h"

/* Stopping at the limit must give the ids that cutting afterwards would. */
static bool is_cut_from(const uf_tokens *cut, const uf_tokens *whole, size_t limit) {
    return cut->ids.count == UF_MIN(limit, whole->ids.count) &&
           cut->truncated == (whole->ids.count > limit) &&
           (cut->ids.count == cut->closing ||
            !memcmp(cut->ids.items, whole->ids.items, (cut->ids.count - cut->closing) * sizeof(int32_t)));
}

static void tokenize(const uf_tokenizer *tokenizer, const char *text, size_t limit) {
    static uf_tokens whole, cut;
    unflip_error err;
    if (!uf_tokenize(tokenizer, text, NULL, (uf_encoding){.limit = SIZE_MAX}, &whole, &err))
        return;
    if (!uf_tokenize(tokenizer, text, NULL, (uf_encoding){.limit = limit}, &cut, &err) ||
        !is_cut_from(&cut, &whole, limit))
        abort();
    uf_detokenize(tokenizer, whole.ids.items, whole.ids.count, &whole, &err);
}

/* A text must match itself in full. */
static void match(const char *text) {
    float counts[UF_CHRF_ORDER + 1];
    for (uf_ngram_unit unit = UF_WORDS; unit <= UF_CHARACTERS; unit++)
        if (!uf_match_ngrams(unit, text, text, counts, NULL) || counts[1] != counts[0])
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static glob_t folders;
    static uf_tokenizer *tokenizers[32];
    if (!folders.gl_pathc && glob("tokenizers/*", 0, NULL, &folders))
        abort();
    char *text = uf_copy_text((const char *)data, size, NULL);
    for (size_t i = 0; i < UF_MIN(folders.gl_pathc, UF_COUNT(tokenizers)); i++) {
        if (!text || (!tokenizers[i] && !(tokenizers[i] = uf_tokenizer_open(folders.gl_pathv[i], NULL))))
            abort();
        tokenize(tokenizers[i], text, 2 + size % 16);
    }
    match(text);
    free(text);
    return 0;
}
