#include "runtime/recovery.h"

#include "runtime/runner.h"

enum {
    MOST_STALLS = 32,      /* where there is no deadline */
    STALLS_BEFORE_FULL = 2 /* from then on a repair looks at all the weights */
};

static void list_schedule(const uf_schedule *s, uf_memory_list *list) {
    uf_list_memory(list, s, sizeof *s);
    UF_LIST_ARRAY(list, &s->order);
    UF_LIST_ARRAY(list, &s->dying);
    UF_LIST_ARRAY(list, &s->stages);
    uf_list_memory(list, s->placements, s->graph->ops.count * sizeof *s->placements);
}

/* Schedules that were made from a damaged graph cannot be kept. The session sees the repair, and starts
 * again. */
static bool guard_variant(uf_scheduler *scheduler, unflip_error *err) {
    if (!(scheduler->recovery.graph = uf_guard_graph(scheduler->model, scheduler->graph, err)))
        return false;
    return uf_constants_intact(scheduler->recovery.graph, UF_ALL_CONSTANTS) ||
           (uf_restore_constants(scheduler->model, scheduler->protection, NULL, err) &&
            uf_fail(err, UNFLIP_ERROR_FAULT,
                    "the graph for this input's shape was damaged; run the input again"));
}

static bool constants_intact(const uf_recovery *recovery) {
    return uf_constants_intact(recovery->constants, UF_ALL_CONSTANTS) &&
           uf_constants_intact(recovery->graph, UF_ALL_CONSTANTS);
}

bool uf_recovery_init(uf_scheduler *scheduler, unflip_error *err) {
    if (!scheduler->protection->code)
        return true;
    uf_memory_list list = {0};
    uf_list_memory(&list, &scheduler->mode, sizeof scheduler->mode);
    uf_list_memory(&list, &scheduler->keeps_logits, sizeof scheduler->keeps_logits);
    uf_list_memory(&list, &scheduler->generation, sizeof scheduler->generation);
    uf_list_memory(&list, scheduler->schedules, sizeof scheduler->schedules);
    for (int part = 0; part < UF_PARTS; part++)
        if (scheduler->schedules[part])
            list_schedule(scheduler->schedules[part], &list);
    return (scheduler->recovery.constants = uf_constants_new(&list, 1, err)) &&
           uf_guard_constants(scheduler->model, err) &&
           (scheduler->graph == &scheduler->model->loaded->graph || guard_variant(scheduler, err));
}

typedef struct {
    uf_scheduler *scheduler;
    uf_job **jobs;
    size_t count;
    unflip_error *err;
    bool ok;
} pass;

/* The schedules are verified before, so that a damaged pointer is seldom followed; and after, which covers
 * every use.
 */
static void run_under_lock(void *context) {
    pass *p = context;
    uf_scheduler *scheduler = p->scheduler;
    uf_lock_to_read(&scheduler->model->weights_lock);
    scheduler->recovery.mends = scheduler->model->mends;
    bool intact = constants_intact(&scheduler->recovery);
    if (intact) {
        p->ok = scheduler->mode <= UNFLIP_CLASSIFY ? uf_encode_jobs(scheduler, p->jobs, p->count, p->err)
                                                   : uf_decode_jobs(scheduler, p->jobs, p->count, p->err);
        intact = constants_intact(&scheduler->recovery);
    }
    uf_rwlock_unlock(&scheduler->model->weights_lock);
    scheduler->recovery.constants_damaged = !intact;
    for (size_t i = 0; !intact && i < p->count; i++) {
        p->jobs[i]->alarms++;
        p->jobs[i]->verdict = UF_RESTORE;
    }
}

bool uf_run_guarded_pass(uf_scheduler *scheduler, uf_job **jobs, size_t count, unflip_error *err) {
    pass p = {.scheduler = scheduler, .jobs = jobs, .count = count, .err = err, .ok = true};
    int core = UF_NONE;
    for (size_t i = 0; i < count; i++) {
        jobs[i]->recovery.suspect.known = false;
        core = jobs[i]->recovery.avoids_core ? jobs[i]->recovery.earlier.core : core;
    }
    scheduler->recovery.avoided_core = UF_NONE;
    if (core < 0)
        run_under_lock(&p);
    else if (uf_pool_avoid_core(scheduler->pool, core, run_under_lock, &p))
        scheduler->recovery.avoided_core = core;
    return p.ok;
}

static bool restore_weights(const uf_scheduler *scheduler, const uf_suspect *suspect,
                            uf_weight_strike *strike) {
    const uf_graph *graph = scheduler->graph;
    uf_restoring restoring = {.protection = scheduler->protection,
                              .suspect = suspect,
                              .mends = scheduler->recovery.mends,
                              .strike = strike,
                              .pool = scheduler->pool};
    if (suspect->known && scheduler->recovery.stalls < STALLS_BEFORE_FULL)
        restoring.suspected =
            uf_weights_read(graph, &graph->ops.items[suspect->op], suspect->first, suspect->count);
    return uf_restore(scheduler->model, &restoring, NULL);
}

void uf_mend_after_pass(uf_scheduler *scheduler, uf_weight_strike *strike) {
    uf_recovery *recovery = &scheduler->recovery;
    recovery->stalls = scheduler->pending.count == recovery->pending ? recovery->stalls + 1 : 0;
    recovery->pending = scheduler->pending.count;
    const uf_job *failed = NULL;
    for (size_t i = 0; !failed && i < scheduler->pending.count; i++)
        failed = scheduler->pending.items[i]->verdict == UF_RESTORE ? scheduler->pending.items[i] : NULL;
    if (recovery->constants_damaged)
        recovery->hopeless =
            !uf_restore_constants(scheduler->model, scheduler->protection, recovery->constants, NULL);
    else
        recovery->hopeless = failed && !restore_weights(scheduler, &failed->recovery.suspect, strike);
}

/* The same wrong bits from whole weights, in two passes on one core. */
static bool points_to_core(const uf_job_recovery *job) {
    return job->suspect.known && job->earlier.known && job->suspect.core == job->earlier.core;
}

bool uf_job_runs_again(const uf_scheduler *scheduler, uf_job *job) {
    const uf_recovery *recovery = &scheduler->recovery;
    uf_job_recovery *own = &job->recovery;
    const bool mended = scheduler->model->mends != recovery->mends;
    if (job->verdict == UF_ACCEPT) {
        if (own->avoids_core && recovery->avoided_core == own->earlier.core)
            uf_record(scheduler->model, UNFLIP_EVENT_CORE_FAILURE, 1, &own->earlier);
        return false;
    }
    if (job->verdict == UF_REFUSE)
        return false;
    if (job->verdict != UF_RESTORE || !mended) {
        own->failures++;
        own->avoids_core = points_to_core(own);
        own->earlier = own->suspect;
        job->weights_verified |= job->verdict == UF_RESTORE;
    }
    const bool in_time =
        recovery->deadline > 0 ? uf_seconds() < recovery->deadline : recovery->stalls < MOST_STALLS;
    const bool again = in_time && !recovery->hopeless && own->failures < UF_MOST_PASSES;
    uf_record(scheduler->model, UNFLIP_EVENT_RERUN, again, &own->suspect);
    return again;
}
