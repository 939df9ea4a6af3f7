/* A made-up input for any model, the same on every machine. */
#ifndef ANY_INPUT_H
#define ANY_INPUT_H

#include <stdlib.h>
#include <string.h>

#include <unflip.h>

enum { ANY_WIDTH = 320, ANY_HEIGHT = 240, ANY_PORTS = 64 };

typedef struct {
    unflip_input input;
    unflip_array arrays[ANY_PORTS];
    uint8_t pixels[ANY_HEIGHT * ANY_WIDTH * 3];
} any_input;

static inline uint8_t any_byte(size_t place) {
    return (uint8_t)((uint32_t)place * 2654435761U >> 24);
}

/* Free axes get `tokens`, apart from a batch's. Integers are 1, which suits a mask, or small token ids. */
static inline bool any_array(const unflip_port *port, size_t tokens, unflip_array *array) {
    const bool floats = strstr(port->dtype, "float"), ids = !strcmp(port->name, "input_ids");
    *array = (unflip_array){NULL, floats ? UNFLIP_FLOAT32 : UNFLIP_INT64, port->shape, NULL};
    size_t count = 1;
    for (size_t axis = 0; axis < port->shape.rank; axis++) {
        if (!array->shape.sizes[axis])
            array->shape.sizes[axis] = axis ? tokens : 1;
        count *= array->shape.sizes[axis];
    }
    void *data = calloc(count, sizeof(int64_t));
    for (size_t i = 0; data && i < count; i++)
        if (floats)
            ((float *)data)[i] = (float)any_byte(i) / 128 - 1;
        else
            ((int64_t *)data)[i] = ids ? 5 + any_byte(i) % 16 : 1;
    return (array->data = data) != NULL;
}

static inline void any_input_free(any_input *any) {
    for (size_t i = 0; any && i < any->input.array_count; i++)
        free((void *)any->arrays[i].data);
    free(any);
}

/* An image if the model takes images, and else arrays. NULL when out of memory. */
static inline any_input *any_input_new(const unflip_model_info *info, size_t tokens) {
    any_input *any = calloc(1, sizeof *any);
    if (any && info->takes_images) {
        for (size_t i = 0; i < sizeof any->pixels; i++)
            any->pixels[i] = any_byte(i);
        any->input = (unflip_input){.pixels = any->pixels, .width = ANY_WIDTH, .height = ANY_HEIGHT};
        return any;
    }
    for (size_t i = 0; any && i < info->input_count && i < ANY_PORTS; i++) {
        any->input.arrays = any->arrays;
        if (!info->inputs[i].optional &&
            !any_array(&info->inputs[i], tokens, &any->arrays[any->input.array_count++])) {
            any_input_free(any);
            return NULL;
        }
    }
    return any;
}

#endif
