#include "tasks/paths.h"

#include <dirent.h>
#include <string.h>

#include "base/file.h"

static const char *concatenate(uf_arena *arena, const char *head, size_t length, const char *middle,
                               const char *tail, unflip_error *err) {
    char *path = uf_arena_alloc(arena, length + strlen(middle) + strlen(tail) + 1, err);
    if (path)
        stpcpy(stpcpy(mempcpy(path, head, length), middle), tail);
    return path;
}

const char *uf_concatenate(uf_arena *arena, const char *head, const char *tail, unflip_error *err) {
    return concatenate(arena, head, strlen(head), "", tail, err);
}

const char *uf_join(uf_arena *arena, const char *folder, const char *name, unflip_error *err) {
    return concatenate(arena, folder, strlen(folder), !*folder || uf_has_suffix(folder, "/") ? "" : "/", name,
                       err);
}

const char *uf_last_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (path[0] == '/' && path[1] && path[1] != '/')
            name = path + 1;
    return name;
}

const char *uf_beside(uf_arena *arena, const char *path, const char *name, unflip_error *err) {
    return concatenate(arena, path, (size_t)(uf_last_name(path) - path), "", name, err);
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static int is_shown(const struct dirent *entry) {
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "__MACOSX") != 0;
}

bool uf_list_folder(uf_arena *arena, const char *folder, uf_paths *paths, unflip_error *err) {
    struct dirent **entries;
    int count = scandir(*folder ? folder : ".", &entries, is_shown, by_bytes);
    if (count < 0)
        return uf_fail_errno(err, folder);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *path = ok ? uf_join(arena, folder, entries[i]->d_name, err) : NULL;
        ok = path && UF_PUSH(paths, path, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

const char *uf_find_file(uf_arena *arena, const char *folder, const char *name, unflip_error *err) {
    const char *exact = uf_join(arena, folder, name, err), *found = NULL;
    if (!exact || uf_is_file(exact) || uf_is_folder(exact) || (*folder && !uf_is_folder(folder)))
        return exact;
    uf_paths paths = {0};
    bool ok = uf_list_folder(arena, folder, &paths, err);
    for (size_t i = 0; ok && i < paths.count; i++) {
        if (strcasecmp(uf_last_name(paths.items[i]), name) != 0)
            continue;
        if (found)
            ok = uf_fail(err, UNFLIP_ERROR_USAGE, "cannot choose between %s and %s; move one away", found,
                         paths.items[i]);
        found = paths.items[i];
    }
    free(paths.items);
    return !ok ? NULL : found ? found : exact;
}

static size_t stem_length(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? (size_t)(dot - name) : strlen(name);
}

/* The one file, other than `except`, whose name without its suffix is the earliest of the stems. */
static bool find_stem(uf_arena *arena, const char *folder, const char *const *stems, const char *except,
                      const char **found, unflip_error *err) {
    uf_paths paths = {0};
    bool ok = uf_list_folder(arena, folder, &paths, err);
    for (*found = NULL; ok && *stems && !*found; stems++)
        for (size_t i = 0; ok && i < paths.count; i++) {
            const char *path = paths.items[i], *name = uf_last_name(path);
            if (stem_length(name) != strlen(*stems) || strncasecmp(name, *stems, strlen(*stems)) != 0 ||
                !uf_is_file(path) || uf_same_file(path, except))
                continue;
            if (*found)
                ok = uf_fail(err, UNFLIP_ERROR_USAGE, "cannot choose between %s and %s; %s", *found, path,
                             *except ? "move one away" : "give the file itself");
            *found = path;
        }
    free(paths.items);
    return ok;
}

static const char *find_test_images(uf_arena *arena, const char *folder, unflip_error *err) {
    const char *batch = uf_find_file(arena, folder, "test_batch.bin", err);
    const char *train = batch ? uf_find_file(arena, folder, "train", err) : NULL;
    if (!train || uf_is_file(batch))
        return train ? batch : NULL;
    static const char *const splits[] = {"test", "val", "validation"};
    for (size_t i = 0; i < UF_COUNT(splits) && uf_is_folder(train); i++) {
        const char *test = uf_find_file(arena, folder, splits[i], err);
        if (!test || uf_is_folder(test))
            return test;
    }
    return folder;
}

const char *uf_find_test(uf_arena *arena, const char *path, bool images, unflip_error *err) {
    if (!strcmp(path, "-") || !uf_is_folder(path))
        return path;
    if (images)
        return find_test_images(arena, path, err);
    const char *const stems[] = {"test", "source", "validation", "dev", "corpus", "valid", "val", NULL},
                      *found;
    if (!find_stem(arena, path, stems, "", &found, err))
        return NULL;
    if (!found)
        uf_fail(err, UNFLIP_ERROR_USAGE,
                "%s: no file of texts named test.* or source.*; give the file itself", path);
    return found;
}

static const char *name_of_train(uf_arena *arena, const char *name, unflip_error *err) {
    const char *word = strcasestr(name, "test");
    if (uf_has_suffix(name, ".bin"))
        return "data_batch_1.bin";
    return word ? concatenate(arena, name, (size_t)(word - name), "train", word + strlen("test"), err)
                : uf_concatenate(arena, "train", name + stem_length(name), err);
}

const char *uf_find_train(uf_arena *arena, const char *test, unflip_error *err) {
    const char *last = uf_last_name(test), *folder = uf_beside(arena, test, "", err);
    const char *name = folder ? uf_arena_text(arena, last, strcspn(last, "/"), err) : NULL;
    name = name ? name_of_train(arena, name, err) : NULL;
    const char *train = name ? uf_find_file(arena, folder, name, err) : NULL;
    if (!train || ((uf_is_file(train) || uf_is_folder(train)) && !uf_same_file(test, train)))
        return train;
    uf_fail(err, UNFLIP_ERROR_USAGE, "%s: classification needs a separate training set, at %s", test, train);
    return NULL;
}

const char *uf_find_reference(uf_arena *arena, const char *source, unflip_error *err) {
    const char *name = uf_last_name(source), *folder = uf_beside(arena, source, "", err), *found;
    const char *stem = folder ? uf_arena_text(arena, name, stem_length(name), err) : NULL;
    if (!stem)
        return NULL;
    const char *const partners[] = {"reference", "target", NULL}, *const same[] = {stem, NULL};
    if (!find_stem(arena, folder, strcasecmp(stem, "source") ? same : partners, source, &found, err))
        return NULL;
    if (!found)
        uf_fail(
            err, UNFLIP_ERROR_USAGE,
            "%s: no reference translations; give the source side of source.* and reference.*, or of NAME.en "
            "and NAME.fr, or a table and `columns`",
            source);
    return found;
}
