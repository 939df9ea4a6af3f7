/* An ONNX file, parsed. Its weights stay on disk, where repairs can read them again. */
#ifndef UF_MODELS_ONNX_FILE_H
#define UF_MODELS_ONNX_FILE_H

#include <string.h>

#include "formats/checkpoint_file.h"
#include "onnx.pb-c.h"

enum { UF_MAX_ONNX_NODES = 1 << 18, UF_MAX_ONNX_RANK = 8 };

#define UF_ONNX_SCOPES "pkg.torch.onnx.name_scopes" /* the one note on a node that is read */

/* As the standard numbers them. */
typedef enum {
    UF_ONNX_FLOAT = 1,
    UF_ONNX_UINT8,
    UF_ONNX_INT8,
    UF_ONNX_UINT16,
    UF_ONNX_INT16,
    UF_ONNX_INT32,
    UF_ONNX_INT64,
    UF_ONNX_BOOL = 9,
    UF_ONNX_FLOAT16,
    UF_ONNX_DOUBLE,
    UF_ONNX_UINT32,
    UF_ONNX_UINT64,
    UF_ONNX_BFLOAT16 = 16
} uf_onnx_type_number;

typedef struct {
    const char *name, *stored_name; /* NumPy's, and safetensors' */
    int bits;
    bool is_float, is_signed;
} uf_onnx_type;

/* NULL for a type that is not implemented. */
const uf_onnx_type *uf_onnx_type_of(int64_t number);

typedef struct {
    const char *path;
    UfProto__Model *proto;
    const UfProto__Graph *graph;
    int64_t opset;
    uf_stored_tensor *stored;  /* for each initializer; without a type unless its bytes are on disk */
    bool *read_by_value;       /* for each of them: whether an import has computed with it */
    UF_ARRAY(int) descriptors; /* none for a stripped file */
    uf_map locations;          /* of external data, to descriptors */
    uf_arena memory;
} uf_onnx_file;

uf_onnx_file *uf_onnx_file_open(const char *path, unflip_error *err);
uf_onnx_file *uf_onnx_file_of_stripped(const char *name, const void *bytes, size_t size, unflip_error *err);
void uf_onnx_file_close(uf_onnx_file *file); /* NULL is allowed */

/* Checks a tensor's type and shape, and fills them in. */
bool uf_onnx_describe_tensor(const UfProto__Tensor *tensor, uf_stored_tensor *described, unflip_error *err);

/* Reads the `count` elements that its shape gives a tensor. `stored` is NULL unless they are on disk. */
bool uf_onnx_read_tensor(const UfProto__Tensor *tensor, const uf_stored_tensor *stored, size_t count,
                         double *values, unflip_error *err);

/* An absent string is empty. */
static inline const char *uf_or_empty(const char *text) {
    return text ? text : "";
}

static inline bool uf_is_onnx_domain(const char *domain) {
    return !domain || !*domain || !strcmp(domain, "ai.onnx");
}

#endif
