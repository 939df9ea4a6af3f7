#include "campaign/grid.h"

#include <string.h>

#include "base/words.h"
#include "fault/list.h"

enum { BY_STACK, BY_ROLE, BY_LAYER, BY_HEAD, BY_BIT, AXES };
enum { WEIGHT_TRIALS = 100, MOST_SAMPLED_TRIALS = 10000 };

/* The sites that share a cell, named by the first of them. */
typedef struct {
    uf_site_facts site;
    int head;
    uf_type type; /* a bit means something else in each, so the bit axis keeps them apart */
    uf_faults faults;
} group;

typedef struct {
    uf_grid *grid;
    const uf_study *study;
    const uf_fault_options *options;
    bool by[AXES];
    UF_ARRAY(group) groups[2]; /* of activations, and of weights */
} grid_builder;

static bool parse_axes(grid_builder *m, const char *list, unflip_error *err) {
    static const char *const names[] = {"stack", "role", "layer", "head", "bit", "none", NULL};
    for (uf_words words = {list}; uf_next_word(&words);) {
        const int axis = uf_choice("`by`", words.word, names, err);
        if (axis < 0)
            return false;
        if (axis < AXES && m->options->list)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`by`: a list of faults makes one cell, and has no axes");
        if (axis < AXES)
            m->by[axis] = true;
    }
    for (size_t i = 0; m->by[BY_BIT] && i < m->options->flips_count; i++)
        if (m->options->flips[i] > 1)
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`by` bit leaves a cell one bit, too few for `flips` %g",
                           m->options->flips[i]);
    return true;
}

static int compare_groups(const grid_builder *m, const group *a, const group *b) {
    if (m->by[BY_STACK] && a->site.stack != b->site.stack)
        return a->site.stack - b->site.stack;
    if (m->by[BY_ROLE] && strcmp(a->site.role, b->site.role) != 0) {
        for (size_t site = 0;; site++) { /* roles go in the order in which they first appear */
            const char *role = uf_facts_of_site(m->study->graph, site).role;
            if (!strcmp(role, a->site.role) || !strcmp(role, b->site.role))
                return strcmp(role, a->site.role) ? 1 : -1;
        }
    }
    if (m->by[BY_LAYER] && a->site.layer != b->site.layer)
        return a->site.layer - b->site.layer;
    return a->head != b->head ? a->head - b->head : (int)a->type - (int)b->type;
}

/* Groups are kept in order. One that gets no place is not kept. */
static bool add_to_group(grid_builder *m, bool weights, int number, int head, uf_type type,
                         unflip_error *err) {
    group new = {.site = uf_facts_of_site(m->study->graph, (size_t)number),
                 .head = head,
                 .type = type,
                 .faults = {.graph = m->study->graph, .model = m->options->model}};
    new.faults.model.weights = weights;
    for (size_t i = 0; i < m->options->flips_count; i++) /* every cell of the group strikes the same places */
        new.faults.model.flips = UF_MAX(new.faults.model.flips, (int)m->options->flips[i]);
    for (uf_type other = 0; m->by[BY_BIT] && other < UF_TYPES; other++)
        new.faults.model.bits[other] *= other == type;
    size_t low = 0, high = m->groups[weights].count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (compare_groups(m, &m->groups[weights].items[middle], &new) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < m->groups[weights].count && !compare_groups(m, &m->groups[weights].items[low], &new))
        return uf_faults_add(&m->groups[weights].items[low].faults, m->options, number, head, err);
    if (!UF_RESERVE(&m->groups[weights], m->groups[weights].count + 1, err))
        return false;
    bool ok = uf_faults_add(&new.faults, m->options, number, head, err);
    if (new.faults.places.items) {
        group *at = &m->groups[weights].items[low];
        memmove(at + 1, at, (m->groups[weights].count++ - low) * sizeof *at);
        *at = new;
    }
    return ok;
}

static bool make_groups(grid_builder *m, bool weights, unflip_error *err) {
    const uf_graph *graph = m->study->graph;
    for (size_t i = 0; i < uf_count_sites(graph); i++) {
        const int heads = m->by[BY_HEAD] ? uf_facts_of_site(graph, i).heads : 0;
        for (int head = heads ? 0 : UF_NONE; head < heads; head++)
            for (uf_type type = 0; type < (m->by[BY_BIT] ? UF_TYPES : 1); type++)
                if (!add_to_group(m, weights, (int)i, head, type, err))
                    return false;
    }
    return m->groups[weights].count || uf_no_places(m->options, weights, err);
}

static json_t *index_json(int index) {
    return index == UF_NONE ? json_null() : json_integer(index);
}

static json_t *axes_of(const grid_builder *m, const group *g, const uf_grid_cell *cell) {
    const uf_fault_model *model = &cell->faults.model;
    json_t *axes = json_object();
    if (m->by[BY_STACK])
        uf_json_set(&axes, "stack", json_string(g->site.stack_name));
    if (m->by[BY_ROLE])
        uf_json_set(&axes, "role", json_string(g->site.role));
    if (m->by[BY_LAYER])
        uf_json_set(&axes, "layer", index_json(g->site.layer));
    if (m->by[BY_HEAD])
        uf_json_set(&axes, "head", index_json(g->head));
    if (m->by[BY_BIT] && uf_type_of_products(m->study->graph) != UF_F32)
        uf_json_set(&axes, "type", json_string(UF_TYPE_NAMES[g->type]));
    if (m->by[BY_BIT])
        uf_json_set(&axes, "bit", json_integer(__builtin_ctz(model->bits[g->type])));
    if (cell->struck && !cell->faults.list) {
        uf_json_set(&axes, "target", json_string(UF_TARGET_NAMES[model->weights]));
        if (!model->count)
            uf_json_set(&axes, "rate", json_real(model->rate));
        uf_json_set(&axes, "flips", json_integer(model->flips));
    }
    uf_json_set(&axes, "protect", uf_json_string(m->study->protections.items[cell->protection].name));
    return axes;
}

