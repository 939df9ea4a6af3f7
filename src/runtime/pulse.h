/* Tells a session's listener how far a run has come, and lets it cancel the run. */
#ifndef UF_RUNTIME_PULSE_H
#define UF_RUNTIME_PULSE_H

#include "base/error.h"

typedef struct uf_pulse {
    unflip_progress progress;
    _Atomic size_t done; /* an input that is run again counts again */
    size_t total;
    double due;
} uf_pulse;

void uf_pulse_start(uf_pulse *pulse, unflip_progress progress, size_t total);

/* Counts finished inputs, and on worker 0 reports if that is due. `pulse` may be NULL. */
bool uf_pulse_beat(uf_pulse *pulse, size_t finished, size_t worker, unflip_error *err);

#endif
