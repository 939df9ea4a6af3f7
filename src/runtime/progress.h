/* Tells a session's listener how far a run has come, and lets it cancel the run. */
#ifndef UF_RUNTIME_PROGRESS_H
#define UF_RUNTIME_PROGRESS_H

#include "base/error.h"

typedef struct uf_progress {
    unflip_progress listener;
    _Atomic size_t done; /* an input that is run again counts again */
    size_t total;
    double due;
} uf_progress;

void uf_progress_begin(uf_progress *progress, unflip_progress listener, size_t total);

/* Counts finished inputs, and on worker 0 reports if that is due. `progress` may be NULL. */
bool uf_progress_count(uf_progress *progress, size_t finished, size_t worker, unflip_error *err);

#endif
