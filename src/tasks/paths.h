/* Where a data set keeps its parts. Every path that these return lies in `arena`, or is the one given. */
#ifndef UF_TASKS_PATHS_H
#define UF_TASKS_PATHS_H

#include "base/memory.h"

typedef UF_ARRAY(const char *) uf_paths;

/* folder/name, or if there is none, the entry whose name differs from that only in letter case. */
const char *uf_find_file(uf_arena *arena, const char *folder, const char *name, unflip_error *err);

const char *uf_concatenate(uf_arena *arena, const char *head, const char *tail, unflip_error *err);
const char *uf_join(uf_arena *arena, const char *folder, const char *name, unflip_error *err);
const char *uf_beside(uf_arena *arena, const char *path, const char *name, unflip_error *err);
const char *uf_last_name(const char *path);

/* Appends the paths of a folder's entries in byte order, without hidden ones. */
bool uf_list_folder(uf_arena *arena, const char *folder, uf_paths *paths, unflip_error *err);

/* A file is its own test set. A folder holds one, or is one of images. */
const char *uf_find_test(uf_arena *arena, const char *path, bool images, unflip_error *err);
const char *uf_find_train(uf_arena *arena, const char *test, unflip_error *err);

/* The other side of a parallel text. */
const char *uf_find_reference(uf_arena *arena, const char *source, unflip_error *err);

#endif
