/* Constants become params. One that is a stretch of a tensor on disk, or its transpose, is read from there;
 * any other is kept as a table. */
#include "models/onnx/lowering.h"

/* Whether each row of the matrix starts `row_step` after the last, and goes on in steps of `column_step`. */
static bool lies_evenly(uf_expr *x, int64_t columns, uf_run start, int64_t row_step, int64_t column_step) {
    for (int64_t done = 0; done < x->count;) {
        const uf_run run = uf_trace((uf_run){x, done, 1, columns - done % columns});
        if (run.of != start.of || (run.count > 1 && run.step != column_step) ||
            run.first != start.first + done / columns * row_step + done % columns * column_step)
            return false;
        done += run.count;
    }
    return true;
}

static uf_source find_on_disk(uf_expr *x, int64_t columns, bool may_transpose) {
    const uf_run start = uf_trace((uf_run){x, 0, 1, 1});
    if (!start.of->stored || !uf_is_float(start.of))
        return (uf_source){0};
    uf_source source = {.tensor = &start.of->stored->tensor, .first = (size_t)start.first};
    if (lies_evenly(x, columns, start, columns, 1))
        return source;
    const int64_t stride = columns > 1 ? uf_trace((uf_run){x, 1, 1, 1}).first - start.first : 0;
    source.stride = (size_t)stride;
    return may_transpose && stride > 0 && lies_evenly(x, columns, start, 1, stride) ? source : (uf_source){0};
}

static void write_floats(uf_expr *x, const double *values, float *to) {
    for (int64_t i = 0; i < x->count; i++)
        to[i] = (float)values[i];
}

static bool is_same_param(const uf_param *a, const uf_param *b) {
    return a->rows == b->rows && a->columns == b->columns && a->shape.rank == b->shape.rank &&
           !memcmp(a->layout.strides, b->layout.strides, sizeof a->layout.strides);
}

/* Tied weights are one param. Only a table of embeddings can be read both packed and not. */
static int add_param(uf_lowering *l, uf_param param, uf_source source) {
    uf_model *m = l->importer->model;
    for (size_t i = 0; source.tensor && i < m->sources.count; i++) {
        const uf_source *other = &m->sources.items[i];
        uf_param *known = &m->graph.params.items[i];
        if (other->tensor == source.tensor && other->first == source.first &&
            other->stride == source.stride && is_same_param(known, &param) &&
            (known->packed == param.packed || param.rows > 1)) {
            known->packed |= param.packed;
            return (int)i;
        }
    }
    uf_must(l->importer, UF_PUSH(&m->graph.params, param, l->importer->err) &&
                             UF_PUSH(&m->sources, source, l->importer->err));
    return (int)m->sources.count - 1;
}

int uf_param_of(uf_lowering *l, uf_expr *x, uf_param param) {
    uf_expect(l->importer, (size_t)x->count == param.rows * param.columns,
              "its weights do not suit its input");
    const uf_source source = find_on_disk(x, (int64_t)param.columns, !param.shape.rank);
    const double *values = source.tensor ? NULL : uf_values(x);
    const int number = add_param(l, param, source);
    if (!values)
        return number;
    float *table = l->importer->model->sources.items[number].table =
        UF_NEW(float, (size_t)x->count, l->importer->err);
    uf_must(l->importer, table);
    write_floats(x, values, table);
    return number;
}

/* Inputs of all shapes share the params. So the rows that depend on a shape are either the first of a table
 * on disk, as positions are, or no param at all. */
int uf_add_constant(uf_lowering *l, uf_expr *x, int64_t width) {
    uf_op op = uf_op_new(&uf_op_constant);
    uf_param param = {.rows = (size_t)(x->count / width), .columns = (size_t)width};
    op.value.shape = (uf_shape){2, {param.rows, param.columns}}, op.value.channel_axis = 1;
    const uf_source source = find_on_disk(x, width, false);
    if (source.tensor && x->by_shape)
        param.rows = (source.tensor->count - source.first) / param.columns;
    if (source.tensor) {
        op.weights = add_param(l, param, source);
    } else if (x->by_shape || uf_trace((uf_run){x, 0, 1, 1}).of->count < x->count) { /* or it is broadcast */
        const double *values = uf_values(x);
        write_floats(x, values, uf_give_more(l, &op, (size_t)x->count * sizeof(float)));
    } else {
        op.weights = uf_param_of(l, x, param);
    }
    return uf_add_site(l, op, "constant");
}
