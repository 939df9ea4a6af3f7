/* Reads the settings of transformers' image processors, and timm's, into a uf_vision. */
#include <string.h>

#include "models/blocks.h"

enum { CONVNEXT_WARPS_FROM = 384 };

static const double HALVES[] = {0.5, 0.5, 0.5};
static const double IMAGENET_MEAN[] = {0.485, 0.456, 0.406}, IMAGENET_STD[] = {0.229, 0.224, 0.225};
static const double CLIP_MEAN[] = {0.48145466, 0.4578275, 0.40821073},
                    CLIP_STD[] = {0.26862954, 0.26130258, 0.27577711};

/* A class's defaults, which apply to every key that the file leaves out. */
typedef struct {
    const char *name; /* without "ImageProcessor" or "FeatureExtractor" */
    int size, crop_size;
    int longest_edge;  /* of a class that crops nothing, so that sizes vary */
    bool keeps_aspect; /* a bare number for the size means the shorter side */
    bool crops;
    bool has_crop_pct;
    uf_filter filter;
    const double *mean, *std;
} processor_class;

static const processor_class CLASSES[] = {
    {"ViT", .size = 224, .filter = UF_BILINEAR, .mean = HALVES, .std = HALVES},
    {"DeiT", .size = 256, .crop_size = 224, .crops = true, .filter = UF_BICUBIC, .mean = HALVES,
     .std = HALVES},
    {"Beit", .size = 224, .crop_size = 224, .filter = UF_BICUBIC, .mean = HALVES, .std = HALVES},
    {"Bit", .size = 224, .crop_size = 224, .keeps_aspect = true, .crops = true, .filter = UF_BICUBIC,
     .mean = CLIP_MEAN, .std = CLIP_STD},
    {"CLIP", .size = 224, .crop_size = 224, .keeps_aspect = true, .crops = true, .filter = UF_BICUBIC,
     .mean = CLIP_MEAN, .std = CLIP_STD},
    {"ConvNext", .size = 384, .keeps_aspect = true, .has_crop_pct = true, .filter = UF_BICUBIC,
     .mean = HALVES, .std = HALVES},
    {"Detr", .size = 800, .longest_edge = 1333, .filter = UF_BILINEAR, .mean = IMAGENET_MEAN,
     .std = IMAGENET_STD},
};

static const uf_fixed_option FIXED_OPTIONS[] = {{"pad_size", "null"},
                                                {"data_format", "\"channels_first\""},
                                                {"input_data_format", "null"},
                                                {"auto_map", "{}"},
                                                {0}};

static bool is_named(const processor_class *class, const char *name) {
    static const char *const ENDINGS[] = {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil",
                                          "FeatureExtractor"};
    const char *ending = uf_without_prefix(name, class->name);
    for (size_t i = 0; ending != name && i < UF_COUNT(ENDINGS); i++)
        if (!strcmp(ending, ENDINGS[i]))
            return true;
    return false;
}

/* As AutoImageProcessor chooses: by the file, else by config.json, else by the architecture. */
static const processor_class *choose_class(uf_settings settings, const char *usual) {
    const char *key = "image_processor_type";
    if (!uf_setting(settings, key) && uf_setting(settings, "feature_extractor_type"))
        key = "feature_extractor_type";
    else if (!uf_setting(settings, key))
        settings = uf_config(settings.builder);
    const char *name = uf_text(settings, key, usual);
    for (size_t i = 0; i < UF_COUNT(CLASSES); i++)
        if (is_named(&CLASSES[i], name))
            return &CLASSES[i];
    uf_refuse(settings, key, "is not implemented");
    return CLASSES;
}

static int read_side(uf_settings settings, const char *key, const json_t *value) {
    int64_t side = 1;
    if (!uf_json_whole(value, 1, UF_MAX_IMAGE_SIDE, &side))
        uf_refuse(settings, key, "is not a height and a width, or a shortest_edge, of 1 to 8192 pixels");
    return (int)side;
}

