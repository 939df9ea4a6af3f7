/* Few models need offsets, so the tokenizer's stages do not track them. They are recovered afterwards: the
 * text is normalized again a character at a time, each byte remembering where it came from, and the tokens'
 * spellings are matched against those bytes in order. Spaces are left out on both sides, because
 * pre-tokenizers add, drop and respell them. */
#include "text/offsets.h"

#include "text/pipeline.h"

enum {
    MOST_GROWTH = 12,  /* Unicode's normal forms make a text at most 11 times as long (UAX 15) */
    MOST_SKIPPED = 64, /* bytes that a pre-tokenizer may have dropped before a token */
    MOST_CHAR_BYTES = 4
};

typedef struct uf_traced_byte {
    uf_offsets source;
    char byte;
    bool after_space;
} traced_byte;

typedef struct {
    const uf_tokenizer *tokenizer;
    uf_token_scratch *work;
    uf_alignment *memory;
    uf_span text;
    bool lowercase, byte_level;
    size_t read;      /* bytes of the text that have been normalized */
    bool after_space; /* of the next normalized byte */
    size_t next;      /* the first normalized byte that no token has taken */
} aligner;

/* The size of the space that starts the text, or 0. */
static size_t space_size(const aligner *a, uf_span text) {
    if (uf_is_ascii(*text.at))
        return uf_is_space(*text.at);
    return !a->byte_level && uf_starts_with(text, uf_span_of(UF_SPACE_MARK)) ? strlen(UF_SPACE_MARK) : 0;
}

static bool add_normalized(aligner *a, uf_offsets source) {
    uf_span text = uf_subspan(a->text, source.start, source.end);
    a->after_space |= uf_trim_start(text).size < text.size;
    uf_matcher_allow(&a->work->matcher, text.size);
    if (!uf_normalize(&a->tokenizer->normalizers, a->lowercase, &text, a->work))
        return false;
    for (size_t at = 0; at < text.size;) {
        const size_t space = space_size(a, uf_subspan(text, at, text.size));
        const traced_byte traced = {.source = source, .byte = text.at[at], .after_space = a->after_space};
        if (!space && !UF_PUSH(&a->memory->normalized, traced, a->work->err))
            return false;
        a->after_space = space > 0;
        at += UF_MAX(space, 1);
    }
    return true;
}

static size_t grapheme_end(uf_span text, size_t end) {
    utf8proc_int32_t state = 0;
    int32_t last = uf_next_char(text, &end);
    for (size_t at = end; at < text.size; end = at) {
        const int32_t c = uf_next_char(text, &at);
        if (utf8proc_grapheme_break_stateful(last, c, &state))
            break;
        last = c;
    }
    return end;
}

/* A grapheme's characters are traced one by one, unless normalizing them together gives other bytes, as
 * composing a letter with its accent does. */
static bool add_grapheme(aligner *a) {
    const uf_offsets grapheme = {a->read, grapheme_end(a->text, a->read)};
    const size_t first = a->memory->normalized.count;
    a->read = grapheme.end;
    if (!add_normalized(a, grapheme))
        return false;
    if (grapheme.start + uf_char_size(a->text.at[grapheme.start]) == grapheme.end)
        return true;
    const size_t end = a->memory->normalized.count;
    const bool after_space = a->after_space;
    for (size_t at = grapheme.start; at < grapheme.end; at += uf_char_size(a->text.at[at]))
        if (!add_normalized(a, (uf_offsets){at, at + uf_char_size(a->text.at[at])}))
            return false;
    traced_byte *together = a->memory->normalized.items;
    bool same = a->memory->normalized.count - end == end - first;
    for (size_t i = first; same && i < end; i++)
        same = together[i].byte == together[end - first + i].byte;
    for (size_t i = first; same && i < end; i++)
        together[i].source = together[end - first + i].source;
    a->memory->normalized.count = end;
    a->after_space = after_space;
    return true;
}

/* Normalizes no further than the tokens reach, since a long text is cut. */
static bool normalize_up_to(aligner *a, size_t count) {
    while (a->memory->normalized.count < count && a->read < a->text.size)
        if (!add_grapheme(a))
            return false;
    return true;
}

static uf_span without_continuation_mark(const uf_subword_model *model, uf_span token) {
    for (size_t size = 1; model->wordpiece.continuation && size < token.size; size++) {
        const uf_link *link = uf_trie_walk(&model->vocabulary.ids, 0, uf_subspan(token, 0, size));
        if (link && link->number == model->wordpiece.continuation)
            return uf_subspan(token, size, token.size);
    }
    return token;
}

/* The normalized bytes that a token stands for, without spaces. */
static bool spell(const aligner *a, int32_t id, const uf_added_token *added) {
    const uf_subword_model *model = &a->tokenizer->model;
    uf_bytes *spelling = &a->memory->spelling;
    spelling->count = 0;
    for (size_t byte = 0; model->byte_fallback && byte < UF_COUNT(model->byte_ids); byte++)
        if (model->byte_ids[byte] == id)
            return (byte < 0x80 && uf_is_space((int32_t)byte)) || UF_PUSH(spelling, (char)byte, a->work->err);
    const uf_span token =
        added ? added->text : without_continuation_mark(model, model->vocabulary.texts.items[id]);
    for (size_t at = 0; at < token.size;) {
        const size_t start = at;
        const int32_t c = uf_next_char(token, &at);
        const char byte = (char)uf_byte_for_char(c);
        const uf_span part = a->byte_level && !added ? (uf_span){&byte, 1} : uf_subspan(token, start, at);
        if (!space_size(a, part) && !uf_put(spelling, part, a->work->err))
            return false;
    }
    return true;
}

