/* A folder's weights: safetensors or pytorch_model.bin, whole or in shards. Nothing in them is executed. */
#ifndef UF_FORMATS_CHECKPOINT_H
#define UF_FORMATS_CHECKPOINT_H

#include "base/error.h"
#include "formats/json.h"

enum { UF_MAX_TENSOR_RANK = 8 };

typedef struct uf_checkpoint uf_checkpoint;

typedef struct uf_tensor {
    const char *name, *path; /* path: the file that holds it */
    int rank;
    size_t shape[UF_MAX_TENSOR_RANK], count;
    bool replaced; /* by uf_checkpoint_put */
} uf_tensor;

/* Reads and validates the headers, and keeps the files open. Threads may share the result. */
uf_checkpoint *uf_checkpoint_open(const char *folder, unflip_error *err);
uf_checkpoint *uf_checkpoint_open_among(const char *folder, const char *const *files, unflip_error *err);
void uf_checkpoint_close(uf_checkpoint *checkpoint); /* NULL is allowed */

const uf_tensor *uf_checkpoint_find(const uf_checkpoint *checkpoint, const char *name); /* or NULL */
size_t uf_checkpoint_count(const uf_checkpoint *checkpoint);
const uf_tensor *uf_checkpoint_at(const uf_checkpoint *checkpoint, size_t index);

/* Makes `name` read as `tensor`, which may belong to another checkpoint if that stays open. Adding a new name
 * moves the checkpoint's tensors in memory. */
bool uf_checkpoint_put(uf_checkpoint *checkpoint, const char *name, const uf_tensor *tensor,
                       unflip_error *err);

/* Takes the update, and adds it to every later read of the tensor. Do this after the last put. */
struct uf_low_rank;
void uf_checkpoint_add_update(uf_checkpoint *checkpoint, const uf_tensor *tensor, struct uf_low_rank *update);

/* Reads elements [first, first + count), in row-major order, as fp32. Allocates nothing.
 * A tensor of integers, or of floats narrower than 16 bits, is refused. */
bool uf_tensor_read(const uf_tensor *tensor, size_t first, size_t count, float *out, unflip_error *err);

/* Compares every element. */
bool uf_tensors_equal(const uf_tensor *one, const uf_tensor *other, bool *equal, unflip_error *err);

/* The files that may hold a folder's weights or, if they end in .json, list their shards: best first,
 * then NULL. */
extern const char *const uf_weight_files[], *const uf_adapter_files[];

/* A broken link counts, so that it is an error later and not a reason to read something else. */
bool uf_folder_lists(const char *folder, const char *name);
const char *uf_find_weights(const char *folder, const char *const *files); /* the first listed, or NULL */

/* The map from tensor to file in a list of shards. Every file is a plain name in the same folder. */
json_t *uf_load_shard_map(const char *folder, const char *index, unflip_error *err);

#endif
