#include "models/input.h"

#include <string.h>

#include "models/imported.h"
#include "models/ports.h"
#include "models/variants.h"

static size_t image_bytes(const uf_vision *v) {
    return 3 * (size_t)v->width * (size_t)v->height;
}

static size_t image_floats(const uf_model *m, const uf_vision *v) {
    const size_t side = (size_t)v->patch;
    return side ? m->positions * 3 * side * side : image_bytes(v);
}

/* Writes the levels of a rectangle as [channel, y, x], and returns where they end. */
static float *write_levels(const uf_vision *v, const uint8_t *corner, int width, int height, float *to) {
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++)
                *to++ = v->levels[c][corner[3 * (y * v->width + x) + c]];
    return to;
}

/* The tokens before the patches, such as a class token, get zeros. */
static void cut_patches(const uf_vision *v, const uint8_t *rgb, size_t tokens, float *to) {
    const int side = v->patch;
    const size_t leading = tokens - (size_t)(v->height / side) * (size_t)(v->width / side),
                 zeros = leading * 3 * (size_t)side * (size_t)side;
    memset(to, 0, zeros * sizeof *to);
    to += zeros;
    for (int top = 0; top + side <= v->height; top += side)
        for (int left = 0; left + side <= v->width; left += side)
            to = write_levels(v, rgb + 3 * (top * v->width + left), side, side, to);
}

bool uf_encode_image_size(const uf_model *m, size_t width, size_t height, uf_encoded *out,
                          unflip_error *err) {
    const uf_vision *v = &m->vision;
    out->tokens = m->positions;
    out->pool_first = (size_t)v->unpooled_tokens;
    if (width == (size_t)v->width && height == (size_t)v->height)
        return true;
    if (!m->build_variant || m->inputs.count || !width || !height ||
        UF_MAX(width, height) > UF_MAX_IMAGE_SIDE)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "the image is %zu by %zu, and this checkpoint runs at %d by %d", height, width,
                       v->height, v->width);
    out->variant = uf_model_variant(m, &(unflip_shape){.rank = 3, .sizes = {3, height, width}}, 1, err);
    return out->variant != NULL;
}

static bool encode_pixels(const uf_model *m, const uint8_t *pixels, uf_encoder *encoder, uf_encoded *out,
                          unflip_error *err) {
    uf_vision v = m->vision;
    uf_size_for_image(&v, out->image_width, out->image_height);
    if (!v.width || !v.height)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "an image of %d by %d pixels is too thin to be resized",
                       out->image_width, out->image_height);
    if (!uf_encode_image_size(m, (size_t)v.width, (size_t)v.height, out, err) ||
        !UF_RESERVE(&out->arrays, image_floats(m, &v), err) ||
        !UF_RESERVE(&encoder->image, image_bytes(&v), err) ||
        !uf_fit_image(&v, pixels, out->image_width, out->image_height, encoder->image.items,
                      &encoder->resizing, err))
        return false;
    if (v.patch)
        cut_patches(&v, encoder->image.items, out->tokens, out->arrays.items);
    else
        write_levels(&v, encoder->image.items, v.width, v.height, out->arrays.items);
    return true;
}

static bool encode_image(const uf_model *m, const unflip_input *input, uf_encoder *encoder, uf_encoded *out,
                         unflip_error *err) {
    if (!input->image_path && !(input->pixels && input->width > 0 && input->height > 0))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the model takes images, and this input is none");
    uf_image file = {.width = input->width, .height = input->height};
    bool ok = input->pixels || uf_image_load(input->image_path, &file, err);
    out->image_width = file.width;
    out->image_height = file.height;
    ok = ok && encode_pixels(m, input->pixels ? input->pixels : file.pixels, encoder, out, err);
    free(file.pixels);
    return ok;
}

