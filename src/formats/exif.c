/* The orientation in an image's metadata. Damaged metadata counts as none, as it does in Pillow. */
#include <string.h>

#include "formats/image_codec.h"

enum { ORIENTATION_TAG = 0x0112, TYPE_SHORT = 3, TYPE_LONG = 4, TIFF_HEADER = 8, ENTRY_BYTES = 12 };

static uint32_t number_at(const uint8_t *tiff, size_t offset, int bytes) {
    bool big_endian = tiff[0] == 'M';
    uint32_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | tiff[offset + (big_endian ? i : bytes - 1 - i)];
    return value;
}

int uf_exif_orientation(const uint8_t *exif, size_t size) {
    static const char prefix[] = "Exif\0";
    for (; size >= sizeof prefix && !memcmp(exif, prefix, sizeof prefix); size -= sizeof prefix)
        exif += sizeof prefix;
    if (size < TIFF_HEADER || (memcmp(exif, "II*\0", 4) != 0 && memcmp(exif, "MM\0*", 4) != 0))
        return UF_NO_ORIENTATION;
    size_t at = (size_t)number_at(exif, 4, 4) + 2;
    uint32_t entries = at <= size ? number_at(exif, at - 2, 2) : 0;
    for (; entries && size - at >= ENTRY_BYTES; entries--, at += ENTRY_BYTES) {
        uint32_t type = number_at(exif, at + 2, 2);
        if (number_at(exif, at, 2) == ORIENTATION_TAG && (type == TYPE_SHORT || type == TYPE_LONG)) {
            uint32_t value = number_at(exif, at + 8, type == TYPE_SHORT ? 2 : 4);
            return value <= 8 ? (int)value : 0;
        }
    }
    return UF_NO_ORIENTATION;
}

int uf_xmp_orientation(const void *xmp, size_t size) {
    static const char name[] = "tiff:Orientation";
    const char *at = xmp, *end = at + size;
    while ((at = memmem(at, (size_t)(end - at), name, sizeof name - 1)) != NULL) {
        at += sizeof name - 1;
        ptrdiff_t skip = end - at > 2 && at[0] == '=' && at[1] == '"' ? 2 : end - at > 1 && at[0] == '>';
        if (skip && at[skip] >= '0' && at[skip] <= '9')
            return at[skip] - '0';
    }
    return UF_NO_ORIENTATION;
}
