/* One import: a file's graph, for inputs of given shapes, as the ops and params of a model. */
#ifndef UF_MODELS_ONNX_IMPORT_H
#define UF_MODELS_ONNX_IMPORT_H

#include "models/onnx/lowering.h"
#include "models/ports.h"

/* What is returned: all the outputs; or for a task only the first; or the first two, side by side. */
typedef enum { UF_ALL_OUTPUTS, UF_FIRST_OUTPUT, UF_PAIRED_OUTPUTS } uf_wanted_outputs;

/* The graph's inputs that no initializer fills; their count may be over UF_MAX_PORTS, the most it writes. */
size_t uf_onnx_inputs(const uf_onnx_file *file, const UfProto__Port **ports);

/* Adds the ops and params to an empty model, and sets its `imported`. `roles` is NULL for arrays. */
bool uf_import(const uf_onnx_file *file, const unflip_shape *shapes, const uf_port_role *roles,
               uf_wanted_outputs wanted, uf_model *model, unflip_error *err);

const uf_onnx_file *uf_onnx_file_of(const uf_model *model); /* onnx.c */

/* tokens.c: given imports of the longest text and of a short one, makes the first serve every length. False,
 * with nothing changed, if they differ in more than their lengths. */
bool uf_free_length(uf_model *longest, size_t longest_tokens, const uf_model *shorter, size_t shorter_tokens);

#endif
