/* What the three models share. */
#include <stdio.h>

#include "text/pipeline.h"

void uf_find_byte_tokens(uf_subword_model *model) {
    for (unsigned byte = 0; byte < UF_COUNT(model->byte_ids); byte++) {
        char name[sizeof "<0xFF>"];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        model->byte_ids[byte] = uf_trie_find(&model->vocabulary.ids, uf_span_of(name));
    }
}

bool uf_can_spell(const uf_subword_model *model, uf_span text) {
    for (size_t i = 0; model->byte_fallback && i < text.size; i++)
        if (model->byte_ids[(uint8_t)text.at[i]] == UF_NO_ID)
            return false;
    return model->byte_fallback;
}

void uf_subword_model_free(uf_subword_model *model) {
    uf_vocabulary_free(&model->vocabulary);
    free(model->wordpiece.prefix.items);
    free(model->bpe.merges.slots);
    free(model->unigram.scores.items);
    free(model->unigram.spm_pieces.slots);
}
