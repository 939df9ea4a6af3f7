#include <inttypes.h>

#include "formats/image_codec.h"

enum { MAX_SIDE = 1000000 };

bool uf_image_check_size(int64_t width, int64_t height, unflip_error *err) {
    if (width < 1 || height < 1)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the image has no pixels");
    if (width > MAX_SIDE || height > MAX_SIDE || width * height > UF_MAX_PIXELS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "%" PRId64 " x %" PRId64 " pixels is past the limit of %d in all and %d a side", width,
                       height, UF_MAX_PIXELS, MAX_SIDE);
    return true;
}
