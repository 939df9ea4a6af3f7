/* JPEG, through libjpeg-turbo, whose errors leave by longjmp. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

#include "base/memory.h"
#include "formats/image_codec.h"

enum { MAX_SCANS = 100 }; /* each is a pass over the image; encoders write about ten */

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr monitor;
    jmp_buf escape;
    int exif, xmp; /* the orientation that each gives */
    unflip_error *err;
} decoder;

static void on_error(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    char text[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, text);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        uf_fail_memory(d->err);
    else
        uf_fail(d->err, UNFLIP_ERROR_FORMAT, "cannot decode the JPEG: %s",
                jpeg->err->msg_code == JWRN_JPEG_EOF ? "the file is cut off" : text);
    longjmp(d->escape, 1);
}

/* The library would paint the missing part grey. Its other warnings are ones that Pillow passes over too. */
static void on_message(j_common_ptr jpeg, int level) {
    if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    if (d->jpeg.input_scan_number > MAX_SCANS) {
        uf_fail(d->err, UNFLIP_ERROR_LIMIT, "the JPEG has more than the limit of %d scans", MAX_SCANS);
        longjmp(d->escape, 1);
    }
}

/* In place, since the library's list of saved markers takes quadratic time. The source is all in memory. */
static boolean on_metadata(j_decompress_ptr jpeg) {
    static const char xmp[] = "http://ns.adobe.com/xap/1.0/";
    decoder *d = (decoder *)jpeg;
    const uint8_t *at = jpeg->src->next_input_byte;
    const size_t size = jpeg->src->bytes_in_buffer < 2 ? 2 : UF_MAX((size_t)(at[0] << 8 | at[1]), 2);
    if (size > jpeg->src->bytes_in_buffer)
        ERREXIT(jpeg, JWRN_JPEG_EOF);
    if (d->exif == UF_NO_ORIENTATION)
        d->exif = uf_exif_orientation(at + 2, size - 2);
    if (d->xmp == UF_NO_ORIENTATION && size - 2 >= sizeof xmp && !memcmp(at + 2, xmp, sizeof xmp))
        d->xmp = uf_xmp_orientation(at + 2, size - 2);
    jpeg->src->skip_input_data(jpeg, (long)size);
    return TRUE;
}

/* Adobe stores the inks inverted, so a channel is the product of its own value and black's. */
static void inks_to_rgb(const uint8_t *inks, int width, uint8_t *rgb) {
    for (int x = 0; x < width; x++, inks += 4)
        for (int c = 0; c < 3; c++)
            *rgb++ = (uint8_t)((inks[c] * inks[3] + 127) / 255);
}

static void read_rows(j_decompress_ptr jpeg, const uf_image *image) {
    bool inked = jpeg->num_components == 4;
    jpeg->out_color_space = inked ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY inks =
        inked ? jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1) : NULL;
    for (int y = 0; y < image->height; y++) {
        JSAMPROW row = image->pixels + (size_t)y * image->width * 3;
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks)
            inks_to_rgb(*inks, image->width, row);
    }
}

static bool run(decoder *d, const uint8_t *bytes, size_t size, uf_image *image, int *orientation) {
    if (setjmp(d->escape))
        return false;
    jpeg_create_decompress(&d->jpeg);
    d->jpeg.progress = &d->monitor;
    jpeg_mem_src(&d->jpeg, bytes, size);
    jpeg_set_marker_processor(&d->jpeg, JPEG_APP0 + 1, on_metadata);
    jpeg_read_header(&d->jpeg, TRUE);
    *orientation = d->exif != UF_NO_ORIENTATION ? d->exif : d->xmp;
    if (!uf_image_allocate(image, d->jpeg.image_width, d->jpeg.image_height, d->err))
        return false;
    read_rows(&d->jpeg, image);
    return true;
}

bool uf_decode_jpeg(const uint8_t *bytes, size_t size, uf_image *image, int *orientation, unflip_error *err) {
    decoder d = {.monitor.progress_monitor = on_progress,
                 .exif = UF_NO_ORIENTATION,
                 .xmp = UF_NO_ORIENTATION,
                 .err = err};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    bool ok = run(&d, bytes, size, image, orientation);
    jpeg_destroy_decompress(&d.jpeg);
    return ok;
}
