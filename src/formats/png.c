/* PNG, through libpng, whose errors leave by longjmp. */
#include <ctype.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "formats/image_codec.h"

enum { MAX_TEXT_CHUNKS = 128 };

typedef struct {
    png_structp png;
    png_infop info;
    const uint8_t *next, *end;
    bool out_of_memory; /* libpng passes over metadata that it has no memory for, which could lose the
                           orientation */
    unflip_error *err;
} decoder;

static void on_error(png_structp png, const char *text) {
    const decoder *d = png_get_error_ptr(png);
    uf_fail(d->err, UNFLIP_ERROR_FORMAT, "cannot decode the PNG: %s", text);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *text) {
    (void)png, (void)text;
}

static void *on_allocate(png_structp png, png_alloc_size_t size) {
    void *memory = malloc(size);
    if (!memory)
        ((decoder *)png_get_mem_ptr(png))->out_of_memory = true;
    return memory;
}

static void on_read(png_structp png, png_bytep out, size_t size) {
    decoder *d = png_get_io_ptr(png);
    if (size > (size_t)(d->end - d->next))
        png_error(png, "the file is cut off");
    memcpy(out, d->next, size);
    d->next += size;
}

static char *text_named(const decoder *d, const char *key) {
    png_textp texts;
    for (int i = png_get_text(d->png, d->info, &texts, NULL); i--;)
        if (!strcmp(texts[i].key, key))
            return texts[i].text;
    return NULL;
}

/* ImageMagick's form of EXIF: three lines of heading, then hexadecimal digits, decoded here in place. */
static int profile_orientation(char *text) {
    size_t size = 0;
    int lines = 0;
    for (const char *c = text; *c; c++)
        if (*c == '\n' || lines < 3) {
            lines += *c == '\n';
        } else if (isxdigit((unsigned char)c[0]) && isxdigit((unsigned char)c[1])) {
            text[size++] = (char)strtol((char[]){c[0], c[1], '\0'}, NULL, 16);
            c++;
        }
    return uf_exif_orientation((const uint8_t *)text, size);
}

static int find_orientation(const decoder *d) {
    png_bytep exif;
    png_uint_32 size;
    char *profile = text_named(d, "Raw profile type exif"), *xmp = text_named(d, "XML:com.adobe.xmp");
    int orientation = png_get_eXIf_1(d->png, d->info, &size, &exif) ? uf_exif_orientation(exif, size)
                      : profile                                     ? profile_orientation(profile)
                                                                    : UF_NO_ORIENTATION;
    return orientation == UF_NO_ORIENTATION && xmp ? uf_xmp_orientation(xmp, strlen(xmp)) : orientation;
}

/* As in Pillow, alpha is dropped and not blended, gamma is ignored, and 16 bits keep their high byte. */
static void read_rows(const decoder *d, const uf_image *image) {
    png_set_expand(d->png);
    png_set_strip_16(d->png);
    png_set_strip_alpha(d->png);
    png_set_gray_to_rgb(d->png);
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < image->height; y++)
            png_read_row(d->png, image->pixels + (size_t)y * image->width * 3, NULL);
    png_read_end(d->png, d->info);
}

static bool run(decoder *d, uf_image *image, int *orientation) {
    if (setjmp(png_jmpbuf(d->png)))
        return false;
    png_set_read_fn(d->png, d, on_read);
    png_set_user_limits(d->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours come with a better message */
    png_set_chunk_cache_max(d->png, MAX_TEXT_CHUNKS);
    png_read_info(d->png, d->info);
    if (!uf_image_allocate(image, png_get_image_width(d->png, d->info), png_get_image_height(d->png, d->info),
                           d->err))
        return false;
    read_rows(d, image);
    *orientation = find_orientation(d);
    return true;
}

bool uf_decode_png(const uint8_t *bytes, size_t size, uf_image *image, int *orientation, unflip_error *err) {
    decoder d = {.next = bytes, .end = bytes + size, .err = err};
    d.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning, &d, on_allocate, NULL);
    d.info = png_create_info_struct(d.png);
    bool ok = d.info && run(&d, image, orientation);
    if (!d.info || d.out_of_memory)
        ok = uf_fail_memory(err);
    png_destroy_read_struct(&d.png, &d.info, NULL);
    return ok;
}
