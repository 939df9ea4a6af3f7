/* A checkpoint's input given as the arrays that transformers takes, in place of a text or an image. */
#include <string.h>

#include "models/input.h"
#include "models/ports.h"

enum { IDS, MASK, TYPES, TEXT_PORTS };

const unflip_port *uf_model_inputs(const uf_model *model, size_t *count) {
    static const unflip_port image = {.name = "pixel_values", .dtype = "float32", .shape = {4, {1, 3}}};
    static const unflip_port text[TEXT_PORTS] = {
        [IDS] = {.name = "input_ids", .dtype = "int64", .shape = {2, {1}}},
        [MASK] = {.name = "attention_mask", .dtype = "int64", .shape = {2, {1}}, .optional = true},
        [TYPES] = {.name = "token_type_ids", .dtype = "int64", .shape = {2, {1}}, .optional = true}};
    *count = model->inputs.count ? model->inputs.count : uf_takes_images(model) ? 1 : TEXT_PORTS;
    return model->inputs.count ? model->inputs.items : uf_takes_images(model) ? &image : text;
}

static float level_at(const unflip_array *array, size_t place) {
    return array->type == UNFLIP_FLOAT32 ? ((const float *)array->data)[place]
                                         : (float)((const int64_t *)array->data)[place];
}

/* A row for each patch, after rows of zeros for the class token and the like. */
static void cut_patches(const uf_vision *v, const unflip_array *image, size_t tokens, float *to) {
    const size_t side = (size_t)v->patch, width = (size_t)v->width, height = (size_t)v->height;
    const size_t zeros = (tokens - (height / side) * (width / side)) * 3 * side * side;
    memset(to, 0, zeros * sizeof *to);
    to += zeros;
    for (size_t top = 0; top + side <= height; top += side)
        for (size_t left = 0; left + side <= width; left += side)
            for (size_t line = 0; line < 3 * side; line++)
                for (size_t x = 0; x < side; x++)
                    *to++ = level_at(image, (line / side * height + top + line % side) * width + left + x);
}

static bool encode_levels(const uf_model *m, const unflip_array *image, uf_encoded *out, unflip_error *err) {
    const uf_vision *v = &m->vision;
    const size_t height = image->shape.sizes[2], width = image->shape.sizes[3];
    if (!uf_encode_image_size(m, width, height, out, err))
        return uf_fail_at(err, "\"%s\"", image->name);
    if (!UF_RESERVE(&out->arrays,
                    3 * (v->patch ? out->tokens * (size_t)v->patch * (size_t)v->patch : height * width), err))
        return false;
    if (v->patch)
        cut_patches(v, image, out->tokens, out->arrays.items);
    else
        uf_array_to_floats(image, out->arrays.items);
    return true;
}

/* The tokens that are not padding: [*first, *end). Padding on the left would shift an encoder's positions. */
static bool find_tokens(const uf_model *m, const unflip_array *mask, size_t *first, size_t *end,
                        unflip_error *err) {
    const int64_t *attended = mask->data;
    while (attended && *end && !attended[*end - 1])
        --*end;
    while (attended && *first < *end && !attended[*first] && uf_model_can(m, UNFLIP_SCORE))
        ++*first;
    for (size_t i = *first; attended && i < *end; i++)
        if (attended[i] != 1)
            return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                           "\"%s\" is %lld at token %zu; it must be ones, and then zeros for padding",
                           mask->name, (long long)attended[i], i);
    if (*end - *first > m->graph.most_tokens)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "there are %zu tokens, and the model's limit is %zu",
                       *end - *first, m->graph.most_tokens);
    return *end > *first || uf_fail(err, UNFLIP_ERROR_FORMAT, "there are no tokens");
}

static bool find_second_text(const int64_t *types, uf_encoded *out, unflip_error *err) {
    for (out->second_start = 0; out->second_start < out->tokens && !(types && types[out->second_start]);)
        out->second_start++;
    for (size_t i = out->second_start; types && i < out->tokens; i++)
        if (types[i] != 1)
            return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                           "\"token_type_ids\" is %lld at token %zu; it must be zeros and then ones",
                           (long long)types[i], i);
    return true;
}

/* Without a text, a place starts and ends at its token's number. An answer lies in the second text, if any.
 */
static bool place_ids(const uf_model *m, uf_encoded *out, unflip_error *err) {
    const bool has_question = m->head.kind == UNFLIP_HEAD_ANSWER && out->second_start < out->tokens;
    out->places.count = 0;
    out->passage = NULL;
    for (size_t i = has_question ? out->second_start : 0; i < out->tokens; i++)
        if (!UF_PUSH(&out->places, ((unflip_prediction){.token = i, .start = i, .end = i + 1}), err))
            return false;
    return true;
}

static bool encode_ids(const uf_model *m, const unflip_array *arrays, uf_encoded *out, unflip_error *err) {
    const int64_t *ids = arrays[IDS].data, *types = arrays[TYPES].data;
    size_t first = 0, end = arrays[IDS].shape.sizes[1];
    for (int i = MASK; i < TEXT_PORTS; i++)
        if (arrays[i].name && arrays[i].shape.sizes[1] != end)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "\"%s\" has %zu tokens, and \"%s\" has %zu",
                           arrays[i].name, arrays[i].shape.sizes[1], arrays[IDS].name, end);
    if (!find_tokens(m, &arrays[MASK], &first, &end, err) || !UF_RESERVE(&out->ids, end - first, err))
        return false;
    out->tokens = out->ids.count = end - first;
    for (size_t i = first; i < end; i++) {
        if ((uint64_t)ids[i] >= m->vocabulary)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "token %zu has the id %lld, and the vocabulary has %zu",
                           i, (long long)ids[i], m->vocabulary);
        out->ids.items[i - first] = (int32_t)ids[i];
    }
    return find_second_text(types ? types + first : NULL, out, err) &&
           (!uf_head_reads_tokens(m->head.kind) || place_ids(m, out, err));
}

bool uf_encode_arrays(const uf_model *m, const unflip_array *ordered, uf_encoded *out, unflip_error *err) {
    return uf_takes_images(m) ? encode_levels(m, ordered, out, err) : encode_ids(m, ordered, out, err);
}
