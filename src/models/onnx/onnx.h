/* Models in ONNX files. */
#ifndef UF_MODELS_ONNX_ONNX_H
#define UF_MODELS_ONNX_ONNX_H

#include "models/input.h"

/* Sets *file to the ONNX file that the path is or stands for, which the caller frees; or to NULL if it is a
 * checkpoint's folder. */
bool uf_find_onnx(const char *path, char **file, unflip_error *err);

/* Builds the graph of an empty model, with the task that the files beside it give. */
bool uf_read_onnx(uf_model *model, const char *file, unflip_error *err);
void uf_onnx_close(struct uf_onnx *onnx); /* NULL is allowed */

size_t uf_imported_size(void); /* of what a model's `imported` points at */

/* Encodes arrays, one for each of the model's inputs, and finds the graph for their shapes. */
bool uf_feed_graph(const uf_model *model, const unflip_array *ordered, uf_encoded *encoded,
                   unflip_error *err);

/* Finds the graph for a tokenized text, if the model has one for each length. */
bool uf_feed_text(const uf_model *model, uf_encoded *encoded, unflip_error *err);

#endif
