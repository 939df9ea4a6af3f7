/* Pre-tokenizers: text to words. Each hands its parts on as it finds them, so that work can stop
 * at the limit. */
#include "text/pipeline.h"

bool uf_split(uf_segment segment) {
    const uf_tokenizer *tokenizer = segment.tokenizer;
    if (!segment.text.size)
        return true;
    if (segment.depth == tokenizer->pre_tokenizers.count)
        return tokenizer->model.encode(&tokenizer->model, segment.text, segment.scratch);
    const uf_step *step = &tokenizer->pre_tokenizers.items[segment.depth];
    return step->type->split(step, segment);
}

static bool pass_on(uf_segment segment, size_t start, size_t end) {
    segment.text = uf_subspan(segment.text, start, end);
    segment.first = segment.first && !start;
    segment.depth++;
    return uf_split(segment);
}

/* The buffer in which this segment's pre-tokenizer may rewrite it. */
static uf_bytes *empty_buffer(uf_segment segment) {
    uf_bytes *buffer = &segment.scratch->split[segment.depth];
    buffer->count = 0;
    return buffer;
}

static inline bool split_words(uf_segment segment, bool isolate_punctuation) {
    size_t start = 0;
    for (size_t at = 0; at < segment.text.size;) {
        size_t before = at;
        int32_t c = uf_next_char(segment.text, &at);
        bool space = uf_is_space(c);
        if (!space && !(isolate_punctuation && uf_is_punctuation(c)))
            continue;
        if (!pass_on(segment, start, before) || (!space && !pass_on(segment, before, at)))
            return false;
        if (!uf_wants_more(segment.scratch))
            return true;
        start = at;
    }
    return pass_on(segment, start, segment.text.size);
}

static bool bert(const uf_step *step, uf_segment segment) {
    (void)step;
    return split_words(segment, true);
}

static bool whitespace(const uf_step *step, uf_segment segment) {
    (void)step;
    return split_words(segment, false);
}

static bool metaspace(const uf_step *step, uf_segment segment) {
    uf_span mark = uf_span_in(&step->content), text = segment.text;
    uf_bytes *marked = empty_buffer(segment);
    bool wanted = step->prepend == UF_PREPEND_ALWAYS || (step->prepend == UF_PREPEND_FIRST && segment.first);
    bool prepend = wanted && *text.at != ' ' && !uf_starts_with(text, mark);
    if ((prepend && !uf_put(marked, mark, segment.scratch->err)) ||
        !uf_put_replacing(marked, text, uf_span_of(" "), mark, segment.scratch->err))
        return false;
    text = segment.text = uf_span_in(marked);
    for (size_t start = 0, end; start < text.size && uf_wants_more(segment.scratch); start = end) {
        end = step->divide ? start + 1 : text.size;
        while (end < text.size &&
               (text.at[end] != *mark.at || !uf_starts_with(uf_subspan(text, end, text.size), mark)))
            end++;
        if (!pass_on(segment, start, end))
            return false;
    }
    return true;
}

static bool joins(const uf_step *step, bool last_matched, bool matched) {
    switch (step->behavior) {
    case UF_WITH_PREVIOUS: return matched && !last_matched;
    case UF_WITH_NEXT: return last_matched && !matched;
    case UF_CONTIGUOUS: return matched == last_matched;
    default: return false;
    }
}

/* The part that is being gathered. */
typedef struct {
    size_t start, end;
    bool matched;
} part;

static bool flush(const uf_step *step, uf_segment segment, part last) {
    return (step->behavior == UF_REMOVED && last.matched) || pass_on(segment, last.start, last.end);
}

/* Takes in the match or gap that runs from the last part's end to `end`. */
static bool gather(const uf_step *step, uf_segment segment, part *last, size_t end, bool matched) {
    if (end == last->end)
        return true;
    bool joined = joins(step, last->matched, matched);
    if (!joined && !flush(step, segment, *last))
        return false;
    *last = (part){joined ? last->start : last->end, end, matched};
    return true;
}

static bool split(const uf_step *step, uf_segment segment) {
    part last = {0};
    while (last.end < segment.text.size) {
        size_t start = last.end, end;
        if (!uf_pattern_find(&step->pattern, &segment.scratch->matcher, segment.text, &start, &end,
                             segment.scratch->err) ||
            !gather(step, segment, &last, start, step->invert) ||
            !gather(step, segment, &last, end, !step->invert))
            return false;
        if (!uf_wants_more(segment.scratch))
            return true;
    }
    return flush(step, segment, last);
}

static bool pass_on_spelled(uf_segment segment, size_t start, size_t end) {
    uf_bytes *spelled = empty_buffer(segment);
    if (!UF_RESERVE(spelled, 2 * (end - start), segment.scratch->err))
        return false;
    for (size_t i = start; i < end; i++) {
        int32_t c = uf_char_for_byte((uint8_t)segment.text.at[i]);
        if (c >= 0x80)
            spelled->items[spelled->count++] = (char)(0xC0 | c >> 6);
        spelled->items[spelled->count++] = (char)(c < 0x80 ? c : 0x80 | (c & 0x3F));
    }
    segment.text = uf_span_in(spelled);
    segment.first = segment.first && !start;
    return pass_on(segment, 0, spelled->count);
}

static bool byte_level(const uf_step *step, uf_segment segment) {
    uf_token_scratch *scratch = segment.scratch;
    if (step->prepend == UF_PREPEND_ALWAYS && *segment.text.at != ' ') {
        uf_bytes *prefixed = &scratch->prefixed[segment.depth];
        prefixed->count = 0;
        if (!uf_put(prefixed, uf_span_of(" "), scratch->err) || !uf_put(prefixed, segment.text, scratch->err))
            return false;
        segment.text = uf_span_in(prefixed);
    }
    for (size_t start = 0, end = segment.text.size; start < segment.text.size && uf_wants_more(scratch);
         start = end)
        if ((step->divide &&
             !uf_pattern_find(&step->pattern, &scratch->matcher, segment.text, &start, &end, scratch->err)) ||
            !pass_on_spelled(segment, start, end))
            return false;
    return true;
}

static bool prepare_byte_level(uf_step *step, unflip_error *err) {
    /* GPT-2's. It matches at every position, so that it leaves no gaps. */
    const char *words = "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    return !step->divide || uf_pattern_compile(&step->pattern, words, err);
}

static bool prepare_digits(uf_step *step, unflip_error *err) {
    return uf_pattern_compile(&step->pattern, step->divide ? "\\p{N}" : "\\p{N}+", err);
}

const uf_step_type uf_pre_tokenizers[] = {
    {"BertPreTokenizer", .split = bert},
    {"ByteLevel", prepare_byte_level, .split = byte_level},
    {"Digits", prepare_digits, .split = split},
    {"Metaspace", uf_needs_character, .split = metaspace},
    {"Split", uf_needs_pattern, .split = split},
    {"WhitespaceSplit", .split = whitespace},
    {0},
};