static bool add_cell(const grid_builder *m, const group *g, uf_grid_cell cell, unflip_error *err) {
    if (!UF_RESERVE(&m->grid->cells, m->grid->cells.count + 1, err) ||
        !(cell.axes = uf_json_checked(axes_of(m, g, &cell), err)))
        return false;
    m->grid->cells.items[m->grid->cells.count++] = cell;
    return true;
}

static size_t trials_of(const grid_builder *m, bool weights) {
    if (m->options->trials || !weights)
        return UF_MAX(m->options->trials, 1);
    return m->study->options->margin > 0 ? MOST_SAMPLED_TRIALS : WEIGHT_TRIALS;
}

static uf_sampling sampling_of(const grid_builder *m, bool weights) {
    if (m->study->options->margin <= 0)
        return UF_RUN_ALL;
    if (trials_of(m, weights) > 1)
        return UF_SAMPLE_TRIALS;
    return !weights && uf_study_samples(m->study) ? UF_SAMPLE_ROWS : UF_RUN_ALL;
}

static bool add_groups(const grid_builder *m, size_t protection, uf_fault_model model, unflip_error *err) {
    for (size_t i = 0; i < m->groups[model.weights].count; i++) {
        const group *g = &m->groups[model.weights].items[i];
        uf_grid_cell cell = {.protection = protection,
                             .struck = true,
                             .faults = g->faults,
                             .trials = trials_of(m, model.weights),
                             .sampling = sampling_of(m, model.weights)};
        cell.faults.model = model;
        for (uint32_t left = model.bits[g->type], *bits = &cell.faults.model.bits[g->type]; left;
             left &= ~*bits) {
            *bits = m->by[BY_BIT] ? left & -left : left;
            if (!add_cell(m, g, cell, err))
                return false;
        }
    }
    return true;
}

static bool add_protection(const grid_builder *m, size_t protection, unflip_error *err) {
    const uf_fault_options *o = m->options;
    m->grid->cells.items[protection].has_struck_cells = true;
    if (o->list)
        return add_cell(m, NULL,
                        (uf_grid_cell){.protection = protection,
                                       .struck = true,
                                       .faults = {.graph = o->graph, .model = o->model, .list = o->list},
                                       .trials = UF_MAX(UF_MAX(o->list->trials, o->trials), 1)},
                        err);
    const size_t rates = UF_MAX(o->rate_count, 1);
    for (size_t i = 0; i < 2 * rates * o->flips_count; i++) {
        uf_fault_model model = o->model;
        model.weights = i / o->flips_count / rates;
        model.rate = o->rates[i / o->flips_count % rates];
        model.flips = (int)o->flips[i % o->flips_count];
        if (o->targets[model.weights] && !add_groups(m, protection, model, err))
            return false;
    }
    return true;
}

static bool check_size(const grid_builder *m, size_t protections, unflip_error *err) {
    const uf_fault_options *o = m->options;
    size_t places = 0;
    for (int weights = 0; weights < 2; weights++)
        for (size_t i = 0; i < m->groups[weights].count; i++)
            places += m->by[BY_BIT]
                          ? (size_t)__builtin_popcount(o->model.bits[m->groups[weights].items[i].type])
                          : 1;
    return m->grid->cells.count + places * UF_MAX(o->rate_count, 1) * o->flips_count * protections <=
               UF_MAX_CELLS ||
           uf_fail(err, UNFLIP_ERROR_LIMIT,
                   "the grid has more than %d cells; narrow it, or take an axis from `by`", UF_MAX_CELLS);
}

bool uf_grid_make(uf_grid *grid, const uf_study *study, const uf_fault_options *faults,
                  const size_t *protections, size_t count, unflip_error *err) {
    *grid = (uf_grid){.first_struck = study->protections.count};
    grid_builder m = {.grid = grid, .study = study, .options = faults};
    bool ok = true;
    for (size_t d = 0; ok && d < study->protections.count; d++)
        ok = add_cell(&m, NULL, (uf_grid_cell){.protection = d, .trials = 1}, err);
    ok = ok && (!faults || parse_axes(&m, study->options->by, err));
    for (int weights = 0; ok && faults && !faults->list && weights < 2; weights++)
        ok = !faults->targets[weights] || make_groups(&m, weights, err);
    ok = ok && (!faults || check_size(&m, count, err));
    for (size_t i = 0; ok && faults && i < count; i++)
        ok = add_protection(&m, protections[i], err);
    for (int weights = 0; weights < 2; weights++) {
        for (size_t i = 0; i < m.groups[weights].count; i++)
            if (!(ok = ok && UF_PUSH(&grid->places, m.groups[weights].items[i].faults.places.items, err)))
                free(m.groups[weights].items[i].faults.places.items);
        free(m.groups[weights].items);
    }
    return ok;
}

void uf_grid_free(uf_grid *grid) {
    for (size_t i = 0; i < grid->cells.count; i++)
        json_decref(grid->cells.items[i].axes);
    for (size_t i = 0; i < grid->places.count; i++)
        free(grid->places.items[i]);
    free(grid->cells.items);
    free(grid->places.items);
}
