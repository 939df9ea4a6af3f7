/* Files that a caller asks for, and what they must not replace. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "campaign/store.h"
#include "unflip_study.h"

static bool is_among(const char *output, const char *const *paths, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (paths[i] && uf_same_file(output, paths[i]))
            return true;
    return false;
}

static bool is_read_by(const unflip_campaign *c, const char *output) {
    const char *const inputs[] = {c->data, c->calibrate, c->faults ? c->faults->list : NULL};
    for (uf_words plans = {c->protect}; uf_next_word(&plans);)
        if (uf_same_file(output, plans.word))
            return true;
    return is_among(output, inputs, UF_COUNT(inputs));
}

bool unflip_check_outputs(const unflip_campaign *campaign, const char *output, const char *const *others,
                          size_t other_count, unflip_error *err) {
    const char *const outputs[] = {campaign->store, output, campaign->faults ? campaign->faults->log : NULL};
    for (size_t o = 0; o < UF_COUNT(outputs); o++) {
        const char *path = outputs[o];
        for (size_t before = 0; path && before < o; before++)
            if (outputs[before] && (!strcmp(path, outputs[before]) || uf_same_file(path, outputs[before])))
                return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: -o and --log-faults name the same file", path);
        if (!path || !uf_is_file(path))
            continue;
        if (is_read_by(campaign, path) || is_among(path, others, other_count))
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "%s: the command reads this file, and will not write over it", path);
        if (o && uf_is_store(path))
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "%s: this is a campaign's file, and will not be written over", path);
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
