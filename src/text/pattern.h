/* What a tokenizer searches for: a string, or a regular expression in Oniguruma's syntax, run by PCRE2. */
#ifndef UF_TEXT_PATTERN_H
#define UF_TEXT_PATTERN_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "text/unicode.h"

/* Never matches the empty string. */
typedef struct {
    uf_bytes source;  /* as uf_pattern_set was given it */
    pcre2_code *code; /* NULL for a string */
} uf_pattern;

/* One thread's state; all zeros to start. */
typedef struct {
    pcre2_match_data *match;
    pcre2_match_context *context;
    int64_t steps_left;
    size_t position;
} uf_matcher;

bool uf_pattern_set(uf_pattern *pattern, uf_span text, bool is_regex, unflip_error *err);
bool uf_pattern_compile(uf_pattern *pattern, const char *trusted, unflip_error *err); /* is not metered */
void uf_pattern_free(uf_pattern *pattern);

/* Expressions from files are metered: searches fail once they have used the allowance for this much text. */
void uf_matcher_allow(uf_matcher *matcher, size_t text_size);
bool uf_matcher_prepare(uf_matcher *matcher, unflip_error *err); /* else the first search does */
void uf_matcher_free(uf_matcher *matcher);

/* The first match from *start on is [*start, *end); both are the text's size if there is none. */
bool uf_pattern_find(const uf_pattern *pattern, uf_matcher *matcher, uf_span text, size_t *start, size_t *end,
                     unflip_error *err);

bool uf_pattern_replace(const uf_pattern *pattern, uf_matcher *matcher, uf_span text, uf_span content,
                        uf_bytes *out, unflip_error *err);

#endif
