/* What the image decoders share. */
#ifndef UF_FORMATS_IMAGE_CODEC_H
#define UF_FORMATS_IMAGE_CODEC_H

#include "formats/image.h"

/* The value of the orientation tag; only 2 to 8 call for a turn or a mirror. */
enum { UF_NO_ORIENTATION = -1 };

int uf_exif_orientation(const uint8_t *exif, size_t size);
int uf_xmp_orientation(const void *xmp, size_t size);

bool uf_image_check_size(int64_t width, int64_t height, unflip_error *err);
bool uf_image_allocate(uf_image *image, int64_t width, int64_t height, unflip_error *err);

/* The pixels as stored. The caller frees them, even after a failure. */
bool uf_decode_jpeg(const uint8_t *bytes, size_t size, uf_image *image, int *orientation, unflip_error *err);
bool uf_decode_png(const uint8_t *bytes, size_t size, uf_image *image, int *orientation, unflip_error *err);

#endif
