/* For plugins.py: with -DGUARD what `ranger` does under bounds of LIMIT, and otherwise a built-in flip. */
#include <math.h>
#include <unflip_plugin.h>

#ifdef GUARD
static unflip_answer clip(void *context, const unflip_view *view, unflip_error *err) {
    (void)context, (void)err;
    float *values = view->values;
    int outside = 0;
    for (size_t i = 0; i < view->count; i++)
        outside |= !(fabsf(values[i]) <= LIMIT);
    for (size_t i = 0; outside && i < view->count; i++)
        if (!(fabsf(values[i]) <= LIMIT))
            values[i] = isnan(values[i]) ? 0 : copysignf(LIMIT, values[i]);
    return outside ? UNFLIP_ALARM : UNFLIP_PASS;
}

static const unflip_guard guard = {.name = "clip", .check = clip};
UNFLIP_PLUGIN(.guards = &guard, .guard_count = 1);
#else
static bool draw(void *context, unflip_draw *d, unflip_error *err) {
    (void)context, (void)err;
    unflip_fault fault = {.rank = d->shape.rank, .bits = 1U << (23 + d->below(d, 8))};
    for (size_t axis = 0; axis < d->shape.rank; axis++)
        fault.index[axis] = d->below(d, d->shape.sizes[axis]);
    return d->add(d, &fault);
}

static const unflip_fault_model flip = {.name = "flip", .draw = draw};
UNFLIP_PLUGIN(.fault_model = &flip);
#endif
