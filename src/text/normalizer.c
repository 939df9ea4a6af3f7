/* Normalizers: text to text. */
#include "text/pipeline.h"

static bool is_ideograph(int32_t c) {
    return (c >= 0x4E00 && c <= 0x9FFF) || (c >= 0x3400 && c <= 0x4DBF) || (c >= 0xF900 && c <= 0xFAFF) ||
           (c >= 0x20000 && c <= 0x2A6DF) || (c >= 0x2A700 && c <= 0x2B81F) ||
           (c >= 0x2B920 && c <= 0x2CEAF) || (c >= 0x2F800 && c <= 0x2FA1F);
}

static bool is_dropped_by_bert(int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    return c == 0xFFFD || (category >= UTF8PROC_CATEGORY_CC && c != '\t' && c != '\n' && c != '\r');
}

static bool is_printable(char byte) {
    return (uint8_t)(byte - ' ') < 0x7F - ' ';
}

static bool bert_expand(const uf_step *step, int32_t c, uf_token_scratch *scratch) {
    if (step->clean && is_dropped_by_bert(c))
        return true;
    if (step->clean && uf_is_space(c))
        c = ' ';
    bool spaced = step->space_ideographs && is_ideograph(c);
    return (!spaced || UF_PUSH(&scratch->points, ' ', scratch->err)) &&
           uf_decompose(&scratch->points, c, step->strip_accents ? UTF8PROC_DECOMPOSE : 0, scratch->err) &&
           (!spaced || UF_PUSH(&scratch->points, ' ', scratch->err));
}

static bool bert_slowly(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    scratch->points.count = 0;
    for (size_t at = 0; at < text.size;)
        if (!bert_expand(step, uf_next_char(text, &at), scratch))
            return false;
    if (step->strip_accents && !uf_order_marks(&scratch->points, scratch->err))
        return false;
    for (size_t i = 0; i < scratch->points.count; i++) {
        int32_t c = scratch->points.items[i];
        if (step->strip_accents && utf8proc_category(c) == UTF8PROC_CATEGORY_MN)
            continue;
        if (!(step->lowercase ? uf_put_lowercase : uf_put_char)(out, c, scratch->err))
            return false;
    }
    return true;
}

static bool bert_printable(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    if (!uf_put(out, text, scratch->err))
        return false;
    if (step->lowercase)
        for (char *end = out->items + out->count, *at = end - text.size; at < end; at++)
            *at = (char)(*at | ((uint8_t)(*at - 'A') < 26) << 5);
    return true;
}

static bool bert(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    for (size_t start = 0, end = 0; start < text.size; start = end) {
        bool printable = is_printable(text.at[start]);
        while (end < text.size && is_printable(text.at[end]) == printable)
            end++;
        if (!(printable ? bert_printable : bert_slowly)(step, uf_subspan(text, start, end), out, scratch))
            return false;
    }
    return true;
}

static bool lowercase(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    (void)step;
    return bert(&(const uf_step){.lowercase = true}, text, out, scratch);
}

static bool normal_form_slowly(const char *form, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    uf_int_list *points = &scratch->points;
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (strchr(form, 'K') ? UTF8PROC_COMPAT : 0);
    points->count = 0;
    for (size_t at = 0; at < text.size;)
        if (!uf_decompose(points, uf_next_char(text, &at), options, scratch->err))
            return false;
    if (!uf_order_marks(points, scratch->err))
        return false;
    if (strchr(form, 'C'))
        uf_compose(points);
    for (size_t i = 0; i < points->count; i++)
        if (!uf_put_char(out, points->items[i], scratch->err))
            return false;
    return true;
}

/* ASCII changes only by composing with a mark that follows it. */
static bool is_stable(uf_span text, size_t at) {
    return uf_is_ascii(text.at[at]) && (at + 1 == text.size || uf_is_ascii(text.at[at + 1]));
}

static bool normal_form(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    for (size_t start = 0, end = 0; start < text.size; start = end) {
        bool stable = is_stable(text, start);
        while (end < text.size && is_stable(text, end) == stable)
            end++;
        uf_span run = uf_subspan(text, start, end);
        if (!(stable ? uf_put(out, run, scratch->err)
                     : normal_form_slowly(step->type->name, run, out, scratch)))
            return false;
    }
    return true;
}

static bool precompiled(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    return uf_charsmap_apply(&step->charsmap, text, out, scratch->err);
}

static bool sentencepiece(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    return uf_charsmap_apply_spm(&step->charsmap, text, out, scratch->err);
}

static bool replace(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    return uf_pattern_replace(&step->pattern, &scratch->matcher, text, uf_span_in(&step->content), out,
                              scratch->err);
}

static bool prepend(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    return uf_put(out, uf_span_in(&step->content), scratch->err) && uf_put(out, text, scratch->err);
}

static bool strip(const uf_step *step, uf_span text, uf_bytes *out, uf_token_scratch *scratch) {
    text = step->left ? uf_trim_start(text) : text;
    return uf_put(out, step->right ? uf_trim_end(text) : text, scratch->err);
}

const uf_step_type uf_normalizers[] = {
    {"BertNormalizer", .normalize = bert},
    {"Lowercase", .normalize = lowercase},
    {"NFC", .normalize = normal_form},
    {"NFD", .normalize = normal_form},
    {"NFKC", .normalize = normal_form},
    {"NFKD", .normalize = normal_form},
    {"Precompiled", .normalize = precompiled},
    {"Prepend", .normalize = prepend},
    {"Replace", uf_needs_pattern, .normalize = replace},
    {"Strip", .normalize = strip},
    {0},
};

const uf_step_type uf_spm_normalizer = {"SentencePiece", .normalize = sentencepiece};

bool uf_normalize(const uf_steps *steps, bool lowercase_first, uf_span *text, uf_token_scratch *scratch) {
    size_t original = text->size;
    for (size_t i = !lowercase_first; i <= steps->count && text->size; i++) {
        const uf_step *step = i ? &steps->items[i - 1] : NULL;
        uf_bytes *out = &scratch->normalized[i % 2];
        out->count = 0;
        if (!(step ? step->type->normalize : lowercase)(step, *text, out, scratch) ||
            !uf_check_growth(original, out->count, scratch->err))
            return false;
        *text = uf_span_in(out);
    }
    return true;
}
