/* A repository at one commit: its snapshot in huggingface_hub's cache, filled from the Hub file by file. */
#ifndef UF_HUB_REPO_H
#define UF_HUB_REPO_H

#include <jansson.h>

#include "base/map.h"
#include "hub/blob.h"

typedef struct {
    const char *name, *revision;
    const char *named_graph; /* the ONNX file that the user named, or NULL */
    const char *graph;       /* the one that was fetched, or NULL for a checkpoint */
    bool lacks_needed_file;  /* why the last attempt to fetch a checkpoint failed */
    const char *folder, *locks;
    char commit[UF_SHA1_DIGITS + 1];
    const char *snapshot;           /* NULL until a commit is chosen */
    json_t *tree;                   /* the list of the commit's files, if there is one: see file_list.h */
    bool tree_is_new;               /* it came from the Hub, and is not yet in the cache */
    bool online;                    /* else only the cache is consulted */
    UF_ARRAY(const char *) absent;  /* paths of the .no_exist marks to write, for files that the Hub lacks */
    UF_ARRAY(const char *) unknown; /* files that are not cached, and that the Hub may have */
    uf_map verified;                /* the hashes of blobs that were found intact */
    uf_http http;
    uf_arena texts;
} uf_repo;

/* Finds the cache from the environment. Close the repository even if this fails. */
bool uf_repo_open(uf_repo *repo, const char *name, const char *revision, const unflip_progress *progress,
                  unflip_error *err);
void uf_repo_close(uf_repo *repo);

/* A text that lasts as long as the repository. */
char *uf_repo_text(uf_repo *repo, unflip_error *err, const char *format, ...) UF_PRINTF(3, 4);

/* Chooses the commit. If the cache does not know the revision, `snapshot` stays NULL. */
bool uf_repo_pin_cached(uf_repo *repo, unflip_error *err);
bool uf_repo_pin_latest(uf_repo *repo, unflip_error *err);

/* Each sets `found`, and fails only if it cannot tell or cannot fetch. A cached file that is damaged is
 * fetched again. `folder` is "" or ends in a slash. */
bool uf_repo_has(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err);
bool uf_repo_fetch(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err);
/* Downloads nothing. `found` is false only if the commit is known to lack the file. */
bool uf_repo_may_have(uf_repo *repo, const char *folder, const char *name, bool *found, unflip_error *err);

/* Records the revision's commit and the files that it lacks, so that the next run asks nothing. */
void uf_repo_remember(uf_repo *repo);

#endif
