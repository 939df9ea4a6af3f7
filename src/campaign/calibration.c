#include "campaign/calibration.h"

#include <string.h>

#include "graph/sites.h"
#include "runtime/protect.h"
#include "runtime/session.h"
#include "store/store.h"
#include "tasks/for_model.h"

void uf_set_prefix(uf_task *task, const char *prefix) {
    for (size_t i = 0; prefix && i < task->rows * task->row_inputs + task->train_count; i++)
        (i < task->train_count ? &task->train[i] : &task->inputs[i - task->train_count])->prompt = prefix;
}

uf_protection *uf_observe_bounds(unflip_model *model, unflip_mode mode, const unflip_campaign *o,
                                 const char *prefix, uf_pool *pool, unflip_error *err) {
    uf_task *data = uf_open_calibration_task(model, o, err);
    uf_protection *observer = NULL;
    if (data) {
        uf_set_prefix(data, prefix);
        observer = uf_calibrate(model, mode, &o->session, data->inputs, data->rows, pool, &o->progress, err);
    }
    if (!observer && err && err->code != UNFLIP_ERROR_CANCELLED)
        uf_fail_at(err, "`calibrate`%s",
                   strstr(err->message, "`columns`") ? " (its option is `calibrate_columns`)" : "");
    uf_task_close(data);
    return observer;
}

bool uf_needs_calibration(const char *protect) {
    return uf_method_needs_bounds(uf_method_named(protect));
}

bool uf_check_before_calibrating(const uf_graph *graph, unflip_mode mode, const unflip_campaign *o,
                                 unflip_error *err) {
    uf_fault_options faults = {0};
    uint8_t *marks = o->guard_sites ? uf_select_sites(graph, o->guard_sites, err) : NULL;
    const bool ok =
        (marks || !o->guard_sites) &&
        (!o->faults || o->faults->list || uf_fault_options_parse(&faults, o->faults, graph, mode, err));
    uf_fault_options_free(&faults);
    free(marks);
    return ok;
}

/* Only rank 0 can tell an earlier campaign's store from the one that it is about to make. */
static bool resumes(const unflip_campaign *o) {
    return o->store && !o->dry_run && !(o->cluster && o->cluster->rank) && uf_is_store(o->store);
}

uf_protection *uf_campaign_protection(const unflip_model *model, const unflip_campaign *o,
                                      const char *protect, const uf_plan *observed, uf_pool *pool,
                                      unflip_error *err) {
    const unflip_model_options named = {
        .guard_sites = o->guard_sites, .guards = o->guards, .guard_count = o->guard_count};
    uf_protection *protection = uf_protect_with_guards(model->loaded, protect, &named, observed, pool, err);
    const unflip_guard *custom = protection ? protection->guard.custom : NULL;
    if (!custom || custom->version || !resumes(o))
        return protection;
    uf_set_error(
        err, UNFLIP_ERROR_USAGE,
        "%s holds runs that another guard than \"%s\" may have made; only a guard with a version resumes",
        o->store, custom->name);
    uf_protection_free(protection);
    return NULL;
}

static uf_protection *protect(unflip_model *model, unflip_mode mode, const unflip_campaign *o, uf_pool *pool,
                              unflip_error *err) {
    const bool bounds = o->calibrate && uf_needs_calibration(o->protect);
    if (!uf_check_before_calibrating(&model->loaded->graph, mode, o, err))
        return NULL;
    uf_protection *observer = bounds ? uf_observe_bounds(model, mode, o, o->prefix, pool, err) : NULL;
    uf_protection *protection =
        !bounds || observer
            ? uf_campaign_protection(model, o, o->protect, observer ? observer->plan : NULL, pool, err)
            : NULL;
    uf_protection_free(observer);
    return protection;
}

static bool fail_calibration(unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_USAGE, "`calibrate` goes with `protect` ranger, clamp, drop or range");
}

bool unflip_calibrate(unflip_model *model, unflip_mode mode, const unflip_campaign *o, unflip_error *err) {
    if (!o->calibrate || !o->protect)
        return fail_calibration(err);
    char *name = uf_format(err, "%s", o->protect);
    uf_pool *pool = name ? uf_pool_new(o->session.threads, err) : NULL;
    uf_protection *protection = pool ? protect(model, mode, o, pool, err) : NULL;
    if (protection) {
        uf_protection_free(model->protection);
        free(model->protect);
        model->protection = protection;
        model->protect = name;
    } else {
        free(name);
    }
    uf_pool_free(pool);
    return protection != NULL;
}

unflip_session *unflip_session_protected(unflip_model *model, unflip_mode mode, const unflip_campaign *o,
                                         unflip_error *err) {
    if ((o->calibrate && !o->protect && !fail_calibration(err)) || !uf_check_mode(model->loaded, mode, err))
        return NULL;
    unflip_session *session = unflip_session_new(model, &o->session, err);
    if (!session || !o->protect || (session->protection = protect(model, mode, o, session->pool, err)))
        return session;
    unflip_session_free(session);
    return NULL;
}
