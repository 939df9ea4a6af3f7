/* Text to ids: runs the stages, cuts to the limit and fills the template. */
#include "text/pipeline.h"

/* Marian reads a leading ">>fr<<" as one token, which names the language to translate into. */
static bool take_language_code(uf_segment *segment) {
    const uf_subword_model *model = &segment->tokenizer->model;
    uf_span text = segment->text;
    const char *end = uf_starts_with(text, uf_span_of(">>")) ? memmem(text.at, text.size, "<<", 2) : NULL;
    if (!end)
        return true;
    size_t size = (size_t)(end - text.at) + 2;
    int32_t id = uf_trie_find(&model->vocabulary.ids, uf_subspan(text, 0, size));
    segment->text = uf_subspan(text, size, text.size);
    return uf_emit(segment->scratch, id == UF_NO_ID ? model->unknown : id);
}

static bool encode_between_added(uf_segment segment) {
    return (!segment.tokenizer->marian || take_language_code(&segment)) &&
           uf_normalize(&segment.tokenizer->normalizers, segment.lowercase, &segment.text, segment.scratch) &&
           uf_added_split(segment, true, uf_split);
}

/* Appends the text's ids to scratch->ids; may stop early once it has more than `wanted`. */
static bool encode(uf_segment segment, const char *text, size_t wanted) {
    uf_token_scratch *scratch = segment.scratch;
    segment.text = uf_span_of(text);
    size_t valid = uf_valid_prefix(segment.text);
    if (valid < segment.text.size)
        return uf_fail(scratch->err, UNFLIP_ERROR_FORMAT, "the text is not valid UTF-8 at byte %zu", valid);
    scratch->wanted = scratch->ids.count + UF_MIN(wanted, SIZE_MAX / 2);
    uf_matcher_allow(&scratch->matcher, segment.text.size);
    return uf_added_split(segment, false, encode_between_added);
}

/* Cuts the longer text first. An odd place goes to the longer, else the second; in Marian to the first. */
static void share_room(size_t kept[2], size_t room, bool marian) {
    size_t longer = kept[0] <= kept[1], shorter = !longer;
    if (kept[0] + kept[1] <= room)
        return;
    if (kept[shorter] > room / 2) {
        shorter = marian ? 1 : shorter;
        kept[shorter] = room / 2;
    }
    kept[!shorter] = room - kept[shorter];
}

static bool fill_template(const uf_template *template, size_t second_at, const size_t kept[2],
                          uf_tokens *tokens) {
    const uf_token_scratch *scratch = tokens->scratch;
    if (!UF_RESERVE(&tokens->ids, template->count + kept[0] + kept[1], scratch->err))
        return false;
    for (size_t i = 0; i < template->count; i++) {
        int32_t item = template->items[i];
        bool second = item == UF_SECOND_TEXT;
        tokens->closing = item < 0 ? 0 : tokens->closing + 1;
        if (item < 0)
            tokens->texts[second].first = tokens->ids.count;
        else
            tokens->ids.items[tokens->ids.count++] = item;
        for (size_t k = 0; item < 0 && k < kept[second]; k++)
            tokens->ids.items[tokens->ids.count++] = scratch->ids.items[second * second_at + k];
        if (i < template->type_zero)
            tokens->second_start = tokens->ids.count;
    }
    return true;
}

bool uf_tokenize(const uf_tokenizer *tokenizer, const char *text, const char *second, uf_encoding encoding,
                 uf_tokens *tokens, unflip_error *err) {
    const uf_template bare = {
        .items = {UF_FIRST_TEXT, UF_SECOND_TEXT}, .count = second ? 2 : 1, .type_zero = 1};
    const uf_template *template = encoding.bare ? &bare : &tokenizer->templates[second != NULL];
    size_t specials = template->count - (second ? 2 : 1), room = encoding.limit - specials;
    tokens->ids.count = tokens->second_start = 0;
    if (encoding.limit < specials)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "a limit of %zu tokens leaves no room for the %zu special ones", encoding.limit,
                       specials);
    uf_token_scratch *scratch = uf_scratch_of(tokens, err);
    if (!scratch)
        return false;
    scratch->ids.count = 0;
    uf_segment segment = {
        .tokenizer = tokenizer, .scratch = scratch, .first = true, .lowercase = encoding.lowercase};
    /* How a pair is cut depends on which text is longer, so the first is read to its end. */
    if (!encode(segment, text, second ? SIZE_MAX : room))
        return false;
    size_t first_count = scratch->ids.count;
    if (second && !encode(segment, second, UF_MAX(first_count, room)))
        return false;
    size_t kept[2] = {first_count, scratch->ids.count - first_count};
    tokens->truncated = scratch->ids.count > room;
    share_room(kept, room, tokenizer->marian);
    tokens->texts[0].count = kept[0];
    tokens->texts[1].count = kept[1];
    if (!fill_template(template, first_count, kept, tokens))
        return false;
    if (!tokenizer->token_types)
        tokens->second_start = tokens->ids.count;
    return true;
}

void uf_tokenizer_close(uf_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    uf_added_free(&tokenizer->added);
    uf_steps_free(&tokenizer->normalizers);
    uf_steps_free(&tokenizer->pre_tokenizers);
    uf_steps_free(&tokenizer->decoders);
    uf_subword_model_free(&tokenizer->model);
    free(tokenizer->folder);
    free(tokenizer);
}

size_t uf_tokenizer_size(const uf_tokenizer *tokenizer) {
    return UF_MAX(tokenizer->model.vocabulary.texts.count, tokenizer->added.next_id);
}

const char *uf_tokenizer_file(const uf_tokenizer *tokenizer) {
    return tokenizer->vocabulary_file;
}

size_t uf_tokenizer_max_length(const uf_tokenizer *tokenizer) {
    return tokenizer->max_length;
}

const char *uf_tokenizer_folder(const uf_tokenizer *tokenizer) {
    return tokenizer->folder;
}
