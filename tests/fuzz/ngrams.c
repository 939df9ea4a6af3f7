/* BLEU's and chrF's tokenizers, on what a faulty model may write. A text must match itself in full. */
#include "tasks/ngrams.h"
#include "base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = uf_copy_text((const char *)data, size, NULL);
    float counts[UF_CHRF_ORDER + 1];
    for (uf_unit unit = UF_WORDS; text && unit <= UF_CHARACTERS; unit++)
        if (!uf_match_ngrams(unit, text, text, counts, NULL) || counts[1] != counts[0])
            abort();
    free(text);
    return 0;
}
