#include "hub/repo.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/json.h"
#include "hub/file_list.h"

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

static const char *escape_slashes(uf_repo *repo, const char *text, unflip_error *err) {
    for (const char *slash; text && (slash = strchr(text, '/')) != NULL;)
        text = uf_repo_text(repo, err, "%.*s%%2F%s", (int)(slash - text), text, slash + 1);
    return text;
}

/* Moves an allocated text, which may be NULL, among the repository's. */
static const char *adopt(uf_repo *repo, char *text, unflip_error *err) {
    const char *copy = text ? uf_repo_text(repo, err, "%s", text) : NULL;
    free(text);
    return copy;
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
    repo->folder = adopt(repo, uf_cached_model_folder(name, err), err);
    repo->locks = adopt(repo, uf_cached_locks_folder(name, err), err);
    repo->http.token_path = adopt(repo, uf_hub_token_path(err), err);
    repo->http.endpoint = find_endpoint(repo, err);
    return repo->folder && repo->locks && repo->http.token_path && repo->http.endpoint;
}

void uf_repo_close(uf_repo *repo) {
    uf_http_close(&repo->http);
    json_decref(repo->tree);
    uf_map_free(&repo->verified);
    free(repo->absent.items);
    free(repo->unknown.items);
    uf_arena_free(&repo->texts);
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
    char commit[UF_SHA1_DIGITS + 1];
    return uf_cached_commit(repo->folder, repo->revision, commit, err) &&
           (!*commit || pin(repo, commit, err));
}

/* Any other 404 may come from a proxy or a passing failure. */
static bool says_file_is_absent(const uf_reply *reply) {
    return reply->status == 404 && !strcmp(reply->error_code, "EntryNotFound") && *reply->commit;
}

