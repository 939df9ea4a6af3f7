/* What the three models share. */
#include <stdio.h>

#include "formats/json.h"
#include "text/pipeline.h"

static void find_byte_tokens(uf_subword_model *model) {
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

/* Files from before tokenizers 0.10, as many of the best-known models have, do not name their type. */
static const char *type_of(const json_t *description) {
    const char *guess = json_object_get(description, "merges")                     ? "BPE"
                        : json_object_get(description, "max_input_chars_per_word") ? "WordPiece"
                        : json_is_array(json_object_get(description, "vocab"))     ? "Unigram"
                                                                                   : "";
    return uf_json_text(description, "type", guess);
}

static bool read_by_type(uf_subword_model *model, const json_t *description, unflip_error *err) {
    const char *type = type_of(description);
    if (!strcmp(type, "Unigram"))
        return uf_unigram_read(model, description, err);
    bool bpe = !strcmp(type, "BPE");
    if (!bpe && strcmp(type, "WordPiece") != 0)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "type '%s' is not supported", type);
    return uf_vocabulary_read(&model->vocabulary, json_object_get(description, "vocab"), err) &&
           (bpe ? uf_bpe_read : uf_wordpiece_read)(model, description, err);
}

bool uf_subword_model_read(uf_subword_model *model, const json_t *description, unflip_error *err) {
    model->unknown = UF_NO_ID;
    model->byte_fallback = uf_flag(description, "byte_fallback", false);
    if (!read_by_type(model, description, err))
        return false;
    find_byte_tokens(model);
    return true;
}

void uf_subword_model_free(uf_subword_model *model) {
    uf_vocabulary_free(&model->vocabulary);
    free(model->bpe.merges.slots);
    free(model->unigram.scores.items);
    free(model->unigram.spm_pieces.slots);
}
