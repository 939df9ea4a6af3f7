/* drive_image FILE [WIDTH HEIGHT FILTER]: writes the image, resized if asked, as a PPM file. */
#include <stdio.h>

#include "base/memory.h"
#include "formats/image_codec.h"

static bool resize(uf_image *image, char **args, unflip_error *err) {
    uf_image to = {0};
    uf_bytes memory = {0};
    bool ok = uf_image_allocate(&to, strtol(args[0], NULL, 10), strtol(args[1], NULL, 10), err) &&
              uf_image_resize(image->pixels, image->width, image->height, strtol(args[2], NULL, 10), &to,
                              &memory, err);
    free(memory.items);
    free(image->pixels);
    *image = to;
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 5)
        return 2;
    unflip_error err;
    uf_image image;
    bool ok = uf_image_load(argv[1], &image, &err) && (argc == 2 || resize(&image, argv + 2, &err));
    if (ok) {
        printf("P6 %d %d 255\n", image.width, image.height);
        fwrite(image.pixels, 3, (size_t)image.width * image.height, stdout);
    } else {
        fprintf(stderr, "%s\n", err.message);
    }
    free(image.pixels);
    return !ok;
}
