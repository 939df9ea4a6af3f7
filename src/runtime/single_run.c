#include "runtime/single_run.h"

#include <string.h>

#include "fault/list.h"

/* The options are read as unflip_inject reads them, and the session keeps any injection of its own. */
static bool take_faults(uf_single_run *run, unflip_session *session, const unflip_faults *faults,
                        unflip_error *err) {
    uf_injection *sessions_own = session->injection;
    session->injection = NULL;
    const bool ok = unflip_inject(session, run->mode, faults, err);
    run->injection = session->injection;
    session->injection = sessions_own;
    run->faults = ok ? &run->injection->faults : NULL;
    return ok;
}

bool uf_single_run_open(uf_single_run *run, unflip_session *session, unflip_mode mode,
                        const unflip_input *input, size_t number, const unflip_faults *faults,
                        unflip_error *err) {
    const uf_model *model = session->model->loaded;
    *run = (uf_single_run){.scheduler = uf_session_scheduler(session, mode, err),
                           .graph = &model->graph,
                           .mode = mode,
                           .number = number};
    if (!run->scheduler || (faults && !take_faults(run, session, faults, err)) ||
        !uf_batch_fill(&session->batch, model, run->scheduler, input, 1, number, NULL, err))
        return false;
    run->input = session->batch.encoded.items;
    run->extent = session->batch.jobs.items->extent;
    if (faults && !uf_run_clean(run, NULL, err))
        return false;
    run->extent = faults ? run->clean.extent : run->extent;
    return true;
}

void uf_single_run_close(uf_single_run *run) {
    uf_job *jobs[] = {&run->clean, &run->faulty};
    for (size_t i = 0; run->scheduler && i < UF_COUNT(jobs); i++) {
        uf_job_reset(run->scheduler, jobs[i], NULL);
        uf_job_free(jobs[i]);
    }
    uf_weight_strike_free(&run->weights);
    free(run->struck_weights);
    free(run->weight_faults.items);
    uf_injection_free(run->injection);
}

uf_recording uf_new_recording(const uf_single_run *run, size_t first, size_t end) {
    return (uf_recording){.graph = uf_single_run_graph(run),
                          .mode = run->mode,
                          .first_op = first,
                          .end_op = end,
                          .choice = run->choice,
                          .context = run->input->context_tokens};
}

static bool run_job(uf_single_run *run, uf_job *job, const uf_faults *faults, uf_recording *recording,
                    unflip_error *err) {
    uf_job_reset(run->scheduler, job, run->input);
    job->strike.logging = true;
    if (!uf_strike_begin(&job->strike, faults, run->trial, run->number, &run->extent, err))
        return false;
    job->strike.recording = recording;
    return uf_scheduler_run(run->scheduler, job, 1, uf_faults_strike_weights(faults) ? &run->weights : NULL,
                            err) &&
           (!recording || !recording->out_of_memory || uf_fail_memory(err));
}

/* With faults that strike nowhere, so that an input whose sites are not the model's is refused. */
bool uf_run_clean(uf_single_run *run, uf_recording *recording, unflip_error *err) {
    const uf_faults none = {.graph = run->graph};
    const bool ok = run_job(run, &run->clean, &none, recording, err);
    run->clean.strike.faults = NULL;
    return ok;
}

static uf_fault_log *unwritten_log(const uf_single_run *run) {
    return run->injection && run->injection->log.file ? &run->injection->log : NULL;
}

static void note_weight_fault(void *context, const uf_weight_fault *fault) {
    uf_single_run *run = context;
    if (fault->param != UF_NONE)
        run->struck_weights[fault->param]++;
    if (run->weight_faults.count <= UF_MOST_FAULTS_SHOWN)
        run->weight_faults.items[run->weight_faults.count++] = *fault;
    if (unwritten_log(run))
        uf_log_weight(unwritten_log(run)->file, run->graph, NULL, run->trial, fault);
}

bool uf_run_faulty(uf_single_run *run, uf_recording *recording, unflip_error *err) {
    free(run->struck_weights);
    run->weight_faults.count = 0;
    run->weights.faults = run->faults, run->weights.trial = run->trial;
    run->weights.landed = note_weight_fault, run->weights.context = run;
    if (!(run->struck_weights = UF_NEW(size_t, run->graph->params.count, err)) ||
        !UF_RESERVE(&run->weight_faults, UF_MOST_FAULTS_SHOWN + 1, err) ||
        !run_job(run, &run->faulty, run->faults, recording, err))
        return false;
    uf_fault_log *log = unwritten_log(run);
    if (log)
        uf_write_log(log->file, NULL, &run->faulty);
    return !log || uf_fault_log_commit(log, err);
}
