/* Reads and writes a plan as JSON. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/words.h"
#include "graph/sites.h"
#include "guard/plan.h"

static const char FORMAT[] = "unflip plan", CUSTOM_METHOD[] = "guard";

static bool read_bounds(const json_t *entry, const char *key, size_t channels, float *bounds,
                        unflip_error *err) {
    const json_t *value = json_object_get(entry, key);
    bool ok = json_is_array(value) ? json_array_size(value) == channels : channels == 1;
    for (size_t i = 0; ok && i < channels; i++) {
        const json_t *number = json_is_array(value) ? json_array_get(value, i) : value;
        bounds[i] = (float)json_number_value(number);
        ok = json_is_number(number) && isfinite(bounds[i]);
    }
    return ok || uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" must hold %zu finite number%s", key, channels,
                         channels > 1 ? "s" : "");
}

/* -1 if it is no method of a site. A plan with a user's guard has no other. */
static int read_method(const uf_plan *plan, const json_t *entry, unflip_error *err) {
    static const char *const built_in[] = {"none", "clamp", "drop", "range", "repair", "ranger", NULL},
                             *const custom[] = {"none", CUSTOM_METHOD, NULL};
    const char *name = uf_json_text(entry, "method", "");
    const int choice = uf_choice("method", name, plan->custom.name ? custom : built_in, err);
    return choice <= 0 ? choice : plan->custom.name ? UF_CUSTOM : uf_choice("", name, UF_METHOD_NAMES, NULL);
}

static bool has_threshold(uf_method method, const uf_op *op) {
    return uf_op_multiplies_weights(op) && (method == UF_CLAMP || method == UF_DROP);
}

static bool read_site(uf_plan *plan, const char *name, const json_t *entry, unflip_error *err) {
    const int number = uf_find_site(plan->graph, name, err);
    const int method = number == UF_NONE ? -1 : read_method(plan, entry, err);
    if (method <= UF_UNGUARDED)
        return method == UF_UNGUARDED;
    const uf_op *op = &plan->graph->ops.items[number];
    uf_site_plan *site = &plan->sites[number];
    if (site->method || !uf_method_suits((uf_method)method, op))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       site->method ? "named twice" : "the method does not suit this site");
    const bool linear = uf_op_multiplies_weights(op), bounded = uf_method_needs_bounds((uf_method)method);
    if (!uf_site_plan_init(site, (uf_method)method,
                           !bounded                       ? 0
                           : method == UF_RANGE && linear ? op->value.width
                                                          : 1,
                           err))
        return false;
    plan->finite |= method == UF_RANGE || method == UF_REPAIR;
    if (!bounded)
        return true;
    if (!read_bounds(entry, "low", site->channels, site->low, err) ||
        !read_bounds(entry, "high", site->channels, site->high, err) ||
        (has_threshold(site->method, op) && !read_bounds(entry, "threshold", 1, &site->threshold, err)))
        return false;
    if (site->threshold < 0)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"threshold\" is negative");
    for (size_t i = 0; i < site->channels; i++)
        if (site->low[i] > site->high[i])
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"low\" is above \"high\"");
    return true;
}

static bool read_plan(uf_plan *plan, json_t *root, const uint64_t fingerprints[2], unflip_error *err) {
    char own[24], first[24];
    snprintf(own, sizeof own, "%016" PRIx64, fingerprints[0]);
    snprintf(first, sizeof first, "%016" PRIx64, fingerprints[1]);
    json_t *sites = json_object_get(root, "sites"), *entry;
    if (strcmp(uf_json_text(root, "format", ""), FORMAT) != 0 || !json_is_object(sites))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not a plan: it needs \"format\": \"%s\" and \"sites\"",
                       FORMAT);
    if (json_number_value(json_object_get(root, "version")) != UF_PLAN_VERSION)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "\"version\" is not %d, the plan format that this unflip reads", UF_PLAN_VERSION);
    const char *stored = uf_json_text(root, "fingerprint", "");
    if (strcasecmp(stored, own) != 0 && strcasecmp(stored, first) != 0)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "the plan is for another model (%s, fingerprint %s); this one's is %s. A plan fits "
                       "only the weights and the `dtype` that it was made with",
                       uf_json_text(root, "model", "unnamed"), uf_json_text(root, "fingerprint", "none"),
                       own);
    const json_t *guard = json_object_get(root, "guard");
    if (guard &&
        !uf_plan_name_guard(plan, uf_json_text(guard, "name", ""), uf_json_text(guard, "version", NULL), err))
        return false;
    const char *name;
    json_object_foreach (sites, name, entry) {
        if (read_site(plan, name, entry, err))
            continue;
        if (err && err->code == UNFLIP_ERROR_USAGE)
            err->code = UNFLIP_ERROR_FORMAT; /* the file is wrong, and not the command */
        return uf_fail_at(err, "%s", name);
    }
    return true;
}

uf_plan *uf_plan_read(const char *path, const uf_graph *graph, const uint64_t fingerprints[2],
                      unflip_error *err) {
    json_t *root = uf_json_load_saved(path, err);
    uf_plan *plan = root ? uf_plan_new(graph, err) : NULL;
    if (plan && !read_plan(plan, root, fingerprints, err)) {
        uf_fail_at(err, "%s", path);
        uf_plan_free(plan);
        plan = NULL;
    }
    json_decref(root);
    return plan;
}

static json_t *bounds_json(const float *bounds, size_t count) {
    json_t *json = count > 1 ? json_array() : json_real(bounds[0]);
    for (size_t i = 0; count > 1 && i < count; i++)
        uf_json_append(&json, json_real(bounds[i]));
    return json;
}

json_t *uf_plan_json(const uf_plan *plan, const char *model, uint64_t fingerprint, unflip_error *err) {
    json_t *sites = json_object();
    for (size_t i = 0; i < plan->graph->ops.count; i++) {
        const uf_site_plan *site = &plan->sites[i];
        const uf_op *op = &plan->graph->ops.items[i];
        if (!site->method)
            continue;
        json_t *entry = json_pack("{ss}", "method",
                                  site->method == UF_CUSTOM ? CUSTOM_METHOD : UF_METHOD_NAMES[site->method]);
        if (has_threshold(site->method, op))
            uf_json_set(&entry, "threshold", json_real(site->threshold));
        if (site->channels) {
            uf_json_set(&entry, "low", bounds_json(site->low, site->channels));
            uf_json_set(&entry, "high", bounds_json(site->high, site->channels));
        }
        uf_json_set(&sites, op->name, entry);
    }
    json_t *json = json_pack("{ss si so so}", "format", FORMAT, "version", UF_PLAN_VERSION, "model",
                             uf_json_string(model), "fingerprint", json_sprintf("%016" PRIx64, fingerprint));
    if (plan->custom.name)
        uf_json_set(&json, "guard",
                    json_pack("{so so}", "name", uf_json_string(plan->custom.name), "version",
                              uf_json_string(plan->custom.version)));
    uf_json_set(&json, "sites", sites);
    return uf_json_checked(json, err);
}
