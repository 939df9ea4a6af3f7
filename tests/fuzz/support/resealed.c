#include "resealed.h"

#include <string.h>

#include "models/ports.h"
#include "pack/pack.h"

enum { MOST_WEIGHT_BYTES = 4 << 20, MOST_ELEMENTS = 1 << 13, FREE_SIZE = 6, MOST_VALUES = 1 << 21 };
static const double MOST_STEPS = 3e7;

static size_t weights_asked_for(const void *description, size_t size) {
    uf_arena texts = {0};
    uf_stream s = {
        .reads = true, .at = description, .end = (const uint8_t *)description + size, .texts = &texts};
    uf_model *model = uf_model_new(NULL, NULL);
    size_t bytes = 0;
    if (model)
        uf_pack_graph(&s, model);
    for (size_t i = 0; model && !s.failed && i < model->graph.params.count; i++)
        bytes += uf_param_size(&model->graph.params.items[i]) * sizeof(float);
    uf_model_close(model);
    uf_arena_free(&texts);
    return bytes <= MOST_WEIGHT_BYTES ? bytes : 0;
}

static bool seal(const void *description, size_t size, uf_bytes *pack, unflip_error *err) {
    uf_pack_image image = {0};
    bool ok = uf_pack_image_new(&image, weights_asked_for(description, size), size, err);
    for (size_t i = 0; ok && i < image.weights_size / sizeof(float); i++)
        ((float *)uf_pack_weights(&image))[i] = (float)(i * 7 % 13) / 32;
    if (ok)
        memcpy(uf_pack_description(&image), description, size);
    ok = ok && uf_pack_image_seal(&image, NULL, err);
    for (int part = 0; ok && part < UF_PACK_PARTS; part++)
        ok = uf_append(pack, image.parts[part].start, image.parts[part].size, err);
    uf_pack_image_free(&image);
    return ok;
}

static bool is_small(const unflip_model *model) {
    double steps = 0, values = 0;
    for (size_t i = 0; i < unflip_model_describe(model).site_count; i++) {
        const unflip_site site = unflip_model_site(model, i, 32);
        steps += site.operations, values += site.values;
    }
    return steps < MOST_STEPS && values < MOST_VALUES;
}

/* Zeros for each of the model's arrays; false if they would be large. */
static bool make_arrays(const unflip_model_info *info, unflip_array *arrays) {
    static const int64_t zeros[MOST_ELEMENTS];
    for (size_t i = 0; i < info->input_count; i++) {
        arrays[i] = (unflip_array){.type = UNFLIP_INT64, .shape = info->inputs[i].shape, .data = zeros};
        for (size_t axis = 0; axis < arrays[i].shape.rank; axis++)
            if (!arrays[i].shape.sizes[axis])
                arrays[i].shape.sizes[axis] = axis ? FREE_SIZE : 1;
        if (uf_element_count(&arrays[i].shape) > MOST_ELEMENTS)
            return false;
    }
    return true;
}

static void run(unflip_model *model, unflip_error *err) {
    static const uint8_t pixels[9 * 7 * 3];
    const unflip_model_info info = unflip_model_describe(model);
    unflip_array arrays[UF_MAX_PORTS];
    unflip_input inputs[] = {
        {.text = "a bit, flips <s> é 12", .pixels = pixels, .width = 9, .height = 7},
        {.text = "x", .second_text = "we run it again", .pixels = pixels, .width = 3, .height = 5},
        {.arrays = arrays, .array_count = info.input_count}};
    const size_t count = make_arrays(&info, arrays) ? 3 : 2;
    unflip_result results[UF_COUNT(inputs)];
    unflip_session *session =
        unflip_session_new(model, &(unflip_session_options){.threads = 1, .max_new_tokens = 3}, err);
    for (unflip_mode mode = UNFLIP_EMBED; session && mode <= UNFLIP_SCORE; mode++)
        if (info.can[mode])
            unflip_run(session, mode, inputs, count, results, err);
    unflip_session_free(session);
}

bool open_and_run_description(const void *description, size_t size, unflip_error *err) {
    uf_bytes pack = {0};
    unflip_model *model =
        seal(description, size, &pack, err)
            ? unflip_model_open_memory(pack.items, pack.count, &(unflip_model_options){.threads = 1}, err)
            : NULL;
    const bool opened = model != NULL;
    if (opened && is_small(model))
        run(model, err);
    unflip_model_close(model);
    free(pack.items);
    return opened;
}
