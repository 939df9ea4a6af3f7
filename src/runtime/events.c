/* What the protection has found and done: totals, and a call for each event. */
#include "runtime/engine.h"

void uf_record_event(unflip_model *model, unflip_event event) {
    if (!event.count)
        return;
    if (event.kind == UNFLIP_EVENT_CORE_FAILURE)
        model->failed_core = event.core;
    model->counts[event.kind] += event.count;
    if (model->listener.report)
        model->listener.report(model->listener.context, &event);
}

void uf_record(unflip_model *model, unflip_event_kind kind, uint64_t count, const uf_suspect *suspect) {
    const bool known = suspect && suspect->known;
    uf_record_event(model, (unflip_event){.kind = kind,
                                          .count = count,
                                          .site = known ? suspect->op : -1,
                                          .core = known ? suspect->core : -1});
}

void unflip_model_listen(unflip_model *model, unflip_listener listener) {
    model->listener = listener;
}

unflip_counts unflip_model_counts(const unflip_model *model) {
    const uint64_t core_failures = model->counts[UNFLIP_EVENT_CORE_FAILURE];
    return (unflip_counts){.alarms = model->counts[UNFLIP_EVENT_ALARM],
                           .repairs = model->counts[UNFLIP_EVENT_REPAIR],
                           .reruns = model->counts[UNFLIP_EVENT_RERUN],
                           .restores = model->counts[UNFLIP_EVENT_RESTORE],
                           .reloads = model->counts[UNFLIP_EVENT_RELOAD],
                           .failures = model->counts[UNFLIP_EVENT_FAILURE],
                           .core_failures = core_failures,
                           .failed_core = core_failures ? model->failed_core : -1};
}
