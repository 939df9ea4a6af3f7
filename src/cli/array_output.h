/* Gathers forward's outputs, and writes them as one file. */
#ifndef UF_CLI_ARRAY_OUTPUT_H
#define UF_CLI_ARRAY_OUTPUT_H

#include "formats/npy.h"

/* One of the model's outputs, for all the inputs so far. */
typedef struct {
    const char *name;
    UF_ARRAY(unflip_shape) shapes;
    UF_ARRAY(float) values;
} uf_gathered_output;

/* All zeros to start. */
typedef struct {
    UF_ARRAY(uf_gathered_output) outputs;
    bool stacked; /* as in unflip_inputs */
} uf_array_output;

/* A bad result's values become NaN, so that outputs never shift against inputs. */
bool uf_array_output_add(uf_array_output *gathered, const unflip_result *result, unflip_error *err);

/* `path` says by its suffix whether the file is a .npy or a .npz. */
bool uf_array_output_write(const uf_array_output *gathered, const unflip_model_info *model, const char *path,
                           FILE *file, unflip_error *err);
void uf_array_output_free(uf_array_output *gathered);

#endif
