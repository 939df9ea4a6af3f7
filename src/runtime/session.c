#include "runtime/session.h"

unflip_session *unflip_session_new(unflip_model *model, const unflip_session_options *options,
                                   unflip_error *err) {
    unflip_session *session = UF_NEW(unflip_session, 1, err);
    if (!session)
        return NULL;
    *session = (unflip_session){model, options ? *options : (unflip_session_options){0}};
    if ((session->pool = uf_pool_new(session->options.threads, err)))
        return session;
    free(session);
    return NULL;
}

void unflip_session_free(unflip_session *session) {
    if (!session)
        return;
    uf_injection_free(session->injection);
    uf_results_free(&session->results);
    uf_slice_free(&session->slice);
    for (size_t i = 0; i < UF_COUNT(session->teams); i++)
        uf_team_free(session->teams[i]);
    uf_pool_free(session->pool);
    free(session);
}

uf_team *uf_session_team(unflip_session *s, unflip_mode mode, unflip_error *err) {
    if (!uf_check_mode(s->model->loaded, mode, err))
        return NULL;
    if (!s->teams[mode])
        s->teams[mode] = uf_team_new(s->model, s->model->protection, mode, &s->options, s->pool, err);
    return s->teams[mode];
}

bool unflip_run(unflip_session *s, unflip_mode mode, const unflip_input *inputs, size_t count,
                unflip_result *results, unflip_error *err) {
    const uf_model *model = s->model->loaded;
    uf_team *team = uf_session_team(s, mode, err);
    if (!team || !uf_results_reset(&s->results, count, uf_model_vector_width(model, mode), err))
        return false;
    const size_t numbered = s->injection ? s->injection->inputs : 0;
    for (size_t done = 0; done < count; done += s->slice.count) {
        if (!uf_slice_fill(&s->slice, model, team, inputs + done,
                           UF_MIN(count - done, uf_slice_size(model, s->pool)), numbered + done, s->pool,
                           err) ||
            !(s->injection ? uf_run_injected(s, team, err)
                           : uf_team_run(team, s->slice.jobs.items, s->slice.count, NULL, err)))
            return false;
        for (size_t i = 0; i < s->slice.count; i++)
            if (!uf_results_take(&s->results, &s->slice.jobs.items[i], &results[done + i], err))
                return false;
    }
    for (size_t i = 0; i < count; i++)
        if (results[i].bad)
            return uf_fail(err, UNFLIP_ERROR_FAULT, "input %zu: a fault was found and could not be repaired",
                           numbered + i);
    return true;
}
