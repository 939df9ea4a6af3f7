/* Which of a repository's files unflip reads. */
#ifndef UF_HUB_MODEL_FILES_H
#define UF_HUB_MODEL_FILES_H

#include "hub/repo.h"

/* Brings them into the snapshot or, if the repository is not online, checks that they are there. */
bool uf_fetch_model_files(uf_repo *repo, unflip_error *err);

#endif
