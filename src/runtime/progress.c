#include "runtime/progress.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/threads.h"

static const double SECONDS_APART = 0.1;

void uf_progress_begin(uf_progress *progress, unflip_progress listener, size_t total) {
    *progress = (uf_progress){.listener = listener, .total = total, .due = uf_seconds() + SECONDS_APART};
}

bool uf_progress_count(uf_progress *progress, size_t finished, size_t worker, unflip_error *err) {
    if (!progress)
        return true;
    const size_t done = atomic_fetch_add(&progress->done, finished) + finished;
    if (worker || uf_seconds() < progress->due)
        return true;
    progress->due = uf_seconds() + SECONDS_APART;
    return uf_report_progress(&progress->listener, "inputs", UF_MIN(done, progress->total), progress->total,
                              err);
}
