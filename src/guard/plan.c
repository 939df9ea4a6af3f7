#include "guard/plan.h"

#include <math.h>

#include "graph/sites.h"

const char *const UF_METHOD_NAMES[] = {"none",   "clamp", "drop",   "range", "repair",
                                       "finite", "twice", "ranger", NULL};

static const float THRESHOLD_MARGIN = 2; /* over the greatest error of calibration */
static const float CHANNEL_MARGIN = 1.5F;
static const float ACTIVATION_MARGIN = 4; /* these bounds are always on, and must not touch a clean run */

bool uf_method_suits(uf_method method, const uf_op *op) {
    const bool bounded = op->kind->bounds != UF_UNBOUNDED;
    switch (method) {
    case UF_CLAMP:
    case UF_DROP: return bounded && op->layer != UF_NONE;
    case UF_RANGE:
    case UF_RANGER:
    case UF_OBSERVE: return bounded;
    default: return method == UF_REPAIR || method == UF_CUSTOM;
    }
}

uf_plan *uf_plan_new(const uf_graph *graph, unflip_error *err) {
    uf_plan *plan = UF_NEW(uf_plan, 1, err);
    if (plan && (plan->sites = UF_NEW(uf_site_plan, graph->ops.count, err))) {
        plan->graph = graph;
        return plan;
    }
    free(plan);
    return NULL;
}

void uf_plan_free(uf_plan *plan) {
    if (!plan)
        return;
    for (size_t i = 0; i < plan->graph->ops.count; i++)
        free(plan->sites[i].low);
    free((char *)plan->custom.name);
    free((char *)plan->custom.version);
    free(plan->sites);
    free(plan);
}

bool uf_plan_name_guard(uf_plan *plan, const char *name, const char *version, unflip_error *err) {
    return (plan->custom.name = uf_format(err, "%s", name)) &&
           (!version || (plan->custom.version = uf_format(err, "%s", version)));
}

bool uf_site_plan_init(uf_site_plan *site, uf_method method, size_t channels, unflip_error *err) {
    *site = (uf_site_plan){.method = method, .channels = channels, .low = UF_NEW(float, 2 * channels, err)};
    if (!site->low)
        return false;
    site->high = site->low + channels;
    for (size_t i = 0; i < channels; i++)
        site->low[i] = INFINITY, site->high[i] = -INFINITY;
    return true;
}

static void set_bounds(uf_site_plan *site, const uf_op *op, const uf_site_plan *seen) {
    site->threshold = THRESHOLD_MARGIN * seen->threshold;
    for (size_t i = 0; i < seen->channels; i++) {
        const size_t to = site->channels > 1 ? i : 0;
        site->low[to] = fminf(site->low[to], seen->low[i]);
        site->high[to] = fmaxf(site->high[to], seen->high[i]);
    }
    for (size_t i = 0; site->method == UF_RANGE && i < site->channels; i++) {
        float *low = &site->low[i], *high = &site->high[i];
        const float middle = (*low + *high) / 2, reach = (*high - *low) / 2;
        if (op->kind->bounds == UF_CHANNEL_BOUNDS)
            *low = middle - CHANNEL_MARGIN * reach, *high = middle + CHANNEL_MARGIN * reach;
        else if (op->kind->bounds == UF_UNIT_BOUNDS)
            *low = 0, *high = 1;
        else /* no activation function goes below -1 */
            *low = -1, *high = fmaxf(1, ACTIVATION_MARGIN * *high);
    }
}

uf_plan *uf_plan_make(const uf_graph *graph, uf_method method, const uint8_t *marks, const uf_plan *observed,
                      unflip_error *err) {
    uf_plan *plan = uf_plan_new(graph, err);
    if (!plan)
        return NULL;
    plan->twice = method == UF_TWICE;
    plan->finite = method == UF_FINITE || method == UF_RANGE || method == UF_REPAIR;
    for (size_t i = 0; i < graph->ops.count; i++) {
        const uf_op *op = &graph->ops.items[i];
        const uf_site_plan *seen = uf_method_needs_bounds(method) ? &observed->sites[i] : NULL;
        /* A site that calibration never reached is outside the mode being run. */
        if ((marks && !(marks[i] & UF_SITE)) || !uf_method_suits(method, op) ||
            (seen && seen->low[0] > seen->high[0]))
            continue;
        const bool by_channel =
            op->kind->bounds == UF_CHANNEL_BOUNDS && (method == UF_RANGE || method == UF_OBSERVE);
        if (!uf_site_plan_init(&plan->sites[i], method,
                               method == UF_REPAIR || method == UF_CUSTOM ? 0
                               : by_channel                               ? op->value.width
                                                                          : 1,
                               err)) {
            uf_plan_free(plan);
            return NULL;
        }
        if (seen)
            set_bounds(&plan->sites[i], op, seen);
    }
    return plan;
}

static double guard_work(const uf_graph *graph, const uf_op *op, uf_method method, double tokens) {
    const double values = uf_op_row_values(op, tokens), work = uf_op_work(graph, op, tokens);
    const bool product = op->kind->product != NULL;
    const double depth = work / values, checksums = work / (double)op->value.block + depth + values;
    switch (method) {
    case UF_UNGUARDED: return 0;
    case UF_REPAIR: return 2 * values + (product ? checksums : work + values);
    case UF_RANGER:
    case UF_CUSTOM: return values; /* what a user's guard does is not known, and counts as one look at each */
    case UF_RANGE: return product ? checksums : values;
    default: return product ? depth + values : values;
    }
}

double uf_plan_cost(const uf_plan *plan, unflip_mode mode, double tokens) {
    double plain = 0, added = 0;
    for (size_t i = 0; i < plan->graph->ops.count; i++) {
        const uf_op *op = &plan->graph->ops.items[i];
        const double rows = !(op->modes & 1U << mode) ? 0 : uf_op_rows(op, tokens);
        plain += rows * uf_op_work(plan->graph, op, tokens);
        added += rows * guard_work(plan->graph, op, plan->sites[i].method, tokens);
    }
    return 100 * added / plain;
}
