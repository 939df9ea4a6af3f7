#include "hub/repo.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json.h"

enum { MAX_NAME_BYTES = 200 };

bool uf_is_safe_path(const char *path) {
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./";
    size_t length = strlen(path);
    return length && length <= MAX_NAME_BYTES && strspn(path, allowed) == length && !strchr("./", *path) &&
           path[length - 1] != '/' && !strstr(path, "/.") && !strstr(path, "//");
}

static bool is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool uf_is_commit(const char *text) {
    return is_hex(text, UF_SHA1_DIGITS);
}

char *uf_repo_text(uf_repo *repo, unflip_error *err, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    char *text = uf_arena_alloc(&repo->texts, size, err);
    if (text)
        vsnprintf(text, size, format, again);
    va_end(again);
    va_end(args);
    return text;
}

static const char *replace_slashes(uf_repo *repo, const char *text, const char *with, unflip_error *err) {
    for (const char *slash; text && (slash = strchr(text, '/')) != NULL;)
        text = uf_repo_text(repo, err, "%.*s%s%s", (int)(slash - text), text, with, slash + 1);
    return text;
}

/* A path from the environment, or else base/name. A leading ~ is expanded, as the Python client does. */
static const char *place(uf_repo *repo, const char *given, const char *base, const char *name,
                         unflip_error *err) {
    const char *home = uf_hub_setting("HOME", NULL);
    const char *path = given ? given : base ? uf_repo_text(repo, err, "%s/%s", base, name) : NULL;
    return path && home && !strncmp(path, "~/", 2) ? uf_repo_text(repo, err, "%s%s", home, path + 1) : path;
}

static const char *find_endpoint(uf_repo *repo, unflip_error *err) {
    const char *given = uf_hub_setting("HF_ENDPOINT", NULL);
    if (!given)
        return "https://huggingface.co";
    return uf_repo_text(repo, err, "%.*s", (int)strlen(given) - uf_has_suffix(given, "/"), given);
}

