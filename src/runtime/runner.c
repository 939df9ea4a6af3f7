/* Puts jobs' sequences and their taps together as a batch, and carries the outcome back to the jobs. */
#include "runtime/runner.h"

#include <string.h>

void uf_runner_begin(uf_runner *runner) {
    runner->sequences.count = runner->windows.count = runner->taps.count = runner->rows = 0;
}

bool uf_runner_add(const uf_team *team, uf_runner *runner, uf_job *job, uf_part part, uf_sequence sequence,
                   int beam, unflip_error *err) {
    const uf_window window = {&job->strike,
                              part,
                              sequence.past,
                              sequence.tokens,
                              job->extent.tokens[UF_ENCODER],
                              job->extent.first_output,
                              beam,
                              job->pass,
                              team->protection->watching ? team->protection->watches : NULL};
    const size_t before = runner->taps.count;
    if (!UF_PUSH(&runner->windows, window, err) || !uf_window_taps(&window, &runner->taps, err))
        return false;
    sequence.tap_count = runner->taps.count - before;
    sequence.may_abandon = job->may_abandon;
    sequence.weights_verified = job->weights_verified;
    runner->rows += sequence.tokens;
    return UF_PUSH(&runner->sequences, sequence, err);
}

uf_executor *uf_runner_executor(const uf_team *team, uf_runner *runner, uf_part part, unflip_error *err) {
    const uf_guard *guard = team->protection->watching ? &team->protection->guard : NULL;
    if (!runner->executors[part])
        runner->executors[part] = uf_executor_new(team->graph, team->mode, part, guard, err);
    return runner->executors[part];
}

bool uf_runner_execute(const uf_team *team, uf_runner *runner, uf_part part, uf_pool *pool,
                       unflip_error *err) {
    if (!uf_runner_executor(team, runner, part, err))
        return false;
    for (size_t i = 0, taps = 0; i < runner->sequences.count; i++) { /* the arrays have stopped moving */
        uf_sequence *sequence = &runner->sequences.items[i];
        sequence->taps = sequence->tap_count ? runner->taps.items + taps : NULL;
        sequence->hooks = uf_window_hooks(&runner->windows.items[i]);
        taps += sequence->tap_count;
    }
    const uf_batch batch = {runner->sequences.items, runner->sequences.count, pool, team->changed};
    return uf_execute(runner->executors[part], &batch, err);
}

void uf_runner_free(uf_runner *runner) {
    for (int part = 0; part < UF_PARTS; part++)
        uf_executor_free(runner->executors[part]);
    free(runner->sequences.items);
    free(runner->windows.items);
    free(runner->taps.items);
}

void uf_job_absorb(uf_job *job, const uf_sequence *sequence) {
    const uf_verdict verdict = sequence->verdict;
    job->alarms += sequence->alarms;
    job->repairs += sequence->repairs;
    job->verdict = UF_MAX(job->verdict, verdict);
}

void uf_job_alarm(uf_job *job) {
    job->alarms++;
    job->verdict = UF_MAX(job->verdict, UF_RERUN);
}

bool uf_job_set_text(uf_job *job, const char *text, unflip_error *err) {
    job->text.count = 0;
    job->result.text = uf_append(&job->text, text, strlen(text), err) ? job->text.items : NULL;
    return job->result.text != NULL;
}

bool uf_job_copy_clean(uf_job *job, unflip_error *err) {
    const unflip_result *clean = &job->clean->result;
    unflip_result own = job->result;
    job->result = *clean;
    job->result.vector = own.vector;
    job->extent = job->clean->extent;
    if (clean->vector)
        memcpy(own.vector, clean->vector, clean->width * sizeof(float));
    return !clean->text || uf_job_set_text(job, clean->text, err);
}

bool uf_part_struck(const uf_team *team, const uf_job *job, uf_part part) {
    if (uf_strike_by_rate(&job->strike))
        return true;
    for (size_t i = 0; i < job->strike.fixed.count; i++)
        if (job->strike.fixed.items[i].pass == job->pass &&
            team->graph->ops.items[job->strike.fixed.items[i].op].part == part)
            return true;
    return uf_part_changed(team, part);
}

bool uf_part_changed(const uf_team *team, uf_part part) {
    for (size_t i = 0; team->changed && i < team->graph->ops.count; i++)
        if (team->changed[i] && team->graph->ops.items[i].part == part)
            return true;
    return false;
}
