#include "tasks/array_set.h"

#include <string.h>

#include "base/file.h"
#include "formats/npy.h"
#include "tasks/array_split.h"
#include "tasks/paths.h"

struct uf_array_set {
    uf_data_source source;
    uf_paths files;
    size_t next_file, next_input;
    bool stacked;
    uf_array_file file;
    uf_split split;
    uf_arena arena;
};

static bool is_array_file(const char *path) {
    return uf_has_suffix(path, ".npy") || uf_has_suffix(path, ".npz");
}

bool uf_names_arrays(const char *path) {
    if (!uf_is_folder(path))
        return is_array_file(path);
    uf_arena arena = {0};
    uf_paths paths = {0};
    size_t arrays = 0, others = 0;
    for (size_t i = uf_list_folder(&arena, path, &paths, NULL) ? paths.count : 0; i-- > 0;) {
        const char *name = uf_last_name(paths.items[i]);
        arrays += is_array_file(name);
        others +=
            !is_array_file(name) && strncasecmp(name, "readme", 6) != 0 && strncasecmp(name, "licen", 5) != 0;
    }
    free(paths.items);
    uf_arena_free(&arena);
    return arrays && !others;
}

static int in_natural_order(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static bool list_files(uf_array_set *set, const char *path, unflip_error *err) {
    if (!uf_is_folder(path))
        return UF_PUSH(&set->files, path, err);
    if (!uf_list_folder(&set->arena, path, &set->files, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < set->files.count; i++)
        if (is_array_file(set->files.items[i]))
            set->files.items[kept++] = set->files.items[i];
    set->files.count = kept;
    if (!kept)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: the folder holds no .npy or .npz file", path);
    qsort(set->files.items, kept, sizeof *set->files.items, in_natural_order);
    return true;
}

uf_array_set *uf_array_set_open(const char *path, const uf_data_source *source, unflip_error *err) {
    if (source->columns) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "%s: arrays go to the inputs of their names, and have no `columns`",
                path);
        return NULL;
    }
    uf_array_set *set = UF_NEW(uf_array_set, 1, err);
    if (!set)
        return NULL;
    set->source = *source;
    if (list_files(set, path, err))
        return set;
    uf_array_set_close(set);
    return NULL;
}

void uf_array_set_close(uf_array_set *set) {
    if (!set)
        return;
    uf_split_free(&set->split);
    uf_array_file_free(&set->file);
    free(set->files.items);
    uf_arena_free(&set->arena);
    free(set);
}

static bool read_next_file(uf_array_set *set, unflip_error *err) {
    const char *path = set->files.items[set->next_file++];
    uf_split_free(&set->split);
    uf_array_file_free(&set->file);
    set->next_input = 0;
    const bool ok = uf_array_file_read(path, &set->file, err) &&
                    (uf_split_arrays(set->source.ports, set->source.port_count, set->file.items,
                                     set->file.count, set->source.labelled, &set->split, err) ||
                     uf_fail_at(err, "%s", path));
    set->stacked |= set->split.stacked;
    return ok;
}

bool uf_copy_arrays(uf_arena *arena, const unflip_input *input, unflip_input *copy, unflip_error *err) {
    const size_t count = input->array_count;
    unflip_array *arrays = uf_arena_alloc(arena, count * sizeof *arrays, err);
    for (size_t i = 0; arrays && i < count; i++) {
        const size_t bytes = uf_array_bytes(&input->arrays[i]);
        void *data = uf_arena_alloc(arena, bytes, err);
        if (!data)
            return false;
        arrays[i] = input->arrays[i]; /* the name is the model's */
        arrays[i].data = memcpy(data, input->arrays[i].data, bytes);
    }
    *copy = (unflip_input){.arrays = arrays, .array_count = count};
    return arrays != NULL;
}

bool uf_array_set_next(uf_array_set *set, uf_arena *arena, uf_example *example, bool *found,
                       unflip_error *err) {
    if (set->next_input == set->split.inputs.count && set->next_file < set->files.count &&
        !read_next_file(set, err))
        return false;
    *found = set->next_input < set->split.inputs.count;
    if (!*found)
        return true;
    const size_t number = set->next_input++;
    char label[24] = "";
    if (set->source.labelled)
        snprintf(label, sizeof label, "%lld", (long long)set->split.labels.items[number]);
    example->is_index = true;
    return uf_copy_arrays(arena, &set->split.inputs.items[number], &example->input, err) &&
           (!set->source.labelled || uf_set_label(arena, label, example, err));
}

bool uf_array_set_stacked(const uf_array_set *set) {
    return set->stacked;
}
