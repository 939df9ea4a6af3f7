/* A structure travels as it lies in memory, followed by what its pointers point to. Its own pointers then
 * only say whether they were NULL. */
#include "runtime/isolation_messages.h"

#include <string.h>

#include "formats/image_codec.h"

enum { ALIGNMENT = 8 };

bool uf_write_block(uf_bytes *message, const void *bytes, size_t size, unflip_error *err) {
    static const char padding[ALIGNMENT] = {0};
    return uf_append(message, bytes, size, err) && uf_append(message, padding, -size % ALIGNMENT, err);
}

void *uf_read_block(uf_message_reader *reader, size_t count, size_t size) {
    reader->damaged |= count > reader->left / size || UF_ROUND_UP(count * size, ALIGNMENT) > reader->left;
    if (reader->damaged)
        return NULL;
    char *block = reader->next;
    reader->next += UF_ROUND_UP(count * size, ALIGNMENT);
    reader->left -= UF_ROUND_UP(count * size, ALIGNMENT);
    return block;
}

bool uf_write_text(uf_bytes *message, const char *text, unflip_error *err) {
    const size_t size = text ? strlen(text) + 1 : 0;
    return uf_write_block(message, &size, sizeof size, err) && uf_write_block(message, text, size, err);
}

char *uf_read_text(uf_message_reader *reader) {
    const size_t *size = uf_read_block(reader, 1, sizeof *size);
    char *text = size && *size ? uf_read_block(reader, *size, 1) : NULL;
    reader->damaged |= text && text[*size - 1];
    return reader->damaged ? NULL : text;
}

/* SIZE_MAX for a shape that no array can have. */
static size_t array_bytes(const unflip_array *array) {
    size_t bytes = array->type == UNFLIP_INT64 ? sizeof(int64_t) : sizeof(float);
    if (array->shape.rank > UF_COUNT(array->shape.sizes) || (unsigned)array->type > UNFLIP_INT64)
        return SIZE_MAX;
    for (size_t axis = 0; axis < array->shape.rank; axis++)
        if (__builtin_mul_overflow(bytes, array->shape.sizes[axis], &bytes) || bytes > PTRDIFF_MAX)
            return SIZE_MAX;
    return bytes;
}

/* Pixels and arrays of an impossible size travel without their contents, and the worker refuses them in its
 * usual words. */
static size_t pixel_bytes(const unflip_input *input) {
    return input->pixels && uf_image_check_size(input->width, input->height, NULL)
               ? (size_t)input->width * (size_t)input->height * 3
               : 0;
}

static size_t input_array_bytes(const unflip_array *array) {
    return array->data && array_bytes(array) != SIZE_MAX ? array_bytes(array) : 0;
}

bool uf_write_input(uf_bytes *message, const unflip_input *input, unflip_error *err) {
    const size_t arrays = input->arrays ? input->array_count : 0;
    bool ok = uf_write_block(message, input, sizeof *input, err) &&
              uf_write_text(message, input->text, err) && uf_write_text(message, input->second_text, err) &&
              uf_write_text(message, input->prompt, err) && uf_write_text(message, input->image_path, err) &&
              uf_write_block(message, input->pixels, pixel_bytes(input), err) &&
              uf_write_block(message, input->arrays, arrays * sizeof *input->arrays, err);
    for (size_t i = 0; ok && i < arrays; i++)
        ok = uf_write_text(message, input->arrays[i].name, err) &&
             uf_write_block(message, input->arrays[i].data, input_array_bytes(&input->arrays[i]), err);
    const size_t choices = input->choices ? input->choice_count : 0;
    ok = ok && uf_write_block(message, input->choices, choices * sizeof *input->choices, err);
    for (size_t i = 0; ok && i < choices; i++)
        ok = uf_write_text(message, input->choices[i], err);
    return ok;
}

unflip_input uf_read_input(uf_message_reader *reader) {
    const unflip_input *sent = uf_read_block(reader, 1, sizeof *sent);
    unflip_input input = sent ? *sent : (unflip_input){0};
    input.text = uf_read_text(reader);
    input.second_text = uf_read_text(reader);
    input.prompt = uf_read_text(reader);
    input.image_path = uf_read_text(reader);
    input.pixels = input.pixels ? uf_read_block(reader, pixel_bytes(&input), 1) : NULL;
    unflip_array *arrays = input.arrays ? uf_read_block(reader, input.array_count, sizeof *arrays) : NULL;
    for (size_t i = 0; arrays && i < input.array_count; i++) {
        arrays[i].name = uf_read_text(reader);
        arrays[i].data = arrays[i].data ? uf_read_block(reader, input_array_bytes(&arrays[i]), 1) : NULL;
    }
    input.arrays = arrays;
    const char **choices = input.choices ? uf_read_block(reader, input.choice_count, sizeof *choices) : NULL;
    for (size_t i = 0; choices && i < input.choice_count; i++)
        choices[i] = uf_read_text(reader);
    input.choices = choices;
    return input;
}

bool uf_write_result(uf_bytes *message, const unflip_result *result, unflip_error *err) {
    bool ok = uf_write_block(message, result, sizeof *result, err) &&
              uf_write_block(message, result->vector, result->width * sizeof(float), err) &&
              uf_write_text(message, result->text, err) &&
              uf_write_block(message, result->predictions,
                             result->prediction_count * sizeof *result->predictions, err) &&
              uf_write_block(message, result->outputs, result->output_count * sizeof *result->outputs, err);
    for (size_t i = 0; ok && i < result->output_count; i++)
        ok = uf_write_text(message, result->outputs[i].name, err);
    return ok;
}

/* They lie end to end in the vector. False if they do not fit. */
static bool place_outputs(unflip_array *outputs, size_t count, const float *vector, size_t width) {
    for (size_t i = 0, used = 0; i < count; i++) {
        const size_t values = array_bytes(&outputs[i]) / sizeof(float);
        if (!vector || values > width - used)
            return false;
        outputs[i].data = vector + used;
        used += values;
    }
    return true;
}

unflip_result uf_read_result(uf_message_reader *reader) {
    const unflip_result *sent = uf_read_block(reader, 1, sizeof *sent);
    unflip_result result = sent ? *sent : (unflip_result){0};
    float *vector = uf_read_block(reader, result.width, sizeof(float));
    result.vector = result.vector || result.width ? vector : NULL;
    result.text = uf_read_text(reader);
    unflip_prediction *predictions = uf_read_block(reader, result.prediction_count, sizeof *predictions);
    result.predictions = result.prediction_count ? predictions : NULL;
    unflip_array *outputs = uf_read_block(reader, result.output_count, sizeof *outputs);
    for (size_t i = 0; outputs && i < result.output_count; i++)
        outputs[i].name = uf_read_text(reader);
    result.outputs = result.output_count ? outputs : NULL;
    reader->damaged |= !outputs || !place_outputs(outputs, result.output_count, result.vector, result.width);
    return result;
}

void uf_move_vector(unflip_result *result, float *to) {
    result->vector = memcpy(to, result->vector, result->width * sizeof(float));
    place_outputs((unflip_array *)result->outputs, result->output_count, to, result->width);
}