static bool is_spelled_at(const uf_alignment *memory, size_t at) {
    for (size_t i = 0; i < memory->spelling.count; i++)
        if (at + i >= memory->normalized.count ||
            memory->normalized.items[at + i].byte != memory->spelling.items[i])
            return false;
    return true;
}

/* The normalized character at `at`, copied into `bytes`. */
static uf_span char_at(const uf_alignment *memory, size_t at, char bytes[MOST_CHAR_BYTES]) {
    const size_t size =
        UF_MIN(uf_char_size(memory->normalized.items[at].byte), memory->normalized.count - at);
    for (size_t i = 0; i < size; i++)
        bytes[i] = memory->normalized.items[at + i].byte;
    return (uf_span){bytes, size};
}

static bool is_punctuation(uf_span character) {
    return uf_valid_prefix(character) == character.size &&
           uf_is_punctuation(uf_next_char(character, &(size_t){0}));
}

/* WordPiece's unknown token is a whole word. The others' is a run of characters outside the vocabulary, or
 * just one where each gets a token of its own. */
static bool take_unknown(aligner *a, bool another_follows) {
    const uf_subword_model *model = &a->tokenizer->model;
    const bool whole_word = model->wordpiece.longest_word > 0;
    for (const size_t first = a->next;;) {
        char bytes[MOST_CHAR_BYTES];
        if (!normalize_up_to(a, a->next + MOST_CHAR_BYTES))
            return false;
        if (a->next == a->memory->normalized.count)
            return true;
        const uf_span character = char_at(a->memory, a->next, bytes);
        const bool stands_apart =
            whole_word ? is_punctuation(character)
                       : another_follows || uf_trie_find(&model->vocabulary.ids, character) != UF_NO_ID;
        if (a->next > first && (stands_apart || a->memory->normalized.items[a->next].after_space))
            return true;
        a->next += character.size;
        if (whole_word && stands_apart)
            return true;
    }
}

/* Where the token ends in the text, if it is one that is sought before normalizing and it stands next; or 0.
 */
static size_t end_as_written(const aligner *a, const uf_added_token *added) {
    if (!added || added->normalized || a->next == a->memory->normalized.count)
        return 0;
    const size_t start = a->memory->normalized.items[a->next].source.start;
    const uf_span token = uf_trim_start(added->text);
    return uf_starts_with(uf_subspan(a->text, start, a->text.size), token) ? start + token.size : 0;
}

static bool take_up_to(aligner *a, size_t end) {
    while (a->read < end)
        if (!add_grapheme(a))
            return false;
    while (a->next < a->memory->normalized.count && a->memory->normalized.items[a->next].source.start < end)
        a->next++;
    return true;
}

/* Moves `next` past the token's bytes, and `first` to the first of them. */
static bool take_token(aligner *a, int32_t id, bool unknown_follows, size_t *first) {
    const uf_added_token *added = uf_added_by_id(&a->tokenizer->added, id);
    *first = a->next;
    if (!normalize_up_to(a, a->next + 1))
        return false;
    const size_t end = end_as_written(a, added);
    if (end)
        return take_up_to(a, end);
    if (id == a->tokenizer->model.unknown)
        return take_unknown(a, unknown_follows);
    if (!spell(a, id, added) || !normalize_up_to(a, a->next + MOST_SKIPPED + a->memory->spelling.count))
        return false;
    for (size_t at = a->next; at <= a->next + MOST_SKIPPED; at++)
        if (is_spelled_at(a->memory, at)) {
            *first = at;
            a->next = at + a->memory->spelling.count;
            break;
        }
    return true;
}

static bool is_byte_level(const uf_steps *pre_tokenizers) {
    for (size_t i = 0; i < pre_tokenizers->count; i++)
        if (!strcmp(pre_tokenizers->items[i].type->name, "ByteLevel"))
            return true;
    return false;
}

bool uf_align_tokens(const uf_tokenizer *tokenizer, const char *text, size_t which, uf_encoding encoding,
                     uf_tokens *tokens, uf_alignment *alignment, unflip_error *err) {
    const int32_t *ids = tokens->ids.items + tokens->texts[which].first;
    const size_t count = tokens->texts[which].count;
    aligner a = {.tokenizer = tokenizer,
                 .work = uf_scratch_of(tokens, err),
                 .memory = alignment,
                 .text = uf_span_of(text),
                 .lowercase = encoding.lowercase,
                 .byte_level = is_byte_level(&tokenizer->pre_tokenizers)};
    alignment->offsets.count = alignment->normalized.count = 0;
    if (!a.work || !UF_RESERVE(&alignment->offsets, count, err))
        return false;
    uf_offsets offsets = {0};
    for (size_t i = 0, first; i < count; i++) {
        if (!take_token(&a, ids[i], i + 1 < count && ids[i + 1] == tokenizer->model.unknown, &first))
            return false;
        const traced_byte *bytes = alignment->normalized.items;
        offsets = first < a.next ? (uf_offsets){bytes[first].source.start, bytes[a.next - 1].source.end}
                                 : (uf_offsets){offsets.end, offsets.end};
        alignment->offsets.items[alignment->offsets.count++] = offsets;
    }
    return true;
}

bool uf_alignment_reserve(uf_alignment *alignment, size_t bytes, size_t count, unflip_error *err) {
    return UF_RESERVE(&alignment->offsets, count, err) &&
           UF_RESERVE(&alignment->normalized, 2 * MOST_GROWTH * bytes, err) && /* a grapheme is there twice */
           UF_RESERVE(&alignment->spelling, UF_MAX_TOKEN_BYTES + 1, err);
}

void uf_alignment_free(uf_alignment *alignment) {
    free(alignment->offsets.items);
    free(alignment->normalized.items);
    free(alignment->spelling.items);
}
