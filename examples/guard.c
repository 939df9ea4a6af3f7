/* A guard as a plugin. A value that is not finite or is huge has its site computed again. If the fault is
 * still there, it lies in the weights or in an earlier site, and the value is dropped. */
#include <math.h>
#include <unflip_plugin.h>

static const float LIMIT = 1000;

static unflip_answer check(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)err;
    int outside = 0;
    for (size_t i = 0; i < view->count; i++)
        outside |= !(fabsf(view->values[i]) <= LIMIT); /* a NaN fails every comparison */
    if (!outside)
        return UNFLIP_PASS;
    if (!view->attempt)
        return UNFLIP_RECOMPUTE;
    for (size_t i = 0; i < view->count; i++)
        view->values[i] = fabsf(view->values[i]) <= LIMIT ? view->values[i] : 0;
    return UNFLIP_ALARM;
}

static const unflip_guard limit = {.name = "limit", .version = "1", .sites = "linear", .check = check};
UNFLIP_PLUGIN(.guards = &limit, .guard_count = 1);
