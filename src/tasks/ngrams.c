#include "tasks/ngrams.h"

#include <string.h>

#include "base/map.h"
#include "tasks/spaces.h"

/* Units side by side, a word with a space after it, so that an n-gram is a run of bytes. */
typedef struct {
    uf_bytes text;
    UF_ARRAY(size_t) starts; /* and the end of the last */
} units;

/* In place: `to` is no longer than `from`. */
static void replace(char *text, const char *from, const char *to) {
    char *out = text;
    for (size_t length = strlen(from); *text;) {
        bool found = *text == *from && !strncmp(text, from, length);
        if (found)
            out = mempcpy(out, to, strlen(to));
        else
            *out++ = *text;
        text += found ? length : 1;
    }
    *out = '\0';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_stop(char c) {
    return c == '.' || c == ',';
}

typedef enum { SYMBOLS, STOP_AFTER_OTHER, STOP_BEFORE_OTHER, DASH_AFTER_DIGIT, RULES } rule;

/* 13a's four regular expressions. Returns how many bytes match at `at`. */
static size_t match_rule(rule which, const char *at) {
    switch (which) {
    case SYMBOLS: return strchr("{|}~[\\]^_`!\"#$%&()*+:;<=>?@/", *at) ? 1 : 0;
    case STOP_AFTER_OTHER: return !is_digit(at[0]) && is_stop(at[1]) ? 2 : 0;
    case STOP_BEFORE_OTHER: return is_stop(at[0]) && at[1] && !is_digit(at[1]) ? 2 : 0;
    default: return is_digit(at[0]) && at[1] == '-' ? 2 : 0;
    }
}

/* Puts spaces around the mark in each match. Matches do not overlap, which decides cases such as "a..5". */
static bool apply_rule(rule which, uf_bytes *text, unflip_error *err) {
    size_t length = strlen(text->items);
    char *spaced = uf_alloc(3 * length + 1, 1, err), *out = spaced;
    if (!spaced)
        return false;
    for (const char *at = text->items; *at;) {
        size_t size = match_rule(which, at);
        if (size == 2 && which != STOP_BEFORE_OTHER)
            *out++ = *at++;
        out = size ? mempcpy(out, (const char[]){' ', *at, ' '}, 3) : mempcpy(out, at, 1);
        at++;
        if (size == 2 && which == STOP_BEFORE_OTHER)
            *out++ = *at++;
    }
    free(text->items);
    *text = (uf_bytes){spaced, (size_t)(out - spaced), 3 * length + 1};
    return true;
}

static bool tokenize_13a(const char *text, uf_bytes *tokens, unflip_error *err) {
    static const char *const replacements[][2] = {{"<skipped>", ""}, {"-\n", ""},   {"&quot;", "\""},
                                                  {"&amp;", "&"},    {"&lt;", "<"}, {"&gt;", ">"}};
    if (!uf_append(tokens, " ", 1, err) || !uf_append(tokens, text, uf_without_trailing_spaces(text), err) ||
        !uf_append(tokens, " ", 1, err))
        return false;
    for (size_t i = 0; i < UF_COUNT(replacements); i++)
        replace(tokens->items, replacements[i][0], replacements[i][1]);
    for (rule which = SYMBOLS; which < RULES; which++)
        if (!apply_rule(which, tokens, err))
            return false;
    return true;
}

/* For words, the text must end in a space. */
static bool split(uf_ngram_unit unit, const char *text, units *out, unflip_error *err) {
    bool ok = UF_PUSH(&out->starts, 0, err);
    for (size_t size; ok && *text; text += size) {
        bool is_space;
        size = uf_next_character(text, &is_space);
        bool ends_word = is_space && out->text.count > out->starts.items[out->starts.count - 1];
        if (!is_space || ends_word)
            ok = uf_append(&out->text, is_space ? " " : text, is_space ? 1 : size, err);
        if (ok && (unit == UF_WORDS ? ends_word : !is_space))
            ok = UF_PUSH(&out->starts, out->text.count, err);
    }
    return ok;
}

static bool cut(uf_ngram_unit unit, const char *text, units *out, unflip_error *err) {
    uf_bytes tokens = {0};
    bool ok = unit == UF_WORDS ? tokenize_13a(text, &tokens, err) && split(unit, tokens.items, out, err)
                               : split(unit, text, out, err);
    free(tokens.items);
    return ok;
}

/* Each n-gram adds `step` to its tally. If that takes one away that was there, it is a match. */
static bool tally(const units *text, size_t order, int step, uf_map *tallies, float *counts,
                  unflip_error *err) {
    const size_t *starts = text->starts.items;
    for (size_t n = 1; n <= order; n++)
        for (size_t i = 0; i + n < text->starts.count; i++) {
            int32_t *left =
                uf_map_insert(tallies, text->text.items + starts[i], starts[i + n] - starts[i], 0, err);
            if (!left)
                return false;
            counts[n] += step < 0 && *left > 0;
            *left += step;
        }
    return true;
}

bool uf_match_ngrams(uf_ngram_unit unit, const char *hypothesis, const char *reference, float *counts,
                     unflip_error *err) {
    size_t order = unit == UF_WORDS ? UF_BLEU_ORDER : UF_CHRF_ORDER;
    memset(counts, 0, (order + 1) * sizeof *counts);
    units written = {0}, wanted = {0};
    uf_map tallies = {0};
    bool ok = cut(unit, hypothesis, &written, err) && cut(unit, reference, &wanted, err) &&
              (!wanted.text.count || (tally(&wanted, order, 1, &tallies, counts, err) &&
                                      tally(&written, order, -1, &tallies, counts, err)));
    counts[0] = ok ? (float)(written.starts.count - 1) : 0;
    uf_map_free(&tallies);
    free(written.text.items);
    free(written.starts.items);
    free(wanted.text.items);
    free(wanted.starts.items);
    return ok;
}
