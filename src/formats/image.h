/* JPEG and PNG files as RGB pixels, decoded and resized as Pillow does. */
#ifndef UF_FORMATS_IMAGE_H
#define UF_FORMATS_IMAGE_H

#include "base/memory.h"

enum { UF_MAX_PIXELS = 1 << 27 };

typedef struct {
    uint8_t *pixels; /* [height, width, 3] */
    int width, height;
} uf_image;

/* Pillow's numbers, as in preprocessor_config.json. */
typedef enum { UF_BILINEAR = 2, UF_BICUBIC = 3 } uf_filter;

/* Applies the EXIF orientation. The caller frees image->pixels, which is NULL after a failure. */
bool uf_image_load(const char *path, uf_image *image, unflip_error *err);
bool uf_image_decode(const void *bytes, size_t size, uf_image *image, unflip_error *err);

/* Fills `to`, whose size and pixels the caller provides. `memory` grows to what the work needs. */
bool uf_image_resize(const uint8_t *pixels, int width, int height, uf_filter filter, const uf_image *to,
                     uf_bytes *memory, unflip_error *err);

/* The size that an image is resized to, and the corner of the part that is kept. */
typedef struct {
    int64_t width, height, left, top;
} uf_crop;

/* Computes only that part, which has the size of `to` and is black where it passes the resized image. */
bool uf_image_resize_and_crop(const uint8_t *pixels, int width, int height, uf_filter filter, uf_crop crop,
                              const uf_image *to, uf_bytes *memory, unflip_error *err);

/* The most that either needs for an image no wider and no higher than this. */
size_t uf_image_resize_memory(int width, int height, const uf_image *to);

#endif
