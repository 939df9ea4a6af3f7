/* drive_preprocess FOLDER CLASS IMAGE...: writes each image's height and width as int32, then its levels as
 * float32 [height, width, 3]. CLASS is the usual image processor, or "timm". Fails if an image needs more
 * memory than was reserved for its size. */
#include <stdio.h>
#include <string.h>

#include "models/blocks.h"

static bool write_levels(const uf_vision *v, const char *path, unflip_error *err) {
    const size_t count = 3 * (size_t)v->width * (size_t)v->height;
    uint8_t *bytes = UF_NEW(uint8_t, count, err);
    uf_image image = {0};
    uf_bytes memory = {0};
    bool ok = bytes && uf_image_load(path, &image, err) &&
              UF_RESERVE(&memory, uf_fit_image_memory(v, image.width, image.height), err);
    const size_t reserved = memory.capacity;
    ok = ok && uf_fit_image(v, image.pixels, image.width, image.height, bytes, &memory, err) &&
         (memory.capacity == reserved || uf_fail(err, UNFLIP_ERROR_MEMORY, "%s outgrew its reserve", path));
    fwrite((int32_t[]){v->height, v->width}, sizeof(int32_t), 2, stdout);
    for (size_t i = 0; ok && i < count; i++)
        fwrite(&v->levels[i % 3][bytes[i]], sizeof(float), 1, stdout);
    free(memory.items);
    free(image.pixels);
    free(bytes);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    unflip_error err;
    uf_model model = {.config = uf_json_load_optional(argv[1], "config.json", &err)};
    uf_builder b = {.model = &model,
                    .folder = argv[1],
                    .folders.transformer = argv[1],
                    .failed = !model.config,
                    .err = &err};
    if (!strcmp(argv[2], "timm"))
        uf_read_timm_preprocessing(&b);
    else
        uf_read_image_processor(&b, argv[2], 0, 0);
    for (int i = 3; !b.failed && i < argc; i++)
        b.failed = !write_levels(&model.vision, argv[i], &err);
    if (b.failed)
        fprintf(stderr, "%s\n", err.message);
    json_decref(model.config);
    return b.failed;
}
