/* Ma's faults without their overflow, as a plugin. One random bit flips in each value that is struck, but
 * where that is the exponent's highest, the value becomes huge and stays far from infinity.
 * Compile it with -DRATE=P, the chance that a value is struck. */
#include <math.h>
#include <unflip_plugin.h>

#ifndef RATE
#define RATE 1e-3
#endif

enum { TOP_EXPONENT_BIT = 30 };
static const float HUGE_VALUE = 1e12F; /* swamps any activation, and its square is still finite */

static size_t values_until_fault(unflip_draw *d) {
    return (size_t)(log(d->unit(d)) / log1p(-RATE));
}

static bool draw(void *context, unflip_draw *d, unflip_error *err) {
    (void)context, (void)err;
    const size_t tokens = d->shape.sizes[0], channels = d->shape.sizes[1];
    for (size_t at = values_until_fault(d); at < tokens * channels; at += 1 + values_until_fault(d)) {
        const uint64_t bit = d->below(d, (uint64_t)d->type_bits);
        unflip_fault fault = {.rank = 2, .index = {at / channels, at % channels}, .bits = 1U << bit};
        if (bit == TOP_EXPONENT_BIT) {
            fault.kind = UNFLIP_FAULT_VALUE;
            fault.value = d->below(d, 2) ? HUGE_VALUE : -HUGE_VALUE;
        }
        if (!d->add(d, &fault))
            return false;
    }
    return true;
}

static const unflip_fault_model model = {
    .name = "no-overflow", .version = "1", .sites = "linear", .draw = draw};
UNFLIP_PLUGIN(.fault_model = &model);
