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

/* The lock's other holders were not forked, and would never release it. */
static void run_with_model(void *context, int socket) {
    const model_fork *forked = context;
    forked->model->weights_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    forked->run(forked->context, socket);
}

bool uf_fork_with_model(unflip_model *model, uf_child *child, void (*run)(void *, int), void *context,
                        unflip_error *err) {
    pthread_rwlock_rdlock(&model->weights_lock); /* so that no repair is half done */
    const bool started = uf_child_start(child, run_with_model, &(model_fork){model, run, context}, err);
    pthread_rwlock_unlock(&model->weights_lock);
    return started;
}

/* Some of a call's inputs. */
typedef struct {
    unflip_session *session;
    unflip_mode mode;
    const unflip_input *inputs;
    unflip_result *results;
    size_t count, first, done_before; /* `first` numbers them in messages, and `done_before` in progress */
} batch;

static batch part_of(const batch *whole, size_t start, size_t count) {
    batch part = *whole;
    part.inputs += start, part.results += start, part.first += start, part.done_before += start;
    part.count = count;
    return part;
}

typedef enum { ANSWERED, WORKER_FAILED, WORKER_CRASHED, WORKER_SILENT, CALLER_FAILED } attempt_end;

static uint64_t weights_version(const unflip_model *model) {
    return model->mends;
}

/* A restore gives one process new pages, and leaves the other with the damaged ones. Injected faults are the
 * caller's to keep count of, so each request with them gets its own worker. */
static bool have_worker(unflip_session *s, unflip_error *err) {
    uf_isolation *isolation = &s->isolation;
    if (uf_child_is_running(&isolation->worker) && !s->injection &&
        isolation->weights_version == weights_version(s->model))
        return true;
    uf_child_stop(&isolation->worker);
    isolation->weights_version = weights_version(s->model);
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

static void add_counts(unflip_model *model, const unflip_counts *added) {
    uf_record(model, UNFLIP_EVENT_ALARM, added->alarms, NULL);
    uf_record(model, UNFLIP_EVENT_REPAIR, added->repairs, NULL);
    uf_record(model, UNFLIP_EVENT_RERUN, added->reruns, NULL);
    uf_record(model, UNFLIP_EVENT_RESTORE, added->restores, NULL);
    uf_record(model, UNFLIP_EVENT_RELOAD, added->reloads, NULL);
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
    add_counts(s->model, &answer->counts);
    if (s->injection) {
        s->injection->inputs += b->count;
        s->injection->injected = answer->injected;
        s->injection->weights_counted = true;
        if (fault_log && s->injection->log.file)
            fputs(fault_log, s->injection->log.file);
        uf_child_stop(&s->isolation.worker);
    } else if (answer->counts.restores || answer->counts.reloads) {
        /* The damage may be in pages that the next worker would share. If it stays, that worker will say so.
         */
        unflip_model_scrub(s->model, SIZE_MAX, NULL);
        s->model->mends++; /* even if all the damage was in the worker */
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
        if (!message)
            return WORKER_CRASHED;
        if (message->kind == UF_WORKER_ANSWER)
            return take_answer(b, message, &reader, err);
        s->progress.done = b->done_before + UF_MIN(message->done, b->count);
        if (!uf_progress_count(&s->progress, 0, 0, err))
            return CALLER_FAILED;
    }
    return delivery == UF_TIMED_OUT ? WORKER_SILENT : WORKER_CRASHED;
}

static void refuse(const batch *b) {
    const size_t width = uf_model_vector_width(b->session->model->loaded, b->mode);
    for (size_t i = 0; i < b->count; i++)
        b->results[i] =
            (unflip_result){.width = width,
                            .text = b->mode == UNFLIP_WRITE ? b->session->isolation.no_text : NULL,
                            .loss = b->mode == UNFLIP_SCORE ? NAN : 0,
                            .margin = NAN,
                            .probability = NAN,
                            .alarm = true,
                            .bad = true};
}

static bool run_batch(const batch *b, int workers_lost, unflip_error *err);

/* So that an input that crashes every worker does not take the others with it. */
static bool run_halves(const batch *b, unflip_error *err) {
    const batch front = part_of(b, 0, b->count / 2), back = part_of(b, front.count, b->count - front.count);
    return run_batch(&front, 1, err) && run_batch(&back, 1, err);
}

/* A refusal may come from damage to the worker's own memory, which a new worker does not have. */
static bool retry_refused(const batch *b, unflip_error *err) {
    unflip_session *s = b->session;
    bool replaced = false, ok = true;
    for (size_t i = 0; ok && i < b->count; i++) {
        if (!b->results[i].bad)
            continue;
        if (!replaced)
            uf_child_stop(&s->isolation.worker);
        replaced = true;
        uf_record(s->model, UNFLIP_EVENT_RERUN, 1, NULL);
        const batch one = part_of(b, i, 1);
        ok = run_batch(&one, 1, err);
    }
    return ok;
}

static bool run_batch(const batch *b, int workers_lost, unflip_error *err) {
    unflip_session *s = b->session;
    for (int silences = 0, failures = 0; workers_lost < MOST_WORKERS; workers_lost++) {
        const attempt_end end = attempt(b, silences, err);
        if (end == ANSWERED) {
            for (size_t i = 0; workers_lost && i < b->count; i++)
                b->results[i].alarm = true;
            return workers_lost || s->injection || retry_refused(b, err);
        }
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
    refuse(b);
    if (s->injection)
        s->injection->inputs += b->count;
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
    for (unflip_result *result = results; total && result < results + count; next += result++->width) {
        if (result->vector) {
            uf_move_vector(result, next);
            continue;
        }
        for (size_t i = 0; i < result->width; i++)
            next[i] = NAN;
        result->vector = result->width ? next : NULL;
    }
    return true;
}

bool uf_run_isolated(unflip_session *s, unflip_mode mode, const unflip_input *inputs, size_t count,
                     size_t first, unflip_result *results, unflip_error *err) {
    const batch all = {.session = s, .mode = mode, .inputs = inputs, .results = results, .first = first};
    const size_t most = uf_batch_capacity(s->model->loaded, s->pool);
    bool ok = uf_session_scheduler(s, mode, err) &&
              (s->model->backend->host_rows ||
               uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "`isolate` needs `device` cpu, since a forked worker cannot share a GPU's memory"));
    s->isolation.replies_used = 0;
    uf_progress_begin(&s->progress, s->options.progress, count);
    for (size_t done = 0; ok && done < count; done += most) {
        const batch part = part_of(&all, done, UF_MIN(count - done, most));
        ok = run_batch(&part, 0, err);
    }
    s->progress.listener.report = NULL;
    for (size_t i = 0; ok && i < count; i++)
        uf_record(s->model, UNFLIP_EVENT_FAILURE, results[i].bad, NULL);
    return ok && gather_vectors(&s->isolation, results, count, err);
}
