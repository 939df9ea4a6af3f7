/* The worker's side of an isolated session. Whatever goes wrong here, it exits and is replaced. */
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "runtime/isolation_messages.h"
#include "runtime/runner.h"
#include "runtime/session.h"

typedef struct {
    unflip_session *session;
    int socket;
    uf_mutex sending; /* any of the pool's threads may have something to say */
    uf_bytes request, reply, second_reply;
    UF_ARRAY(unflip_input) inputs;
    UF_ARRAY(unflip_result) results;
    uf_bytes fault_log;
    unflip_error error;
} worker;

/* These messages are also the worker's signs of life. */
static bool tell_caller(worker *w, uf_worker_message message) {
    uf_lock(&w->sending);
    const bool sent = uf_send(w->socket, &message, sizeof message, INFINITY) == UF_DELIVERED;
    uf_unlock(&w->sending);
    return sent;
}

static bool send_progress(void *context, const char *what, uint64_t done, uint64_t total) {
    (void)what, (void)total;
    return tell_caller(context, (uf_worker_message){.kind = UF_WORKER_PROGRESS, .done = done});
}

/* Whether an input has failed is the caller's to say, since it may ask another worker. */
static void send_event(void *context, const unflip_event *event) {
    if (event->kind != UNFLIP_EVENT_FAILURE)
        tell_caller(context, (uf_worker_message){.kind = UF_WORKER_EVENT, .event = *event});
}

/* The caller's threads were not forked, so a pool of them is abandoned, with the schedulers that use it. */
static bool take_over_session(worker *w) {
    unflip_session *s = w->session;
    s->options.isolate = false;
    s->options.progress = (unflip_progress){.report = send_progress, .context = w};
    unflip_model_listen(s->model, (unflip_listener){.report = send_event, .context = w});
    if (uf_pool_size(s->pool) > 1) {
        memset(s->schedulers, 0, sizeof s->schedulers);
        s->batch = (uf_batch){0};
        s->pool = uf_pool_new(s->options.threads, NULL);
    }
    for (size_t mode = 0; mode < UF_COUNT(s->schedulers); mode++)
        if (s->schedulers[mode])
            s->schedulers[mode]->progress = &s->progress;
    if (s->injection && s->injection->log.file &&
        !(s->injection->log.file = open_memstream(&w->fault_log.items, &w->fault_log.count)))
        return false;
    return s->pool != NULL;
}

static bool read_request(worker *w, uf_worker_request *request) {
    uf_message_reader reader = uf_read_message(&w->request);
    const uf_worker_request *sent = uf_read_block(&reader, 1, sizeof *sent);
    const char *folder = uf_read_text(&reader);
    if (!sent || !UF_RESERVE(&w->inputs, sent->count, NULL) || !UF_RESERVE(&w->results, sent->count, NULL))
        return false;
    *request = *sent;
    for (size_t i = 0; i < request->count; i++)
        w->inputs.items[i] = uf_read_input(&reader);
    return !reader.damaged && (!folder || !chdir(folder));
}

static uf_worker_message run_request(worker *w, const uf_worker_request *request) {
    unflip_session *s = w->session;
    const uf_worker_hooks hooks = s->isolation.hooks;
    const uint64_t inputs_hash = XXH3_64bits(w->request.items, w->request.count);
    w->error = (unflip_error){0};
    if (hooks.before)
        hooks.before(hooks.context);
    const bool ran = uf_run_here(s, request->mode, w->inputs.items, request->count, request->first,
                                 w->results.items, &w->error);
    if (hooks.after)
        hooks.after(hooks.context);
    if (XXH3_64bits(w->request.items, w->request.count) != inputs_hash ||
        (s->injection && s->injection->log.file && fflush(s->injection->log.file)))
        _exit(1);
    for (size_t i = 0; ran && i < request->count; i++)
        if (w->results.items[i].rejected)
            w->error = s->rejection;
    return (uf_worker_message){.kind = UF_WORKER_ANSWER,
                               .ran = ran,
                               .status = w->error.code,
                               .injected = s->injection ? s->injection->injected : (unflip_injected){0}};
}

static bool write_answer(const worker *w, const uf_worker_message *answer, size_t count, uf_bytes *reply) {
    reply->count = 0;
    bool ok = uf_write_block(reply, answer, sizeof *answer, NULL) &&
              uf_write_text(reply, w->error.message, NULL) && uf_write_text(reply, w->fault_log.items, NULL);
    for (size_t i = 0; ok && answer->ran && i < count; i++)
        ok = uf_write_result(reply, &w->results.items[i], NULL);
    return ok;
}

/* The answer is written twice, since a flip while it is copied would pass every earlier check. */
static bool send_answer(worker *w, const uf_worker_message *answer, size_t count) {
    return write_answer(w, answer, count, &w->reply) && write_answer(w, answer, count, &w->second_reply) &&
           w->reply.count == w->second_reply.count &&
           !memcmp(w->reply.items, w->second_reply.items, w->reply.count) &&
           uf_send(w->socket, w->reply.items, w->reply.count, INFINITY) == UF_DELIVERED;
}

void uf_serve_requests(void *session, int socket) {
    worker w = {.session = session, .socket = socket, .sending = uf_mutex_new()};
    uf_worker_request request;
    bool ok = take_over_session(&w);
    while (ok && uf_receive(socket, &w.request, INFINITY) == UF_DELIVERED && read_request(&w, &request)) {
        const uf_worker_message answer = run_request(&w, &request);
        ok = send_answer(&w, &answer, request.count);
    }
    _exit(0);
}
