/* Faults in a session's runs. */
#include "fault/list.h"
#include "runtime/session.h"

void uf_injection_free(uf_injection *injection) {
    if (!injection)
        return;
    uf_fault_log_discard(&injection->log);
    uf_weight_strike_free(&injection->weights);
    free(injection->faults.places.items);
    uf_fault_options_free(&injection->options);
    free(injection);
}

static bool is_one_cell(const uf_fault_options *o, unflip_error *err) {
    if (!uf_is_one_fault_model(o, err))
        return false;
    return (o->trials <= 1 && (!o->list || o->list->trials <= 1)) ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "several trials, by `trials` or in a fault list, need eval or scan");
}

bool unflip_inject(unflip_session *session, unflip_mode mode, const unflip_faults *faults,
                   unflip_error *err) {
    const uf_model *model = session->model->loaded;
    uf_injection *injection = uf_check_mode(model, mode, err) ? UF_NEW(uf_injection, 1, err) : NULL;
    if (!injection || !uf_read_fault_options(&injection->options, faults, model, mode, err) ||
        !is_one_cell(&injection->options, err) ||
        !uf_faults_all(&injection->faults, &injection->options, err) ||
        (faults->log && !uf_fault_log_open(&injection->log, faults->log, model, err))) {
        uf_injection_free(injection);
        return false;
    }
    injection->weights.faults = &injection->faults;
    uf_injection_free(session->injection);
    session->injection = injection;
    return true;
}

static void log_weight(void *context, const uf_weight_fault *fault) {
    const uf_injection *injection = context;
    uf_log_weight(injection->log.file, injection->faults.graph, NULL, 0, fault);
}

void uf_write_log(FILE *file, const char *cell, uf_job *job) {
    const uf_strike *strike = &job->strike;
    uf_strike_settle_log(&job->strike);
    for (size_t i = 0; i < strike->log.count; i++)
        uf_log_tap(file, strike->faults->graph, cell, strike->trial, strike->input, &strike->log.items[i]);
}

bool uf_run_injected(unflip_session *session, uf_scheduler *scheduler, unflip_error *err) {
    uf_injection *injection = session->injection;
    uf_job *jobs = session->batch.jobs.items;
    const size_t count = session->batch.count;
    if (uf_faults_need_extent(&injection->faults) && !uf_scheduler_run(scheduler, jobs, count, NULL, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        jobs[i].strike.logging = injection->log.file != NULL;
        if (!uf_strike_begin(&jobs[i].strike, &injection->faults, 0, injection->inputs++, &jobs[i].extent,
                             err))
            return false;
    }
    /* Every batch meets the same weight faults, which count and are logged once. */
    uf_weight_strike *weights = uf_faults_strike_weights(&injection->faults) ? &injection->weights : NULL;
    injection->weights.landed = injection->log.file && !injection->weights_counted ? log_weight : NULL;
    injection->weights.context = injection;
    if (!uf_scheduler_run(scheduler, jobs, count, weights, err))
        return false;
    injection->injected.landed += injection->weights_counted ? 0 : injection->weights.count;
    injection->weights_counted = true;
    for (size_t i = 0; i < count; i++) {
        injection->injected.landed += jobs[i].strike.landed;
        injection->injected.missed += uf_strike_missed(&jobs[i].strike);
        if (injection->log.file)
            uf_write_log(injection->log.file, NULL, &jobs[i]);
    }
    return true;
}

bool unflip_inject_end(unflip_session *session, unflip_injected *injected, unflip_error *err) {
    uf_injection *injection = session->injection;
    *injected = injection ? injection->injected : (unflip_injected){0};
    if (!injection)
        return true;
    if (injection->faults.list)
        injected->missed += uf_fault_list_beyond(injection->faults.list, injection->inputs);
    bool ok = !injection->log.file || uf_fault_log_commit(&injection->log, err);
    uf_injection_free(injection);
    session->injection = NULL;
    return ok;
}
