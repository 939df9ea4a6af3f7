#include "campaign/groups.h"

#include <string.h>

#include "base/words.h"

static bool refuse_axis(bool wrong, const char *axis, const char *why, unflip_error *err) {
    return !wrong || uf_fail(err, UNFLIP_ERROR_USAGE, "`by` %s %s", axis, why);
}

static bool parse_axes(uf_grouping *g, const char *list, unflip_error *err) {
    static const char *const names[] = {"stack", "role", "layer", "head", "step", "bit", "none", NULL};
    static const char *const listed_options[] = {"count",  "shape", "kind", "dtype",
                                                 "target", "rate",  "ber",  NULL};
    const uf_fault_options *o = g->options;
    for (uf_words words = {list}; uf_next_word(&words);) {
        if (uf_choice("", words.word, listed_options, NULL) >= 0)
            continue; /* a list of their values makes these axes anyway */
        const int axis = uf_choice("`by`", words.word, names, err);
        if (axis < 0)
            return false;
        if (axis < UF_BY_AXES)
            g->by[axis] = true;
    }
    const int flips = uf_placing_model(o, UF_TARGET_ACTIVATIONS).flips;
    if (g->by[UF_BY_BIT] && flips > 1)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`by` bit leaves a cell one bit, too few for `flips` %d",
                       flips);
    return refuse_axis(g->by[UF_BY_STEP] && o->mode != UNFLIP_WRITE, "step", "needs a task that writes text",
                       err) &&
           refuse_axis(g->by[UF_BY_STEP] && o->targets[UF_TARGET_WEIGHTS], "step",
                       "does not go with weights, whose faults are there at every step", err) &&
           refuse_axis(g->by[UF_BY_BIT] && !o->list && o->kind_count == 1 && uf_replaces_value(o->model.kind),
                       "bit", "does not go with a `kind` that replaces whole values", err) &&
           refuse_axis(o->model.custom && (g->by[UF_BY_HEAD] || g->by[UF_BY_STEP] || g->by[UF_BY_BIT]),
                       "head, step and bit",
                       "do not go with a fault model of your own; log its faults, and scan that list by them",
                       err);
}

static int compare_groups(const uf_grouping *g, const uf_fault_group *a, const uf_fault_group *b) {
    if (g->by[UF_BY_STACK] && a->site.stack != b->site.stack)
        return a->site.stack - b->site.stack;
    if (g->by[UF_BY_ROLE] && strcmp(a->site.role, b->site.role) != 0) {
        for (size_t site = 0;; site++) { /* roles go in the order in which they first appear */
            const char *role = uf_facts_of_site(g->study->graph, site).role;
            if (!strcmp(role, a->site.role) || !strcmp(role, b->site.role))
                return strcmp(role, a->site.role) ? 1 : -1;
        }
    }
    const int order[] = {g->by[UF_BY_LAYER] ? a->site.layer - b->site.layer : 0, a->head - b->head,
                         a->step - b->step, (int)a->type - (int)b->type, a->bit - b->bit};
    for (size_t i = 0; i < UF_COUNT(order); i++)
        if (order[i])
            return order[i];
    return 0;
}

