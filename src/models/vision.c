/* How an image becomes a ViT's input. */
#include "models/blocks.h"

static float channel_setting(uf_settings settings, const char *key, size_t channel) {
    const json_t *value = uf_setting(settings, key);
    if (json_is_array(value))
        value = json_array_size(value) == 3 ? json_array_get(value, channel) : value;
    if (value && !json_is_number(value))
        uf_refuse(settings, key, "is not a number for each of three channels");
    return value ? (float)json_number_value(value) : 0.5F;
}

static void read_steps(uf_settings settings, size_t size, uf_vision *vision) {
    uf_settings sides = settings;
    sides.json = uf_setting(settings, "size");
    if (json_is_object(sides.json)
            ? uf_size(sides, "height", UF_REQUIRED) != size || uf_size(sides, "width", UF_REQUIRED) != size
            : uf_size(settings, "size", 224) != size)
        uf_refuse(settings, "size", "is not config.json's image_size");
    uf_only(settings, "do_resize", "true");
    uf_only(settings, "do_center_crop", "false");
    uf_only(settings, "do_pad", "false");
    vision->filter = (uf_filter)uf_whole(settings, "resample", UF_BILINEAR);
    if (vision->filter != UF_BILINEAR && vision->filter != UF_BICUBIC)
        uf_refuse(settings, "resample", "is not implemented");
    const double scale =
        uf_switch(settings, "do_rescale", true) ? uf_real(settings, "rescale_factor", 1.0 / 255) : 1;
    const bool normalize = uf_switch(settings, "do_normalize", true);
    for (size_t c = 0; c < 3; c++) {
        const float mean = normalize ? channel_setting(settings, "image_mean", c) : 0;
        const float spread = normalize ? channel_setting(settings, "image_std", c) : 1;
        for (int level = 0; level < 256; level++)
            vision->levels[c][level] = ((float)(level * scale) - mean) / spread;
    }
}

void uf_read_vision(uf_builder *b, size_t size, size_t patch) {
    static const char FILE_NAME[] = "preprocessor_config.json";
    json_t *json = b->failed ? NULL : uf_json_load(b->folder, FILE_NAME, b->err);
    b->failed = !json;
    b->model->vision = (uf_vision){(int)size, (int)size, (int)patch};
    read_steps((uf_settings){b, FILE_NAME, json}, size, &b->model->vision);
    json_decref(json);
}
