#include "text/pattern.h"

enum { MAX_PATTERN_BYTES = 4096, STEPS_A_BYTE = 500, SPARE_STEPS = 10000, HEAP_KIB = 64 << 10 };

static bool unsupported(const char *syntax, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "regular expression syntax '%.4s' is not supported",
                   syntax);
}

/* Whether the two engines read what starts here differently. Escapes are dealt with apart. */
static bool is_ambiguous(const char *at, bool in_class) {
    if (in_class)
        return *at == '[' || !strncmp(at, "&&", 2);
    if (*at == '{') {
        const char *end = at + 1 + strspn(at + 1, "0123456789,");
        return at[1] == ',' || !strncmp(end, "}+", 2) || !strncmp(end, "}?", 2);
    }
    if (!strncmp(at, "(?", 2))
        return !strspn(at + 2, ":=!<>") && strncmp(at + 2, "i:", 2) != 0;
    return !strncmp(at, "(*", 2);
}

static bool translate_escape(const char *at, uf_bytes *out, unflip_error *err) {
    char letter = at[1];
    if (letter == 's' || letter == 'S') /* PCRE2's \s takes in U+180E as well */
        return uf_put(out, uf_span_of(letter == 's' ? "\\p{White_Space}" : "\\P{White_Space}"), err);
    bool itself = letter == ' ' || (uf_is_ascii(letter) && uf_is_punctuation(letter));
    if (!itself && (!letter || !strchr("dDpPfnrtAz", letter)))
        return unsupported(at, err);
    return uf_append(out, at, 2, err);
}

static bool translate(const char *source, uf_bytes *out, unflip_error *err) {
    bool in_class = false;
    for (const char *at = source; *at; at++) {
        if (*at == '\\') {
            if (!translate_escape(at++, out, err))
                return false;
            continue;
        }
        if (is_ambiguous(at, in_class))
            return unsupported(at, err);
        in_class = *at == '[' || (in_class && *at != ']');
        if (!uf_append(out, at, 1, err))
            return false;
    }
    return true;
}

static bool build(uf_pattern *pattern, uf_span source, uint32_t options, unflip_error *err) {
    int code;
    PCRE2_SIZE offset;
    options |= PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE;
    pcre2_code_free(pattern->code);
    pattern->code = pcre2_compile((PCRE2_SPTR)source.at, source.size, options, &code, &offset, NULL);
    if (!pattern->code) {
        PCRE2_UCHAR why[128];
        pcre2_get_error_message(code, why, sizeof why);
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "bad regular expression: %s", (const char *)why);
    }
    uint32_t matches_empty;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_MATCHEMPTY, &matches_empty);
    if (matches_empty)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "the regular expression can match empty text");
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); /* where it fails, PCRE2 interprets */
    return true;
}

static bool compile(uf_pattern *pattern, const char *source, uint32_t options, unflip_error *err) {
    uf_bytes translated = {0};
    bool ok = translate(source, &translated, err) && build(pattern, uf_span_in(&translated), options, err);
    free(translated.items);
    return ok;
}

bool uf_pattern_compile(uf_pattern *pattern, const char *trusted, unflip_error *err) {
    return compile(pattern, trusted, 0, err);
}

bool uf_pattern_set(uf_pattern *pattern, uf_span text, bool is_regex, unflip_error *err) {
    if (!text.size || text.size > MAX_PATTERN_BYTES || memchr(text.at, 0, text.size) ||
        uf_valid_prefix(text) < text.size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the pattern is not a String or Regex of 1 to %d bytes",
                       MAX_PATTERN_BYTES);
    return uf_put(&pattern->source, text, err) &&
           (!is_regex || compile(pattern, pattern->source.items, PCRE2_AUTO_CALLOUT, err));
}

void uf_pattern_free(uf_pattern *pattern) {
    free(pattern->source.items);
    pcre2_code_free(pattern->code);
}

/* PCRE2's match limit starts afresh at each position and overlooks plain scanning, so it allows quadratic
 * time. This counts every item tried and every byte moved over. */
static int meter(pcre2_callout_block *block, void *data) {
    uf_matcher *matcher = data;
    matcher->steps_left -= 1 + llabs((long long)block->current_position - (long long)matcher->position);
    matcher->position = block->current_position;
    return matcher->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

void uf_matcher_allow(uf_matcher *matcher, size_t text_size) {
    matcher->steps_left = SPARE_STEPS + STEPS_A_BYTE * (int64_t)text_size;
}

bool uf_matcher_prepare(uf_matcher *matcher, unflip_error *err) {
    if (matcher->context)
        return true;
    if (!matcher->match && !(matcher->match = pcre2_match_data_create(1, NULL)))
        return uf_fail_memory(err);
    if (!(matcher->context = pcre2_match_context_create(NULL)))
        return uf_fail_memory(err);
    pcre2_set_callout(matcher->context, meter, matcher);
    pcre2_set_match_limit(matcher->context, UINT32_MAX);
    pcre2_set_heap_limit(matcher->context, HEAP_KIB);
    return true;
}

void uf_matcher_free(uf_matcher *matcher) {
    pcre2_match_data_free(matcher->match);
    pcre2_match_context_free(matcher->context);
}

bool uf_pattern_find(const uf_pattern *pattern, uf_matcher *matcher, uf_span text, size_t *start, size_t *end,
                     unflip_error *err) {
    if (!pattern->code) {
        uf_span literal = uf_span_in(&pattern->source);
        const char *found = memmem(text.at + *start, text.size - *start, literal.at, literal.size);
        *start = found ? (size_t)(found - text.at) : text.size;
        *end = found ? *start + literal.size : text.size;
        return true;
    }
    if (!uf_matcher_prepare(matcher, err))
        return false;
    matcher->position = *start;
    int status = pcre2_match(pattern->code, (PCRE2_SPTR)text.at, text.size, *start, PCRE2_NO_UTF_CHECK,
                             matcher->match, matcher->context);
    if (status == PCRE2_ERROR_NOMEMORY)
        return uf_fail_memory(err);
    if (status < PCRE2_ERROR_NOMATCH)
        return uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "the tokenizer's regular expression backtracks too much on this text");
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(matcher->match);
    *start = status < 0 ? text.size : found[0];
    *end = status < 0 ? text.size : found[1];
    return true;
}

bool uf_pattern_replace(const uf_pattern *pattern, uf_matcher *matcher, uf_span text, uf_span content,
                        uf_bytes *out, unflip_error *err) {
    for (size_t done = 0, start = 0, end; done < text.size; done = start = end)
        if (!uf_pattern_find(pattern, matcher, text, &start, &end, err) ||
            !uf_put(out, uf_subspan(text, done, start), err) || (start < end && !uf_put(out, content, err)))
            return false;
    return true;
}
