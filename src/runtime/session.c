#include "runtime/session.h"

#include "runtime/runner.h"

unflip_session *unflip_session_new(unflip_model *model, const unflip_session_options *options,
                                   unflip_error *err) {
    unflip_session *session = UF_NEW(unflip_session, 1, err);
    if (!session)
        return NULL;
    *session = (unflip_session){.model = model, .options = options ? *options : (unflip_session_options){0}};
    if ((session->pool = uf_pool_new(session->options.threads, err)))
        return session;
    free(session);
    return NULL;
}

void unflip_session_free(unflip_session *session) {
    if (!session)
        return;
    uf_isolation_free(&session->isolation);
    uf_injection_free(session->injection);
    uf_results_free(&session->results);
    uf_batch_free(&session->batch);
    for (size_t i = 0; i < UF_COUNT(session->schedulers); i++)
        uf_scheduler_free(session->schedulers[i]);
    uf_protection_free(session->protection);
    uf_pool_free(session->pool);
    free(session);
}

uf_scheduler *uf_session_scheduler(unflip_session *s, unflip_mode mode, unflip_error *err) {
    if (!uf_check_mode(s->model->loaded, mode, err))
        return NULL;
    const uf_protection *protection = s->protection ? s->protection : s->model->protection;
    if (!s->schedulers[mode] &&
        (s->schedulers[mode] = uf_scheduler_new(s->model, protection, mode, &s->options, s->pool, err)))
        s->schedulers[mode]->progress = s->options.progress.report ? &s->progress : NULL;
    return s->schedulers[mode];
}

static bool report_bad_results(const unflip_session *s, const unflip_result *results, size_t count,
                               size_t first, unflip_error *err) {
    for (size_t i = 0; i < count; i++)
        if (results[i].rejected)
            return uf_fail(err, s->rejection.code, "%s", s->rejection.message);
    if (s->isolation.loss.code)
        return uf_fail(err, s->isolation.loss.code, "%s", s->isolation.loss.message);
    for (size_t i = 0; i < count; i++)
        if (results[i].bad)
            return uf_fail(err, UNFLIP_ERROR_FAULT, "input %zu: a fault was found and could not be repaired",
                           first + i);
    return true;
}

bool unflip_run(unflip_session *s, unflip_mode mode, const unflip_input *inputs, size_t count,
                unflip_result *results, unflip_error *err) {
    const size_t first = s->injection ? s->injection->inputs : 0;
    if ((s->options.isolate ? uf_run_isolated : uf_run_here)(s, mode, inputs, count, first, results, err))
        return report_bad_results(s, results, count, first, err);
    for (size_t i = 0; i < count; i++) {
        results[i].bad = true;
        results[i].rejected = false;
    }
    return false;
}
