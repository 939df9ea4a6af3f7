/* What each method does about a failed check or a value out of bounds. */
#include "guard/protection.h"
#include "kernels/scalar.h"

/* Two attempts can meet the same flip by chance; three that agree mean a stored fault. */
enum { MOST_REPEATS = 2 };

/* The guard is the protection's first member. */
static uf_protection *protection_of(const uf_guard *guard) {
    return (uf_protection *)guard;
}

/* Bound i of an op: each bit is what most of its copies say. */
static float voted_bound(const uf_protection *p, int op, size_t i) {
    const uint32_t *copies = p->bounds[op] + i * UF_BOUND_COPIES;
    return uf_float_of((copies[0] & copies[1]) | (copies[2] & (copies[0] | copies[1])));
}

static bool suppress(uf_method method, float *value, float low, float high) {
    if (*value >= low && *value <= high)
        return false;
    const float before = *value;
    const bool clips = method == UF_CLAMP || method == UF_RANGER;
    *value = !clips || isnan(before) ? 0 : before < low ? low : high;
    return *value != before;
}

static void observe(uf_protection *p, uf_site_plan *site, const float *values, size_t first, size_t count) {
    uf_lock(&p->observing);
    for (size_t i = 0; i < count; i++) {
        const size_t channel = site->channels > 1 ? first + i : 0;
        if (isfinite(values[i]) && values[i] < site->low[channel])
            site->low[channel] = values[i];
        if (isfinite(values[i]) && values[i] > site->high[channel])
            site->high[channel] = values[i];
    }
    uf_unlock(&p->observing);
}

static bool screen(const uf_guard *guard, int op, float *values, size_t first, size_t count) {
    uf_protection *p = protection_of(guard);
    uf_site_plan *site = &p->plan->sites[op];
    bool changed = false;
    if (site->method == UF_OBSERVE) {
        observe(p, site, values, first, count);
    } else if (site->channels > 1) {
        for (size_t i = 0; i < count; i++)
            changed |= suppress(site->method, &values[i], voted_bound(p, op, 1 + first + i),
                                voted_bound(p, op, 1 + site->channels + first + i));
    } else {
        const float low = voted_bound(p, op, 1), high = voted_bound(p, op, 2);
        for (size_t i = 0;
             (i += p->plan->graph->kernels->find_outside(values + i, count - i, low, high)) < count; i++)
            changed |= suppress(site->method, &values[i], low, high);
    }
    return changed;
}

static void safe_range(const uf_guard *guard, int op, float *low, float *high) {
    const uf_protection *p = protection_of(guard);
    const bool observes = p->plan->sites[op].method == UF_OBSERVE;
    *low = observes ? INFINITY : voted_bound(p, op, 1);
    *high = observes ? -INFINITY : voted_bound(p, op, 2);
}

static bool flag(const uf_guard *guard, int op, float norm) {
    uf_protection *p = protection_of(guard);
    uf_site_plan *site = &p->plan->sites[op];
    if (site->method != UF_OBSERVE)
        return !(norm <= voted_bound(p, op, 0)); /* NaN raises it */
    uf_lock(&p->observing);
    site->threshold = isfinite(norm) ? fmaxf(site->threshold, norm) : site->threshold;
    uf_unlock(&p->observing);
    return false;
}

/* The tolerance is 8 sqrt(n) roundings, and the worst that n additions can do is n, on each side of the
 * check. */
static bool could_be_rounding(const uf_failure *f) {
    const float worst = f->evidence.tolerance * sqrtf((float)(f->depth + UF_BLOCK_ROUNDINGS)) / 4;
    return f->depth && isfinite(worst) && fabsf(f->evidence.observed - f->evidence.expected) <= worst;
}

static uf_verdict judge(const uf_guard *guard, const uf_failure *f) {
    if (protection_of(guard)->plan->sites[f->op].method == UF_RANGE) {
        screen(guard, f->op, f->values, f->first, f->count);
        return UF_ACCEPT;
    }
    if (f->repeats < MOST_REPEATS)
        return f->attempt < UF_MOST_ATTEMPTS ? UF_REDO : UF_RERUN;
    /* If whole weights keep giving the same bits, and rounding can explain them, the alarm was false. */
    return f->weights_verified && could_be_rounding(f) ? UF_ACCEPT : UF_RESTORE;
}

uf_guard uf_policy(const uf_site_checks *checks) {
    return (uf_guard){
        .sites = checks, .judge = judge, .flag = flag, .screen = screen, .safe_range = safe_range};
}
