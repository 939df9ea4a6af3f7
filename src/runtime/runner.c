/* Puts jobs' sequences and their taps together as a batch, and carries the outcome back to the jobs. */
#include "runtime/runner.h"

#include <string.h>

#include "runtime/recording.h"

static const size_t MOST_KEPT_BYTES = (size_t)1 << 30;

void uf_runner_begin(uf_runner *runner) {
    runner->sequences.count = runner->struck_rows.count = runner->taps.count = runner->rows = 0;
}

bool uf_runner_add(const uf_scheduler *scheduler, uf_runner *runner, uf_job *job, uf_part part,
                   uf_sequence sequence, int beam, unflip_error *err) {
    const uf_struck_rows rows = {.strike = &job->strike,
                                 .stepwise = part == UF_DECODER,
                                 .past = sequence.feed.past,
                                 .tokens = sequence.feed.tokens,
                                 .source_tokens = job->extent.tokens,
                                 .first_output = job->extent.first_output,
                                 .beam = beam,
                                 .pass = job->pass,
                                 .checks = scheduler->protection->guards_sites ? scheduler->protection->checks
                                                                               : NULL};
    const size_t before = runner->taps.count;
    if (!UF_PUSH(&runner->struck_rows, rows, err) || !uf_draw_taps(&rows, &runner->taps, err))
        return false;
    if (job->strike.recording &&
        !uf_record_rows(job->strike.recording, &rows, &sequence, &runner->taps, before, err))
        return false;
    sequence.tap_count = runner->taps.count - before;
    sequence.may_abandon = job->may_abandon;
    sequence.findings.weights_verified = job->weights_verified;
    runner->rows += sequence.feed.tokens;
    return UF_PUSH(&runner->sequences, sequence, err);
}

uf_executor *uf_runner_executor(const uf_scheduler *scheduler, uf_runner *runner, uf_part part,
                                unflip_error *err) {
    if (!runner->executors[part])
        runner->executors[part] = uf_executor_new(scheduler->schedules[part], scheduler->model->backend, err);
    return runner->executors[part];
}

bool uf_runner_execute(const uf_scheduler *scheduler, uf_runner *runner, uf_part part, uf_pool *pool,
                       unflip_error *err) {
    if (!uf_runner_executor(scheduler, runner, part, err))
        return false;
    for (size_t i = 0, taps = 0; i < runner->sequences.count; i++) { /* the arrays have stopped moving */
        uf_sequence *sequence = &runner->sequences.items[i];
        sequence->taps = sequence->tap_count ? runner->taps.items + taps : NULL;
        sequence->hooks = uf_tap_hooks_for(&runner->struck_rows.items[i]);
        taps += sequence->tap_count;
    }
    const uf_execution execution = {.sequences = runner->sequences.items,
                                    .count = runner->sequences.count,
                                    .pool = pool,
                                    .changed = scheduler->changed};
    return uf_execute(runner->executors[part], &execution, err);
}

bool uf_runner_reserve(const uf_scheduler *scheduler, uf_runner *runner, uf_part part, uf_batch_size size,
                       uf_pool *pool, unflip_error *err) {
    uf_executor *executor = uf_runner_executor(scheduler, runner, part, err);
    return executor && UF_RESERVE(&runner->sequences, size.sequences, err) &&
           UF_RESERVE(&runner->struck_rows, size.sequences, err) &&
           uf_executor_reserve(executor, size, pool, err);
}

void uf_runner_free(uf_runner *runner) {
    for (int part = 0; part < UF_PARTS; part++)
        uf_executor_free(runner->executors[part]);
    free(runner->sequences.items);
    free(runner->struck_rows.items);
    free(runner->taps.items);
}

size_t uf_scheduler_kept_bytes(const uf_scheduler *scheduler, size_t tokens) {
    const uf_footprint whole =
        scheduler->schedules[UF_ENCODER] ? scheduler->schedules[UF_ENCODER]->whole_run : (uf_footprint){0};
    const size_t bytes = whole.fixed + tokens * (whole.token + 2 * (size_t)scheduler->generation.beams *
                                                                   uf_cache_size(scheduler, UF_DECODER));
    return bytes <= MOST_KEPT_BYTES ? bytes : 0;
}

void uf_job_absorb(uf_job *job, const uf_sequence *sequence) {
    const uf_verdict verdict = sequence->findings.verdict;
    job->alarms += sequence->findings.alarms;
    job->repairs += sequence->findings.repairs;
    job->verdict = UF_MAX(job->verdict, verdict);
    if (!job->recovery.suspect.known)
        job->recovery.suspect = sequence->findings.suspect;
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

bool uf_part_struck(const uf_scheduler *scheduler, const uf_job *job, uf_part part) {
    if (uf_strike_by_rate(&job->strike))
        return true;
    for (size_t i = 0; i < job->strike.fixed.count; i++) {
        const uf_tap *tap = &job->strike.fixed.items[i];
        const bool in_decoder = tap->phase == UF_AT_CACHE || scheduler->graph->ops.items[tap->op].stepwise;
        if (uf_tap_is_due(tap, job->pass) && in_decoder == (part == UF_DECODER))
            return true;
    }
    return uf_part_changed(scheduler, part);
}

bool uf_part_changed(const uf_scheduler *scheduler, uf_part part) {
    for (size_t i = 0; scheduler->changed && i < scheduler->graph->ops.count; i++)
        if (scheduler->changed[i] && scheduler->graph->ops.items[i].stepwise == (part == UF_DECODER))
            return true;
    return false;
}
