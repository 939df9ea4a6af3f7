/* Ids to text. Each decoder turns a list of texts into another; the last list is joined. */
#include <ctype.h>

#include "text/pipeline.h"

#define REPLACEMENT "\xEF\xBF\xBD" /* U+FFFD */

typedef uf_token_scratch decoding;

static uf_span item(const decoding *d, size_t i) {
    return uf_subspan(uf_span_in(&d->in.bytes), i ? d->in.ends.items[i - 1] : 0, d->in.ends.items[i]);
}

static bool put(decoding *d, uf_span text) {
    return uf_put(&d->out.bytes, text, d->err);
}

static bool end_item(decoding *d) {
    return UF_PUSH(&d->out.ends, d->out.bytes.count, d->err);
}

static void advance(decoding *d) {
    uf_text_list emptied = d->in;
    emptied.bytes.count = emptied.ends.count = 0;
    d->in = d->out;
    d->out = emptied;
}

static bool replace_in_word(decoding *d, uf_span from, uf_span to) {
    uf_bytes old = d->word;
    d->word = d->spare;
    d->spare = old;
    d->word.count = 0;
    return uf_put_replacing(&d->word, uf_span_in(&old), from, to, d->err);
}

/* Removes the spaces before punctuation and in English contractions. WordPiece's list has one more rule. */
static bool clean_up_word(decoding *d, bool wordpiece) {
    static const char *const rules[][2] = {
        {" .", "."},   {" ?", "?"},   {" !", "!"},     {" ,", ","},     {" ' ", "'"},         {" n't", "n't"},
        {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}, {" do not", " don't"}};
    for (size_t i = 0; i < UF_COUNT(rules) - !wordpiece; i++)
        if (!replace_in_word(d, uf_span_of(rules[i][0]), uf_span_of(rules[i][1])))
            return false;
    return true;
}

static bool wordpiece(const uf_step *step, decoding *d) {
    uf_span prefix = uf_span_in(&step->content);
    for (size_t i = 0; i < d->in.ends.count; i++) {
        uf_span text = item(d, i);
        bool continues = i && uf_starts_with(text, prefix);
        d->word.count = 0;
        if (!uf_put(&d->word, uf_span_of(i && !continues ? " " : ""), d->err) ||
            !uf_put(&d->word, uf_subspan(text, continues ? prefix.size : 0, text.size), d->err) ||
            (step->clean && !clean_up_word(d, true)) || !put(d, uf_span_in(&d->word)) || !end_item(d))
            return false;
    }
    return true;
}

static bool metaspace(const uf_step *step, decoding *d) {
    for (size_t i = 0; i < d->in.ends.count; i++) {
        uf_span space = uf_span_of(i || step->prepend == UF_PREPEND_NEVER ? " " : "");
        if (!uf_put_replacing(&d->out.bytes, item(d, i), uf_span_in(&step->content), space, d->err) ||
            !end_item(d))
            return false;
    }
    return true;
}

static bool replace(const uf_step *step, decoding *d) {
    uf_span content = uf_span_in(&step->content);
    for (size_t i = 0; i < d->in.ends.count; i++)
        if (!uf_pattern_replace(&step->pattern, &d->matcher, item(d, i), content, &d->out.bytes, d->err) ||
            !end_item(d))
            return false;
    return true;
}

static bool fuse(const uf_step *step, decoding *d) {
    (void)step;
    return put(d, uf_span_in(&d->in.bytes)) && end_item(d);
}

static bool strip(const uf_step *step, decoding *d) {
    uf_span content = uf_span_in(&step->content);
    for (size_t i = 0; i < d->in.ends.count; i++) {
        uf_span text = item(d, i);
        for (int64_t n = step->left; n && uf_starts_with(text, content); n--)
            text = uf_subspan(text, content.size, text.size);
        for (int64_t n = step->right; n && uf_ends_with(text, content); n--)
            text.size -= content.size;
        if (!put(d, text) || !end_item(d))
            return false;
    }
    return true;
}

/* The size of the longest start of a character that invalid text begins with, and at least 1. */
static size_t broken_size(uf_span text) {
    size_t size = 1;
    for (; size < UF_MIN(text.size, uf_char_size(*text.at) - 1); size++) {
        char completed[4] = {0, 0, (char)0x80, (char)0x80};
        memcpy(completed, text.at, size + 1);
        if (!uf_valid_prefix((uf_span){completed, uf_char_size(*text.at)}))
            break;
    }
    return size;
}

static bool put_repaired(decoding *d, uf_span text) {
    for (size_t valid; (valid = uf_valid_prefix(text)) < text.size;) {
        if (!put(d, uf_subspan(text, 0, valid)) || !put(d, uf_span_of(REPLACEMENT)))
            return false;
        text = uf_subspan(text, valid + broken_size(uf_subspan(text, valid, text.size)), text.size);
    }
    return put(d, text);
}

