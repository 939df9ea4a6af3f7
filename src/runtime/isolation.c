/* The caller's side of an isolated session: it sends the inputs to a worker, and replaces a worker that
 * crashes, falls silent or refuses an input. */
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "runtime/isolation_messages.h"
#include "runtime/session.h"

enum { MOST_WORKERS = 4 }; /* that one input is given to */

void uf_isolation_free(uf_isolation *isolation) {
    uf_child_stop(&isolation->worker);
    for (size_t i = 0; i < isolation->replies.count; i++)
        free(isolation->replies.items[i].items);
    free(isolation->replies.items);
    free(isolation->request.items);
    free(isolation->vectors.items);
}

typedef struct {
    unflip_model *model;
    void (*run)(void *context, int socket);
    void *context;
} model_fork;

/* The lock's other holders were not forked, and would never release it. A listener is the caller's code. */
static void run_with_model(void *context, int socket) {
    const model_fork *forked = context;
    forked->model->weights_lock = uf_rwlock_new();
    unflip_model_listen(forked->model, (unflip_listener){0});
    forked->run(forked->context, socket);
}

bool uf_fork_with_model(unflip_model *model, uf_child *child, void (*run)(void *, int), void *context,
                        unflip_error *err) {
    /* No repair may be half done; nor a variant half built, which happens under the lock for reading. */
    (model->loaded->build_variant ? uf_lock_to_write : uf_lock_to_read)(&model->weights_lock);
    const bool started = uf_child_start(child, run_with_model, &(model_fork){model, run, context}, err);
    uf_rwlock_unlock(&model->weights_lock);
    return started;
}

/* Some of a call's inputs. */
typedef struct {
    unflip_session *session;
    unflip_mode mode;
    const unflip_input *inputs;
    unflip_result *results;
    size_t count, first, done_before; /* `first` numbers them in messages, and `done_before` in progress */
    double retries_end;               /* after it, a refusal stands */
} batch;

static batch part_of(const batch *whole, size_t start, size_t count) {
    batch part = *whole;
    part.inputs += start, part.results += start, part.first += start, part.done_before += start;
    part.count = count;
    return part;
}

typedef enum { ANSWERED, WORKER_FAILED, WORKER_CRASHED, WORKER_SILENT, CALLER_FAILED } attempt_end;

/* Mending the caller's weights gives it new pages, and leaves a worker with the damaged ones. Injected faults
 * are the caller's to keep count of, so each request with them gets its own worker. */
static bool have_worker(unflip_session *s, unflip_error *err) {
    uf_isolation *isolation = &s->isolation;
    if (uf_child_is_running(&isolation->worker) && !s->injection && isolation->mends == s->model->mends)
        return true;
    uf_child_stop(&isolation->worker);
    isolation->mends = s->model->mends;
    return uf_fork_with_model(s->model, &isolation->worker, uf_serve_requests, s, err);
}

static bool write_request(const batch *b, uf_bytes *message, unflip_error *err) {
    const uf_worker_request request = {.mode = b->mode, .first = b->first, .count = b->count};
    bool relative_paths = false;
    for (size_t i = 0; i < b->count; i++)
        relative_paths |= b->inputs[i].image_path && b->inputs[i].image_path[0] != '/';
    char folder[PATH_MAX];
    message->count = 0;
    bool ok =
        (!relative_paths || getcwd(folder, sizeof folder) || uf_fail_errno(err, "the working folder")) &&
        uf_write_block(message, &request, sizeof request, err) &&
        uf_write_text(message, relative_paths ? folder : NULL, err);
    for (size_t i = 0; ok && i < b->count; i++)
        ok = uf_write_input(message, &b->inputs[i], err);
    return ok;
}

/* A worker gives a sign of life after each pass over a few inputs. This is how long a very slow machine would
 * take to read the request, make such a pass and reload the weights. */
static double longest_pass_seconds(const batch *b) {
    enum { INPUTS_A_PASS = 16 };
    static const double OPERATIONS_A_SECOND = 2e9, INPUT_BYTES_A_SECOND = 1e6, WEIGHT_BYTES_A_SECOND = 1e8;
    const unflip_model *model = b->session->model;
    const unflip_model_info info = unflip_model_describe(model);
    const size_t bytes = b->session->isolation.request.count;
    const double tokens = (double)(b->inputs->text ? UF_MIN(bytes / 2, info.max_tokens) : info.max_tokens);
    double operations = 0;
    for (size_t i = 0; i < info.site_count; i++)
        operations += unflip_model_site(model, i, tokens).operations;
    return operations * (double)UF_MIN(b->count, INPUTS_A_PASS) / OPERATIONS_A_SECOND +
           (double)bytes / INPUT_BYTES_A_SECOND + (double)info.weight_bytes / WEIGHT_BYTES_A_SECOND;
}

