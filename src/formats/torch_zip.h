/* The zip archive that torch.save writes: uncompressed entries under one folder of any name. */
#ifndef UF_FORMATS_TORCH_ZIP_H
#define UF_FORMATS_TORCH_ZIP_H

#include "formats/checkpoint_file.h"

typedef struct uf_torch_zip uf_torch_zip;

/* The file must outlast the result. Errors do not name the file. */
uf_torch_zip *uf_torch_zip_open(const uf_weight_file *file, unflip_error *err);
void uf_torch_zip_close(uf_torch_zip *zip); /* NULL is allowed */

typedef struct {
    bool found;
    uint64_t offset, size; /* within the file */
} uf_zip_entry;

/* Looks for the entry named `prefix` + `name` in the archive's folder. */
bool uf_torch_zip_find(uf_torch_zip *zip, const char *prefix, const char *name, uf_zip_entry *entry,
                       unflip_error *err);

#endif
