/* Reads a site with taps that change nothing: each one that lands tells what it found. */
#include <string.h>

#include "graph/names.h"
#include "kernels/scalar.h"
#include "runtime/session.h"

static bool is_first_look(const uf_tap *tap) {
    return !tap->beam && !tap->pass;
}

static bool gather(unflip_session *session, const uf_op *op, const uf_taps *log, unflip_tensor *tensor,
                   unflip_error *err) {
    *tensor = (unflip_tensor){op->width ? 1 : (size_t)op->heads};
    for (const uf_tap *tap = log->items; tap < log->items + log->count; tap++)
        if (is_first_look(tap)) {
            tensor->rows = UF_MAX(tensor->rows, tap->token + 1);
            tensor->columns = UF_MAX(tensor->columns, tap->column + 1);
        }
    const size_t size = tensor->heads * tensor->rows * tensor->columns;
    if (!uf_results_reset(&session->results, 0, 0, err) || !UF_EXTEND(&session->results.vectors, size, err))
        return false;
    float *values = session->results.vectors.items;
    for (const uf_tap *tap = log->items; tap < log->items + log->count; tap++)
        if (is_first_look(tap))
            values[(tap->head * tensor->rows + tap->token) * tensor->columns + tap->column] =
                uf_stored_value(op->type, tap->before);
    tensor->values = values;
    return true;
}

bool unflip_read_site(unflip_session *session, unflip_mode mode, const unflip_input *input, const char *site,
                      unflip_tensor *tensor, unflip_error *err) {
    const uf_model *model = session->model->loaded;
    uf_team *team = uf_session_team(session, mode, err);
    uf_place place = {team ? uf_find_site(&model->graph, site, err) : UF_NONE, UF_NONE, UF_NONE};
    if (place.op == UF_NONE || !uf_slice_fill(&session->slice, model, team, input, 1, 0, NULL, err))
        return false;
    const uf_faults everywhere = {&model->graph, {.rate = 1, .phase = UF_AT_MEMORY}, {&place, 1}};
    uf_job *job = session->slice.jobs.items;
    job->strike.logging = true;
    bool ok = uf_strike_begin(&job->strike, &everywhere, 0, 0, NULL, err) &&
              uf_team_run(team, job, 1, NULL, err) &&
              gather(session, &model->graph.ops.items[place.op], &job->strike.log, tensor, err);
    job->strike.faults = NULL;
    return ok;
}