/* Groups are kept in order. Returns the one that is like `key`, or NULL and the place for it. */
static uf_fault_group *find_group(const uf_grouping *g, const uf_fault_groups *groups,
                                  const uf_fault_group *key, size_t *place) {
    size_t low = 0, high = groups->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (compare_groups(g, &groups->items[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < groups->count && !compare_groups(g, &groups->items[low], key) ? &groups->items[low] : NULL;
}

/* There must be room for it. */
static uf_fault_group *insert_group(uf_fault_groups *groups, size_t place, const uf_fault_group *group) {
    uf_fault_group *at = &groups->items[place];
    memmove(at + 1, at, (groups->count++ - place) * sizeof *at);
    *at = *group;
    return at;
}

/* Drawn faults */

/* A group that gets no place is not kept. */
static bool add_site(uf_grouping *g, uf_target target, int number, uf_fault_group new, unflip_error *err) {
    uf_fault_groups *groups = &g->drawn[target];
    new.faults = (uf_faults){.graph = g->study->graph, .model = uf_placing_model(g->options, target)};
    for (uf_type other = 0; g->by[UF_BY_BIT] && other < UF_TYPES; other++)
        new.faults.model.bits[other] *= other == new.type;
    if (new.step != UF_NONE)
        new.faults.model.steps = (uf_step_set){.first = (size_t) new.step, .end = (size_t) new.step + 1};
    size_t place;
    uf_fault_group *known = find_group(g, groups, &new, &place);
    if (known)
        return uf_faults_add(&known->faults, g->options, number, new.head, err);
    if (!UF_RESERVE(groups, groups->count + 1, err))
        return false;
    const bool ok = uf_faults_add(&new.faults, g->options, number, new.head, err);
    if (new.faults.places.items && groups->items)
        insert_group(groups, place, &new);
    return ok;
}

static bool group_sites(uf_grouping *g, uf_target target, int step, unflip_error *err) {
    for (size_t i = 0; i < uf_count_sites(g->study->graph); i++) {
        uf_fault_group key = {.site = uf_facts_of_site(g->study->graph, i), .step = step, .bit = UF_NONE};
        const int heads = g->by[UF_BY_HEAD] ? key.site.heads : 0;
        for (key.head = heads ? 0 : UF_NONE; key.head < heads; key.head++)
            for (key.type = 0; key.type < (g->by[UF_BY_BIT] ? UF_TYPES : 1); key.type++)
                if (!add_site(g, target, (int)i, key, err))
                    return false;
    }
    return true;
}

/* Unless steps are listed, each that some clean run reaches gets its cells. */
static bool group_drawn(uf_grouping *g, unflip_error *err) {
    const uf_fault_options *o = g->options;
    size_t steps = o->model.steps.end;
    if (g->by[UF_BY_STEP] && !o->steps && steps != 1 && !uf_study_most_steps(g->study, &steps, err))
        return false;
    for (uf_target target = 0; target < UF_TARGETS; target++) {
        if (!o->targets[target])
            continue;
        for (size_t step = 0; g->by[UF_BY_STEP] && step < steps; step++)
            if (uf_has_step(&o->model.steps, step) && !group_sites(g, target, (int)step, err))
                return false;
        if ((!g->by[UF_BY_STEP] && !group_sites(g, target, UF_NONE, err)) ||
            (!g->drawn[target].count && !uf_no_places(o, target, err)))
            return false;
    }
    return true;
}

/* Listed faults */

typedef struct {
    uf_grouping *grouping;
    uf_listed_facts latest; /* of the last fault that began a row, a burst or an area */
} list_splitter;

static int step_of(const uf_grouping *g, const uf_listed *fault, bool in_weights) {
    if (in_weights || fault->input >= g->study->inputs)
        return UF_NONE;
    const uf_extent extent =
        uf_scheduler_extent(g->study->protections.items->scheduler, g->study->tokens[fault->input], 0);
    return (int)uf_step_of_tap(g->study->graph, &fault->tap, extent.prompt);
}

static bool add_listed(void *context, const uf_listed *fault, bool in_weights, unflip_error *err) {
    list_splitter *splitter = context;
    uf_grouping *g = splitter->grouping;
    uf_listed_facts facts = uf_facts_of_listed(g->study->graph, fault, in_weights);
    if (facts.site == UF_NONE)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "`by`: line %zu of the list strikes the guard's data, which lies at no site",
                       fault->line);
    facts.step = g->by[UF_BY_STEP] ? step_of(g, fault, in_weights) : UF_NONE;
    if (!(in_weights ? fault->weight.follows : fault->tap.follows) || facts.site != splitter->latest.site)
        splitter->latest = facts;
    facts = splitter->latest;
    uf_fault_group key = {.site = uf_facts_of_site(g->study->graph, (size_t)facts.site),
                          .head = g->by[UF_BY_HEAD] ? facts.head : UF_NONE,
                          .step = facts.step,
                          .type = g->by[UF_BY_BIT] ? facts.type : UF_F32,
                          .bit = g->by[UF_BY_BIT] ? facts.bit : UF_NONE};
    size_t place;
    uf_fault_group *group = find_group(g, &g->listed, &key, &place);
    if (!group) {
        if (!UF_RESERVE(&g->listed, g->listed.count + 1, err) || !(key.listed = UF_NEW(uf_list_part, 1, err)))
            return false;
        key.listed->list.hash = g->options->list->hash;
        group = insert_group(&g->listed, place, &key);
    }
    return uf_list_part_add(group->listed, fault, in_weights, err);
}

bool uf_group_faults(uf_grouping *g, const uf_study *study, const uf_fault_options *options,
                     unflip_error *err) {
    *g = (uf_grouping){.study = study, .options = options};
    if (!parse_axes(g, study->options->by, err))
        return false;
    if (!options->list)
        return group_drawn(g, err);
    return !memchr(g->by, true, sizeof g->by) ||
           uf_fault_list_visit(options->list, add_listed,
                               &(list_splitter){.grouping = g, .latest.site = UF_NONE}, err);
}

void uf_grouping_free(uf_grouping *g) {
    for (uf_target target = 0; target < UF_TARGETS; target++) {
        for (size_t i = 0; i < g->drawn[target].count; i++)
            free(g->drawn[target].items[i].faults.places.items);
        free(g->drawn[target].items);
    }
    for (size_t i = 0; i < g->listed.count; i++)
        uf_fault_list_free(&g->listed.items[i].listed->list);
    free(g->listed.items);
}
