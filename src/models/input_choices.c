/* A context and its choices as token ids, cut as lm-evaluation-harness cuts them. A choice's tokens are those
 * that it adds to the context's, and white space that ends the context belongs to the choice. */
#include <string.h>

#include "models/input.h"

/* Of the encoder's text as far as `size`, and then `more`. Special tokens that close a text are left off. */
static bool tokenize(const uf_model *m, const unflip_input *input, uf_encoder *encoder, size_t size,
                     const char *more, unflip_error *err) {
    uf_encoding encoding = m->encoding;
    encoding.bare = input->bare, encoding.limit = INT32_MAX;
    encoder->text.count = size;
    if (!uf_append(&encoder->text, more, strlen(more), err) ||
        !uf_tokenize(m->tokenizer, encoder->text.items, NULL, encoding, &encoder->tokens, err))
        return false;
    encoder->tokens.ids.count -= encoder->tokens.closing;
    return true;
}

static bool add_ids(const uf_model *m, const uf_tokens *tokens, size_t first, uf_encoded *out,
                    unflip_error *err) {
    for (size_t i = first; i < tokens->ids.count; i++) {
        if ((size_t)tokens->ids.items[i] >= m->vocabulary)
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "the tokenizer gave id %d, but config.json's vocab_size is %zu",
                           tokens->ids.items[i], m->vocabulary);
        if (!UF_PUSH(&out->ids, tokens->ids.items[i], err) || !UF_PUSH(&out->positions, (int32_t)i, err))
            return false;
    }
    return true;
}

static bool write_context(const uf_model *m, const unflip_input *input, uf_bytes *text, unflip_error *err) {
    const char *prompt = input->prompt ? input->prompt : m->default_prompt;
    text->count = 0;
    return (!prompt || uf_append(text, prompt, strlen(prompt), err)) &&
           uf_append(text, input->text, strlen(input->text), err);
}

static bool add_context(const uf_model *m, const unflip_input *input, uf_encoder *encoder, uf_encoded *out,
                        unflip_error *err) {
    if (!write_context(m, input, &encoder->text, err))
        return false;
    size_t size = encoder->text.count;
    while (size && strchr(" \t\n\v\f\r", encoder->text.items[size - 1]))
        size--;
    if (!tokenize(m, input, encoder, size, "", err) || !add_ids(m, &encoder->tokens, 0, out, err))
        return false;
    out->context_tokens = out->ids.count;
    return out->context_tokens || uf_fail(err, UNFLIP_ERROR_FORMAT, "the choices' context has no tokens");
}

static bool add_choice(const uf_model *m, const unflip_input *input, size_t choice, uf_encoder *encoder,
                       uf_encoded *out, unflip_error *err) {
    const size_t before = out->ids.count;
    if (!write_context(m, input, &encoder->text, err) ||
        !tokenize(m, input, encoder, encoder->text.count,
                  input->choices[choice] ? input->choices[choice] : "", err) ||
        !add_ids(m, &encoder->tokens, out->context_tokens, out, err))
        return false;
    const size_t count = out->ids.count - before;
    if (!count)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "choice %zu adds no token to its context", choice);
    if (count > m->encoding.limit)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "choice %zu has %zu tokens, and the model's limit is %zu",
                       choice, count, m->encoding.limit);
    return UF_PUSH(&out->choice_tokens, (uint32_t)count, err);
}

/* The context loses its start, until the longest choice fits. A choice's last token is never fed. */
static void cut_to_limit(const uf_model *m, uf_encoded *out) {
    size_t fed = 0;
    for (size_t i = 0; i < out->choice_tokens.count; i++)
        fed = UF_MAX(fed, out->context_tokens + out->choice_tokens.items[i] - 1);
    const size_t cut = fed - UF_MIN(fed, m->encoding.limit);
    out->truncated = cut > 0;
    out->context_tokens -= cut;
    out->tokens = out->second_start = out->positions.count = out->ids.count -= cut;
    for (size_t i = 0; cut && i < out->tokens; i++) {
        out->ids.items[i] = out->ids.items[i + cut];
        out->positions.items[i] = out->positions.items[i + cut] - (int32_t)cut;
    }
}

bool uf_encode_choices(const uf_model *m, const unflip_input *input, uf_encoder *encoder, uf_encoded *out,
                       unflip_error *err) {
    if (!uf_model_can(m, UNFLIP_SCORE) || !m->tokenizer)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "choices need a model that predicts a text's tokens");
    if (!input->text || !input->choices || input->second_text)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "choices need one text, as their context");
    if (input->choice_count > UF_MAX_CHOICES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "there are %zu choices, and the limit is %d",
                       input->choice_count, UF_MAX_CHOICES);
    bool ok = add_context(m, input, encoder, out, err);
    for (size_t i = 0; ok && i < input->choice_count; i++)
        ok = add_choice(m, input, i, encoder, out, err);
    if (ok)
        cut_to_limit(m, out);
    return ok;
}
