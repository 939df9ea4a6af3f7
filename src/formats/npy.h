/* NumPy's .npy files, and the zip archives of them that are called .npz. */
#ifndef UF_FORMATS_NPY_H
#define UF_FORMATS_NPY_H

#include <stdio.h>

#include "formats/array.h"

enum { UF_MAX_FILE_ARRAYS = 1 << 20, UF_MAX_NPY_HEADER_BYTES = 10000 };
#define UF_MAX_ARRAY_FILE_BYTES ((size_t)1 << 34) /* of a file's arrays, once they are read */

/* Floats of any width become UNFLIP_FLOAT32, and integers and booleans UNFLIP_INT64, all in C order. The one
 * array of a .npy file has no name. */
typedef struct {
    unflip_array *items;
    size_t count, capacity;
    size_t bytes;
} uf_array_file;

/* Tells the two formats apart by content. Free the arrays after a failure too. */
bool uf_array_file_read(const char *path, uf_array_file *arrays, unflip_error *err);
void uf_array_file_free(uf_array_file *arrays);

/* An array to write. It may have one more axis than an unflip_array, to count inputs. */
typedef struct {
    const char *name;
    const char *dtype; /* as in unflip_port; any type of floats is written as float32 */
    size_t rank, sizes[UF_MAX_ARRAY_RANK + 1];
    const float *values;
} uf_saved_array;

/* npy_write.c. Failed writes show in ferror. A header is always of one length, so that it can be written
 * again once the rows are counted. */
void uf_write_npy_header(FILE *file, const uf_saved_array *array);
void uf_write_npy(FILE *file, const uf_saved_array *array);
bool uf_write_npz(FILE *file, const uf_saved_array *arrays, size_t count, unflip_error *err);

#endif
