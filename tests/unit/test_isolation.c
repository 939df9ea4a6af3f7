/* An isolated session gives an ordinary one's answers, whatever happens to its worker. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/session.h"
#include "stress/footprint.h"
#include "support/tiny.h"

typedef struct {
    tiny tiny;
    unflip_model *model;
    unflip_mode mode;
    unflip_session *ordinary, *isolated;
    unflip_result clean[TINY_TEXTS], results[TINY_TEXTS];
} fixture;

static void open_fixture(fixture *f, const char *scratch, tiny_kind kind, unflip_session_options options) {
    unflip_error err;
    *f = (fixture){0};
    static uint64_t seed; /* it names the folder too */
    tiny_write(&f->tiny, scratch, kind, ++seed);
    f->model = tiny_open(&f->tiny, "repair", "f32");
    f->mode = unflip_model_describe(f->model).usual_mode;
    options.max_new_tokens = 6;
    assert_ok(f->ordinary = unflip_session_new(
                  f->model, &(unflip_session_options){.threads = 1, .max_new_tokens = 6}, &err),
              err);
    options.isolate = true;
    assert_ok(f->isolated = unflip_session_new(f->model, &options, &err), err);
    assert_ok(unflip_run(f->ordinary, f->mode, f->tiny.inputs, TINY_TEXTS, f->clean, &err), err);
}

static void close_fixture(fixture *f) {
    unflip_session_free(f->isolated);
    unflip_session_free(f->ordinary);
    unflip_model_close(f->model);
    tiny_free(&f->tiny);
    assert_true(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

static bool is_same(const unflip_result *a, const unflip_result *b) {
    return !b->bad && a->width == b->width && a->label == b->label && a->loss == b->loss &&
           a->tokens == b->tokens && a->prediction_count == b->prediction_count &&
           a->output_count == b->output_count &&
           (!a->width || !memcmp(a->vector, b->vector, a->width * sizeof(float))) &&
           (a->text ? !strcmp(a->text, b->text) : !b->text);
}

static void assert_clean_answers(fixture *f) {
    unflip_error err;
    assert_ok(unflip_run(f->isolated, f->mode, f->tiny.inputs, TINY_TEXTS, f->results, &err), err);
    for (size_t i = 0; i < TINY_TEXTS; i++) {
        assert_true(is_same(&f->clean[i], &f->results[i]));
        if (i && f->results[i].width)
            assert_ptr_equal(f->results[i].vector, f->results[i - 1].vector + f->results[i - 1].width);
    }
}

static void every_mode_gives_the_same_answers(void **state) {
    static const tiny_kind kinds[] = {TINY_BERT, TINY_CLASSIFIER, TINY_T5, TINY_LLAMA, TINY_RESNET};
    unflip_error err;
    for (size_t i = 0; i < UF_COUNT(kinds); i++) {
        fixture f;
        open_fixture(&f, *state, kinds[i], (unflip_session_options){.threads = 1 + (int)i % 2});
        for (f.mode = UNFLIP_EMBED; f.mode <= UNFLIP_SCORE; f.mode++) {
            if (!unflip_model_describe(f.model).can[f.mode])
                continue;
            assert_ok(unflip_run(f.ordinary, f.mode, f.tiny.inputs, TINY_TEXTS, f.clean, &err), err);
            assert_clean_answers(&f);
        }
        assert_int_equal(unflip_model_counts(f.model).alarms, 0);
        close_fixture(&f);
    }
}

/* In memory that all the workers share. */
typedef struct {
    int signal, runs_to_spoil;
} saboteur;

static void sabotage(void *context) {
    saboteur *s = context;
    if (s->runs_to_spoil-- > 0)
        raise(s->signal);
}

static saboteur *hire_saboteur(unflip_session *session, int signal, int runs) {
    saboteur *s = uf_shared_memory(sizeof *s, NULL);
    *s = (saboteur){.signal = signal, .runs_to_spoil = runs};
    session->isolation.hooks = (uf_worker_hooks){.after = sabotage, .context = s};
    return s;
}

static void a_lost_worker_is_replaced(void **state) {
    static const struct {
        int signal, runs;
        double deadline;
    } losses[] = {{SIGSEGV, 1, 0}, {SIGKILL, 3, 0}, {SIGSTOP, 1, 0}, {SIGSTOP, 1, 0.5}};
    for (size_t i = 0; i < UF_COUNT(losses); i++) {
        fixture f;
        open_fixture(&f, *state, TINY_BERT,
                     (unflip_session_options){.threads = 1, .deadline = losses[i].deadline});
        saboteur *s = hire_saboteur(f.isolated, losses[i].signal, losses[i].runs);
        assert_clean_answers(&f);
        assert_true(f.results[0].alarm && unflip_model_counts(f.model).reruns >= TINY_TEXTS);
        assert_clean_answers(&f);
        assert_false(f.results[0].alarm);
        munmap(s, sizeof *s);
        close_fixture(&f);
    }
}

static void inputs_that_lose_every_worker_are_refused(void **state) {
    fixture f;
    unflip_error err;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){.threads = 1});
    /* Two workers for the pair, and three more for its first input. */
    saboteur *s = hire_saboteur(f.isolated, SIGSEGV, 5);
    assert_false(unflip_run(f.isolated, f.mode, f.tiny.inputs, 2, f.results, &err));
    assert_int_equal(err.code, UNFLIP_ERROR_FAULT);
    assert_error_says(&err, "input 0: its workers crashed");
    assert_true(f.results[0].bad && !f.results[0].vector);
    assert_true(is_same(&f.clean[1], &f.results[1]));
    assert_int_equal(unflip_model_counts(f.model).failures, 1);
    munmap(s, sizeof *s);
    close_fixture(&f);
}

