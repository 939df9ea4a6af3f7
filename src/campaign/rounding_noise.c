/* In a narrow type the smallest change makes later roundings fall differently, and the result then moves by
 * as much as rounding had moved it anyway. That is no harm of the fault's, so the default tolerance is
 * widened by it. How much it is depends on the model far more than on the type, so it is measured: some
 * inputs are run with their first layer's input nudged by less than such a type can store. */
#include "campaign/judge.h"
#include "runtime/engine.h"

#include <string.h>

enum { TEXT_INPUTS = 16, IMAGE_INPUTS = 4, NUDGES = 4, MOST_RUNS = TEXT_INPUTS * NUDGES };

/* The noise has a long tail, which so few runs do not reach. */
static const double HEADROOM = 2;

typedef struct {
    const uf_judge *judge;
    unflip_mode mode;
    unflip_session *clean, *nudged; /* two, since results last only until their session's next call */
    unflip_input inputs[TEXT_INPUTS];
    unflip_result clean_results[TEXT_INPUTS];
    size_t input_count, distance_count;
    float distances[MOST_RUNS];
} measurement;

/* The last site in fp32 before the layers. A pure type has none, and takes the last of all. */
static unflip_site site_to_nudge(const unflip_model *model) {
    const bool pure = model->loaded->graph.pure;
    unflip_site chosen = unflip_model_site(model, 0, 1);
    for (size_t i = 0; i < unflip_model_describe(model).site_count; i++) {
        const unflip_site site = unflip_model_site(model, i, 1);
        if (site.layer >= 0)
            break;
        if (pure ? strcmp(site.type, "f32") != 0 : !strcmp(site.type, "f32"))
            chosen = site;
    }
    return chosen;
}

static bool nudge(measurement *m, unflip_site site, uint64_t seed, unflip_error *err) {
    const bool wide = !strcmp(site.type, "f32"); /* otherwise such a nudge would tip a few roundings */
    const unflip_faults faults = {
        .sites = site.name, .bits = wide ? "11" : "0", .rate = wide ? "0.5" : "0.1", .seed = seed};
    unflip_result results[TEXT_INPUTS];
    if (!unflip_inject(m->nudged, m->mode, &faults, err) ||
        !unflip_run(m->nudged, m->mode, m->inputs, m->input_count, results, err))
        return false;
    for (size_t i = 0; i < m->input_count; i++)
        if (m->clean_results[i].finite && results[i].finite)
            m->distances[m->distance_count++] =
                uf_judge_run(m->judge, &m->clean_results[i], &results[i]).distance;
    return true;
}

static int ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* Not the greatest: one input whose value lies near 0 moves by any share of it, and would hide all harm. */
static double typical_worst(measurement *m) {
    qsort(m->distances, m->distance_count, sizeof *m->distances, ascending);
    return m->distance_count ? m->distances[m->distance_count * 9 / 10] : 0;
}

bool uf_judge_allow_for_rounding(uf_judge *judge, unflip_model *model, const unflip_campaign *options,
                                 const uf_task *task, unflip_error *err) {
    const unflip_model_info info = unflip_model_describe(model);
    if (!uf_judge_has_tolerance(judge) || options->tolerance > 0 || !strcmp(info.dtype, "f32"))
        return true;
    const size_t total = task->rows * task->row_inputs;
    measurement m = {.judge = judge,
                     .mode = task->mode,
                     .input_count = UF_MIN(total, (size_t)(info.takes_images ? IMAGE_INPUTS : TEXT_INPUTS))};
    for (size_t i = 0; i < m.input_count; i++)
        m.inputs[i] = task->inputs[i * total / m.input_count];
    const unflip_campaign unprotected = {.protect = "none", .session.threads = options->session.threads};
    bool ok = (m.clean = unflip_session_protected(model, m.mode, &unprotected, err)) &&
              (m.nudged = unflip_session_protected(model, m.mode, &unprotected, err)) &&
              unflip_run(m.clean, m.mode, m.inputs, m.input_count, m.clean_results, err);
    for (uint64_t seed = 0; ok && seed < NUDGES; seed++)
        ok = uf_report_progress(&options->progress, "rounding noise", seed, NUDGES, err) &&
             nudge(&m, site_to_nudge(model), seed, err);
    if (ok)
        uf_judge_widen(judge, HEADROOM * typical_worst(&m));
    unflip_session_free(m.clean);
    unflip_session_free(m.nudged);
    return ok;
}
