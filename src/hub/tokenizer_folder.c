#include "base/memory.h"
#include "models/folders.h"
#include "unflip_study.h"

char *unflip_tokenizer_folder(const char *folder, unflip_error *err) {
    uf_model_folders folders;
    char *found = uf_folders_open(&folders, folder, err)
                      ? uf_format(err, "%s", uf_folder_of_tokenizer(&folders))
                      : NULL;
    uf_folders_close(&folders);
    return found;
}
