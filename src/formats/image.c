#include "formats/image.h"

#include <string.h>

#include "base/file.h"
#include "formats/image_codec.h"
#include "formats/stand_in.h"

enum { MAX_FILE_BYTES = 1 << 30 };

bool uf_image_allocate(uf_image *image, int64_t width, int64_t height, unflip_error *err) {
    if (!uf_image_check_size(width, height, err))
        return false;
    *image = (uf_image){uf_alloc_aligned((size_t)(width * height), 3, err), (int)width, (int)height};
    return image->pixels;
}

static bool set_upright(uf_image *image, int orientation, unflip_error *err) {
    static const struct {
        bool from_right, from_bottom, by_columns;
    } scans[] = {
        [2] = {.from_right = true},
        [3] = {.from_right = true, .from_bottom = true},
        [4] = {.from_bottom = true},
        [5] = {.by_columns = true},
        [6] = {.from_bottom = true, .by_columns = true},
        [7] = {.from_right = true, .from_bottom = true, .by_columns = true},
        [8] = {.from_right = true, .by_columns = true},
    };
    if (orientation < 2 || orientation > 8)
        return true;
    bool turned = scans[orientation].by_columns;
    uf_image upright;
    if (!uf_image_allocate(&upright, turned ? image->height : image->width,
                           turned ? image->width : image->height, err))
        return false;
    uint8_t *out = upright.pixels;
    for (int y = 0; y < upright.height; y++)
        for (int x = 0; x < upright.width; x++, out += 3) {
            size_t column = turned ? y : x, row = turned ? x : y;
            column = scans[orientation].from_right ? image->width - 1 - column : column;
            row = scans[orientation].from_bottom ? image->height - 1 - row : row;
            memcpy(out, image->pixels + (row * image->width + column) * 3, 3);
        }
    free(image->pixels);
    *image = upright;
    return true;
}

static bool decode(const uint8_t *bytes, size_t size, uf_image *image, int *orientation, unflip_error *err) {
    if (size >= 3 && !memcmp(bytes, "\xFF\xD8\xFF", 3))
        return uf_decode_jpeg(bytes, size, image, orientation, err);
    if (size >= 4 && !memcmp(bytes, "\x89PNG", 4))
        return uf_decode_png(bytes, size, image, orientation, err);
    return uf_refuse_stand_in(bytes, size, err) &&
           uf_fail(err, UNFLIP_ERROR_FORMAT, "not a JPEG or PNG image");
}

bool uf_image_decode(const void *bytes, size_t size, uf_image *image, unflip_error *err) {
    int orientation = UF_NO_ORIENTATION;
    *image = (uf_image){0};
    if (decode(bytes, size, image, &orientation, err) && set_upright(image, orientation, err))
        return true;
    free(image->pixels);
    *image = (uf_image){0};
    return false;
}

bool uf_image_load(const char *path, uf_image *image, unflip_error *err) {
    uf_bytes bytes = {0};
    *image = (uf_image){0};
    bool ok = uf_read_file(path, MAX_FILE_BYTES, &bytes, err) &&
              (uf_image_decode(bytes.items, bytes.count, image, err) || uf_fail_at(err, "%s", path));
    free(bytes.items);
    return ok;
}
