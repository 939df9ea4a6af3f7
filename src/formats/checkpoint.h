/* A folder's weights: safetensors or pytorch_model.bin, whole or in shards. Nothing in them is executed. */
#ifndef UF_FORMATS_CHECKPOINT_H
#define UF_FORMATS_CHECKPOINT_H

#include <jansson.h>

#include "base/error.h"

enum { UF_MAX_RANK = 8 };

typedef struct uf_checkpoint uf_checkpoint;

typedef struct {
    const char *name, *path; /* path: the file that holds it */
    int rank;
    size_t shape[UF_MAX_RANK], count;
} uf_tensor;

/* Reads and validates the headers, and keeps the files open. Threads may share the result. */
uf_checkpoint *uf_checkpoint_open(const char *folder, unflip_error *err);
void uf_checkpoint_close(uf_checkpoint *checkpoint); /* NULL is allowed */

const uf_tensor *uf_checkpoint_find(const uf_checkpoint *checkpoint, const char *name); /* or NULL */

/* Reads elements [first, first + count), in row-major order, as fp32. Allocates nothing.
 * A tensor of integers, or of floats narrower than 16 bits, is refused. */
bool uf_tensor_read(const uf_tensor *tensor, size_t first, size_t count, float *out, unflip_error *err);

/* The files that may hold a folder's weights or, if they end in .json, list their shards; best first. */
extern const char *const uf_weight_files[4];

/* The map from tensor to file in a list of shards. Every file is a plain name in the same folder. */
json_t *uf_load_shard_map(const char *folder, const char *index, unflip_error *err);

#endif