/* A number, [height, width], {height, width} or {shortest_edge}. */
static uf_image_size read_size(uf_settings settings, const char *key, bool keeps_aspect,
                               uf_image_size fallback) {
    const json_t *value = uf_setting(settings, key), *height = json_array_get(value, 0),
                 *width = json_array_get(value, 1);
    if (!value)
        return fallback;
    size_t given = json_array_size(value);
    const char *name;
    json_t *side;
    json_object_foreach ((json_t *)value, name, side) {
        given += !json_is_null(side);
    }
    const json_t *edge = json_is_number(value) && keeps_aspect ? value
                         : given == 1                          ? json_object_get(value, "shortest_edge")
                                                               : NULL;
    if (edge)
        return (uf_image_size){.shorter_side = read_side(settings, key, edge)};
    if (json_is_object(value))
        height = json_object_get(value, "height"), width = json_object_get(value, "width");
    if (given != 2)
        height = width = value;
    return (uf_image_size){.width = read_side(settings, key, width),
                           .height = read_side(settings, key, height)};
}

static int side_before_crop(uf_settings settings, int side, double fallback) {
    const double share = uf_real(settings, "crop_pct", fallback);
    if (share >= 0.1 && share <= 1)
        return (int)(side / share);
    uf_refuse(settings, "crop_pct", "is outside 0.1 to 1");
    return side;
}

/* Below 384 pixels ConvNeXT keeps the middle crop_pct of the shorter side; from there on, the whole image. */
static void read_convnext_sizes(uf_settings settings, int side, uf_vision *v) {
    uf_only(settings, "do_center_crop", "false");
    if (!side)
        uf_refuse(settings, "size", "has no shortest_edge");
    v->width = v->height = side;
    if (side < CONVNEXT_WARPS_FROM)
        v->resized.shorter_side = side_before_crop(settings, side, 0.875);
    else
        v->resized.width = v->resized.height = side;
}

/* DETR's class pads a batch to its largest image, which leaves a single image as it is. */
static void read_detr_sizes(uf_settings settings, const processor_class *class, uf_vision *v) {
    const json_t *size = uf_setting(settings, "size");
    const json_t *shortest = json_is_number(size) ? size : json_object_get(size, "shortest_edge");
    const json_t *longest = json_is_number(size) ? json_object_get(settings.json, "max_size")
                                                 : json_object_get(size, "longest_edge");
    uf_only(settings, "do_resize", "true");
    if (size && !json_is_number(shortest)) {
        v->resized = read_size(settings, "size", false, v->resized);
        v->width = v->resized.width, v->height = v->resized.height;
        return;
    }
    v->resized.shorter_side = size ? read_side(settings, "size", shortest) : class->size;
    v->resized.longer_side = longest || json_is_object(size)
                                 ? read_side(settings, json_is_object(size) ? "size" : "max_size", longest)
                                 : class->longest_edge;
    uf_size_for_image(v, 640, 480);
}

static void read_sizes(uf_settings settings, const processor_class *class, uf_vision *v) {
    uf_only(settings, "do_pad", "false");
    const uf_image_size usual = class->keeps_aspect
                                    ? (uf_image_size){.shorter_side = class->size}
                                    : (uf_image_size){.width = class->size, .height = class->size};
    const bool resizes = uf_switch(settings, "do_resize", true),
               crops = uf_switch(settings, "do_center_crop", class->crops);
    const bool keeps_aspect = !uf_switch(settings, "default_to_square", !class->keeps_aspect);
    const uf_image_size size =
        resizes ? read_size(settings, "size", keeps_aspect, usual) : (uf_image_size){0};
    if (resizes && class->has_crop_pct) {
        read_convnext_sizes(settings, size.shorter_side, v);
        return;
    }
    const uf_image_size usual_crop = {.width = class->crop_size, .height = class->crop_size};
    const uf_image_size seen = crops ? read_size(settings, "crop_size", false, usual_crop) : size;
    if (!seen.width)
        uf_refuse(settings,
                  crops     ? "do_center_crop"
                  : resizes ? "size"
                            : "do_resize",
                  crops ? "needs a crop_size with a height and a width" : "leaves images in different sizes");
    v->resized = size;
    v->width = seen.width, v->height = seen.height;
}

static float read_channel(uf_settings settings, const char *key, size_t channel, const double *fallback) {
    const json_t *value = uf_setting(settings, key);
    if (json_array_size(value) == 3)
        value = json_array_get(value, channel);
    if (value && !json_is_number(value))
        uf_refuse(settings, key, "is not a number for each of three channels");
    return (float)(value ? json_number_value(value) : fallback[channel]);
}

static void fill_levels(float levels[256], double scale, float mean, float std) {
    for (int level = 0; level < 256; level++)
        levels[level] = ((float)(level * scale) - mean) / std;
}

