/* One file of a checkpoint: what the readers of its formats share. */
#ifndef UF_FORMATS_CHECKPOINT_FILE_H
#define UF_FORMATS_CHECKPOINT_FILE_H

#include "base/map.h"
#include "formats/checkpoint.h"

enum { UF_MAX_HEADER_BYTES = 16 << 20 };

typedef struct {
    const char *name;    /* in safetensors */
    const char *storage; /* its class in torch, or NULL */
    size_t size;
    void (*to_floats)(const void *block, float *out); /* NULL if it cannot be read */
} uf_element_type;

const uf_element_type *uf_element_type_named(const char *name);         /* or NULL */
const uf_element_type *uf_element_type_of_storage(const char *storage); /* or NULL */

typedef struct {
    uf_tensor tensor; /* first, so that a uf_tensor leads back here */
    const uf_element_type *type;
    int descriptor;
    uint64_t offset; /* of the first element, in bytes */
    bool strided;    /* else row-major, and `stride` is unused */
    size_t stride[UF_MAX_TENSOR_RANK];
    struct uf_low_rank *updates;
} uf_stored_tensor;

typedef struct {
    UF_ARRAY(uf_stored_tensor) list;
    uf_map by_name;
    uf_arena names;
} uf_tensor_table;

void uf_tensor_table_free(uf_tensor_table *table);

typedef struct {
    const char *path;
    int descriptor;
    uint64_t size;
    uf_tensor_table *table;
} uf_weight_file;

/* Reads exactly `size` bytes. Like the readers below, it leaves naming the file to its caller. */
bool uf_read_at(int descriptor, uint64_t offset, size_t size, void *out, unflip_error *err);

/* Sets the count from the shape; false if the size in bytes would overflow. */
bool uf_count_elements(uf_stored_tensor *stored);

/* Copies the tensor, which the caller has checked against the file's size, into the file's table. */
bool uf_add_tensor(const uf_weight_file *file, const char *name, uf_stored_tensor stored, unflip_error *err);

bool uf_read_safetensors(const uf_weight_file *file, unflip_error *err);
bool uf_read_torch(const uf_weight_file *file, unflip_error *err);

#endif
