/* Any bytes, as metadata and as an image, which is then resized. */
#include <stdlib.h>

#include "formats/image_codec.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uf_exif_orientation(data, size);
    uf_xmp_orientation(data, size);
    uint8_t pixels[13 * 7 * 3];
    uf_image image;
    uf_bytes memory = {0};
    unflip_error err;
    if (uf_image_decode(data, size, &image, &err))
        uf_image_resize(image.pixels, image.width, image.height, size % 2 ? UF_BILINEAR : UF_BICUBIC,
                        &(uf_image){pixels, 13, 7}, &memory, &err);
    free(memory.items);
    free(image.pixels);
    return 0;
}
