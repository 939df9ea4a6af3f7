/* The operators that make constants or move elements, and compute nothing. */
#include "models/onnx/operator.h"

static uf_dims required_list(uf_call *c, const char *attribute, int input) {
    const uf_dims list = uf_list(c, attribute, input);
    uf_expect(c->importer, list.count != UF_NONE, "it lacks its %s", attribute ? attribute : "shape");
    return list;
}

static uf_expr *identity(uf_call *c) {
    return c->in[0];
}

static uf_expr *dropout(uf_call *c) {
    if (c->in[2] && uf_scalar(c->in[2]) != 0)
        uf_reject(c->importer, UNFLIP_ERROR_UNSUPPORTED, "training mode is not implemented");
    c->out[1] = uf_expand(uf_retype(uf_number_like(c->in[0], 1), UF_ONNX_BOOL), c->in[0]->dims);
    return c->in[0];
}

static uf_expr *constant(uf_call *c) {
    const UfProto__Attribute *a = uf_attribute(c, "value");
    if (a && a->t)
        return uf_file_tensor(c->importer, a->t, NULL);
    static const char *const forms[] = {"value_float", "value_int", "value_floats", "value_ints"};
    for (size_t form = 0; form < UF_COUNT(forms); form++) {
        if (!(a = uf_attribute(c, forms[form])))
            continue;
        const bool whole = form % 2, listed = form >= 2;
        uf_expr *x = uf_constant(c->importer, whole ? UF_ONNX_INT64 : UF_ONNX_FLOAT,
                                 (uf_dims){listed, {(int64_t)(whole ? a->n_ints : a->n_floats)}});
        for (int64_t i = 0; i < x->count; i++)
            x->values[i] = whole ? (double)(listed ? a->ints[i] : a->i) : listed ? a->floats[i] : a->f;
        return x;
    }
    uf_reject(c->importer, UNFLIP_ERROR_UNSUPPORTED, "strings and sparse tensors are not implemented");
}

static uf_expr *constant_of_shape(uf_call *c) {
    const UfProto__Attribute *a = uf_attribute(c, "value");
    uf_expr *fill = a && a->t ? uf_file_tensor(c->importer, a->t, NULL)
                              : uf_constant(c->importer, UF_ONNX_FLOAT, (uf_dims){0});
    return uf_expand(uf_reshape(fill, (uf_dims){0}), uf_list(c, NULL, 0));
}

static uf_expr *range(uf_call *c) {
    const double start = uf_scalar(c->in[0]), step = uf_scalar(c->in[2]),
                 count = ceil((uf_scalar(c->in[1]) - start) / step);
    uf_expect(c->importer, count <= INT32_MAX, "the range has no end, or more than %d elements", INT32_MAX);
    uf_expr *x = uf_constant(c->importer, UF_ONNX_DOUBLE, (uf_dims){1, {count > 0 ? (int64_t)count : 0}});
    for (int64_t i = 0; i < x->count; i++)
        x->values[i] = start + (double)i * step;
    return uf_cast(x, c->in[0]->type);
}

uf_expr *uf_counting(uf_importer *importer, uf_dims dims, int axis) {
    for (int other = 0; other < dims.count; other++)
        dims.at[other] = other == axis ? dims.at[other] : 1;
    uf_expr *x = uf_constant(importer, UF_ONNX_INT64, dims);
    for (int64_t i = 0; i < x->count; i++)
        x->values[i] = (double)i;
    return x;
}

static int64_t clamp_place(int64_t place, int64_t size, int64_t lowest, int64_t highest) {
    return UF_MIN(UF_MAX(place < 0 ? place + size : place, lowest), highest);
}

static uf_expr *shape(uf_call *c) {
    const uf_dims *dims = &c->in[0]->dims;
    const int64_t first = clamp_place(uf_int_attribute(c, "start", 0), dims->count, 0, dims->count),
                  end = clamp_place(uf_int_attribute(c, "end", dims->count), dims->count, first, dims->count);
    c->importer->by_shape |= c->in[0]->live;
    uf_expr *x = uf_constant(c->importer, UF_ONNX_INT64, (uf_dims){1, {end - first}});
    for (int64_t i = 0; i < x->count; i++)
        x->values[i] = (double)dims->at[first + i];
    return x;
}

static uf_expr *size(uf_call *c) {
    c->importer->by_shape |= c->in[0]->live;
    uf_expr *x = uf_constant(c->importer, UF_ONNX_INT64, (uf_dims){0});
    x->values[0] = (double)c->in[0]->count;
    return x;
}

