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

/* The struck processes */

enum { REPLIED = 73 }; /* an exit status that a damaged process will hardly give by chance */

typedef struct {
    const uf_stress_runner *runner;
    const uf_flip *flips;
    size_t count;
    int socket;
    uf_flipper flipper;
    bool warming_up;
    double started;
} struck_run;

/* Processor time, so that a busy machine makes no run look hung. It allows for several passes and a reload.
 */
static double hang_seconds(const uf_stress_runner *runner) {
    static const double WEIGHT_BYTES_A_SECOND = 2e8;
    return 0.2 + 10 * runner->clean_seconds + (double)runner->weight_bytes / WEIGHT_BYTES_A_SECOND;
}

/* For a run that waits for ever, and so uses no processor time. An isolated one waits for its worker first.
 */
static double waiting_seconds(const uf_stress_runner *runner) {
    return (runner->isolate ? 100 : 20) * hang_seconds(runner) + 20 * runner->warm_up_seconds +
           4 * runner->session->options.deadline;
}

static void die_after(clockid_t clock, double seconds) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU};
    const struct itimerspec setting = uf_timer_setting(seconds);
    timer_t timer;
    if (timer_create(clock, &event, &timer) || timer_settime(timer, 0, &setting, NULL))
        _exit(1);
}

/* Returns in a copy of this process for each flip in turn, and in this process itself for the last. For a
 * copy that dies without a reply it sends the signal that ended it. Unlike fork, _Fork takes no lock that the
 * interrupted code may hold. */
static void fork_for_each_flip(void *context) {
    struck_run *run = context;
    for (size_t i = 0; i < run->count; i++) {
        run->flipper.flip = run->flips[i];
        run->flipper.record = &run->runner->record->flips[i];
        if (i + 1 == run->count)
            return;
        const pid_t copy = _Fork();
        if (!copy) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            die_after(CLOCK_PROCESS_CPUTIME_ID, hang_seconds(run->runner));
            die_after(CLOCK_MONOTONIC, waiting_seconds(run->runner));
            return;
        }
        int status;
        if (copy < 0 || waitpid(copy, &status, 0) != copy)
            _exit(1);
        const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        if (signal || WEXITSTATUS(status) != REPLIED)
            uf_send(run->socket, &signal, sizeof signal, INFINITY);
    }
}

static void begin_inference(void *context) {
    struck_run *run = context;
    const uf_stress_runner *runner = run->runner;
    if (run->warming_up)
        return;
    uf_unshare_changed_pages(runner->footprint);
    if (run->count) {
        run->flipper = (uf_flipper){.flip = *run->flips,
                                    .vectors = runner->vectors,
                                    .record = runner->record->flips,
                                    .signal_stack = runner->signal_stack,
                                    .at_instant = fork_for_each_flip,
                                    .context = run};
        if (!uf_flipper_arm(&run->flipper))
            _exit(1);
    } else {
        run->started = uf_thread_seconds();
    }
}

static void end_inference(void *context) {
    struck_run *run = context;
    uf_flipper_disarm(&run->flipper);
    run->runner->record->seconds = uf_thread_seconds() - run->started;
    run->warming_up = false; /* a worker has its own copy of this */
}

/* A new process must fault in its code and copy the pages that it writes. That can take longer than a small
 * model does, and would draw the timer to instants at which nothing is being computed. It warms up on
 * another input, so that a write that a flip prevents leaves a wrong value behind, as it would in service. */
static void warm_up(struck_run *run) {
    const uf_stress_runner *runner = run->runner;
    unflip_result result;
    run->warming_up = true;
    if (!unflip_run(runner->session, runner->mode, runner->other_input, 1, &result, NULL))
        _exit(1);
    run->warming_up = false;
}

/* Plays the caller of unflip_run, and sends what that caller gets: a result, or nothing for an error. */
static void run_in_child(void *context, int socket) {
    struck_run *run = context;
    const uf_stress_runner *runner = run->runner;
    unflip_session *session = runner->session;
    unflip_result result;
    bool answered;
    run->socket = socket;
    prctl(PR_SET_DUMPABLE, 0); /* a collector of core dumps would be started for every crash */
    session->options.isolate = runner->isolate;
    session->isolation.hooks =
        (uf_worker_hooks){.before = begin_inference, .after = end_inference, .context = run};
    warm_up(run);
    if (run->count)
        die_after(CLOCK_PROCESS_CPUTIME_ID, hang_seconds(runner));
    if (runner->isolate) {
        answered = unflip_run(session, runner->mode, runner->input, 1, &result, NULL);
        uf_child_stop(&session->isolation.worker);
    } else {
        begin_inference(run);
        answered = unflip_run(session, runner->mode, runner->input, 1, &result, NULL);
        end_inference(run);
    }
    uf_bytes reply = {0};
    if ((!answered || uf_write_result(&reply, &result, NULL)) &&
        uf_send(socket, reply.items, reply.count, INFINITY) == UF_DELIVERED)
        _exit(REPLIED);
    free(reply.items);
}

/* The process that judges them */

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

static uf_stress_verdict judge_death(int signal) {
    return (uf_stress_verdict){.outcome = signal == SIGXCPU ? UF_STRESS_HUNG : UF_STRESS_CRASHED};
}

/* A copy's own timer ends it before this gives up on them all. */
static uf_stress_verdict judge_next(uf_stress_runner *runner, uf_child *child, double patience) {
    const uf_delivery delivery = uf_receive(child->socket, &runner->reply, uf_seconds() + patience);
    int signal;
    if (delivery != UF_DELIVERED) {
        signal = uf_child_stop(child);
        return judge_death(delivery == UF_TIMED_OUT ? SIGXCPU : signal);
    }
    if (runner->reply.count != sizeof signal)
        return judge_reply(runner);
    memcpy(&signal, runner->reply.items, sizeof signal);
    return judge_death(signal);
}

/* A copy of a worker would have no caller. */
size_t uf_most_flips_at_once(const uf_stress_runner *runner) {
    return runner->isolate ? 1 : UF_STRESS_PLACES;
}

bool uf_stress_run(uf_stress_runner *runner, const uf_flip *flips, size_t count, uf_stress_verdict *verdicts,
                   unflip_error *err) {
    struck_run run = {.runner = runner, .flips = flips, .count = count};
    uf_child child = {0};
    *runner->record = (uf_stress_run_record){0};
    if (!uf_child_start(&child, run_in_child, &run, err))
        return false;
    for (size_t i = 0; i < UF_MAX(count, 1); i++) {
        verdicts[i] = (uf_stress_verdict){0};
        if (!child.pid)
            continue;
        verdicts[i] = judge_next(runner, &child, count ? 1.5 * waiting_seconds(runner) : INFINITY);
        verdicts[i].landed = runner->record->flips[i].landed;
        verdicts[i].instruction = runner->record->flips[i].instruction;
    }
    uf_child_stop(&child);
    while (wait(NULL) > 0) /* a worker or a copy that it left, which dies with it */
        continue;
    return true;
}
