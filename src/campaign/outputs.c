/* Files that a caller asks for, and what they must not replace. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "options/options.h"
#include "store/store.h"
#include "tasks/paths.h"
#include "unflip_study.h"

static bool is_among(const char *output, const char *const *paths, size_t count) {
    uf_arena arena = {0};
    bool same = false;
    for (size_t i = 0; i < count && !same; i++) {
        const char *file = paths[i] ? uf_find_test(&arena, paths[i], false, NULL) : NULL; /* of a folder */
        same = file && uf_same_file(output, file);
    }
    uf_arena_free(&arena);
    return same;
}

static bool is_read_by(const unflip_campaign *c, const char *output) {
    const char *const inputs[] = {c->data, c->calibrate, c->faults ? c->faults->list : NULL};
    for (uf_words plans = {c->protect}; uf_next_word(&plans);)
        if (uf_same_file(output, plans.word))
            return true;
    return is_among(output, inputs, UF_COUNT(inputs)) || uf_is_loaded_library(output); /* as a plugin is */
}

static bool is_model_file(const char *path) {
    static const char *const endings[] = {
        ".safetensors",      ".onnx",     ".bin",       ".index.json",  ".spm",         "config.json",
        "tokenizer.json",    "vocab.txt", "vocab.json", "modules.json", "_tokens.json", "_map.json",
        "_transformers.json"};
    uf_arena arena = {0};
    const char *config = uf_beside(&arena, path, "config.json", NULL);
    bool named = false;
    for (size_t i = 0; i < UF_COUNT(endings); i++)
        named |= uf_has_suffix(path, endings[i]);
    named = named && config && uf_is_file(config);
    uf_arena_free(&arena);
    return named;
}

/* Whether the file is empty, or has the key near its start. */
static bool holds_key(const char *path, const char *key) {
    char start[512] = "";
    FILE *file = fopen(path, "rbe");
    const size_t size = file ? fread(start, 1, sizeof start - 1, file) : 0;
    if (file)
        fclose(file);
    return !size || strstr(start, key);
}

/* A data set is many files, which the caller does not name: a training set, references, labels, images. So a
 * study's plan or log of faults replaces only one of its own kind. */
static const char *objection(const unflip_campaign *c, const char *path) {
    const bool log = c->faults && path == c->faults->log;
    if (is_model_file(path))
        return "this is one of a model's files";
    if (path == c->store)
        return NULL; /* which refuses any file but its own */
    if (uf_is_store(path))
        return "this is a campaign's file";
    if (c->into)
        return holds_key(path, "\"unflip stress\"") ? NULL : "this file is not the results of a stress test";
    if (c->data && !(log ? holds_key(path, "\"index\"") || holds_key(path, "TensorIndex")
                         : holds_key(path, "\"unflip plan\"")))
        return log ? "this file is not a list of faults" : "this file is not a plan";
    return NULL;
}

/* Neither need exist yet. */
static bool is_same_place(const char *a, const char *b) {
    uf_arena arena = {0};
    const char *folders[] = {uf_beside(&arena, a, ".", NULL), uf_beside(&arena, b, ".", NULL)};
    const bool same =
        uf_same_file(a, b) || (!strcmp(uf_last_name(a), uf_last_name(b)) &&
                               (!folders[0] || !folders[1] || uf_same_file(folders[0], folders[1])));
    uf_arena_free(&arena);
    return same;
}

bool unflip_check_outputs(const unflip_campaign *campaign, const char *output, const char *const *others,
                          size_t other_count, unflip_error *err) {
    const char *const outputs[] = {campaign->store, output, campaign->faults ? campaign->faults->log : NULL};
    for (size_t o = 0; o < UF_COUNT(outputs); o++) {
        const char *path = outputs[o];
        for (size_t before = 0; path && before < o; before++)
            if (outputs[before] && is_same_place(path, outputs[before]))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: the results and `log` name the same file", path);
        if (!path || !uf_is_file(path))
            continue;
        const char *why = is_read_by(campaign, path) || is_among(path, others, other_count)
                              ? "the command reads this file"
                              : objection(campaign, path);
        if (why)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: %s, and unflip will not write over it", path, why);
    }
    return true;
}

bool unflip_save(const char *path, const char *text, unflip_error *err) {
    uf_output output;
    if (!unflip_check_outputs(&(unflip_campaign){0}, path, NULL, 0, err) ||
        !uf_output_open(&output, path, err))
        return false;
    fputs(text, output.file);
    return uf_output_commit(&output, err);
}
