#include "hub/hub.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "hub/model_files.h"
#include "models/folders.h"
#include "pack/image.h"

static bool is_offline(void) {
    return uf_hub_flag("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
}

static bool check_cache(uf_repo *repo, unflip_error *err) {
    return uf_repo_pin_cached(repo, err) &&
           (repo->snapshot ? uf_fetch_model_files(repo, err)
                           : uf_fail(err, UNFLIP_ERROR_IO, "no such folder, and no such model in the cache"));
}

static bool download(uf_repo *repo, bool latest, unflip_error *err) {
    repo->online = true;
    if ((latest && !uf_repo_pin_latest(repo, err)) || !uf_fetch_model_files(repo, err))
        return false;
    uf_repo_remember(repo);
    return true;
}

static const char *model_path(uf_repo *repo, unflip_error *err) {
    return repo->graph ? uf_repo_text(repo, err, "%s/%s", repo->snapshot, repo->graph) : repo->snapshot;
}

/* The cache comes first. If it is usable but may be stale or partial, the Hub gets one chance to answer. */
static const char *find_snapshot(uf_repo *repo, bool refresh, unflip_error *err) {
    const char *cached = check_cache(repo, err) ? model_path(repo, err) : NULL;
    if (cached && (is_offline() || (!refresh && !repo->unknown.count)))
        return cached;
    if (!cached && (err->code == UNFLIP_ERROR_MEMORY || is_offline())) {
        if (err->code == UNFLIP_ERROR_IO)
            uf_prefix_error(err, "HF_HUB_OFFLINE forbids downloads");
        return NULL;
    }
    repo->http.has_fallback = cached;
    if (download(repo, refresh || !repo->snapshot || !uf_is_folder(repo->snapshot), err))
        return model_path(repo, err);
    return err->code == UNFLIP_ERROR_IO && !repo->http.answered ? cached : NULL;
}

/* Cuts the file from ORG/NAME/FILE.onnx, and returns it; or NULL. */
static char *split_graph(char *name) {
    char *slash = strchr(name, '/');
    slash = slash && uf_has_suffix(name, ".onnx") ? strchr(slash + 1, '/') : NULL;
    if (slash)
        *slash++ = '\0';
    return slash;
}

static char *resolve_name(char *name, const unflip_progress *progress, unflip_error *err) {
    char *revision = strchr(name, '@');
    if (revision)
        *revision++ = '\0';
    char *graph = split_graph(name);
    if (!uf_is_hub_name(name) || (revision && !uf_is_safe_path(revision)) ||
        (graph && !uf_is_safe_path(graph))) {
        uf_fail(err, UNFLIP_ERROR_IO, "no such folder, and not a Hub name of the form org/name[@revision]");
        return NULL;
    }
    uf_repo repo;
    const bool opened = uf_repo_open(&repo, name, revision ? revision : "main", progress, err);
    repo.named_graph = graph;
    const char *snapshot = opened ? find_snapshot(&repo, revision && !uf_is_commit(revision), err) : NULL;
    char *folder = snapshot ? uf_format(err, "%s", snapshot) : NULL;
    uf_repo_close(&repo);
    return folder;
}

static char *find_folder(const char *model, const unflip_progress *progress, unflip_error *err) {
    char *name = uf_format(err, "%s", model);
    if (!name || uf_is_folder(model) || uf_is_pack(model) ||
        (uf_has_suffix(model, ".onnx") && uf_is_file(model)))
        return name;
    unflip_error cause = {
        .code = UNFLIP_ERROR_IO,
        .message =
            "this is a file; give the folder that holds config.json, a file that ends in .onnx, or a pack"};
    if (uf_has_suffix(model, ".unflip") && access(model, F_OK))
        uf_set_error(&cause, UNFLIP_ERROR_IO, "no such pack");
    char *folder =
        access(model, F_OK) && !uf_has_suffix(model, ".unflip") ? resolve_name(name, progress, &cause) : NULL;
    if (!folder)
        uf_set_error(err, cause.code, "%s: %s", model, cause.message);
    free(name);
    return folder;
}

/* A checkpoint that holds only an adapter needs its base model in the cache. */
static bool fetch_base(const char *folder, const unflip_progress *progress, unflip_error *err) {
    char *base = NULL;
    unflip_error problem = {0};
    if (!uf_base_to_fetch(folder, &base, &problem)) /* the loader reports a malformed folder */
        return problem.code != UNFLIP_ERROR_MEMORY || uf_fail_memory(err);
    char *base_folder = base ? find_folder(base, progress, err) : NULL;
    const bool ok = !base || base_folder;
    free(base_folder);
    free(base);
    return ok;
}

char *uf_hub_resolve(const char *model, const unflip_progress *progress, unflip_error *err) {
    char *folder = find_folder(model, progress, err);
    if (!folder || !uf_is_folder(folder) || fetch_base(folder, progress, err))
        return folder;
    uf_prefix_error(err, "%s: the adapter's base model", model);
    free(folder);
    return NULL;
}
