/* Runs the jobs of each input shape together, on a scheduler for that shape's variant of the model. */
#include "models/variants.h"
#include "runtime/runner.h"

static const char OTHER_SITES[] =
    "this input runs on other sites than those that the model lists, so they cannot be struck or calibrated; "
    "export the model with this input's shape fixed, or give it the texts or images that it takes";

/* A variant that stands alone is guarded as a model of its own, by the same method. */
static unflip_model *model_alone(const uf_scheduler *scheduler, const uf_model *variant, unflip_error *err) {
    const unflip_model *owner = scheduler->model;
    const char *method = scheduler->protection == owner->protection ? owner->protect : "none";
    if (scheduler->protection != owner->protection && scheduler->protection->guards_sites) {
        uf_set_error(err, UNFLIP_ERROR_UNSUPPORTED, "%s", OTHER_SITES);
        return NULL;
    }
    return uf_model_borrow((uf_model *)variant, owner->backend, method, scheduler->pool, err);
}

void uf_drop_variant_scheduler(uf_scheduler *scheduler) {
    uf_scheduler_free(scheduler->shaped.scheduler);
    uf_model_give_back(scheduler->shaped.alone, scheduler->model);
    if (scheduler->shaped.variant)
        uf_variant_release(scheduler->model->loaded, scheduler->shaped.variant);
    scheduler->shaped = (uf_shaped_scheduler){0};
}

/* Only the latest is kept, since each holds the memory of a whole run. */
static uf_scheduler *scheduler_for(uf_scheduler *scheduler, const uf_model *variant, unflip_error *err) {
    uf_shaped_scheduler *shaped = &scheduler->shaped;
    if (!variant)
        return scheduler;
    if (shaped->scheduler && shaped->variant == variant)
        return shaped->scheduler;
    uf_drop_variant_scheduler(scheduler);
    if (!uf_variant_hold(scheduler->model->loaded, variant, err))
        return NULL;
    shaped->variant = variant;
    const unflip_session_options none = {0};
    if (!variant->stands_alone)
        shaped->scheduler = uf_scheduler_of_graph(scheduler->model, &variant->graph, scheduler->protection,
                                                  scheduler->mode, &none, scheduler->pool, err);
    else if ((shaped->alone = model_alone(scheduler, variant, err)))
        shaped->scheduler = uf_scheduler_new(shaped->alone, shaped->alone->protection, variant->usual_mode,
                                             &none, scheduler->pool, err);
    return shaped->scheduler;
}

bool uf_run_by_shape(uf_scheduler *scheduler, uf_job *jobs, size_t count, uf_weight_strike *weights,
                     unflip_error *err) {
    for (size_t i = 0; i < count; i++)
        jobs[i].waits = !jobs[i].idle;
    for (size_t first = 0; first < count; first++) {
        if (!jobs[first].waits)
            continue;
        const uf_model *variant = jobs[first].input->variant;
        uf_scheduler *chosen = scheduler_for(scheduler, variant, err);
        if (!chosen)
            return false;
        chosen->progress = scheduler->progress, chosen->recovery.deadline = scheduler->recovery.deadline;
        chosen->pending.count = 0;
        for (uf_job *job = jobs + first; job < jobs + count; job++) {
            if (!job->waits || job->input->variant != variant)
                continue;
            if (variant && variant->stands_alone && (weights || job->strike.faults))
                return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "%s", OTHER_SITES);
            job->waits = false;
            if (!UF_PUSH(&chosen->pending, job, err))
                return false;
        }
        if (!uf_run_pending(chosen, weights, err))
            return false;
    }
    return true;
}
