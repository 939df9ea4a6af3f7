#include "campaign/grid.h"

#include "campaign/document.h"

enum { WEIGHT_TRIALS = 100 };

typedef struct {
    uf_grid *grid;
    const uf_study *study;
    const uf_fault_options *options;
    size_t
        *counted; /* if set, cells are only counted here, so that too many are refused before any is made */
} grid_builder;

static json_t *index_json(int index) {
    return index == UF_NONE ? json_null() : json_integer(index);
}

static void set_place_axes(json_t **axes, const grid_builder *m, const uf_fault_group *g) {
    const bool *by = m->grid->grouping.by;
    if (by[UF_BY_STACK])
        uf_json_set(axes, "stack", json_string(g->site.stack_name));
    if (by[UF_BY_ROLE])
        uf_json_set(axes, "role", json_string(g->site.role));
    if (by[UF_BY_LAYER])
        uf_json_set(axes, "layer", index_json(g->site.layer));
    if (by[UF_BY_HEAD])
        uf_json_set(axes, "head", index_json(g->head));
    if (by[UF_BY_STEP])
        uf_json_set(axes, "step", index_json(g->step));
    if (by[UF_BY_BIT] && uf_type_of_products(m->study->graph) != UF_F32)
        uf_json_set(axes, "type", json_string(UF_TYPE_NAMES[g->type]));
    if (by[UF_BY_BIT])
        uf_json_set(axes, "bit", index_json(g->bit));
}

/* Count, shape and kind are among the campaign's settings, unless they vary. */
static void set_model_axes(json_t **axes, const uf_fault_options *o, const uf_fault_model *model) {
    uf_json_set(axes, "target", json_string(UF_TARGET_NAMES[uf_target_of(model)]));
    if (!model->count)
        uf_json_set(axes, model->per_bit ? "ber" : "rate", json_real(model->rate));
    if (o->count_count > 1)
        uf_json_set(axes, "count", uf_json_count(uf_given_count(model)));
    if (o->shape_count > 1)
        uf_json_set(axes, "shape", json_string(uf_name_fault_shape(model).text));
    if (o->kind_count > 1)
        uf_json_set(axes, "kind", json_string(UF_KIND_NAMES[model->kind]));
    if (!model->per_bit && !model->custom)
        uf_json_set(axes, "flips", index_json(uf_replaces_value(model->kind) ? UF_NONE : model->flips));
}

/* `g` is NULL in a cell that has no axes of places. */
static bool add_cell(const grid_builder *m, const uf_fault_group *g, uf_grid_cell cell, unflip_error *err) {
    if (m->counted)
        return ++*m->counted <= UF_MAX_CELLS ||
               uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "the grid has more than %d cells; narrow it, or take an axis from `by`", UF_MAX_CELLS);
    if (!UF_RESERVE(&m->grid->cells, m->grid->cells.count + 1, err))
        return false;
    cell.axes = json_object();
    if (m->study->parts > 1)
        uf_json_set(&cell.axes, "dtype", json_string(unflip_model_describe(m->study->model).dtype));
    if (g)
        set_place_axes(&cell.axes, m, g);
    if (uf_cell_is_drawn(&cell))
        set_model_axes(&cell.axes, m->options, &cell.faults.model);
    uf_json_set(&cell.axes, "protect", uf_json_string(m->study->protections.items[cell.protection].name));
    if (!uf_json_checked(cell.axes, err))
        return false;
    m->grid->cells.items[m->grid->cells.count++] = cell;
    return true;
}

static size_t trials_of(const grid_builder *m, bool weights) {
    return m->options->trials ? m->options->trials : weights ? WEIGHT_TRIALS : 1;
}

static bool add_bits(const grid_builder *m, uf_fault_group g, uf_grid_cell cell, unflip_error *err) {
    uf_fault_model *model = &cell.faults.model;
    for (uf_type type = 0; uf_replaces_value(model->kind) && type < UF_TYPES; type++)
        model->bits[type] = uf_all_bits(type);
    if (!m->grid->grouping.by[UF_BY_BIT] || uf_replaces_value(model->kind))
        return add_cell(m, &g, cell, err);
    for (uint32_t left = model->bits[g.type]; left; left &= left - 1) {
        g.bit = __builtin_ctz(left);
        model->bits[g.type] = 1U << g.bit;
        if (!add_cell(m, &g, cell, err))
            return false;
    }
    return true;
}

static bool add_groups(const grid_builder *m, size_t protection, uf_fault_model model, unflip_error *err) {
    const uf_fault_groups *groups = &m->grid->grouping.drawn[uf_target_of(&model)];
    for (const uf_fault_group *g = groups->items; g < groups->items + groups->count; g++) {
        uf_grid_cell cell = {.protection = protection,
                             .struck = true,
                             .faults = g->faults,
                             .trials = trials_of(m, model.weights)};
        cell.faults.model = model;
        cell.faults.model.steps = g->faults.model.steps;
        if (!add_bits(m, *g, cell, err))
            return false;
    }
    return true;
}

static bool add_listed(const grid_builder *m, size_t protection, unflip_error *err) {
    const uf_fault_options *o = m->options;
    const uf_fault_groups *groups = &m->grid->grouping.listed;
    uf_grid_cell cell = {.protection = protection,
                         .struck = true,
                         .faults = {.graph = o->graph, .model = o->model, .list = o->list},
                         .trials = UF_MAX(UF_MAX(o->list->trials, o->trials), 1)};
    for (size_t i = 0; i < groups->count; i++) {
        cell.faults.list = &groups->items[i].listed->list;
        cell.trials = cell.faults.list->trials;
        if (!add_cell(m, &groups->items[i], cell, err))
            return false;
    }
    return groups->count || add_cell(m, NULL, cell, err);
}

static bool add_protection(const grid_builder *m, size_t protection, unflip_error *err) {
    m->grid->cells.items[protection].has_struck_cells = true;
    if (m->options->list)
        return add_listed(m, protection, err);
    for (size_t i = 0; i < uf_fault_model_numbers(m->options); i++) {
        uf_fault_model model;
        if (uf_fault_model_at(m->options, i, &model) && !add_groups(m, protection, model, err))
            return false;
    }
    return true;
}

bool uf_grid_make(uf_grid *grid, const uf_study *study, const uf_fault_options *faults,
                  const size_t *protections, size_t count, unflip_error *err) {
    *grid = (uf_grid){.first_struck = study->protections.count};
    grid_builder m = {.grid = grid, .study = study, .options = faults};
    bool ok = true;
    for (size_t d = 0; ok && d < study->protections.count; d++)
        ok = add_cell(&m, NULL, (uf_grid_cell){.protection = d, .trials = 1}, err);
    ok = ok && (!faults || uf_group_faults(&grid->grouping, study, faults, err));
    size_t cells = grid->cells.count;
    grid_builder counter = m;
    counter.counted = &cells;
    for (size_t i = 0; ok && faults && i < count; i++)
        ok = add_protection(&counter, protections[i], err);
    for (size_t i = 0; ok && faults && i < count; i++)
        ok = add_protection(&m, protections[i], err);
    return ok;
}

void uf_grid_free(uf_grid *grid) {
    for (size_t i = 0; i < grid->cells.count; i++)
        json_decref(grid->cells.items[i].axes);
    free(grid->cells.items);
    uf_grouping_free(&grid->grouping);
}
