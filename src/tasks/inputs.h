/* Unlabelled inputs, read one at a time so that a file of any length takes constant memory. */
#ifndef UF_TASKS_INPUTS_H
#define UF_TASKS_INPUTS_H

#include "base/memory.h"

typedef struct uf_inputs uf_inputs;

/* Texts: a text a line, or a table; "-" is standard input. Two `columns` give text pairs, and so do a pair's
 * usual columns if the model has a head that reads pairs. Images: an image file, a folder of them, CIFAR
 * binaries, or a list of paths. Arrays: a .npy or .npz file, or a folder of them. */
uf_inputs *uf_inputs_open_for(const unflip_model_info *model, const char *path, const char *columns,
                              const char *quoting, unflip_error *err);
void uf_inputs_close(uf_inputs *inputs); /* NULL is allowed */

/* The input's strings, pixels and arrays are put in `arena`. At the end, succeeds and sets *found to false.
 */
bool uf_inputs_next(uf_inputs *inputs, uf_arena *arena, unflip_input *input, bool *found, unflip_error *err);

/* False if uf_inputs_next would have to wait for a pipe or a terminal. */
bool uf_inputs_ready(const uf_inputs *inputs);

/* Whether arrays have had an axis for counting inputs that the model's own inputs lack. */
bool uf_inputs_stacked(const uf_inputs *inputs);

#endif
