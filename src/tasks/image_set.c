#include "tasks/image_set.h"

#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "formats/lines.h"
#include "formats/table.h"
#include "tasks/paths.h"

enum { MAX_DEPTH = 16, CIFAR_SIDE = 32, CIFAR_PLANE = 32 * 32, CIFAR_CLASSES = 10, CIFAR_BATCHES = 5 };

struct uf_image_set {
    const char *path;
    bool labelled, cifar;
    uf_paths files;
    size_t next;
    FILE *batch;
    const char *label_file; /* labels.tsv, if there is one */
    uf_paths labels;        /* by CIFAR's number, or by the value in `folders` */
    uf_map folders;
    uf_arena arena;
};

/* Formats that we cannot decode are listed too, so that they are refused and not passed over. */
static bool names_image(const char *path) {
    static const char *const suffixes[] = {".jpg", ".jpeg", ".jfif", ".png", ".bmp",  ".gif", ".webp",
                                           ".tif", ".tiff", ".ppm",  ".pgm", ".heic", ".avif"};
    for (size_t i = 0; i < UF_COUNT(suffixes); i++)
        if (uf_has_suffix(path, suffixes[i]))
            return true;
    return false;
}

bool uf_names_images(const char *path) {
    return names_image(path) || uf_has_suffix(path, ".bin") || (strcmp(path, "-") != 0 && uf_is_folder(path));
}

static bool walk(uf_image_set *set, const char *folder, int depth, unflip_error *err) {
    if (depth > MAX_DEPTH)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: folders nest deeper than the limit of %d", folder,
                       MAX_DEPTH);
    uf_paths entries = {0};
    bool ok = uf_list_folder(&set->arena, folder, &entries, err);
    for (size_t i = 0; ok && i < entries.count; i++) {
        const char *path = entries.items[i];
        if (uf_is_folder(path))
            ok = walk(set, path, depth + 1, err);
        else if (names_image(path))
            ok = UF_PUSH(&set->files, path, err);
    }
    free(entries.items);
    return ok;
}

static bool add_label(uf_image_set *set, const char *label, unflip_error *err) {
    const char *copy = uf_arena_text(&set->arena, label, strlen(label), err);
    return copy && UF_PUSH(&set->labels, copy, err);
}

static bool add_folder_label(uf_image_set *set, const uf_cells *row, unflip_error *err) {
    int32_t index = (int32_t)set->labels.count;
    const int32_t *known = uf_map_insert(&set->folders, row->cells[0], strlen(row->cells[0]), index, err);
    if (known && *known != index)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: \"%s\" is listed twice", set->label_file, row->line,
                       row->cells[0]);
    return known && add_label(set, row->cells[1], err);
}

/* A split's labels.tsv may lie in it or beside it. */
static bool read_folder_labels(uf_image_set *set, const uf_data_source *source, unflip_error *err) {
    static const char *const usual[] = {"folder|wnid|directory,index|" UF_LABEL_COLUMN, NULL};
    const char *path = uf_find_file(&set->arena, set->path, "labels.tsv", err);
    if (path && !uf_is_file(path))
        path = uf_find_file(&set->arena, source->path, "labels.tsv", err);
    if (!path || !uf_is_file(path))
        return path != NULL;
    set->label_file = path;
    uf_table *table = uf_table_open(
        path, &(uf_columns){.given = source->columns, .usual = usual, .quoting = source->quoting}, err);
    uf_cells row;
    bool ok = table != NULL;
    while (ok && (ok = uf_table_next(table, &row, err)) && row.count)
        ok = add_folder_label(set, &row, err);
    uf_table_close(table);
    return ok;
}

static bool read_cifar_labels(uf_image_set *set, unflip_error *err) {
    const char *path = uf_beside(&set->arena, set->path, "batches.meta.txt", err);
    if (!path || !uf_is_file(path))
        return path != NULL;
    uf_lines *lines = uf_lines_open(path, err);
    uf_line line;
    bool ok = lines != NULL;
    while (ok && set->labels.count < CIFAR_CLASSES && (ok = uf_lines_next(lines, &line, err)) && line.text)
        ok = add_label(set, line.text, err);
    uf_lines_close(lines);
    return ok;
}

static bool add_later_batches(uf_image_set *set, unflip_error *err) {
    for (int i = 2; i <= CIFAR_BATCHES; i++) {
        char name[32];
        snprintf(name, sizeof name, "data_batch_%d.bin", i);
        const char *path = uf_beside(&set->arena, set->path, name, err);
        if (!path || (uf_is_file(path) && !UF_PUSH(&set->files, path, err)))
            return false;
    }
    return true;
}

