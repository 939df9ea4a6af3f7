#include "guard/custom.h"

#include <string.h>

#include "base/words.h"
#include "graph/sites.h"

static bool check_name(const char *name, unflip_error *err) {
    uf_words words = {.rest = name};
    if (!name || !uf_next_word(&words) || !*name || strcmp(words.word, name) != 0)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "a guard needs a name without commas or outer spaces, and \"%s\" is not one",
                       name ? name : "");
    return uf_choice("", name, UF_METHOD_NAMES, NULL) < 0 ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "the guard \"%s\" has the name of a built-in protection", name);
}

bool uf_check_guards(const unflip_guard *guards, size_t count, unflip_error *err) {
    for (size_t i = 0; i < count; i++) {
        const char *name = guards[i].name;
        if (!check_name(name, err))
            return false;
        if (!guards[i].check)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "the guard \"%s\" has no function", name);
        if (uf_find_guard(guards, i, name))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "two guards are named \"%s\"", name);
    }
    return true;
}

const unflip_guard *uf_find_guard(const unflip_guard *guards, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(guards[i].name, name))
            return &guards[i];
    return NULL;
}

static bool narrow_marks(const uf_graph *graph, uint8_t *marks, const char *list, unflip_error *err) {
    uint8_t *allowed = uf_select_sites(graph, list, err);
    if (!allowed)
        return false;
    bool any = false;
    for (size_t i = 0; i < graph->ops.count; i++) {
        marks[i] &= allowed[i] & UF_SITE;
        any |= marks[i];
    }
    free(allowed);
    return any || uf_fail(err, UNFLIP_ERROR_USAGE, "none of its sites is among \"%s\"", list);
}

uint8_t *uf_select_guard_sites(const uf_graph *graph, const unflip_guard *guard, const char *guard_sites,
                               unflip_error *err) {
    uint8_t *marks = uf_select_sites(graph, guard->sites ? guard->sites : "all", err);
    if (marks && narrow_marks(graph, marks, guard_sites ? guard_sites : "all", err))
        return marks;
    uf_prefix_error(err, "the guard \"%s\"", guard->name);
    free(marks);
    return NULL;
}

uf_plan *uf_custom_plan(const uf_graph *graph, const unflip_guard *guard, const uint8_t *marks,
                        unflip_error *err) {
    uf_plan *plan = uf_plan_make(graph, UF_CUSTOM, marks, NULL, err);
    if (plan && uf_plan_name_guard(plan, guard->name, guard->version, err) &&
        uf_bind_guard(plan, guard, 1, err))
        return plan;
    uf_plan_free(plan);
    return NULL;
}

bool uf_bind_guard(uf_plan *plan, const unflip_guard *guards, size_t count, unflip_error *err) {
    unflip_guard *own = &plan->custom;
    if (!own->name)
        return true;
    const unflip_guard *given = uf_find_guard(guards, count, own->name);
    if (!given)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the plan places the guard \"%s\"; give it with `plugin`",
                       own->name);
    const char *planned = own->version ? own->version : "", *found = given->version ? given->version : "";
    if (strcmp(planned, found) != 0)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "the plan places version \"%s\" of the guard \"%s\", and the one given is \"%s\"",
                       planned, own->name, found);
    own->check = given->check;
    own->context = given->context;
    return true;
}
