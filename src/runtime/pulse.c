#include "runtime/pulse.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/threads.h"

static const double SECONDS_APART = 0.1;

void uf_pulse_start(uf_pulse *pulse, unflip_progress progress, size_t total) {
    *pulse = (uf_pulse){progress, 0, total, uf_seconds() + SECONDS_APART};
}

bool uf_pulse_beat(uf_pulse *pulse, size_t finished, size_t worker, unflip_error *err) {
    if (!pulse)
        return true;
    const size_t done = atomic_fetch_add(&pulse->done, finished) + finished;
    if (worker || uf_seconds() < pulse->due)
        return true;
    pulse->due = uf_seconds() + SECONDS_APART;
    return uf_report(&pulse->progress, "inputs", UF_MIN(done, pulse->total), pulse->total, err);
}
