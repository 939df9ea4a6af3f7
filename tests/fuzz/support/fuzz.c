#include "support/fuzz.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static const char FILE_PATH[] = "scratch", FOLDER_PATH[] = "scratch-folder";

static void *must(void *pointer) {
    if (!pointer)
        abort();
    return pointer;
}

char *fuzz_line(uf_span *rest) {
    const char *end = memchr(rest->at, '\n', rest->size);
    const size_t length = end ? (size_t)(end - rest->at) : rest->size;
    char *line = must(uf_copy_text(rest->at, length, NULL));
    rest->at += length + (end != NULL);
    rest->size -= length + (end != NULL);
    return line;
}

static void write_file(const char *path, uf_span content) {
    unlink(path);
    FILE *file = must(fopen(path, "wb"));
    if (fwrite(content.at, 1, content.size, file) != content.size || fclose(file))
        abort();
}

const char *fuzz_file(uf_span content) {
    write_file(FILE_PATH, content);
    return FILE_PATH;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void copy_entry(const char *path, size_t folder_length, const char *replaced, uf_span content) {
    char *copy = must(uf_format(NULL, "%s%s", FOLDER_PATH, path + folder_length));
    if (!strcmp(path, replaced))
        write_file(copy, content);
    else if (uf_is_folder(path) ? mkdir(copy, 0700) : link(path, copy))
        abort();
    free(copy);
}

const char *fuzz_folder(const char *parent, uf_span input) {
    char *name = fuzz_line(&input), *path = must(uf_format(NULL, "%s/%s", parent, name));
    const size_t folder_length = strlen(parent) + 1 + strcspn(name, "/");
    const bool known = !strstr(path, "/.") && !strstr(path, "//") && uf_is_file(path);
    char *pattern = must(uf_format(NULL, "%.*s/{*,*/*}", (int)folder_length, path));
    glob_t entries;
    if (known && !glob(pattern, GLOB_BRACE, NULL, &entries)) {
        nftw(FOLDER_PATH, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
        mkdir(FOLDER_PATH, 0700);
        for (size_t i = 0; i < entries.gl_pathc; i++)
            copy_entry(entries.gl_pathv[i], folder_length, path, input);
        globfree(&entries);
    }
    free(name), free(path), free(pattern);
    return known ? FOLDER_PATH : NULL;
}

unflip_model *fuzz_model(const char *name) {
    char *folder = must(uf_format(NULL, "models/%s", name));
    unflip_model *model = must(unflip_model_open(folder, &(unflip_model_options){.threads = 1}, NULL));
    free(folder);
    return model;
}

bool fuzz_run(unflip_model *model, const unflip_faults *faults, unflip_error *err) {
    static const uint8_t pixels[2 * 2 * 3] = {1, 200, 30, 4, 50, 255};
    const unflip_model_info info = unflip_model_describe(model);
    const unflip_input texts[] = {{"a bit flips"}, {""}}, image = {.pixels = pixels, .width = 2, .height = 2};
    unflip_result results[UF_COUNT(texts)];
    unflip_injected injected;
    unflip_session *session =
        must(unflip_session_new(model, &(unflip_session_options){1, .max_new_tokens = 3}, err));
    const bool ok = (!faults || unflip_inject(session, info.usual_mode, faults, err)) &&
                    unflip_run(session, info.usual_mode, info.takes_images ? &image : texts,
                               info.takes_images ? 1 : UF_COUNT(texts), results, err) &&
                    unflip_inject_end(session, &injected, err);
    unflip_session_free(session);
    return ok;
}

void fuzz_check_refusal(const unflip_error *err, const char *path) {
    if (err->code && err->code != UNFLIP_ERROR_MEMORY && (!path || strstr(err->message, path)))
        return;
    fprintf(stderr, "a poor refusal: code %d, \"%s\"\n", (int)err->code, err->message);
    abort();
}
