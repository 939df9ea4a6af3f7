/* Whole files in, and outputs that appear whole or not at all. */
#ifndef UF_BASE_FILE_H
#define UF_BASE_FILE_H

#include <stdio.h>

#include "base/memory.h"

bool uf_is_folder(const char *path);
bool uf_is_file(const char *path);
bool uf_same_file(const char *a, const char *b);
bool uf_has_suffix(const char *path, const char *suffix); /* in either letter case */

/* Makes the folders that the path lies in. It changes the path meanwhile. NULL fails, without an error. */
bool uf_make_parents(char *path, unflip_error *err);

/* Replaces the bytes with the file's; a file of more than `limit` bytes is refused. */
bool uf_read_file(const char *path, size_t limit, uf_bytes *bytes, unflip_error *err);
/* The same for an untrusted path: a pipe or a device, which could block, is refused. */
bool uf_read_regular_file(const char *path, size_t limit, uf_bytes *bytes, unflip_error *err);

/* Written beside its destination and renamed over it. A device, a pipe or a standard stream is
 * written directly. */
typedef struct {
    FILE *file;
    char *path, *temporary;
} uf_output;

bool uf_output_open(uf_output *output, const char *path, unflip_error *err);
bool uf_output_commit(uf_output *output, unflip_error *err); /* notices any earlier failed write */
void uf_output_discard(uf_output *output);                   /* harmless after a commit, or on all zeros */

#endif
