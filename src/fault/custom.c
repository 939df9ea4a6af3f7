#include "fault/custom.h"

#include <inttypes.h>

#include "fault/list.h"
#include "fault/values.h"

/* One call of the user's function. */
typedef struct {
    unflip_draw draw; /* first, so that it leads back here */
    const uf_custom_request *request;
    const uf_place *place;
    uf_shape shape;
    uf_random random;
    bool refused; /* one of its faults was, for the reason in `err` */
    unflip_error *err;
} call;

static uint64_t below(unflip_draw *draw, uint64_t limit) {
    return limit ? uf_random_below(&((call *)draw)->random, limit) : 0;
}

static double unit(unflip_draw *draw) {
    return uf_random_unit(&((call *)draw)->random);
}

static bool check_index(const uf_shape *shape, const unflip_fault *fault, unflip_error *err) {
    if (fault->rank != (size_t)shape->rank)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "an index needs %d number%s here, and has %zu", shape->rank,
                       shape->rank == 1 ? "" : "s", fault->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        if (fault->index[axis] >= shape->sizes[axis])
            return uf_fail(err, UNFLIP_ERROR_USAGE, "index %td is out of range on axis %d, whose size is %zu",
                           (ptrdiff_t)fault->index[axis], axis, shape->sizes[axis]);
    return true;
}

static bool masks_of(uf_type type, const unflip_fault *fault, uf_masks *masks, unflip_error *err) {
    static const uf_fault_kind kinds[] = {
        [UNFLIP_FAULT_FLIP] = UF_FLIP, [UNFLIP_FAULT_STUCK0] = UF_STUCK0, [UNFLIP_FAULT_STUCK1] = UF_STUCK1};
    if (fault->kind == UNFLIP_FAULT_VALUE)
        return uf_masks_of_value(type, fault->value, masks, err);
    if ((size_t)fault->kind >= UF_COUNT(kinds))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no kind of fault %d", (int)fault->kind);
    if (!fault->bits)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "a fault needs a bit or a value");
    if (fault->bits & ~uf_all_bits(type))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "bit %d is out of range: %s has %u, counted from 0",
                       UF_WORD_BITS - 1 - __builtin_clz(fault->bits), UF_TYPE_NAMES[type],
                       uf_type_bits(type));
    *masks = uf_masks_of(kinds[fault->kind], type, fault->bits, 0);
    return true;
}

static bool add(unflip_draw *draw, const unflip_fault *fault) {
    call *c = (call *)draw;
    uf_custom_fault taken = {
        .place = c->place, .index = fault->index, .replaces = fault->kind == UNFLIP_FAULT_VALUE};
    c->refused = c->refused || !check_index(&c->shape, fault, c->err) ||
                 !masks_of(c->place->type, fault, &taken.masks, c->err) ||
                 !c->request->take(c->request->context, &taken, c->err);
    return !c->refused;
}

static uf_shape shape_of(const uf_custom_request *r, const uf_place *place) {
    if (!r->extent)
        return uf_weight_shape(&r->faults->graph->params.items[place->param]);
    const uf_op *op = &r->faults->graph->ops.items[place->op];
    uf_shape shape = op->value.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] == UF_TOKENS)
            shape.sizes[axis] = uf_axis_counts_steps(op, axis) ? r->extent->fed : r->extent->tokens;
    return shape;
}

static unflip_draw describe(const call *c) {
    const uf_graph *graph = c->request->faults->graph;
    const uf_op *op = &graph->ops.items[c->place->op];
    const bool weights = c->place->param != UF_NONE;
    unflip_draw draw = {.site = weights ? graph->params.items[c->place->param].name : op->name,
                        .role = op->role,
                        .layer = op->layer,
                        .type = UF_TYPE_NAMES[c->place->type],
                        .type_bits = (int)uf_type_bits(c->place->type),
                        .shape.rank = (size_t)c->shape.rank,
                        .weights = weights,
                        .trial = c->request->trial,
                        .input = c->request->input,
                        .below = below,
                        .unit = unit,
                        .add = add};
    memcpy(draw.shape.sizes, c->shape.sizes, sizeof draw.shape.sizes);
    return draw;
}

static bool ask(const uf_custom_request *r, const uf_place *place, unflip_error *err) {
    const unflip_fault_model *model = r->faults->model.custom;
    call c = {.request = r,
              .place = place,
              .shape = shape_of(r, place),
              .random = uf_random_at(r->faults->model.seed, UF_DRAW_CUSTOM, r->trial, r->input, place->key),
              .err = err};
    if (!uf_shape_count(&c.shape))
        return true;
    c.draw = describe(&c);
    c.draw.seed = uf_random_bits(&c.random);
    const char *site = c.draw.site;
    unflip_error own;
    own.code = UNFLIP_OK, own.message[0] = '\0';
    if (model->draw(model->context, &c.draw, &own) && !c.refused)
        return true;
    if (!c.refused)
        uf_set_error(err, own.code ? own.code : UNFLIP_ERROR_USAGE, "%.*s", (int)sizeof own.message - 1,
                     *own.message ? own.message : "it failed, and gave no reason");
    return uf_fail_at(err, "the fault model \"%s\" at %s, for %s %" PRIu64, model->name, site,
                      r->extent ? "input" : "trial", r->extent ? r->input : r->trial);
}

/* Distinct places, each drawn by its size among those that are left. */
static bool ask_at_some(const uf_custom_request *r, unflip_error *err) {
    const uf_faults *faults = r->faults;
    uint64_t *sizes = UF_NEW(uint64_t, faults->places.count, err), total = 0;
    for (size_t i = 0; sizes && i < faults->places.count; i++) {
        const uf_shape shape = shape_of(r, &faults->places.items[i]);
        total += sizes[i] = r->extent ? uf_count_place_values(faults, &faults->places.items[i], r->extent)
                                      : uf_shape_count(&shape);
    }
    uf_random random = uf_random_at(faults->model.seed, UF_DRAW_PLACES, r->trial, r->input, faults->key);
    bool ok = sizes != NULL;
    for (size_t asked = 0; ok && total && asked < faults->model.custom_sites; asked++) {
        size_t i = 0;
        for (uint64_t pick = uf_random_below(&random, total); pick >= sizes[i]; i++)
            pick -= sizes[i];
        total -= sizes[i];
        sizes[i] = 0;
        ok = ask(r, &faults->places.items[i], err);
    }
    free(sizes);
    return ok;
}

bool uf_draw_custom(const uf_custom_request *r, unflip_error *err) {
    if (r->faults->model.custom_sites)
        return ask_at_some(r, err);
    for (size_t i = 0; i < r->faults->places.count; i++)
        if (!ask(r, &r->faults->places.items[i], err))
            return false;
    return true;
}