static uf_expr *reshape(uf_call *c) {
    uf_expr *x = c->in[0];
    uf_dims dims = required_list(c, "shape", 1);
    const bool zero_copies = !uf_int_attribute(c, "allowzero", 0);
    int free_axis = UF_NONE;
    double known = 1;
    for (int axis = 0; axis < dims.count; axis++) {
        if (zero_copies && !dims.at[axis] && axis < x->dims.count)
            dims.at[axis] = x->dims.at[axis];
        if (dims.at[axis] == -1)
            free_axis = axis;
        else
            known *= (double)dims.at[axis];
    }
    if (free_axis != UF_NONE && known > 0)
        dims.at[free_axis] = (int64_t)((double)x->count / known);
    return uf_reshape(x, dims);
}

static uf_expr *flatten(uf_call *c) {
    const uf_dims *dims = &c->in[0]->dims;
    const int64_t given = uf_int_attribute(c, "axis", 1);
    const uf_axes outer =
        uf_axes_from(0, given == dims->count ? dims->count : uf_axis(c, given, dims->count));
    return uf_reshape(c->in[0], (uf_dims){2, {uf_count_along(dims, outer), uf_count_along(dims, ~outer)}});
}

static uf_expr *squeeze(uf_call *c) {
    uf_expr *x = c->in[0];
    const uf_dims listed = uf_list(c, "axes", 1);
    const uf_axes axes = listed.count > 0 ? uf_axis_set(c, &listed, x->dims.count) : ~uf_long_axes(&x->dims);
    uf_dims dims = {0};
    for (int axis = 0; axis < x->dims.count; axis++)
        if (!(axes >> axis & 1))
            dims.at[dims.count++] = x->dims.at[axis];
    return uf_reshape(x, dims);
}

static uf_expr *unsqueeze(uf_call *c) {
    const uf_dims listed = required_list(c, "axes", 1);
    const int rank = c->in[0]->dims.count + listed.count;
    const uf_axes axes = uf_axis_set(c, &listed, rank);
    uf_expect(c->importer, __builtin_popcount(axes) == listed.count, "an axis is listed twice");
    uf_dims dims = {0};
    for (int axis = 0, old = 0; axis < rank; axis++)
        uf_append_dim(c->importer, &dims, axes >> axis & 1 ? 1 : c->in[0]->dims.at[old++]);
    return uf_reshape(c->in[0], dims);
}

static uf_expr *transpose(uf_call *c) {
    uf_dims order = uf_list(c, "perm", UF_NONE);
    if (order.count == UF_NONE)
        for (order.count = 0; order.count < c->in[0]->dims.count; order.count++)
            order.at[order.count] = c->in[0]->dims.count - 1 - order.count;
    return uf_transpose(c->in[0], order);
}

static uf_expr *expand(uf_call *c) {
    const uf_dims dims = uf_list(c, NULL, 1);
    return uf_expand(c->in[0], uf_broadcast_dims(c->importer, &c->in[0]->dims, &dims));
}

static uf_expr *tile(uf_call *c) {
    uf_expr *x = c->in[0];
    const uf_dims repeats = uf_list(c, NULL, 1);
    uf_expect(c->importer, repeats.count == x->dims.count, "it needs a repeat for each axis");
    for (int axis = 0; axis < repeats.count; axis++) {
        uf_dims dims = x->dims, parted = uf_splice_dims(c->importer, &dims, axis, 0, (uf_dims){1, {1}});
        x = uf_reshape(x, parted);
        parted.at[axis] = repeats.at[axis];
        x = uf_expand(x, parted);
        dims.at[axis] *= repeats.at[axis];
        x = uf_reshape(x, dims);
    }
    return x;
}

static uf_expr *slice(uf_call *c) {
    uf_expr *x = c->in[0];
    const uf_dims starts = required_list(c, "starts", 1), ends = required_list(c, "ends", 2),
                  axes = uf_list(c, "axes", 3), steps = uf_list(c, NULL, 4);
    uf_expect(c->importer,
              ends.count == starts.count && (axes.count == UF_NONE || axes.count == starts.count) &&
                  (steps.count == UF_NONE || steps.count == starts.count),
              "its lists differ in length");
    for (int i = 0; i < starts.count; i++) {
        const int axis = uf_axis(c, axes.count == UF_NONE ? i : axes.at[i], x->dims.count);
        const int64_t step = steps.count == UF_NONE ? 1 : steps.at[i], size = x->dims.at[axis],
                      back = step < 0;
        uf_expect(c->importer, step, "a step is 0");
        const int64_t first = clamp_place(starts.at[i], size, 0, size - back),
                      end = clamp_place(ends.at[i], size, -back, size - back),
                      length = back ? first - end : end - first;
        x = uf_slice(x, axis, first, length > 0 ? UF_CEIL_DIV(length, llabs(step)) : 0, step);
    }
    return x;
}