bool uf_repo_open(uf_repo *repo, const char *name, const char *revision, const unflip_progress *progress,
                  unflip_error *err) {
    *repo = (uf_repo){.name = name, .revision = revision, .http.progress = progress};
    const char *caches = place(repo, uf_hub_setting("XDG_CACHE_HOME", NULL), "~", ".cache", err);
    const char *home = place(repo, uf_hub_setting("HF_HOME", NULL), caches, "huggingface", err);
    const char *cache =
        place(repo, uf_hub_setting("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home, "hub", err);
    const char *flat = replace_slashes(repo, name, "--", err);
    if (!cache || !flat)
        return false;
    if (!strncmp(cache, "~/", 2))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no place for the cache: set HF_HOME");
    repo->folder = uf_repo_text(repo, err, "%s/models--%s", cache, flat);
    repo->locks = uf_repo_text(repo, err, "%s/.locks/models--%s", cache, flat);
    repo->http.token_path = place(repo, uf_hub_setting("HF_TOKEN_PATH", NULL), home, "token", err);
    repo->http.endpoint = find_endpoint(repo, err);
    return repo->folder && repo->locks && repo->http.token_path && repo->http.endpoint;
}

void uf_repo_close(uf_repo *repo) {
    uf_http_close(&repo->http);
    json_decref(repo->tree);
    free(repo->absent.items);
    free(repo->unknown.items);
    uf_arena_free(&repo->texts);
}

static bool make_parents(char *path, unflip_error *err) {
    bool ok = path;
    for (char *slash = path; ok && (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        ok = uf_is_folder(path) || !mkdir(path, 0777) || errno == EEXIST || uf_fail_errno(err, path);
    }
    return ok;
}

static bool pin(uf_repo *repo, const char *commit, unflip_error *err) {
    memcpy(repo->commit, commit, sizeof repo->commit);
    repo->snapshot = uf_repo_text(repo, err, "%s/snapshots/%s", repo->folder, commit);
    const char *tree = uf_repo_text(repo, err, "trees/%s.json", commit);
    if (!repo->snapshot || !tree)
        return false;
    unflip_error problem = {0};
    json_decref(repo->tree);
    repo->tree = uf_json_load(repo->folder, tree, &problem);
    return problem.code != UNFLIP_ERROR_MEMORY || uf_fail_memory(err);
}

bool uf_repo_pin_cached(uf_repo *repo, unflip_error *err) {
    if (uf_is_commit(repo->revision))
        return pin(repo, repo->revision, err);
    const char *path = uf_repo_text(repo, err, "%s/refs/%s", repo->folder, repo->revision);
    if (!path || !uf_is_file(path))
        return path;
    uf_bytes commit = {0};
    bool ok = uf_read_file(path, MAX_NAME_BYTES, &commit, err) &&
              (!uf_is_commit(commit.items) || pin(repo, commit.items, err));
    free(commit.items);
    return ok;
}

static bool lacks_file(const uf_reply *reply) {
    return reply->status == 404 && (!*reply->error_code || !strcmp(reply->error_code, "EntryNotFound"));
}

static bool fail_denied(const uf_repo *repo, const uf_reply *reply, unflip_error *err) {
    if (!strcmp(reply->error_code, "RevisionNotFound"))
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub has no revision %s of it", repo->revision);
    if (!strcmp(reply->error_code, "GatedRepo"))
        return uf_fail(err, UNFLIP_ERROR_IO,
                       "the model is gated: accept its terms on the Hub and set HF_TOKEN");
    return uf_fail(err, UNFLIP_ERROR_IO,
                   "no such folder, and the Hub has no such model or keeps it private (HTTP %ld); "
                   "check the name%s HF_TOKEN",
                   reply->status, repo->http.authorization ? " and" : ", or set");
}

bool uf_repo_pin_latest(uf_repo *repo, unflip_error *err) {
    const char *revision = replace_slashes(repo, repo->revision, "%2F", err);
    const char *remote =
        revision ? uf_repo_text(repo, err, "%s/resolve/%s/config.json", repo->name, revision) : NULL;
    uf_reply reply;
    if (!remote || !uf_http_head(&repo->http, remote, &reply, err))
        return false;
    if (reply.status != 200 && !(lacks_file(&reply) && *reply.commit))
        return fail_denied(repo, &reply, err);
    if (!uf_is_commit(reply.commit))
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub's answer names no valid commit");
    return pin(repo, reply.commit, err);
}

/* The link is relative, so that the cache can be moved. Where there are no links the blob itself moves. */
static bool link_blob(uf_repo *repo, const uf_blob *blob, unflip_error *err) {
    char *link = uf_repo_text(repo, err, "%s/%s", repo->snapshot, blob->name);
    char *target = uf_repo_text(repo, err, "../../blobs/%s", blob->hash);
    for (const char *c = blob->name; target && *c; c++)
        target = *c == '/' ? uf_repo_text(repo, err, "../%s", target) : target;
    if (!target || !make_parents(link, err))
        return false;
    if (!uf_is_file(link))
        unlink(link); /* it may be a link whose blob was deleted */
    if (symlink(target, link) && errno != EEXIST && rename(blob->path, link))
        return uf_fail_errno(err, link);
    return uf_is_file(link) || uf_fail(err, UNFLIP_ERROR_IO, "%s: not a regular file", link);
}

static bool store(uf_repo *repo, const char *file, const char *remote, const uf_reply *reply,
                  unflip_error *err) {
    if (reply->size < 0 || !(is_hex(reply->etag, UF_SHA1_DIGITS) || is_hex(reply->etag, UF_SHA256_DIGITS)))
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub's answer has no valid hash or size");
    char *path = uf_repo_text(repo, err, "%s/blobs/%s", repo->folder, reply->etag);
    char *partial = uf_repo_text(repo, err, "%s/blobs/%s.incomplete", repo->folder, reply->etag);
    char *lock = uf_repo_text(repo, err, "%s/%s.lock", repo->locks, reply->etag);
    uf_blob blob = {file, remote, path, partial, lock, reply->etag, (uint64_t)reply->size};
    return partial && make_parents(path, err) && make_parents(lock, err) &&
           uf_blob_fetch(&repo->http, &blob, err) && link_blob(repo, &blob, err);
}

static bool ask_hub(uf_repo *repo, const char *file, const char *mark, bool *found, unflip_error *err) {
    const char *remote = uf_repo_text(repo, err, "%s/resolve/%s/%s", repo->name, repo->commit, file);
    uf_reply reply;
    if (!remote || !uf_http_head(&repo->http, remote, &reply, err))
        return false;
    if (lacks_file(&reply))
        return UF_PUSH(&repo->absent, mark, err);
    *found = reply.status == 200;
    return *found ? store(repo, file, remote, &reply, err) : fail_denied(repo, &reply, err);
}

bool uf_repo_has(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err) {
    const char *path = uf_repo_text(repo, err, "%s/%s%s", repo->snapshot, folder, name);
    *found = path && uf_is_file(path);
    return path;
}

bool uf_repo_fetch(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err) {
    const char *file = uf_repo_text(repo, err, "%s%s", folder, name);
    const char *mark =
        uf_repo_text(repo, err, "%s/.no_exist/%s/%s%s", repo->folder, repo->commit, folder, name);
    if (!file || !mark || !uf_repo_has(repo, folder, name, found, err))
        return false;
    const json_t *files = json_object_get(repo->tree, "files");
    bool listed = json_object_get(files, file);
    if (*found || (!listed && (json_object_size(files) || uf_is_file(mark))))
        return true;
    if (repo->online)
        return ask_hub(repo, file, mark, found, err) || uf_fail_at(err, "%s", file);
    return listed ? uf_fail(err, UNFLIP_ERROR_IO, "%s is not in the cache", file)
                  : UF_PUSH(&repo->unknown, file, err);
}

static void write_note(char *path, const char *text) {
    uf_output output;
    if (make_parents(path, NULL) && uf_output_open(&output, path, NULL)) {
        fputs(text, output.file);
        uf_output_commit(&output, NULL);
    }
}

/* The notes only save requests, so a cache that cannot be written is no error. */
void uf_repo_remember(uf_repo *repo) {
    for (size_t i = 0; i < repo->absent.count; i++)
        write_note(uf_repo_text(repo, NULL, "%s", repo->absent.items[i]), "");
    if (!uf_is_commit(repo->revision))
        write_note(uf_repo_text(repo, NULL, "%s/refs/%s", repo->folder, repo->revision), repo->commit);
}
