/* Models in ONNX files. */
#ifndef UF_MODELS_ONNX_ONNX_H
#define UF_MODELS_ONNX_ONNX_H

#include "models/imported.h"

/* Sets *file to the ONNX file that the path is or stands for, which the caller frees; or to NULL if it is a
 * checkpoint's folder. */
bool uf_find_onnx(const char *path, char **file, unflip_error *err);

/* Builds the graph of an empty model, with the task that the files beside it give. */
bool uf_read_onnx(uf_model *model, const char *file, unflip_error *err);
void uf_onnx_close(struct uf_onnx *onnx); /* NULL is allowed */

/* stripped.c: the model's file without its weights. */
bool uf_strip_onnx(const uf_model *model, uf_bytes *stripped, unflip_error *err);

/* A model from a pack has an empty `onnx` until it needs a variant, and then reads its stripped file, once.
 */
struct uf_onnx *uf_onnx_new(unflip_error *err);
bool uf_read_stripped_onnx(const uf_model *model, const char *name, const void *bytes, size_t size,
                           unflip_error *err);

/* Adds the graph for such inputs to an empty variant. A text's one shape is its length, and it gets no head.
 */
bool uf_import_variant(uf_model *variant, const uf_model *model, const unflip_shape *shapes,
                       unflip_error *err);

#endif