static uf_expr *split(uf_call *c) {
    uf_expr *x = c->in[0];
    const int axis = uf_axis_attribute(c, "axis", 0, x->dims.count);
    const UfProto__Attribute *listed = uf_attribute(c, "split");
    uf_expr *sizes = c->in[1] && c->in[1]->count ? c->in[1] : NULL;
    const int64_t parts = listed  ? (int64_t)listed->n_ints
                          : sizes ? sizes->count
                                  : uf_int_attribute(c, "num_outputs", c->outputs);
    uf_expect(c->importer, parts == c->outputs && parts, "it needs a size for each output");
    const int64_t whole = x->dims.at[axis], even = UF_CEIL_DIV(whole, parts);
    int64_t first = 0;
    for (int i = 0; i < c->outputs; first += c->out[i++]->dims.at[axis]) {
        const double size = listed  ? (double)listed->ints[i]
                            : sizes ? uf_values(sizes)[i]
                                    : (double)UF_MIN(even, whole - first);
        c->out[i] = uf_slice(x, axis, first, fabs(size) <= (double)whole ? (int64_t)size : -1, 1);
    }
    uf_expect(c->importer, first == whole, "its sizes do not add up to %lld", (long long)whole);
    return c->out[0];
}

static uf_expr *concat(uf_call *c) {
    for (int i = 0; i < c->inputs; i++)
        uf_expect(c->importer, c->in[i], "input %d is missing", i);
    return uf_concat(c->in, c->inputs, uf_axis_attribute(c, "axis", 1, c->in[0]->dims.count));
}

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

static uf_expr *pad_from_inside(uf_expr *x, int axis, int64_t before, int64_t after, int mode) {
    const int64_t size = x->dims.at[axis], count = before + size + after,
                  period = mode == PAD_WRAP ? size : UF_MAX(1, 2 * size - 2);
    uf_expect(x->importer, size, "an empty axis has nothing to pad with");
    int64_t *indices = uf_import_alloc(x->importer, count, sizeof *indices);
    for (int64_t i = 0; i < count; i++) {
        const int64_t turn = ((i - before) % period + period) % period;
        indices[i] = mode == PAD_EDGE ? UF_MAX(0, UF_MIN(i - before, size - 1))
                     : turn < size    ? turn
                                      : period - turn;
    }
    return uf_gather(x, axis, indices, count);
}

static uf_expr *pad(uf_call *c) {
    uf_expr *x = c->in[0], *fill = uf_number_like(x, uf_float_attribute(c, "value", 0));
    const int mode =
        uf_choice_attribute(c, "mode", (const char *[]){"constant", "reflect", "edge", "wrap", NULL});
    const uf_dims pads = required_list(c, "pads", 1), axes = uf_list(c, NULL, 3);
    const int count = axes.count == UF_NONE ? x->dims.count : axes.count;
    uf_expect(c->importer, pads.count == 2 * count, "it needs two pads for each axis");
    if (c->in[2] && c->in[2]->count)
        fill = uf_reshape(c->in[2], (uf_dims){0});
    for (int i = 0; i < count; i++) {
        const int axis = uf_axis(c, axes.count == UF_NONE ? i : axes.at[i], x->dims.count);
        const int64_t first = pads.at[i], last = pads.at[count + i], before = UF_MAX(0, first),
                      after = UF_MAX(0, last);
        if (mode == PAD_CONSTANT) /* a negative pad may cut into the other end's padding */
            x = uf_pad(x, axis, before, after, fill);
        x = uf_slice(x, axis, before - first, x->dims.at[axis] - (before - first) - (after - last), 1);
        if (mode != PAD_CONSTANT && (before || after))
            x = pad_from_inside(x, axis, before, after, mode);
    }
    return x;
}

static uf_expr *gather(uf_call *c) {
    return uf_take(c->in[0], uf_axis_attribute(c, "axis", 0, c->in[0]->dims.count), c->in[1]);
}

