#include "campaign/outcome.h"

const char *const UF_OUTCOME_NAMES[UF_OUTCOMES] = {"masked",   "tolerable", "corrected",
                                                   "detected", "silent",    "not_landed"};

bool uf_is_harmful(const uf_run *run, double limit) {
    return run->flags & UF_RUN_NOT_FINITE || run->distance > limit;
}

uf_outcome uf_outcome_of(const uf_run *run, double limit) {
    if (run->flags & UF_RUN_BAD)
        return UF_DETECTED;
    if (uf_is_harmful(run, limit))
        return UF_SILENT;
    if (run->flags & UF_RUN_UNMET)
        return UF_NOT_LANDED;
    if (run->flags & UF_RUN_ALARM)
        return UF_CORRECTED;
    return run->flags & UF_RUN_IDENTICAL ? UF_MASKED : UF_TOLERABLE;
}
