#include "campaign/outcome.h"

#include <math.h>
#include <string.h>

#include "kernels/scalar.h"

const char *const UF_OUTCOME_NAMES[UF_OUTCOMES] = {"masked",   "tolerable", "corrected",
                                                   "detected", "silent",    "not_landed"};

static const double PERPLEXITY_LIMIT = 0.01;

static double cosine_distance(const float *a, const float *b, size_t width) {
    double dot = 0, aa = 0, bb = 0;
    for (size_t i = 0; i < width; i++) {
        dot += (double)a[i] * b[i];
        aa += (double)a[i] * a[i];
        bb += (double)b[i] * b[i];
    }
    return aa > 0 && bb > 0 ? fmax(0, 1 - dot / sqrt(aa) / sqrt(bb)) : 1;
}

static bool is_identical(unflip_mode mode, const unflip_result *clean, const unflip_result *result) {
    if (mode == UNFLIP_WRITE)
        return !strcmp(clean->text, result->text);
    return mode == UNFLIP_SCORE ? clean->loss == result->loss
                                : !memcmp(clean->vector, result->vector, clean->width * sizeof(float));
}

static double distance(unflip_mode mode, const unflip_result *clean, const unflip_result *result) {
    switch (mode) {
    case UNFLIP_EMBED: return cosine_distance(clean->vector, result->vector, clean->width);
    case UNFLIP_CLASSIFY: return clean->label != result->label;
    case UNFLIP_SCORE:
        return fabs(uf_exp(fmax(-80, fmin(80, (result->loss - clean->loss) / (double)clean->tokens))) - 1);
    default: return 1;
    }
}

uf_run uf_compare(unflip_mode mode, const unflip_result *clean, const unflip_result *result) {
    const bool finite = clean->finite && result->finite,
               identical = finite && is_identical(mode, clean, result);
    return (uf_run){.distance = identical ? 0
                                : finite  ? (float)distance(mode, clean, result)
                                          : 1,
                    .margin = result->finite ? result->margin : 0,
                    .flags = (result->alarm ? UF_RUN_ALARM : 0) | (result->bad ? UF_RUN_BAD : 0) |
                             (result->finite ? 0 : UF_RUN_NOT_FINITE) | (identical ? UF_RUN_IDENTICAL : 0),
                    .bit = UF_NO_BIT};
}

double uf_harm_limit(unflip_mode mode, double tolerance) {
    return mode == UNFLIP_EMBED ? 1 - tolerance : mode == UNFLIP_SCORE ? PERPLEXITY_LIMIT : 0;
}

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
