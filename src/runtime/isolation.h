/* A session's runs in a supervised worker. The worker is a fork of the caller, so the two share the weights
 * until either writes to them. */
#ifndef UF_RUNTIME_ISOLATION_H
#define UF_RUNTIME_ISOLATION_H

#include "base/child.h"

/* Called in a worker just before and after each of its runs. `stress` strikes workers from here. */
typedef struct {
    void (*before)(void *context), (*after)(void *context);
    void *context;
} uf_worker_hooks;

/* All zeros to start. */
typedef struct {
    uf_child worker;
    uint64_t mends; /* the model's, when the worker was forked */
    uf_worker_hooks hooks;
    uf_bytes request;
    UF_ARRAY(uf_bytes) replies; /* the last call's results point into these */
    size_t replies_used;
    UF_ARRAY(float) vectors; /* and into this, end to end */
    unflip_error rejection;  /* that came with the last answer */
    unflip_error loss;       /* of the last call's first input that lost all its workers */
} uf_isolation;

void uf_isolation_free(uf_isolation *isolation); /* stops the worker */

/* uf_child_start, for a child that will use the model. */
bool uf_fork_with_model(unflip_model *model, uf_child *child, void (*run)(void *context, int socket),
                        void *context, unflip_error *err);

/* isolation.c, in the caller: as uf_run_here, in the session's worker. */
bool uf_run_isolated(unflip_session *session, unflip_mode mode, const unflip_input *inputs, size_t count,
                     size_t first, unflip_result *results, unflip_error *err);

/* isolation_worker.c: serves requests on its copy of the session, until the caller is gone. */
void uf_serve_requests(void *session, int socket);

/* A request is this, the caller's working folder, and the inputs. */
typedef struct {
    unflip_mode mode;
    size_t first, count; /* `first` numbers the inputs in messages */
} uf_worker_request;

typedef enum { UF_WORKER_PROGRESS, UF_WORKER_EVENT, UF_WORKER_ANSWER } uf_worker_message_kind;

/* A message from the worker. An answer is this, an error's message, the fault log, and if `ran` the results.
 */
typedef struct {
    uf_worker_message_kind kind;
    size_t done;
    unflip_event event;
    bool ran;
    unflip_status status; /* of the failure, or if `ran` of the first input that was rejected */
    unflip_injected injected;
} uf_worker_message;

#endif
