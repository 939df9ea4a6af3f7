/* The list of a commit's files, in the form that huggingface_hub keeps in trees/COMMIT.json. */
#ifndef UF_HUB_FILE_LIST_H
#define UF_HUB_FILE_LIST_H

#include <jansson.h>

#include "hub/http.h"

/* Asks the Hub. Gives {"format_version": 1, "files": {PATH: {...}}}, which is whole and not empty. */
json_t *uf_fetch_file_list(uf_http *http, const char *model, const char *commit, unflip_error *err);

#endif
