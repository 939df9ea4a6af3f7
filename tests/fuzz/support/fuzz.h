/* What the targets share. They run in the folder that seeds.py fills, and abort on a find. */
#ifndef UF_TEST_FUZZ_H
#define UF_TEST_FUZZ_H

#include "text/unicode.h"
#include "unflip_study.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes the first line off `rest`, and returns a copy of it. */
char *fuzz_line(uf_span *rest);

/* Writes a scratch file, and returns its path. */
const char *fuzz_file(uf_span content);

/* The first line of the input names PARENT/NAME/FILE, and the others replace that file in a copy of its
 * folder. Returns the copy's path, or NULL if there is no such file. */
const char *fuzz_folder(const char *parent, uf_span input);

/* models/NAME, with "repair". The caller keeps it. */
unflip_model *fuzz_model(const char *name);

/* Runs two short inputs, under `faults` unless that is NULL. */
bool fuzz_run(unflip_model *model, const unflip_faults *faults, unflip_error *err);

/* A refusal has a cause other than want of memory, and names the file if `path` is not NULL. */
void fuzz_check_refusal(const unflip_error *err, const char *path);

#endif
