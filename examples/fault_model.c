/* A fault model as a plugin: one upset flips the same bit in two neighbouring values. */
#include <unflip_plugin.h>

static bool draw(void *context, unflip_draw *d, unflip_error *err) {
    (void)context, (void)err;
    const size_t last = d->shape.rank - 1;
    unflip_fault fault = {.rank = d->shape.rank, .bits = 1U << d->below(d, (uint64_t)d->type_bits)};
    for (size_t axis = 0; axis <= last; axis++)
        fault.index[axis] = d->below(d, d->shape.sizes[axis]);
    if (!d->add(d, &fault))
        return false;
    fault.index[last]++;
    return fault.index[last] == d->shape.sizes[last] || d->add(d, &fault);
}

static const unflip_fault_model pair = {.name = "pair", .version = "1", .sites = "attn.v", .draw = draw};
UNFLIP_PLUGIN(.fault_model = &pair);