/* Adds to flat places the step of an index on one axis. An index outside it gives a place outside the tensor.
 */
static uf_expr *add_index(uf_expr *places, uf_expr *index, const uf_expr *data, int axis) {
    const double size = (double)data->dims.at[axis];
    uf_expr *inside = uf_binary(
        UF_FN_EQUAL, index,
        uf_ternary(UF_FN_CLIP, index, uf_number_like(index, -size), uf_number_like(index, size - 1)));
    index = uf_with_number(UF_FN_MULTIPLY, uf_with_number(UF_FN_MODULO, index, size),
                           (double)uf_strides(&data->dims).at[axis]);
    index = uf_ternary(UF_FN_WHERE, inside, index, uf_number_like(index, (double)data->count));
    return places ? uf_binary(UF_FN_ADD, places, index) : index;
}

static uf_expr *element_places(uf_call *c) {
    uf_expr *data = c->in[0], *indices = c->in[1], *places = NULL;
    const int along = uf_axis_attribute(c, "axis", 0, data->dims.count);
    uf_expect(c->importer, indices->dims.count == data->dims.count,
              "the indices and the data differ in rank");
    for (int axis = 0; axis < data->dims.count; axis++)
        places = add_index(places, axis == along ? indices : uf_counting(c->importer, indices->dims, axis),
                           data, axis);
    return places;
}

/* For GatherND and ScatterND: the flat place of each element of each slice. */
static uf_expr *slice_places(uf_call *c, int batch_axes) {
    uf_expr *data = c->in[0], *indices = c->in[1], *places = NULL;
    const int last = indices->dims.count - 1;
    const int64_t listed = uf_size_at(indices, -1);
    uf_expect(c->importer, batch_axes <= last && listed && batch_axes + listed <= data->dims.count,
              "the indices do not suit the data");
    const int end = batch_axes + (int)listed;
    for (int axis = 0; axis < end; axis++)
        places = add_index(places,
                           axis < batch_axes ? uf_counting(c->importer, indices->dims, axis)
                                             : uf_slice(indices, last, axis - batch_axes, 1, 1),
                           data, axis);
    const uf_dims rest = uf_splice_dims(c->importer, &data->dims, 0, end, (uf_dims){0});
    uf_expr *within = uf_counting(c->importer, (uf_dims){1, {uf_count_along(&rest, ~0U)}}, 0);
    return uf_reshape(uf_binary(UF_FN_ADD, places, within),
                      uf_splice_dims(c->importer, &indices->dims, last, 1, rest));
}

static uf_expr *flat(uf_expr *x) {
    return uf_reshape(x, (uf_dims){1, {x->count}});
}

static uf_expr *gather_elements(uf_call *c) {
    return uf_take(flat(c->in[0]), 0, element_places(c));
}

static uf_expr *gather_nd(uf_call *c) {
    return uf_take(flat(c->in[0]), 0,
                   slice_places(c, uf_axis_attribute(c, "batch_dims", 0, c->in[0]->dims.count)));
}

/* Each round applies at most one update to an element, so that those which share a place all count. */
static uf_expr *scatter_at(uf_call *c, uf_expr *places) {
    static const uf_function functions[] = {UF_FN_COPY, UF_FN_ADD, UF_FN_MULTIPLY, UF_FN_MAX, UF_FN_MIN};
    static const double neutral[] = {0, 0, 1, -INFINITY, INFINITY};
    const int reduction =
        uf_choice_attribute(c, "reduction", (const char *[]){"none", "add", "mul", "max", "min", NULL});
    uf_expr *x = flat(c->in[0]), *updates = flat(c->in[2]);
    uf_expect(c->importer, updates->count == places->count, "it needs an update for each place");
    const double *at = uf_values(places);
    bool *applied = uf_import_alloc(c->importer, updates->count, sizeof *applied);
    for (int64_t left = updates->count; left;) {
        int64_t *sources = uf_import_alloc(c->importer, x->count, sizeof *sources);
        for (int64_t i = 0; i < x->count; i++)
            sources[i] = i;
        for (int64_t i = 0; i < updates->count; i++) {
            uf_expect(c->importer, at[i] >= 0 && at[i] < (double)x->count, "an index is outside the data");
            if (!applied[i] && (!reduction || sources[(int64_t)at[i]] < x->count))
                sources[(int64_t)at[i]] = x->count + i, applied[i] = true, left--;
        }
        uf_expr *kept = reduction ? uf_expand(uf_number_like(x, neutral[reduction]), x->dims) : x,
                *placed = uf_gather(uf_concat((uf_expr *[]){kept, updates}, 2, 0), 0, sources, x->count);
        x = reduction ? uf_binary(functions[reduction], x, placed) : placed;
    }
    return uf_reshape(x, c->in[0]->dims);
}