/* Without a deadline, each worker that falls silent gives the next one four times as long, so that a slow
 * machine still gets its answer. */
static uf_delivery await_message(const batch *b, int silences, uf_bytes *message) {
    static const double LEAST_SECONDS = 1, SECONDS_BETWEEN_SIGNS = 0.1;
    const uf_child *worker = &b->session->isolation.worker;
    const double deadline = b->session->options.deadline, started = uf_seconds();
    double patience = deadline > 0 ? deadline + SECONDS_BETWEEN_SIGNS : LEAST_SECONDS;
    uf_delivery waited = uf_child_wait(worker, started + patience);
    if (waited == UF_TIMED_OUT && !(deadline > 0)) {
        patience = ldexp(patience + longest_pass_seconds(b), 2 * silences);
        waited = uf_child_wait(worker, started + patience);
    }
    return waited == UF_DELIVERED ? uf_receive(worker->socket, message, uf_seconds() + patience) : waited;
}

static attempt_end take_answer(const batch *b, const uf_worker_message *answer, uf_message_reader *reader,
                               unflip_error *err) {
    unflip_session *s = b->session;
    const char *error = uf_read_text(reader), *fault_log = uf_read_text(reader);
    for (size_t i = 0; answer->ran && i < b->count; i++)
        b->results[i] = uf_read_result(reader);
    if (reader->damaged || reader->left || !error)
        return WORKER_CRASHED;
    if (!answer->ran) {
        uf_fail(err, answer->status, "%s", error);
        return WORKER_FAILED;
    }
    s->isolation.replies_used++;
    uf_set_error(&s->isolation.rejection, answer->status, "%s", error);
    if (s->injection) {
        s->injection->inputs += b->count;
        s->injection->injected = answer->injected;
        s->injection->weights_counted = true;
        if (fault_log && s->injection->log.file)
            fputs(fault_log, s->injection->log.file);
        uf_child_stop(&s->isolation.worker);
    }
    return ANSWERED;
}

static attempt_end attempt(const batch *b, int silences, unflip_error *err) {
    static const double SENDING_SECONDS = 10;
    unflip_session *s = b->session;
    uf_isolation *isolation = &s->isolation;
    if (!UF_EXTEND(&isolation->replies, isolation->replies_used + 1, err) || !have_worker(s, err) ||
        !write_request(b, &isolation->request, err))
        return CALLER_FAILED;
    uf_bytes *reply = &isolation->replies.items[isolation->replies_used];
    uf_delivery delivery = uf_send(isolation->worker.socket, isolation->request.items,
                                   isolation->request.count, uf_seconds() + SENDING_SECONDS);
    while (delivery == UF_DELIVERED && (delivery = await_message(b, silences, reply)) == UF_DELIVERED) {
        uf_message_reader reader = uf_read_message(reply);
        const uf_worker_message *message = uf_read_block(&reader, 1, sizeof *message);
        if (!message || (unsigned)message->event.kind >= UF_COUNT(s->model->counts))
            return WORKER_CRASHED;
        if (message->kind == UF_WORKER_ANSWER)
            return take_answer(b, message, &reader, err);
        if (message->kind == UF_WORKER_EVENT)
            uf_record_event(s->model, message->event);
        else
            s->progress.done = b->done_before + UF_MIN(message->done, b->count);
        if (!uf_progress_count(&s->progress, 0, 0, err))
            return CALLER_FAILED;
    }
    return delivery == UF_TIMED_OUT ? WORKER_SILENT : WORKER_CRASHED;
}

static void refuse(const batch *b, attempt_end last) {
    unflip_session *s = b->session;
    for (size_t i = 0; i < b->count; i++)
        b->results[i] = (unflip_result){.alarm = true, .bad = true};
    if (s->injection)
        s->injection->inputs += b->count;
    if (!s->isolation.loss.code)
        uf_set_error(&s->isolation.loss, UNFLIP_ERROR_FAULT, "input %zu: its workers %s, %d times", b->first,
                     last != WORKER_SILENT     ? "crashed"
                     : s->options.deadline > 0 ? "missed the `deadline`"
                                               : "hung",
                     MOST_WORKERS);
}

