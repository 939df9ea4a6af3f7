/* How an image becomes a model's input: it is resized, its centre is cut out, and its bytes become levels. */
#ifndef UF_MODELS_VISION_H
#define UF_MODELS_VISION_H

#include "formats/image.h"

enum { UF_MAX_IMAGE_SIDE = 8192 }; /* of what a model sees */

/* A fixed size, or a length for the shorter side, or all zeros for the image's own size. */
typedef struct {
    int width, height, shorter_side;
    int longer_side; /* the most that the other side may have. If it is set, nothing is cropped and sizes vary
                      */
} uf_image_size;

/* All zeros for a text model. */
typedef struct {
    int width, height;     /* what the model sees; where that varies, of a 4:3 photograph */
    int patch;             /* the side of a ViT's patches */
    int unpooled_tokens;   /* the first so many are left out of pooling, as a prompt's are */
    uf_image_size resized; /* before the crop */
    uf_filter filter;
    bool crop_rounds_to_even; /* torchvision's way to halve an odd margin; transformers rounds down */
    float levels[3][256];     /* what each channel's bytes become */
} uf_vision;

/* Sets the width and the height to what the model sees of such an image. One may be 0 if it is very thin. */
void uf_size_for_image(uf_vision *vision, int width, int height);

/* Fills `bytes`, [vision->height, vision->width, 3]. `memory` grows to what the work needs. */
bool uf_fit_image(const uf_vision *vision, const uint8_t *pixels, int width, int height, uint8_t *bytes,
                  uf_bytes *memory, unflip_error *err);

/* The most memory that it needs for an image no wider and no higher than this. */
size_t uf_fit_image_memory(const uf_vision *vision, int width, int height);

#endif
