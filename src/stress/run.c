#include "stress/run.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/threads.h"
#include "runtime/isolation_messages.h"
#include "runtime/session.h"

/* The struck process */

typedef struct {
    const uf_stress_runner *runner;
    const uf_flip *flip;
    uf_flipper flipper;
    double started;
} struck_run;

static void begin_inference(void *context) {
    struck_run *run = context;
    const uf_stress_runner *runner = run->runner;
    uf_unshare_changed_pages(runner->footprint);
    if (run->flip) {
        run->flipper = (uf_flipper){.flip = *run->flip,
                                    .vectors = runner->vectors,
                                    .record = &runner->record->flip,
                                    .signal_stack = runner->signal_stack};
        if (!uf_flipper_arm(&run->flipper))
            _exit(1);
    } else {
        run->started = uf_thread_seconds();
    }
}

static void end_inference(void *context) {
    const struck_run *run = context;
    uf_flipper_disarm();
    run->runner->record->seconds = uf_thread_seconds() - run->started;
}

/* Processor time, so that a busy machine makes no run look hung. It allows for several passes and a reload.
 */
static double hang_seconds(const uf_stress_runner *runner) {
    static const double WEIGHT_BYTES_A_SECOND = 2e8;
    return 0.2 + 10 * runner->clean_seconds +
           (double)unflip_model_describe(runner->session->model).weight_bytes / WEIGHT_BYTES_A_SECOND;
}

static bool die_if_hung(double seconds) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU};
    const struct itimerspec setting = uf_timer_setting(seconds);
    timer_t timer;
    return !timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) &&
           !timer_settime(timer, 0, &setting, NULL);
}

/* Plays the caller of unflip_run, and sends what that caller gets: a result, or nothing for an error. */
static void run_in_child(void *context, int socket) {
    struck_run *run = context;
    const uf_stress_runner *runner = run->runner;
    unflip_session *session = runner->session;
    unflip_result result;
    bool answered;
    prctl(PR_SET_DUMPABLE, 0); /* a collector of core dumps would be started for every crash */
    if (run->flip && !die_if_hung(hang_seconds(runner)))
        return;
    if (runner->isolate) {
        session->options.isolate = true;
        session->isolation.hooks =
            (uf_worker_hooks){.before = begin_inference, .after = end_inference, .context = run};
        answered = unflip_run(session, runner->mode, runner->input, 1, &result, NULL);
        uf_child_stop(&session->isolation.worker);
    } else {
        begin_inference(run);
        answered = unflip_run(session, runner->mode, runner->input, 1, &result, NULL);
        end_inference(run);
    }
    uf_bytes reply = {0};
    if (!answered || uf_write_result(&reply, &result, NULL))
        uf_send(socket, reply.items, reply.count, INFINITY);
    free(reply.items);
}

/* The process that judges it */

static bool has_same_form(const unflip_result *clean, const unflip_result *result) {
    return clean->width == result->width && !clean->vector == !result->vector &&
           !clean->text == !result->text;
}

static bool has_same_choices(const unflip_result *clean, const unflip_result *result) {
    bool same = clean->label == result->label && clean->prediction_count == result->prediction_count &&
                fabs(clean->probability - result->probability) <= 0.01 &&
                (!clean->text || !strcmp(clean->text, result->text));
    for (size_t i = 0; same && i < clean->prediction_count; i++) {
        const unflip_prediction *a = &clean->predictions[i], *b = &result->predictions[i];
        same = a->label == b->label && a->start == b->start && a->end == b->end;
        for (size_t side = 0; side < UF_COUNT(a->box); side++)
            same &= fabsf(a->box[side] - b->box[side]) <= 1;
    }
    return same;
}

/* A campaign's faults never reach what is worked out from the output, so its judge takes that on trust. These
 * flips do reach it. */
static uf_stress_verdict judge_result(const uf_stress_runner *runner, unflip_result result) {
    if (result.bad)
        return (uf_stress_verdict){.outcome = UF_STRESS_REFUSED};
    if (!has_same_form(&runner->clean, &result))
        return (uf_stress_verdict){.outcome = UF_STRESS_SILENT, .distance = 1};
    result.finite &= isfinite(result.loss);
    for (size_t i = 0; i < result.width; i++)
        result.finite &= isfinite(result.vector[i]);
    const uf_run run = uf_judge_run(runner->judge, &runner->clean, &result);
    if (run.flags & UF_RUN_IDENTICAL && !has_same_choices(&runner->clean, &result))
        return (uf_stress_verdict){.outcome = UF_STRESS_SILENT, .distance = 1};
    const uf_outcome outcome = uf_outcome_of(&run, uf_judge_limit(runner->judge));
    return (uf_stress_verdict){.outcome = outcome == UF_SILENT      ? UF_STRESS_SILENT
                                          : outcome == UF_CORRECTED ? UF_STRESS_CORRECTED
                                                                    : UF_STRESS_HARMLESS,
                               .distance = run.distance};
}

static uf_stress_verdict judge_reply(const uf_stress_runner *runner) {
    if (!runner->reply.count)
        return (uf_stress_verdict){.outcome = UF_STRESS_REFUSED};
    uf_message_reader reader = uf_read_message(&runner->reply);
    const unflip_result result = uf_read_result(&reader);
    return reader.damaged ? (uf_stress_verdict){.outcome = UF_STRESS_SILENT, .distance = 1}
                          : judge_result(runner, result);
}

/* For a run that waits for ever, and so uses no processor time. An isolated one waits for its worker first.
 */
static double waiting_seconds(const uf_stress_runner *runner) {
    return (runner->isolate ? 100 : 20) * hang_seconds(runner) + 4 * runner->session->options.deadline;
}

bool uf_stress_run(uf_stress_runner *runner, const uf_flip *flip, uf_stress_verdict *verdict,
                   unflip_error *err) {
    struck_run run = {.runner = runner, .flip = flip};
    uf_child child = {0};
    *runner->record = (uf_stress_run_record){0};
    const double patience = flip ? waiting_seconds(runner) : INFINITY;
    if (!uf_child_start(&child, run_in_child, &run, err))
        return false;
    const uf_delivery delivery = uf_receive(child.socket, &runner->reply, uf_seconds() + patience);
    const int signal = uf_child_stop(&child);
    while (wait(NULL) > 0) /* a worker that it left, which dies with it */
        continue;
    if (delivery == UF_DELIVERED)
        *verdict = judge_reply(runner);
    else
        *verdict = (uf_stress_verdict){
            .outcome = delivery == UF_TIMED_OUT || signal == SIGXCPU ? UF_STRESS_HUNG : UF_STRESS_CRASHED};
    return true;
}