static void a_bad_input_gets_the_usual_error(void **state) {
    fixture f;
    unflip_error usual, isolated;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){.threads = 1});
    const unflip_input inputs[] = {f.tiny.inputs[0], {.text = NULL}, f.tiny.inputs[2]};
    assert_false(unflip_run(f.ordinary, f.mode, inputs, 3, f.clean, &usual));
    assert_false(unflip_run(f.isolated, f.mode, inputs, 3, f.results, &isolated));
    assert_int_equal(usual.code, isolated.code);
    assert_string_equal(usual.message, isolated.message);
    assert_true(f.results[1].rejected && is_same(&f.clean[2], &f.results[2]));
    assert_int_equal(unflip_model_counts(f.model).failures, 0);
    close_fixture(&f);
}

static void count_restores(void *context, const unflip_event *event) {
    *(uint64_t *)context += event->kind == UNFLIP_EVENT_RESTORE ? event->count : 0;
}

static void damaged_weights_are_restored_for_both(void **state) {
    fixture f;
    uint64_t restores = 0;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){.threads = 1});
    unflip_model_listen(f.model, (unflip_listener){.report = count_restores, .context = &restores});
    const uf_graph *graph = &f.model->loaded->graph;
    float *weight = graph->weights + graph->weights_size / 2;
    const float whole = *weight;
    for (size_t i = 0; i < 64; i++)
        weight[i] += 1000;
    assert_clean_answers(&f);
    assert_true(restores > 0 && *weight != whole); /* the worker has mended its own pages */
    const pid_t first_worker = f.isolated->isolation.worker.pid;
    assert_true(unflip_model_scrub(f.model, SIZE_MAX, NULL) && *weight == whole);
    assert_clean_answers(&f);
    assert_int_not_equal(f.isolated->isolation.worker.pid, first_worker);
    close_fixture(&f);
}

static void *answer_on_a_thread(void *context) {
    fixture *f = context;
    return unflip_run(f->isolated, f->mode, f->tiny.inputs, TINY_TEXTS, f->results, NULL) ? f : NULL;
}

static void a_worker_outlives_the_thread_that_started_it(void **state) {
    fixture f;
    pthread_t thread;
    void *answered;
    int pipe_ends[2];
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){.threads = 2});
    assert_int_equal(pipe(pipe_ends), 0);
    assert_int_equal(pthread_create(&thread, NULL, answer_on_a_thread, &f), 0);
    assert_true(!pthread_join(thread, &answered) && answered);
    const pid_t worker = f.isolated->isolation.worker.pid;
    kill(worker, SIGINT); /* as from Ctrl-C */
    assert_clean_answers(&f);
    assert_int_equal(f.isolated->isolation.worker.pid, worker);
    close(pipe_ends[1]); /* and it holds none of the caller's pipes open */
    assert_int_equal(poll(&(struct pollfd){.fd = pipe_ends[0], .events = POLLIN}, 1, 5000), 1);
    close(pipe_ends[0]);
    close_fixture(&f);
}

static void kill_caller_and_wait(void *context) {
    (void)context;
    kill(getppid(), SIGKILL);
    for (;;)
        pause();
}

static void a_busy_worker_ends_with_its_caller(void **state) {
    fixture f;
    open_fixture(&f, *state, TINY_BERT, (unflip_session_options){.threads = 1});
    assert_clean_answers(&f);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork() == 0) { /* it must start a worker of its own, and leave this process's alone */
        f.isolated->isolation.hooks.before = kill_caller_and_wait;
        unflip_run(f.isolated, f.mode, f.tiny.inputs, 1, f.results, NULL);
        _exit(1);
    }
    alarm(30);
    for (int ended = 0; ended < 2; ended++)
        assert_int_not_equal(wait(NULL), f.isolated->isolation.worker.pid);
    alarm(0);
    assert_clean_answers(&f);
    assert_false(f.results[0].alarm);
    close_fixture(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(every_mode_gives_the_same_answers),
                                       scratch_test(a_lost_worker_is_replaced),
                                       scratch_test(inputs_that_lose_every_worker_are_refused),
                                       scratch_test(a_bad_input_gets_the_usual_error),
                                       scratch_test(damaged_weights_are_restored_for_both),
                                       scratch_test(a_worker_outlives_the_thread_that_started_it),
                                       scratch_test(a_busy_worker_ends_with_its_caller)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
