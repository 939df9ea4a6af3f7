#include "models/vision.h"

#include <math.h>

static int64_t crop_start(const uf_vision *v, int64_t side, int kept) {
    const double half = (double)(side - kept) / 2;
    return (int64_t)(v->crop_rounds_to_even ? rint(half) : floor(half));
}

/* The arithmetic is that of transformers' get_size_with_aspect_ratio, so that sides round alike. */
void uf_size_for_image(uf_vision *v, int width, int height) {
    if (!v->resized.longer_side)
        return;
    const double shorter = UF_MIN(width, height), longer = UF_MAX(width, height);
    double wanted = v->resized.shorter_side;
    if (longer / shorter * wanted > v->resized.longer_side)
        wanted = v->resized.longer_side * shorter / longer;
    const int short_side = (int)rint(wanted),
              long_side = (int)(short_side == shorter ? longer : wanted * longer / shorter);
    v->width = width < height ? short_side : long_side;
    v->height = width < height ? long_side : short_side;
}

bool uf_fit_image(const uf_vision *v, const uint8_t *pixels, int width, int height, uint8_t *bytes,
                  uf_bytes *memory, unflip_error *err) {
    uf_crop crop = {.width = v->resized.width ? v->resized.width : width,
                    .height = v->resized.height ? v->resized.height : height};
    if (v->resized.longer_side) {
        crop.width = v->width, crop.height = v->height;
    } else if (v->resized.shorter_side && width > 0 && height > 0) {
        crop.width = (int64_t)v->resized.shorter_side * width / UF_MIN(width, height);
        crop.height = (int64_t)v->resized.shorter_side * height / UF_MIN(width, height);
    }
    crop.left = crop_start(v, crop.width, v->width);
    crop.top = crop_start(v, crop.height, v->height);
    return uf_image_resize_and_crop(pixels, width, height, v->filter, crop,
                                    &(uf_image){bytes, v->width, v->height}, memory, err);
}

size_t uf_fit_image_memory(const uf_vision *v, int width, int height) {
    return uf_image_resize_memory(width, height, &(uf_image){NULL, v->width, v->height});
}
