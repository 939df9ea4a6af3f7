/* A protected image classifier that lives in one arena: classify PACK IMAGE.ppm */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unflip_board.h>

unflip_arena *unflip_program_arena;

/* A number in a PPM file's header, and the one byte of white space after it. 0 if there is none. */
static int read_number(FILE *file) {
    int c, number = 0;
    while (isspace(c = getc(file)))
        continue;
    for (; isdigit(c) && number < 100000; c = getc(file))
        number = 10 * number + c - '0';
    return isspace(c) ? number : 0;
}

/* Stands in for a camera. */
static uint8_t *read_ppm(const char *path, int *width, int *height) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    char kind[2];
    const bool known = fread(kind, 2, 1, file) && !memcmp(kind, "P6", 2) && (*width = read_number(file)) &&
                       (*height = read_number(file)) && read_number(file) == 255;
    uint8_t *pixels = known ? calloc((size_t)*width * 3, (size_t)*height) : NULL;
    if (pixels && fread(pixels, (size_t)*width * 3, (size_t)*height, file) != (size_t)*height) {
        free(pixels);
        pixels = NULL;
    }
    fclose(file);
    return pixels;
}

static bool classify(const unflip_workload *work, const unflip_input *image, unflip_error *err) {
    unflip_model *model = unflip_model_open(work->path, &work->model, err);
    unflip_session *session = model ? unflip_session_new(model, &work->session, err) : NULL;
    bool ok = session && unflip_reserve(session, UNFLIP_CLASSIFY, &work->limits, err);

    if (ok && unflip_model_describe(model).head != UNFLIP_HEAD_CLASS) {
        *err = (unflip_error){UNFLIP_ERROR_USAGE, "the pack's model does not choose one class"};
        ok = false;
    }

    /* A payload would do these two over and over. Neither allocates, even to repair a fault. */
    unflip_result result;
    ok = ok && unflip_run(session, UNFLIP_CLASSIFY, image, 1, &result, err) &&
         unflip_model_scrub(model, 4 << 20, err);
    if (ok) {
        const unflip_model_info info = unflip_model_describe(model);
        printf("%d %s (%.6f)\n", result.label,
               (size_t)result.label < info.label_count ? info.labels[result.label] : "", result.probability);
        printf("%s, %s, protected by %s, in an arena of %zu bytes\n", info.dtype, info.isa, info.protect,
               unflip_arena_describe(unflip_program_arena).peak);
    }
    unflip_session_free(session);
    unflip_model_close(model);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: classify PACK IMAGE.ppm\n", stderr);
        return 2;
    }
    unflip_input image = {0};
    uint8_t *pixels = read_ppm(argv[2], &image.width, &image.height);
    if (!(image.pixels = pixels)) {
        fprintf(stderr, "%s: not a readable binary PPM file of 8 bits a channel\n", argv[2]);
        return 1;
    }
    const unflip_workload work = {.path = argv[1],
                                  .model = {.threads = 1},
                                  .session = {.threads = 1},
                                  .modes = {[UNFLIP_CLASSIFY] = true},
                                  .limits = {.width = image.width, .height = image.height}};

    /* A program that is built for one pack would have this size as a constant, and a static array. */
    unflip_error err = {UNFLIP_ERROR_MEMORY, "out of memory"};
    const size_t size = unflip_arena_size(&work, &err);
    void *memory = size ? malloc(size) : NULL;
    const bool ok = memory && (unflip_program_arena = unflip_arena_new(memory, size, &err)) &&
                    classify(&work, &image, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    free(memory);
    free(pixels);
    return !ok;
}