static bool start(uf_image_set *set, const uf_data_source *source, unflip_error *err) {
    if (uf_is_folder(set->path))
        return walk(set, set->path, 0, err) &&
               (set->files.count ||
                uf_fail(err, UNFLIP_ERROR_USAGE, "%s: the folder holds no images", set->path)) &&
               (!set->labelled || read_folder_labels(set, source, err));
    set->cifar = uf_has_suffix(set->path, ".bin");
    return UF_PUSH(&set->files, set->path, err) &&
           (!set->cifar || (read_cifar_labels(set, err) && (!source->train || add_later_batches(set, err))));
}

uf_image_set *uf_image_set_open(const char *path, const uf_data_source *source, unflip_error *err) {
    uf_image_set *set = UF_NEW(uf_image_set, 1, err);
    if (!set)
        return NULL;
    *set = (uf_image_set){.path = path, .labelled = source->labelled};
    if (start(set, source, err))
        return set;
    uf_image_set_close(set);
    return NULL;
}

void uf_image_set_close(uf_image_set *set) {
    if (!set)
        return;
    if (set->batch)
        fclose(set->batch);
    free(set->files.items);
    free(set->labels.items);
    uf_map_free(&set->folders);
    uf_arena_free(&set->arena);
    free(set);
}

/* A record is a label and then a plane each of red, green and blue. */
static bool unpack_record(const uf_image_set *set, const uint8_t *record, uf_arena *arena,
                          uf_example *example, unflip_error *err) {
    uint8_t *pixels = uf_arena_alloc(arena, 3 * CIFAR_PLANE, err);
    const char digit[] = {(char)('0' + record[0]), '\0'};
    if (!pixels || !uf_set_label(arena, record[0] < set->labels.count ? set->labels.items[record[0]] : digit,
                                 example, err))
        return false;
    for (int i = 0; i < 3 * CIFAR_PLANE; i++)
        pixels[i] = record[1 + i % 3 * CIFAR_PLANE + i / 3];
    example->input = (unflip_input){.pixels = pixels, .width = CIFAR_SIDE, .height = CIFAR_SIDE};
    example->number = record[0];
    return true;
}

static bool next_record(uf_image_set *set, uf_arena *arena, uf_example *example, bool *found,
                        unflip_error *err) {
    for (; (*found = set->next < set->files.count); set->next++) {
        const char *path = set->files.items[set->next];
        if (!set->batch && !(set->batch = fopen(path, "rbe")))
            return uf_fail_errno(err, path);
        uint8_t record[1 + 3 * CIFAR_PLANE];
        size_t size = fread(record, 1, sizeof record, set->batch);
        if (ferror(set->batch))
            return uf_fail_errno(err, path);
        if (size == sizeof record && record[0] < CIFAR_CLASSES)
            return unpack_record(set, record, arena, example, err);
        if (size)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: not a CIFAR-10 binary: the record at byte %ld %s",
                           path, ftell(set->batch) - (long)size,
                           size < sizeof record ? "is cut off" : "has a label over 9");
        fclose(set->batch);
        set->batch = NULL;
    }
    return true;
}

static bool label_by_folder(const uf_image_set *set, const char *path, uf_arena *arena, uf_example *example,
                            unflip_error *err) {
    const char *folder = path + strlen(set->path);
    folder += strspn(folder, "/");
    size_t length = strcspn(folder, "/");
    if (!folder[length])
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "%s: the image has no label; put it in a folder named for its class", path);
    if (!set->label_file) {
        const char *name = uf_arena_text(arena, folder, length, err);
        return name && uf_set_label(arena, name, example, err);
    }
    const int32_t *index = uf_map_find(&set->folders, folder, length);
    if (!index)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: no row for the folder \"%.*s\"", set->label_file,
                       (int)length, folder);
    example->is_index = true;
    return uf_set_label(arena, set->labels.items[*index], example, err);
}

bool uf_image_set_next(uf_image_set *set, uf_arena *arena, uf_example *example, bool *found,
                       unflip_error *err) {
    if (set->cifar)
        return next_record(set, arena, example, found, err);
    *found = set->next < set->files.count;
    if (!*found)
        return true;
    const char *path = set->files.items[set->next++];
    example->input.image_path = uf_arena_text(arena, path, strlen(path), err);
    return example->input.image_path && (!set->labelled || label_by_folder(set, path, arena, example, err));
}