static bool run_batch(const batch *b, int workers_lost, unflip_error *err);

/* So that an input that crashes every worker does not take the others with it. */
static bool run_halves(const batch *b, unflip_error *err) {
    const batch front = part_of(b, 0, b->count / 2), back = part_of(b, front.count, b->count - front.count);
    return run_batch(&front, 1, err) && run_batch(&back, 1, err);
}

/* A refusal, or the rejection of an input, may come from damage to the worker itself. */
static bool retry_bad_results(const batch *b, unflip_error *err) {
    unflip_session *s = b->session;
    bool replaced = false, ok = true;
    for (size_t i = 0; ok && i < b->count; i++) {
        const bool rejected = b->results[i].rejected;
        if (!b->results[i].bad || (!rejected && uf_seconds() > b->retries_end))
            continue;
        if (!replaced)
            uf_child_stop(&s->isolation.worker);
        replaced = true;
        uf_record(s->model, UNFLIP_EVENT_RERUN, !rejected, NULL);
        const batch one = part_of(b, i, 1);
        ok = run_batch(&one, 1, err);
    }
    return ok;
}

static bool accept_answer(const batch *b, int workers_lost, unflip_error *err) {
    unflip_session *s = b->session;
    if (!workers_lost && !s->injection)
        return retry_bad_results(b, err);
    for (size_t i = 0; workers_lost && i < b->count; i++)
        b->results[i].alarm |= !b->results[i].rejected;
    if (!s->rejection.code)
        s->rejection = s->isolation.rejection;
    return true;
}

static bool run_batch(const batch *b, int workers_lost, unflip_error *err) {
    unflip_session *s = b->session;
    attempt_end end = WORKER_CRASHED;
    for (int silences = 0, failures = 0; workers_lost < MOST_WORKERS; workers_lost++) {
        end = attempt(b, silences, err);
        if (end == ANSWERED)
            return accept_answer(b, workers_lost, err);
        /* An error is believed once a new worker has repeated it. */
        if (end == WORKER_FAILED && failures++)
            return false;
        uf_child_stop(&s->isolation.worker);
        if (end == CALLER_FAILED)
            return false;
        if (end != WORKER_FAILED) {
            uf_record(s->model, UNFLIP_EVENT_ALARM, 1, NULL);
            uf_record(s->model, UNFLIP_EVENT_RERUN, b->count, NULL);
        }
        if (end == WORKER_CRASHED && workers_lost && b->count > 1)
            return run_halves(b, err);
        silences += end == WORKER_SILENT;
    }
    refuse(b, end);
    return true;
}

/* Vectors lie end to end, as an ordinary session's do. */
static bool gather_vectors(uf_isolation *isolation, unflip_result *results, size_t count, unflip_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += results[i].width;
    if (!UF_RESERVE(&isolation->vectors, total, err))
        return false;
    float *next = isolation->vectors.items;
    for (unflip_result *result = results; total && result < results + count; next += result++->width)
        if (result->width)
            uf_move_vector(result, next);
    return true;
}

bool uf_run_isolated(unflip_session *s, unflip_mode mode, const unflip_input *inputs, size_t count,
                     size_t first, unflip_result *results, unflip_error *err) {
    const batch all = {.session = s,
                       .mode = mode,
                       .inputs = inputs,
                       .results = results,
                       .first = first,
                       .retries_end =
                           s->options.deadline > 0 ? uf_seconds() + s->options.deadline : INFINITY};
    const size_t most = uf_batch_capacity(s->model->loaded, s->pool);
    bool ok = uf_session_scheduler(s, mode, err) &&
              (s->model->backend->host_rows ||
               uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "`isolate` needs `device` cpu, since a forked worker cannot share a GPU's memory"));
    s->isolation.replies_used = 0;
    s->rejection.code = s->isolation.loss.code = UNFLIP_OK;
    uf_progress_begin(&s->progress, s->options.progress, count);
    for (size_t done = 0; ok && done < count; done += most) {
        const batch part = part_of(&all, done, UF_MIN(count - done, most));
        ok = run_batch(&part, 0, err);
    }
    s->progress.listener.report = NULL;
    for (size_t i = 0; ok && i < count; i++)
        uf_record(s->model, UNFLIP_EVENT_FAILURE, results[i].bad && !results[i].rejected, NULL);
    return ok && gather_vectors(&s->isolation, results, count, err);
}
