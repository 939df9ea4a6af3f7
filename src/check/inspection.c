#include "check/inspection.h"

#include <xxhash.h>

uf_inspection uf_inspection_begin(const uf_guard *guard, const uf_graph *graph, int op, unflip_shape shape,
                                  float *values, uf_findings *findings) {
    const uf_op *site = &graph->ops.items[op];
    size_t count = 1;
    for (size_t axis = 0; axis < shape.rank; axis++)
        count *= shape.sizes[axis];
    return (uf_inspection){.guard = guard->custom,
                           .findings = findings,
                           .view = {.site = site->name,
                                    .role = site->role,
                                    .number = (size_t)op,
                                    .layer = site->layer,
                                    .type = UF_TYPE_NAMES[site->value.type],
                                    .shape = shape,
                                    .values = values,
                                    .count = count}};
}

static bool ask(const uf_inspection *inspection, unflip_answer *answer, unflip_error *err) {
    const unflip_guard *guard = inspection->guard;
    unflip_error cause;
    cause.code = UNFLIP_OK, cause.message[0] = '\0';
    *answer = guard->check(guard->context, &inspection->view, &cause);
    if ((unsigned)*answer < UNFLIP_STOP)
        return true;
    if (*answer != UNFLIP_STOP)
        uf_set_error(err, UNFLIP_ERROR_USAGE, "it returned %d, which is no unflip_answer", (int)*answer);
    else /* UNFLIP_ERROR_FAULT would tell callers that the other results are good */
        uf_set_error(err, cause.code && cause.code != UNFLIP_ERROR_FAULT ? cause.code : UNFLIP_ERROR_USAGE,
                     "%.*s", (int)sizeof cause.message, *cause.message ? cause.message : "it gave no cause");
    return uf_fail_at(err, "the guard \"%s\" failed at %s", guard->name, inspection->view.site);
}

bool uf_inspect(uf_inspection *inspection, unflip_error *err) {
    unflip_view *view = &inspection->view;
    const uint64_t before = inspection->hash;
    if (view->attempt) /* the first attempt is nearly always the last, and is spared this */
        inspection->hash = XXH3_64bits(view->values, view->count * sizeof *view->values);
    unflip_answer answer;
    if (!ask(inspection, &answer, err))
        return false;
    inspection->alarm = answer != UNFLIP_PASS;
    inspection->findings->alarms += inspection->alarm;
    /* Where computing again keeps giving the same bits, the cause lies in an earlier site or in the weights.
     */
    const bool futile =
        view->attempt == UF_MOST_ATTEMPTS || (view->attempt > 1 && inspection->hash == before);
    inspection->verdict = answer == UNFLIP_REFUSE      ? UF_REFUSE
                          : answer != UNFLIP_RECOMPUTE ? UF_ACCEPT
                          : futile                     ? UF_RERUN
                                                       : UF_REDO;
    inspection->findings->repairs += inspection->verdict == UF_ACCEPT && view->attempt;
    if (inspection->verdict == UF_REDO)
        view->attempt++;
    else
        uf_raise_verdict(inspection->findings, inspection->verdict);
    return true;
}
