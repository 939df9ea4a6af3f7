/* A .npy or .npz file, or a folder of them. */
#ifndef UF_TASKS_ARRAY_SET_H
#define UF_TASKS_ARRAY_SET_H

#include "tasks/examples.h"

typedef struct uf_array_set uf_array_set;

/* A folder counts if it has such files, and nothing else that could be data. */
bool uf_names_arrays(const char *path);

/* `path` is the part of the source to read. It and the source's ports must outlast the set. */
uf_array_set *uf_array_set_open(const char *path, const uf_data_source *source, unflip_error *err);
void uf_array_set_close(uf_array_set *set); /* NULL is allowed */
bool uf_array_set_next(uf_array_set *set, uf_arena *arena, uf_example *example, bool *found,
                       unflip_error *err);
bool uf_array_set_stacked(const uf_array_set *set); /* of the files read so far: see uf_split */

/* Gives `copy` arrays of its own, in the arena. */
bool uf_copy_arrays(uf_arena *arena, const unflip_input *input, unflip_input *copy, unflip_error *err);

#endif
