#include "formats/hub_cache.h"

#include <string.h>

#include "base/file.h"

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { MAX_NAME_BYTES = 200 };

const char *uf_hub_setting(const char *name, const char *older) {
    const char *value = getenv(name);
    return value && *value ? value : older ? uf_hub_setting(older, NULL) : NULL;
}

bool uf_hub_flag(const char *name, const char *older) {
    const char *value = uf_hub_setting(name, older);
    return value && (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "true"));
}

bool uf_is_safe_path(const char *path) {
    size_t length = strlen(path);
    return length && length <= MAX_NAME_BYTES && strspn(path, WORD_CHARACTERS "-./") == length &&
           !strchr("./", *path) && path[length - 1] != '/' && !strstr(path, "/.") && !strstr(path, "//");
}

bool uf_is_hub_name(const char *name) {
    return uf_is_safe_path(name) && strchr(name, '/') == strrchr(name, '/') && !strstr(name, "--") &&
           !strstr(name, "..");
}

bool uf_is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool uf_is_commit(const char *text) {
    return uf_is_hex(text, UF_SHA1_DIGITS);
}

/* The value of a $NAME or ${NAME} at the start of the text, and that reference's length; or NULL. */
static const char *variable_at(const char *text, size_t *length) {
    if (*text != '$')
        return NULL;
    char name[MAX_NAME_BYTES];
    const size_t braces = text[1] == '{', letters = strspn(text + 1 + braces, WORD_CHARACTERS);
    snprintf(name, sizeof name, "%.*s", (int)letters, text + 1 + braces);
    *length = 1 + letters + 2 * braces;
    return !braces || text[*length - 1] == '}' ? getenv(name) : NULL;
}

/* Appends a path with its leading ~ and its variables expanded, as the Python client does. */
static bool append_expanded(uf_bytes *path, const char *text, unflip_error *err) {
    bool ok = true;
    for (const char *at = text; ok && *at;) {
        size_t length = 1;
        const bool tilde = at == text && *at == '~' && (!at[1] || at[1] == '/');
        const char *value = tilde ? uf_hub_setting("HOME", NULL) : variable_at(at, &length);
        ok = uf_append(path, value ? value : at, value ? strlen(value) : 1, err);
        at += value ? length : 1;
    }
    return ok;
}

/* The path that a setting gives, or else `inside_home` under HF_HOME. */
static char *configured_path(const char *given, const char *inside_home, unflip_error *err) {
    const char *home = uf_hub_setting("HF_HOME", NULL), *caches = uf_hub_setting("XDG_CACHE_HOME", NULL);
    uf_bytes path = {0};
    const bool ok = given ? append_expanded(&path, given, err)
                          : append_expanded(&path,
                                            home     ? home
                                            : caches ? caches
                                                     : "~/.cache",
                                            err) &&
                                append_expanded(&path, home ? "" : "/huggingface", err) &&
                                append_expanded(&path, inside_home, err);
    if (ok)
        return path.items;
    free(path.items);
    return NULL;
}

char *uf_hub_token_path(unflip_error *err) {
    return configured_path(uf_hub_setting("HF_TOKEN_PATH", NULL), "/token", err);
}

static char *folder_for_model(const char *subfolder, const char *name, unflip_error *err) {
    char *cache = configured_path(uf_hub_setting("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "/hub", err);
    char *folder = NULL;
    const char *slash = strchrnul(name, '/');
    if (cache && !strncmp(cache, "~/", 2))
        uf_fail(err, UNFLIP_ERROR_USAGE, "there is no place for the cache: set HF_HOME");
    else if (cache)
        folder = uf_format(err, "%s/%smodels--%.*s%s%s", cache, subfolder, (int)(slash - name), name,
                           *slash ? "--" : "", *slash ? slash + 1 : "");
    free(cache);
    return folder;
}

char *uf_cached_model_folder(const char *name, unflip_error *err) {
    return folder_for_model("", name, err);
}

char *uf_cached_locks_folder(const char *name, unflip_error *err) {
    return folder_for_model(".locks/", name, err);
}

bool uf_cached_commit(const char *folder, const char *revision, char commit[UF_SHA1_DIGITS + 1],
                      unflip_error *err) {
    char *path = uf_format(err, "%s/refs/%s", folder, revision);
    uf_bytes stored = {0};
    const bool ok = path && (uf_is_commit(revision) || !uf_is_file(path) ||
                             uf_read_file(path, MAX_NAME_BYTES, &stored, err));
    const char *found = ok && stored.items ? stored.items : revision;
    snprintf(commit, UF_SHA1_DIGITS + 1, "%s", uf_is_commit(found) ? found : "");
    free(stored.items);
    free(path);
    return ok;
}

char *uf_cached_snapshot(const char *name, const char *revision, unflip_error *err) {
    revision = revision ? revision : "main";
    if (!uf_is_hub_name(name) || !uf_is_safe_path(revision)) {
        uf_fail(err, UNFLIP_ERROR_IO, "%s: not a Hub name of the form org/name", name);
        return NULL;
    }
    char commit[UF_SHA1_DIGITS + 1], *folder = uf_cached_model_folder(name, err);
    char *snapshot = folder && uf_cached_commit(folder, revision, commit, err)
                         ? uf_format(err, "%s/snapshots/%s", folder, commit)
                         : NULL;
    free(folder);
    if (!snapshot || (*commit && uf_is_folder(snapshot)))
        return snapshot;
    free(snapshot);
    uf_fail(err, UNFLIP_ERROR_IO, "%s: no such model in the cache", name);
    return NULL;
}