static const char *token_advice(const uf_http *http) {
    if (http->token_refused)
        return "the token in HF_TOKEN or the token file was refused, so renew it";
    if (uf_hub_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN", NULL))
        return "no token was sent, since HF_HUB_DISABLE_IMPLICIT_TOKEN is set";
    return http->authorization ? "check that HF_TOKEN gives access" : "set HF_TOKEN for access";
}

static bool fail_denied(const uf_repo *repo, const uf_reply *reply, unflip_error *err) {
    if (!strcmp(reply->error_code, "RevisionNotFound"))
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub has no revision %s of it", repo->revision);
    if (!strcmp(reply->error_code, "GatedRepo"))
        return uf_fail(err, UNFLIP_ERROR_IO, "the model is gated: accept its terms on the Hub; %s",
                       token_advice(&repo->http));
    return uf_fail(err, UNFLIP_ERROR_IO,
                   "no such folder, and the Hub has no such model or keeps it private (HTTP %ld); "
                   "check the name; %s",
                   reply->status, token_advice(&repo->http));
}

bool uf_repo_pin_latest(uf_repo *repo, unflip_error *err) {
    const char *revision = escape_slashes(repo, repo->revision, err);
    const char *remote =
        revision ? uf_repo_text(repo, err, "%s/resolve/%s/config.json", repo->name, revision) : NULL;
    uf_reply reply;
    if (!remote || !uf_http_head(&repo->http, remote, &reply, err))
        return false;
    if (reply.status != 200 && !says_file_is_absent(&reply))
        return fail_denied(repo, &reply, err);
    if (!uf_is_commit(reply.commit))
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub's answer names no valid commit");
    return pin(repo, reply.commit, err);
}

/* The link is relative, so that the cache can be moved. Where there are no links the blob itself moves. */
static bool link_blob(uf_repo *repo, const uf_blob *blob, unflip_error *err) {
    char *entry = uf_repo_text(repo, err, "%s/%s", repo->snapshot, blob->name);
    char *target = uf_repo_text(repo, err, "../../blobs/%s", blob->hash);
    for (const char *c = blob->name; target && *c; c++)
        target = *c == '/' ? uf_repo_text(repo, err, "../%s", target) : target;
    if (!target || !uf_make_parents(entry, err))
        return false;
    if (!uf_is_file(entry))
        unlink(entry); /* it may be a link whose blob was deleted */
    const bool symbolic = !uf_hub_flag("HF_HUB_DISABLE_SYMLINKS", NULL);
    if ((symbolic ? symlink(target, entry) : link(blob->path, entry)) && errno != EEXIST &&
        rename(blob->path, entry))
        return uf_fail_errno(err, entry);
    return uf_is_file(entry) || uf_fail(err, UNFLIP_ERROR_IO, "%s: not a regular file", entry);
}

static char *note_path(uf_repo *repo, const char *hash, unflip_error *err) {
    return uf_repo_text(repo, err, "%s/.verified/%s", repo->folder, hash);
}

static bool store(uf_repo *repo, const char *file, const char *remote, const uf_reply *reply,
                  unflip_error *err) {
    if (reply->size < 0 ||
        !(uf_is_hex(reply->etag, UF_SHA1_DIGITS) || uf_is_hex(reply->etag, UF_SHA256_DIGITS)))
        return uf_fail(err, UNFLIP_ERROR_IO, "the Hub's answer has no valid hash or size");
    char *path = uf_repo_text(repo, err, "%s/blobs/%s", repo->folder, reply->etag);
    char *partial = uf_repo_text(repo, err, "%s/blobs/%s.incomplete", repo->folder, reply->etag);
    char *lock = uf_repo_text(repo, err, "%s/%s.lock", repo->locks, reply->etag);
    uf_blob blob = {.name = file,
                    .remote = remote,
                    .path = path,
                    .partial = partial,
                    .lock = lock,
                    .hash = reply->etag,
                    .note = note_path(repo, reply->etag, err),
                    .size = (uint64_t)reply->size};
    return partial && blob.note && uf_make_parents(path, err) && uf_make_parents(lock, err) &&
           uf_blob_fetch(&repo->http, &blob, err) && link_blob(repo, &blob, err);
}

/* Some mirrors answer a bare 404 for every file that is absent. The commit's list of files tells. */
static bool confirm_absence(uf_repo *repo, const char *file, unflip_error *err) {
    if (!json_object_size(json_object_get(repo->tree, "files"))) {
        json_decref(repo->tree);
        repo->tree = uf_fetch_file_list(&repo->http, repo->name, repo->commit, err);
        if (!repo->tree)
            return uf_fail_at(
                err, "HTTP 404 without the Hub's word that the file is absent, and no list of files");
        repo->tree_is_new = true;
    }
    return !json_object_get(json_object_get(repo->tree, "files"), file) ||
           uf_fail(err, UNFLIP_ERROR_IO, "the Hub lists the file, but answered HTTP 404 for it; try again");
}

static bool ask_hub(uf_repo *repo, const char *file, const char *mark, bool download, bool *found,
                    unflip_error *err) {
    const char *remote = uf_repo_text(repo, err, "%s/resolve/%s/%s", repo->name, repo->commit, file);
    uf_reply reply;
    if (!remote || !uf_http_head(&repo->http, remote, &reply, err))
        return false;
    if (says_file_is_absent(&reply) && !strcmp(reply.commit, repo->commit))
        return !mark || UF_PUSH(&repo->absent, mark, err);
    if (reply.status == 404 && (!*reply.error_code || !strcmp(reply.error_code, "EntryNotFound")))
        return confirm_absence(repo, file, err);
    *found = reply.status == 200;
    return *found ? !download || store(repo, file, remote, &reply, err) : fail_denied(repo, &reply, err);
}

/* An entry that is no link to a blob has no hash to match. */
static bool verify_entry(uf_repo *repo, const char *path, bool *intact, unflip_error *err) {
    char target[PATH_MAX] = "";
    struct stat status;
    const char *slash = readlink(path, target, sizeof target - 1) > 0 ? strrchr(target, '/') : NULL;
    *intact = !slash || !(uf_is_hex(slash + 1, UF_SHA1_DIGITS) || uf_is_hex(slash + 1, UF_SHA256_DIGITS)) ||
              uf_map_find(&repo->verified, slash + 1, strlen(slash + 1));
    if (*intact)
        return true;
    if (stat(path, &status))
        return uf_fail_errno(err, path);
    const uf_blob blob = {.path = path,
                          .hash = slash + 1,
                          .note = note_path(repo, slash + 1, err),
                          .size = (uint64_t)status.st_size};
    return blob.note && uf_blob_verify(&blob, intact, err) &&
           (!*intact || uf_map_insert(&repo->verified, blob.hash, strlen(blob.hash), 0, err));
}

/* A damaged blob stays until its new download has been verified. */
bool uf_repo_has(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err) {
    const char *path = uf_repo_text(repo, err, "%s/%s%s", repo->snapshot, folder, name);
    bool intact = true;
    *found = path && uf_is_file(path);
    if (!path || (*found && !verify_entry(repo, path, &intact, err)))
        return false;
    if (intact)
        return true;
    const char *file = path + strlen(repo->snapshot) + 1;
    if (repo->online &&
        !(ask_hub(repo, file, NULL, true, found, err) && verify_entry(repo, path, &intact, err)))
        return uf_fail_at(err, "%s is damaged in the cache, and downloading it again", file);
    return intact || uf_fail(err, UNFLIP_ERROR_IO,
                             "%s is damaged in the cache: it does not have the hash that names it", file);
}

/* Without `download`, a file counts as found unless it is known to be absent. */
static bool look_for(uf_repo *repo, const char *folder, const char *name, bool download, bool *found,
                     unflip_error *err) {
    const char *file = uf_repo_text(repo, err, "%s%s", folder, name);
    const char *mark =
        uf_repo_text(repo, err, "%s/.no_exist/%s/%s%s", repo->folder, repo->commit, folder, name);
    if (!file || !mark || !uf_repo_has(repo, folder, name, found, err))
        return false;
    const json_t *files = json_object_get(repo->tree, "files");
    bool listed = json_object_get(files, file);
    if (*found || (!listed && (json_object_size(files) || uf_is_file(mark))))
        return true;
    if (!download && (listed || !repo->online))
        return *found = true;
    if (repo->online)
        return ask_hub(repo, file, mark, download, found, err) || uf_fail_at(err, "%s", file);
    return listed ? uf_fail(err, UNFLIP_ERROR_IO, "%s is not in the cache", file)
                  : UF_PUSH(&repo->unknown, file, err);
}

bool uf_repo_fetch(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err) {
    return look_for(repo, folder, name, true, found, err);
}

bool uf_repo_may_have(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err) {
    return look_for(repo, folder, name, false, found, err);
}

/* The notes only save requests, so a cache that cannot be written is no error. */
void uf_repo_remember(uf_repo *repo) {
    for (size_t i = 0; i < repo->absent.count; i++)
        uf_write_cache_note(uf_repo_text(repo, NULL, "%s", repo->absent.items[i]), "");
    char *tree = repo->tree_is_new ? uf_json_dump(repo->tree, NULL) : NULL;
    if (tree)
        uf_write_cache_note(uf_repo_text(repo, NULL, "%s/trees/%s.json", repo->folder, repo->commit), tree);
    free(tree);
    if (!uf_is_commit(repo->revision))
        uf_write_cache_note(uf_repo_text(repo, NULL, "%s/refs/%s", repo->folder, repo->revision),
                            repo->commit);
}