static void read_levels(uf_settings settings, const processor_class *class, uf_vision *v) {
    const double scale =
        uf_switch(settings, "do_rescale", true) ? uf_real(settings, "rescale_factor", 1.0 / 255) : 1;
    const bool normalizes = uf_switch(settings, "do_normalize", true);
    for (size_t c = 0; c < 3; c++)
        fill_levels(v->levels[c], scale,
                    normalizes ? read_channel(settings, "image_mean", c, class->mean) : 0,
                    normalizes ? read_channel(settings, "image_std", c, class->std) : 1);
}

static void read_processor(uf_settings settings, const char *usual_class, int width, int height) {
    uf_vision *v = &settings.builder->model->vision;
    const processor_class *class = choose_class(settings, usual_class);
    uf_refuse_changed(settings, FIXED_OPTIONS);
    (class->longest_edge ? read_detr_sizes : read_sizes)(settings, class, v);
    if (v->resized.longer_side && !is_named(class, usual_class))
        uf_refuse(settings, "size", "leaves images in different sizes");
    if (width && (v->width != width || v->height != height)) {
        char why[96];
        snprintf(why, sizeof why, "gives images of %d by %d pixels, which is not config.json's image_size",
                 v->width, v->height);
        uf_refuse(settings, uf_switch(settings, "do_center_crop", class->crops) ? "crop_size" : "size", why);
    }
    v->filter = (uf_filter)uf_whole(settings, "resample", class->filter);
    if (v->filter != UF_BILINEAR && v->filter != UF_BICUBIC)
        uf_refuse(settings, "resample", "is not implemented");
    read_levels(settings, class, v);
}

void uf_read_image_processor(uf_builder *b, const char *usual_class, int width, int height) {
    /* A whole processor's file may hold the image processor's settings, and then comes first. */
    const uf_settings whole = uf_load_optional_settings(b, uf_folder_of(&b->folders, "processor_config.json"),
                                                        "processor_config.json");
    uf_settings nested = whole;
    nested.json = uf_setting(whole, "image_processor");
    const uf_settings own = nested.json
                                ? (uf_settings){.builder = b}
                                : uf_load_settings(b, uf_folder_of(&b->folders, "preprocessor_config.json"),
                                                   "preprocessor_config.json");
    read_processor(nested.json ? nested : own, usual_class, width, height);
    uf_free_settings(own);
    uf_free_settings(whole);
}

static int read_timm_side(uf_settings settings) {
    const json_t *size = uf_setting(settings, "input_size");
    if (json_array_size(size) != 3 || json_number_value(json_array_get(size, 0)) != 3 ||
        !json_equal(json_array_get(size, 1), json_array_get(size, 2)))
        uf_refuse(settings, "input_size", "is not a square of three channels");
    return read_side(settings, "input_size", json_array_get(size, 1));
}

void uf_read_timm_preprocessing(uf_builder *b) {
    uf_vision *v = &b->model->vision;
    uf_settings settings = uf_config(b);
    if (uf_setting(settings, "pretrained_cfg")) /* the oldest configs have its keys at the top */
        settings.json = uf_setting(settings, "pretrained_cfg");
    const char *mode = uf_text(settings, "crop_mode", "center"),
               *filter = uf_text(settings, "interpolation", "bilinear");
    /* timm would take what is missing from its own tables, which differ from model to model. */
    static const char *const NEEDED[] = {"input_size", "interpolation", "crop_pct", "mean", "std"};
    for (size_t i = 0; i < UF_COUNT(NEEDED); i++)
        if (!uf_setting(settings, NEEDED[i]))
            uf_refuse(settings, NEEDED[i], "is missing from pretrained_cfg");
    v->width = v->height = read_timm_side(settings);
    v->crop_rounds_to_even = true;
    const int side = side_before_crop(settings, v->width, 0.875);
    if (!strcmp(mode, "squash"))
        v->resized.width = v->resized.height = side;
    else if (!strcmp(mode, "center"))
        v->resized.shorter_side = side;
    else
        uf_refuse(settings, "crop_mode", "is not implemented");
    v->filter = strcmp(filter, "bicubic") ? UF_BILINEAR : UF_BICUBIC;
    if (v->filter == UF_BILINEAR && strcmp(filter, "bilinear") != 0)
        uf_refuse(settings, "interpolation", "is not implemented");
    for (size_t c = 0; c < 3; c++)
        fill_levels(v->levels[c], 1.0 / 255, read_channel(settings, "mean", c, HALVES),
                    read_channel(settings, "std", c, HALVES));
}
