/* Reading a vocabulary, and the model that cuts words into its tokens. */
#include "base/file.h"
#include "formats/json.h"
#include "text/files/reading.h"

enum { MAX_LIST_BYTES = 256 << 20 };

bool uf_vocabulary_read(uf_vocabulary *vocabulary, json_t *object, unflip_error *err) {
    if (!json_is_object(object))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the vocabulary is not an object");
    if (!uf_vocabulary_expect(vocabulary, json_object_size(object), err))
        return false;
    const char *text;
    json_t *value;
    json_object_foreach (object, text, value) {
        int64_t id;
        if (!uf_json_whole(value, 0, UF_MAX_ID, &id))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "the id of '%s' is not from 0 to %d", text, UF_MAX_ID);
        if (!uf_vocabulary_add(vocabulary, uf_span_of(text), (size_t)id, err))
            return false;
    }
    return true;
}

static bool add_lines(uf_vocabulary *vocabulary, uf_span text, unflip_error *err) {
    if (uf_valid_prefix(text) < text.size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not valid UTF-8 at byte %zu", uf_valid_prefix(text));
    for (size_t start = 0, id = 0; start < text.size; id++) {
        const char *newline = memchr(text.at + start, '\n', text.size - start);
        size_t end = newline ? (size_t)(newline - text.at) : text.size;
        if (!uf_vocabulary_add(vocabulary, uf_trim_end(uf_subspan(text, start, end)), id, err))
            return false;
        start = end + 1;
    }
    return true;
}

bool uf_vocabulary_read_lines(uf_vocabulary *vocabulary, const char *path, unflip_error *err) {
    uf_bytes bytes = {0};
    bool ok = uf_read_file(path, MAX_LIST_BYTES, &bytes, err) &&
              (add_lines(vocabulary, uf_span_in(&bytes), err) || uf_fail_at(err, "%s", path));
    free(bytes.items);
    return ok;
}

bool uf_wordpiece_read(uf_subword_model *model, const json_t *description, unflip_error *err) {
    int64_t longest;
    if (!uf_json_whole(json_object_get(description, "max_input_chars_per_word"), 0, INT64_MAX, &longest))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'max_input_chars_per_word' is not a whole number");
    uf_span prefix = uf_span_of(uf_json_text(description, "continuing_subword_prefix", "##"));
    if (!uf_wordpiece_prepare(model, prefix, (size_t)longest, err))
        return false;
    uf_span unknown = uf_span_from(json_object_get(description, "unk_token"));
    return uf_vocabulary_need(&model->vocabulary, unknown, &model->unknown, err);
}

/* A merge is "left right" or [left, right]. */
static bool read_halves(const json_t *merge, uf_span halves[2]) {
    uf_span text = uf_span_from(merge);
    const char *space = text.at ? memchr(text.at, ' ', text.size) : NULL;
    halves[0] =
        space ? uf_subspan(text, 0, (size_t)(space - text.at)) : uf_span_from(json_array_get(merge, 0));
    halves[1] =
        space ? uf_subspan(text, halves[0].size + 1, text.size) : uf_span_from(json_array_get(merge, 1));
    return halves[0].size && halves[1].size;
}

static bool add_merge(uf_subword_model *model, const json_t *merge, uint32_t rank, unflip_error *err) {
    const uf_trie *trie = &model->vocabulary.ids;
    uf_span halves[2];
    if (!read_halves(merge, halves))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not two tokens");
    const uf_link *left = uf_trie_walk(trie, 0, halves[0]);
    const uf_link *both = left ? uf_trie_walk(trie, left->number, halves[1]) : NULL;
    int32_t right = uf_trie_find(trie, halves[1]);
    if (!both || both->id == UF_NO_ID || left->id == UF_NO_ID || right == UF_NO_ID)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "a half or the result is not in the vocabulary");
    uf_link *link = uf_link_insert(&model->bpe.merges, (uint32_t)left->id, (uint32_t)right, err);
    if (!link)
        return false;
    link->number = rank; /* a repeated merge has its last rank */
    link->id = both->id;
    return true;
}

static bool read_bpe_options(uf_subword_model *model, const json_t *description, unflip_error *err) {
    static const char *const unsupported[] = {"dropout", "continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < UF_COUNT(unsupported); i++) {
        const json_t *value = json_object_get(description, unsupported[i]);
        if (json_number_value(value) != 0 || json_string_length(value))
            return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "BPE's '%s' is not supported", unsupported[i]);
    }
    model->bpe.fuse_unknown = uf_flag(description, "fuse_unk", false);
    model->bpe.ignore_merges = uf_flag(description, "ignore_merges", false);
    uf_span unknown = uf_span_from(json_object_get(description, "unk_token"));
    return !unknown.at || uf_vocabulary_need(&model->vocabulary, unknown, &model->unknown, err);
}

static bool read_bpe(uf_subword_model *model, const json_t *description, unflip_error *err) {
    const json_t *merges = json_object_get(description, "merges");
    if (!json_is_array(merges))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'merges' is not a list");
    if (!read_bpe_options(model, description, err) ||
        !uf_links_reserve(&model->bpe.merges, json_array_size(merges), err))
        return false;
    for (size_t i = 0; i < json_array_size(merges); i++)
        if (!add_merge(model, json_array_get(merges, i), (uint32_t)i + 1, err))
            return uf_fail_at(err, "merge %zu", i);
    model->encode = uf_bpe_encode;
    return true;
}

static bool read_unigram(uf_subword_model *model, const json_t *description, unflip_error *err) {
    const json_t *pieces = json_object_get(description, "vocab");
    if (!uf_vocabulary_expect(&model->vocabulary, json_array_size(pieces), err))
        return false;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i), *score = json_array_get(piece, 1);
        uf_span text = uf_span_from(json_array_get(piece, 0));
        if (!text.at || !json_is_number(score))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "piece %zu is not a text and a score", i);
        if (!uf_vocabulary_add(&model->vocabulary, text, i, err) ||
            !uf_unigram_add_score(model, json_number_value(score), err))
            return false;
    }
    int64_t unknown;
    if (!uf_json_whole(json_object_get(description, "unk_id"), 0, (int64_t)json_array_size(pieces) - 1,
                       &unknown))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "'unk_id' is not the id of a piece");
    model->unknown = (int32_t)unknown;
    model->encode = uf_unigram_encode;
    return true;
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
        return read_unigram(model, description, err);
    bool bpe = !strcmp(type, "BPE");
    if (!bpe && strcmp(type, "WordPiece") != 0)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "type '%s' is not supported", type);
    return uf_vocabulary_read(&model->vocabulary, json_object_get(description, "vocab"), err) &&
           (bpe ? read_bpe : uf_wordpiece_read)(model, description, err);
}

bool uf_subword_model_read(uf_subword_model *model, const json_t *description, unflip_error *err) {
    model->unknown = UF_NO_ID;
    model->byte_fallback = uf_flag(description, "byte_fallback", false);
    if (!read_by_type(model, description, err))
        return false;
    uf_find_byte_tokens(model);
    return true;
}
