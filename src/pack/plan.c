/* A plan: a method for each site, with its bounds. */
#include <math.h>

#include "pack/description.h"

static const char *const METHODS[] = {
    [UF_UNGUARDED] = "none", [UF_CLAMP] = "clamp",   [UF_DROP] = "drop",    [UF_RANGE] = "range",
    [UF_REPAIR] = "repair",  [UF_RANGER] = "ranger", [UF_CUSTOM] = "custom"};

static void site_plan(uf_stream *s, const uf_plan *plan, const uf_op *op, uf_site_plan *site) {
    uf_method method = site->method;
    size_t channels = site->channels;
    UF_CHOICE(s, method, METHODS);
    if (!method)
        return;
    const size_t needed = method == UF_REPAIR || method == UF_CUSTOM                    ? 0
                          : method == UF_RANGE && op->kind->bounds == UF_CHANNEL_BOUNDS ? op->value.width
                                                                                        : 1;
    UF_INT32(s, channels, (int64_t)needed, needed);
    if (!uf_method_suits(method, op) || (method == UF_CUSTOM && !plan->custom.name))
        uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "the method does not suit this site");
    if (s->failed || (s->reads && !uf_stream_step(s, uf_site_plan_init(site, method, channels, s->err))))
        return;
    UF_BITS(s, site->threshold);
    for (size_t i = 0; i < channels; i++) {
        UF_BITS(s, site->low[i]);
        UF_BITS(s, site->high[i]);
        if (!(site->low[i] <= site->high[i]) || !(site->threshold >= 0))
            uf_stream_refuse(s, UNFLIP_ERROR_FORMAT, "its bounds are not in order");
    }
}

/* A user's guard is code, so only its name and version are stored. Whoever opens the pack brings it. */
static void guard_name(uf_stream *s, uf_plan *plan) {
    const char *name = uf_stream_text(s, plan->custom.name ? plan->custom.name : "");
    const char *version = uf_stream_text(s, plan->custom.version ? plan->custom.version : "");
    if (s->reads && *name && !s->failed)
        uf_stream_step(s, uf_plan_name_guard(plan, name, *version ? version : NULL, s->err));
}

void uf_pack_plan(uf_stream *s, uf_plan *plan) {
    UF_BOOL(s, plan->finite);
    UF_BOOL(s, plan->twice);
    guard_name(s, plan);
    for (size_t i = 0; i < plan->graph->ops.count && !s->failed; i++) {
        site_plan(s, plan, &plan->graph->ops.items[i], &plan->sites[i]);
        if (s->failed)
            uf_prefix_error(s->err, "the plan for %s", plan->graph->ops.items[i].name);
    }
}
