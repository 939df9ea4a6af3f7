/* Views of tensors, and how their elements are traced to where they lie. */
#include "models/onnx/expr.h"

uf_expr *uf_reshape(uf_expr *x, uf_dims dims) {
    if (uf_same_dims(&x->dims, &dims))
        return x;
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_RESHAPE, dims, &x, 1);
    uf_expect(x->importer, y->count == x->count, "%lld elements do not fill a shape of %lld",
              (long long)x->count, (long long)y->count);
    return y;
}

uf_expr *uf_retype(uf_expr *x, uf_onnx_type_number type) {
    if (x->type == type)
        return x;
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_RESHAPE, x->dims, &x, 1);
    y->type = type;
    return y;
}

static uf_expr *strided(uf_expr *x, uf_dims dims, uf_dims strides, int64_t offset) {
    const uf_dims plain = uf_strides(&x->dims);
    if (!offset && uf_same_dims(&dims, &x->dims) && uf_same_dims(&strides, &plain))
        return x;
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_STRIDED, dims, &x, 1);
    y->strides = strides, y->offset = offset;
    return y;
}

uf_expr *uf_transpose(uf_expr *x, uf_dims order) {
    const uf_dims plain = uf_strides(&x->dims);
    uf_dims dims = {order.count}, strides = {order.count};
    uf_axes seen = 0;
    for (int axis = 0; axis < order.count && order.at[axis] >= 0 && order.at[axis] < x->dims.count; axis++) {
        seen |= 1U << order.at[axis];
        dims.at[axis] = x->dims.at[order.at[axis]], strides.at[axis] = plain.at[order.at[axis]];
    }
    uf_expect(x->importer, order.count == x->dims.count && seen == uf_axes_from(0, order.count),
              "the order of axes does not name each of %d once", x->dims.count);
    return strided(x, dims, strides, 0);
}

uf_expr *uf_swap_axes(uf_expr *x, int a, int b) {
    uf_dims order = {x->dims.count};
    for (int axis = 0; axis < order.count; axis++)
        order.at[axis] = axis == a ? b : axis == b ? a : axis;
    return uf_transpose(x, order);
}

uf_expr *uf_move_axes_last(uf_expr *x, uf_axes axes) {
    uf_dims order = {0};
    for (unsigned moved = 0; moved < 2; moved++)
        for (int axis = 0; axis < x->dims.count; axis++)
            if ((axes >> axis & 1) == moved)
                order.at[order.count++] = axis;
    return uf_transpose(x, order);
}

uf_expr *uf_expand(uf_expr *x, uf_dims dims) {
    const uf_dims plain = uf_strides(&x->dims), both = uf_broadcast_dims(x->importer, &x->dims, &dims);
    uf_expect(x->importer, uf_same_dims(&both, &dims), "an operand is larger than the result");
    if (uf_same_dims(&x->dims, &dims))
        return x;
    uf_dims strides = {dims.count};
    for (int axis = 0; axis < x->dims.count; axis++)
        strides.at[dims.count - x->dims.count + axis] = x->dims.at[axis] == 1 ? 0 : plain.at[axis];
    return strided(x, dims, strides, 0);
}

uf_expr *uf_slice(uf_expr *x, int axis, int64_t first, int64_t count, int64_t step) {
    uf_dims dims = x->dims, strides = uf_strides(&dims);
    const int64_t size = dims.at[axis], last = first + (count - 1) * step;
    uf_expect(x->importer, !count || (count > 0 && first >= 0 && first < size && last >= 0 && last < size),
              "a slice is outside its axis of %lld", (long long)size);
    const int64_t offset = count ? first * strides.at[axis] : 0;
    dims.at[axis] = count;
    strides.at[axis] *= count > 1 ? step : 1;
    return strided(x, dims, strides, offset);
}

uf_expr *uf_gather(uf_expr *x, int axis, const int64_t *indices, int64_t count) {
    uf_dims dims = x->dims;
    for (int64_t i = 0; i < count; i++)
        uf_expect(x->importer, indices[i] >= 0 && indices[i] < dims.at[axis],
                  "an index is outside its axis of %lld", (long long)dims.at[axis]);
    dims.at[axis] = count;
    uf_expr *y = uf_expr_new(x->importer, UF_EXPR_GATHER, dims, &x, 1);
    y->axis = axis, y->indices = indices;
    return y;
}

uf_expr *uf_concat(uf_expr *const *parts, int count, int axis) {
    uf_importer *importer = parts[0]->importer;
    uf_expr **filled = uf_import_alloc(importer, count, sizeof(uf_expr *));
    int64_t *starts = uf_import_alloc(importer, count + 1, sizeof *starts);
    uf_dims dims = parts[0]->dims;
    int used = 0;
    for (int i = 0; i < count; i++) {
        dims.at[axis] = parts[i]->dims.at[axis];
        uf_expect(importer, uf_same_dims(&dims, &parts[i]->dims), "the parts differ along another axis");
        if (!dims.at[axis])
            continue;
        starts[used + 1] = starts[used] + dims.at[axis];
        filled[used++] = parts[i];
    }
    if (used < 2)
        return used ? filled[0] : parts[0];
    dims.at[axis] = starts[used];
    uf_expr *y = uf_expr_new(importer, UF_EXPR_CONCAT, dims, filled, used);
    y->axis = axis, y->indices = starts;
    return y;
}