/* A literal padding token takes the padding position, and does not advance the count. */
static bool number_after_padding(int padding_id, uf_encoded *out, unflip_error *err) {
    if (!UF_RESERVE(&out->positions, out->tokens, err))
        return false;
    for (int32_t next = padding_id + 1; out->positions.count < out->tokens; out->positions.count++)
        out->positions.items[out->positions.count] =
            out->ids.items[out->positions.count] == padding_id ? padding_id : next++;
    return true;
}

/* `text` is the first (0) or the second (1) as it was tokenized; its first `prompt_size` bytes are the
 * prompt. */
static bool place_tokens(const uf_model *m, const char *text, size_t which, size_t prompt_size,
                         uf_encoder *encoder, uf_encoded *out, unflip_error *err) {
    if (!uf_align_tokens(m->tokenizer, text, which, m->encoding, &encoder->tokens, &encoder->alignment, err))
        return false;
    for (size_t i = 0; i < encoder->alignment.offsets.count; i++) {
        const uf_offsets offsets = encoder->alignment.offsets.items[i];
        if (prompt_size && offsets.end <= prompt_size)
            continue;
        const unflip_prediction place = {.token = encoder->tokens.texts[which].first + i,
                                         .start = UF_MAX(offsets.start, prompt_size) - prompt_size,
                                         .end = offsets.end - prompt_size,
                                         .in_second_text = which};
        if (!UF_PUSH(&out->places, place, err))
            return false;
    }
    return true;
}

/* An answer lies in the passage: the second text, or the only one. */
static bool place_texts(const uf_model *m, const unflip_input *input, const char *prompted,
                        uf_encoder *encoder, uf_encoded *out, unflip_error *err) {
    const bool first_is_question = m->head.kind == UNFLIP_HEAD_ANSWER && input->second_text;
    out->passage = input->second_text ? input->second_text : input->text;
    out->places.count = 0;
    return (first_is_question ||
            place_tokens(m, prompted, 0, strlen(prompted) - strlen(input->text), encoder, out, err)) &&
           (!input->second_text || place_tokens(m, input->second_text, 1, 0, encoder, out, err));
}

static bool encode_text(const uf_model *m, const unflip_input *input, uf_encoder *encoder, uf_encoded *out,
                        unflip_error *err) {
    const char *prompt = input->prompt ? input->prompt : m->default_prompt, *text = input->text;
    uf_tokens *tokens = &encoder->tokens;
    if (!text)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the model takes text, and this input is none");
    if (prompt && *prompt) {
        encoder->text.count = 0;
        if (!uf_append(&encoder->text, prompt, strlen(prompt), err) ||
            !uf_append(&encoder->text, text, strlen(text), err) ||
            (!m->pools_prompt && !uf_tokenize(m->tokenizer, prompt, NULL, m->encoding, tokens, err)))
            return false;
        text = encoder->text.items;
        out->pool_first = m->pools_prompt ? 0 : tokens->ids.count - tokens->closing;
    }
    uf_encoding encoding = m->encoding;
    encoding.bare = input->bare;
    if (!uf_tokenize(m->tokenizer, text, input->second_text, encoding, tokens, err) ||
        !UF_RESERVE(&out->ids, tokens->ids.count, err))
        return false;
    out->tokens = out->ids.count = tokens->ids.count;
    out->second_start = tokens->second_start;
    out->truncated = tokens->truncated;
    for (size_t i = 0; i < out->tokens; i++) {
        out->ids.items[i] = tokens->ids.items[i];
        if ((size_t)out->ids.items[i] >= m->vocabulary)
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "the tokenizer gave id %d, but config.json's vocab_size is %zu", out->ids.items[i],
                           m->vocabulary);
    }
    /* Only a language model can do without tokens: it then has nothing to continue or to score. */
    if (!out->tokens && !uf_model_can(m, UNFLIP_SCORE))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the text has no tokens");
    if (uf_head_reads_tokens(m->head.kind) && !place_texts(m, input, text, encoder, out, err))
        return false;
    return m->padding_id == UF_NONE || number_after_padding(m->padding_id, out, err);
}

