#include "runtime/protect.h"

#include <string.h>

#include "base/words.h"
#include "guard/custom.h"

static uf_protection *protect_by_guard(const uf_graph *graph, const unflip_guard *guard,
                                       const char *guard_sites, uf_pool *pool, unflip_error *err) {
    uint8_t *marks = uf_select_guard_sites(graph, guard, guard_sites, err);
    uf_plan *plan = marks ? uf_custom_plan(graph, guard, marks, err) : NULL;
    free(marks);
    return uf_protection_new(plan, pool, err);
}

static void suggest_guard(const char *protect, const unflip_model_options *o, unflip_error *err) {
    uf_nearest nearest = {.word = protect};
    for (size_t i = 0; i < o->guard_count; i++)
        uf_nearest_offer(&nearest, o->guards[i].name);
    const unflip_error unknown = *err;
    uf_set_error(err, unknown.code, "%s, nor the guard \"%s\"", unknown.message, nearest.best);
}

uf_protection *uf_protect_with_guards(const uf_model *model, const char *protect,
                                      const unflip_model_options *o, const uf_plan *observed, uf_pool *pool,
                                      unflip_error *err) {
    if (!uf_check_guards(o->guards, o->guard_count, err))
        return NULL;
    const unflip_guard *guard = uf_find_guard(o->guards, o->guard_count, protect);
    if (guard)
        return protect_by_guard(&model->graph, guard, o->guard_sites, pool, err);
    uf_protection *protection = uf_protect(model, protect, o->guard_sites, observed, pool, err);
    const bool unknown = uf_choice("", protect, UF_METHOD_NAMES, NULL) < 0 && !strpbrk(protect, "./");
    if (!protection && unknown && o->guard_count && err && err->code == UNFLIP_ERROR_USAGE)
        suggest_guard(protect, o, err);
    if (!protection || uf_bind_guard(protection->plan, o->guards, o->guard_count, err))
        return protection;
    uf_prefix_error(err, "%s", protect);
    uf_protection_free(protection);
    return NULL;
}
