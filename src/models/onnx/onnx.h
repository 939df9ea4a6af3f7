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

#endif