static uf_expr *scatter_nd(uf_call *c) {
    return scatter_at(c, slice_places(c, 0));
}

static uf_expr *scatter_elements(uf_call *c) {
    return scatter_at(c, element_places(c));
}

static int64_t block_side(uf_call *c) {
    const int64_t side = uf_int_attribute(c, "blocksize", 0);
    uf_expect(c->importer, c->in[0]->dims.count == 4 && side > 0 && side < 1 << 15,
              "it needs four axes and a block size");
    return side;
}

static bool channels_come_first(uf_call *c) {
    return uf_choice_attribute(c, "mode", (const char *[]){"DCR", "CRD", NULL});
}

static uf_expr *depth_to_space(uf_call *c) {
    const int64_t side = block_side(c), *at = c->in[0]->dims.at, channels = at[1] / (side * side);
    uf_expr *x =
        channels_come_first(c)
            ? uf_transpose(uf_reshape(c->in[0], (uf_dims){6, {at[0], channels, side, side, at[2], at[3]}}),
                           (uf_dims){6, {0, 1, 4, 2, 5, 3}})
            : uf_transpose(uf_reshape(c->in[0], (uf_dims){6, {at[0], side, side, channels, at[2], at[3]}}),
                           (uf_dims){6, {0, 3, 4, 1, 5, 2}});
    return uf_reshape(x, (uf_dims){4, {at[0], channels, at[2] * side, at[3] * side}});
}

static uf_expr *space_to_depth(uf_call *c) {
    const int64_t side = block_side(c), *at = c->in[0]->dims.at;
    uf_expr *x = uf_reshape(c->in[0], (uf_dims){6, {at[0], at[1], at[2] / side, side, at[3] / side, side}});
    x = uf_transpose(x, channels_come_first(c) ? (uf_dims){6, {0, 1, 3, 5, 2, 4}}
                                               : (uf_dims){6, {0, 3, 5, 1, 2, 4}});
    return uf_reshape(x, (uf_dims){4, {at[0], at[1] * side * side, at[2] / side, at[3] / side}});
}

static uf_expr *triangle(uf_call *c) {
    uf_expr *x = c->in[0];
    uf_expr *columns = uf_counting(c->importer, x->dims, uf_axis(c, -1, x->dims.count)),
            *diagonal = uf_counting(c->importer, x->dims, uf_axis(c, -2, x->dims.count));
    diagonal = c->in[1] ? uf_binary(UF_FN_ADD, diagonal, c->in[1]) : diagonal;
    uf_expr *kept = uf_int_attribute(c, "upper", 1) ? uf_binary(UF_FN_AT_MOST, diagonal, columns)
                                                    : uf_binary(UF_FN_AT_MOST, columns, diagonal);
    return uf_ternary(UF_FN_WHERE, kept, x, uf_number_like(x, 0));
}

const uf_operator uf_layout_operators[] = {{"Concat", concat, 1},
                                           {"Constant", constant, 0},
                                           {"ConstantOfShape", constant_of_shape, 1},
                                           {"DepthToSpace", depth_to_space, 1},
                                           {"Dropout", dropout, 1},
                                           {"Expand", expand, 2},
                                           {"Flatten", flatten, 1},
                                           {"Gather", gather, 2},
                                           {"GatherElements", gather_elements, 2},
                                           {"GatherND", gather_nd, 2},
                                           {"Identity", identity, 1},
                                           {"Pad", pad, 1},
                                           {"Range", range, 3},
                                           {"Reshape", reshape, 1},
                                           {"ScatterElements", scatter_elements, 3},
                                           {"ScatterND", scatter_nd, 3},
                                           {"Shape", shape, 1},
                                           {"Size", size, 1},
                                           {"Slice", slice, 1},
                                           {"SpaceToDepth", space_to_depth, 1},
                                           {"Split", split, 1},
                                           {"Squeeze", squeeze, 1},
                                           {"Tile", tile, 2},
                                           {"Transpose", transpose, 1},
                                           {"Trilu", triangle, 1},
                                           {"Unsqueeze", unsqueeze, 1},
                                           {0}};