uf_expr *uf_pad(uf_expr *x, int axis, int64_t before, int64_t after, uf_expr *fill) {
    uf_dims front = x->dims, back = x->dims;
    front.at[axis] = before, back.at[axis] = after;
    return before || after
               ? uf_concat((uf_expr *[]){uf_expand(fill, front), x, uf_expand(fill, back)}, 3, axis)
               : x;
}

/* A run within one tensor: where it starts, and the one axis along which it moves. */
typedef struct {
    int64_t index[UF_MAX_AXES];
    int axis;
    int64_t step;
} course;

/* Shortens the run to the elements that lie along one axis. */
static void find_course(uf_run *run, course *c) {
    const uf_dims *dims = &run->of->dims;
    int64_t rest = run->first, stride = 1, axis_stride = 0;
    c->axis = 0, c->step = 0, c->index[0] = 0;
    for (int axis = dims->count; axis-- > 0; stride *= dims->at[axis]) {
        if (dims->at[axis] == 1) {
            c->index[axis] = 0;
            continue;
        }
        c->index[axis] = rest % dims->at[axis];
        rest /= dims->at[axis];
        if (stride <= llabs(run->step))
            c->axis = axis, axis_stride = stride;
    }
    if (!run->step)
        return;
    if (run->count == 1 || !axis_stride || run->step % axis_stride) {
        run->count = 1;
        return;
    }
    c->step = run->step / axis_stride;
    const int64_t room = c->step > 0 ? dims->at[c->axis] - 1 - c->index[c->axis] : c->index[c->axis];
    run->count = UF_MIN(run->count, room / llabs(c->step) + 1);
}

static void follow_gather(const uf_expr *view, uf_run *run, course *c) {
    const int64_t *indices = view->indices + c->index[view->axis];
    c->index[view->axis] = *indices;
    if (c->axis != view->axis || !c->step || run->count == 1)
        return;
    const int64_t step = indices[c->step] - *indices;
    int64_t count = 2;
    while (count < run->count && indices[count * c->step] == *indices + count * step)
        count++;
    run->count = count, c->step = step;
}

static void follow_concat(const uf_expr *view, uf_run *run, course *c) {
    int64_t *index = &c->index[view->axis];
    int part = 0;
    while (view->indices[part + 1] <= *index)
        part++;
    run->of = view->in[part];
    *index -= view->indices[part];
    if (c->axis != view->axis || !c->step)
        return;
    const int64_t room = c->step > 0 ? run->of->dims.at[view->axis] - 1 - *index : *index;
    run->count = UF_MIN(run->count, room / llabs(c->step) + 1);
}

uf_run uf_trace(uf_run run) {
    while (uf_is_view(run.of)) {
        const uf_expr *view = run.of;
        course c;
        if (view->kind != UF_EXPR_RESHAPE)
            find_course(&run, &c);
        run.of = view->in[0];
        if (view->kind == UF_EXPR_RESHAPE)
            continue;
        if (view->kind == UF_EXPR_GATHER)
            follow_gather(view, &run, &c);
        else if (view->kind == UF_EXPR_CONCAT)
            follow_concat(view, &run, &c);
        const uf_dims strides = view->kind == UF_EXPR_STRIDED ? view->strides : uf_strides(&run.of->dims);
        run.first = view->offset;
        for (int axis = 0; axis < view->dims.count; axis++)
            run.first += c.index[axis] * strides.at[axis];
        run.step = run.count > 1 ? c.step * strides.at[c.axis] : 0;
    }
    return run;
}

uf_piece uf_trace_stored(uf_run *run) {
    course c;
    *run = uf_trace(*run);
    find_course(run, &c);
    const uf_expr *x = run->of;
    int64_t place[2] = {0}, step[2] = {0}; /* the row, and then the column */
    for (int axis = 0; axis < x->dims.count; axis++) {
        const unsigned which = x->columns >> axis & 1;
        place[which] = place[which] * x->dims.at[axis] + c.index[axis];
        step[which] = step[which] * x->dims.at[axis] + (axis == c.axis && run->count > 1 ? c.step : 0);
    }
    return (uf_piece){.row = (int32_t)place[0],
                      .column = (int32_t)place[1],
                      .row_step = (int32_t)step[0],
                      .column_step = (int32_t)step[1],
                      .count = (int32_t)run->count};
}

/* Neighbours are tried in the middle, away from padding and class tokens. */
uf_axes uf_natural_columns(uf_expr *x) {
    if (!uf_is_view(x) || !x->live)
        return x->columns;
    const uf_dims strides = uf_strides(&x->dims);
    int64_t middle = 0;
    for (int axis = 0; axis < x->dims.count; axis++)
        middle += x->dims.at[axis] > 2 ? x->dims.at[axis] / 2 * strides.at[axis] : 0;
    uf_run here = {x, middle, 0, 1};
    const uf_piece place = uf_trace_stored(&here);
    uf_axes columns = 0, guess = uf_last_axis(x);
    for (int axis = 0; axis < x->dims.count; axis++) {
        if (x->dims.at[axis] == 1)
            continue;
        uf_run next = {x, middle + strides.at[axis], 0, 1};
        const uf_piece neighbour = uf_trace_stored(&next);
        if (next.of != here.of)
            guess = 1U << axis;
        else if (neighbour.row == place.row && neighbour.column != place.column)
            columns |= 1U << axis;
    }
    const bool one_column = here.of->live && uf_count_along(&here.of->dims, here.of->columns) == 1;
    return columns || one_column ? columns : guess;
}