static bool encode_arrays(const uf_model *m, const unflip_input *input, uf_encoded *out, unflip_error *err) {
    unflip_array ordered[UF_MAX_PORTS];
    size_t count;
    const unflip_port *ports = uf_model_inputs(m, &count);
    if (count > UF_MAX_PORTS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "the model has %zu inputs, and the limit is %d", count,
                       UF_MAX_PORTS);
    if (!uf_match_arrays(ports, count, input, ordered, err))
        return false;
    if (m->inputs.count)
        return uf_feed_graph(m, ordered, out, err);
    return uf_encode_arrays(m, ordered, out, err) &&
           (uf_takes_images(m) || m->padding_id == UF_NONE || number_after_padding(m->padding_id, out, err));
}

bool uf_encode(const uf_model *m, const unflip_input *input, uf_encoder *encoder, uf_encoded *out,
               unflip_error *err) {
    out->positions.count = out->ids.count = out->pool_first = out->output_count = 0;
    out->outputs = NULL, out->variant = NULL;
    if (!input->array_count && m->arrays_only.code)
        return uf_fail(err, m->arrays_only.code, "the model takes only arrays: %s", m->arrays_only.message);
    out->truncated = false, out->one_line = input->one_line;
    out->image_width = out->image_height = 1; /* boxes in arrays stay shares of the image */
    out->context_tokens = out->choice_tokens.count = 0;
    if (input->choice_count)
        return uf_encode_choices(m, input, encoder, out, err);
    if (input->array_count || (!uf_takes_images(m) && !m->tokenizer))
        return encode_arrays(m, input, out, err);
    return uf_takes_images(m) ? encode_image(m, input, encoder, out, err)
                              : encode_text(m, input, encoder, out, err) && uf_feed_text(m, out, err);
}

bool uf_encoded_reserve(const uf_model *m, const unflip_limits *limits, uf_encoded *encoded,
                        unflip_error *err) {
    if (uf_takes_images(m))
        return UF_RESERVE(&encoded->arrays, image_floats(m, &m->vision), err);
    if (m->imported && !UF_RESERVE(&encoded->arrays, m->imported->floats + 1, err))
        return false;
    return UF_RESERVE(&encoded->ids, limits->tokens, err) &&
           UF_RESERVE(&encoded->positions, limits->tokens, err) &&
           (!uf_head_reads_tokens(m->head.kind) || UF_RESERVE(&encoded->places, limits->tokens, err));
}

bool uf_encoder_reserve(const uf_model *m, const unflip_limits *limits, uf_encoder *encoder,
                        unflip_error *err) {
    if (uf_takes_images(m))
        return UF_RESERVE(&encoder->image, image_bytes(&m->vision), err) &&
               UF_RESERVE(&encoder->resizing, uf_fit_image_memory(&m->vision, limits->width, limits->height),
                          err);
    if (!m->tokenizer)
        return true;
    const size_t bytes = limits->text_bytes + (m->default_prompt ? strlen(m->default_prompt) : 0);
    return UF_RESERVE(&encoder->text, bytes + 1, err) &&
           uf_tokenize_reserve(m->tokenizer, bytes, limits->tokens, &encoder->tokens, err) &&
           (!uf_head_reads_tokens(m->head.kind) ||
            uf_alignment_reserve(&encoder->alignment, bytes, limits->tokens, err));
}

void uf_encoded_free(uf_encoded *encoded) {
    free(encoded->ids.items);
    free(encoded->positions.items);
    free(encoded->arrays.items);
    free(encoded->places.items);
    free(encoded->choice_tokens.items);
}

void uf_encoder_free(uf_encoder *encoder) {
    uf_tokens_free(&encoder->tokens);
    uf_alignment_free(&encoder->alignment);
    free(encoder->text.items);
    free(encoder->image.items);
    free(encoder->resizing.items);
}