/* A token with a character that stands for no byte, as an added token may have, is kept as it is. */
static bool unspell(decoding *d, uf_span token) {
    size_t count = d->word.count;
    for (size_t at = 0; at < token.size;) {
        int byte = uf_byte_for_char(uf_next_char(token, &at));
        if (byte < 0) {
            d->word.count = count;
            return uf_put(&d->word, token, d->err);
        }
        if (!UF_PUSH(&d->word, (char)byte, d->err))
            return false;
    }
    return true;
}

static bool byte_level(const uf_step *step, decoding *d) {
    (void)step;
    d->word.count = 0;
    for (size_t i = 0; i < d->in.ends.count; i++)
        if (!unspell(d, item(d, i)))
            return false;
    return put_repaired(d, uf_span_in(&d->word)) && end_item(d);
}

static bool is_byte_token(uf_span token) {
    return token.size == sizeof "<0xFF>" - 1 && uf_starts_with(token, uf_span_of("<0x")) &&
           isxdigit((uint8_t)token.at[3]) && isxdigit((uint8_t)token.at[4]) && token.at[5] == '>';
}

/* If a run of byte tokens is not valid UTF-8, each of its bytes becomes U+FFFD. */
static bool flush_bytes(decoding *d) {
    uf_span bytes = uf_span_in(&d->word);
    bool valid = bytes.size && uf_valid_prefix(bytes) == bytes.size;
    d->word.count = 0;
    for (size_t i = 0; i < (valid ? 1 : bytes.size); i++)
        if (!put(d, valid ? bytes : uf_span_of(REPLACEMENT)) || !end_item(d))
            return false;
    return true;
}

static bool byte_fallback(const uf_step *step, decoding *d) {
    (void)step;
    d->word.count = 0;
    for (size_t i = 0; i < d->in.ends.count; i++) {
        uf_span token = item(d, i);
        if (!(is_byte_token(token) ? UF_PUSH(&d->word, (char)strtol(token.at + 3, NULL, 16), d->err)
                                   : flush_bytes(d) && put(d, token) && end_item(d)))
            return false;
    }
    return flush_bytes(d);
}

const uf_step_type uf_decoders[] = {
    {"ByteFallback", .decode = byte_fallback},
    {"ByteLevel", .decode = byte_level},
    {"Fuse", .decode = fuse},
    {"Metaspace", uf_needs_character, .decode = metaspace},
    {"Replace", uf_needs_pattern, .decode = replace},
    {"Strip", uf_needs_character, .decode = strip},
    {"WordPiece", .decode = wordpiece},
    {0},
};

/* `at` is NULL for an id outside the vocabulary. */
static uf_span text_of(const uf_tokenizer *tokenizer, int32_t id) {
    const uf_vocabulary *vocabulary = &tokenizer->model.vocabulary;
    const uf_added_token *added = uf_added_by_id(&tokenizer->added, id);
    if (added)
        return added->text;
    return id >= 0 && (size_t)id < vocabulary->texts.count ? vocabulary->texts.items[id] : (uf_span){0};
}

static bool look_up(const uf_tokenizer *tokenizer, const int32_t *ids, size_t count, decoding *d) {
    for (size_t i = 0; i < count; i++) {
        uf_span text = text_of(tokenizer, ids[i]);
        const uf_added_token *added = uf_added_by_text(&tokenizer->added, text);
        if (!text.at || (added && added->special))
            continue;
        uf_span separator = uf_span_of(!tokenizer->has_decoder && d->out.ends.count ? " " : "");
        if (!put(d, separator) || !put(d, text) || !end_item(d))
            return false;
    }
    advance(d);
    return true;
}

/* Leaves the text in d->word. */
static bool decode(const uf_tokenizer *tokenizer, decoding *d) {
    size_t original = d->in.bytes.count;
    uf_matcher_allow(&d->matcher, original);
    for (size_t i = 0; i < tokenizer->decoders.count; i++) {
        const uf_step *step = &tokenizer->decoders.items[i];
        if (!step->type->decode(step, d) || !uf_check_growth(original, d->out.bytes.count, d->err))
            return false;
        advance(d);
    }
    uf_span text = uf_span_in(&d->in.bytes);
    d->word.count = 0;
    return uf_put(&d->word, tokenizer->marian ? uf_trim_start(uf_trim_end(text)) : text, d->err) &&
           (!tokenizer->clean_up || clean_up_word(d, false)) &&
           replace_in_word(d, (uf_span){"", 1}, uf_span_of(REPLACEMENT)); /* a NUL would end the text early */
}

const char *uf_detokenize(const uf_tokenizer *tokenizer, const int32_t *ids, size_t count, uf_tokens *memory,
                          unflip_error *err) {
    decoding *d = uf_scratch_of(memory, err);
    if (!d)
        return NULL;
    d->out.bytes.count = d->out.ends.count = 0;
    return look_up(tokenizer, ids, count, d) && decode(tokenizer, d) ? d->word.items : NULL;
}
