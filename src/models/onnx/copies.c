/* A chain of views comes to nothing, to a gather of whole rows, or to one copy. */
#include "models/onnx/lowering.h"

enum { MOST_LISTED_ROWS = 32 };

typedef struct {
    uf_expr *source; /* NULL for zeros */
    uf_piece piece;
} stretch;

/* Every row of a view, as stretches of stored tensors. */
typedef struct {
    uf_lowering *lowering;
    int64_t rows, width;
    size_t most;        /* stretches in a row */
    stretch *stretches; /* [rows][most], ended by empty ones */
} copy;

static bool extend(stretch *last, const stretch *next) {
    uf_piece *a = &last->piece;
    const uf_piece *b = &next->piece;
    const int32_t row_step = a->count > 1 ? a->row_step : 0, column_step = a->count > 1 ? a->column_step : 1;
    if (last->source != next->source ||
        (last->source && (b->row != a->row + (int64_t)a->count * row_step ||
                          b->column != a->column + (int64_t)a->count * column_step ||
                          (b->count > 1 && (b->row_step != row_step || b->column_step != column_step)))))
        return false;
    a->count += b->count, a->row_step = row_step, a->column_step = column_step;
    return true;
}

/* Returns how many stretches the row has, and writes them unless `to` is NULL. */
static size_t trace_row(uf_expr *x, int64_t row, int64_t width, stretch *to) {
    stretch last = {0};
    size_t count = 0;
    for (int64_t done = 0; done < width;) {
        uf_run run = {x, row * width + done, 1, width - done};
        stretch next = {.piece = uf_trace_stored(&run)};
        done += run.count;
        if (uf_is_number(run.of) && uf_is_filled_with(run.of, 0))
            next.piece = (uf_piece){.count = next.piece.count};
        else
            next.source = run.of;
        if (next.piece.count == 1)
            next.piece.column_step = 1;
        if (!count || !extend(&last, &next))
            last = next, count++;
        if (to)
            to[count - 1] = last;
    }
    return count;
}

static copy trace_rows(uf_lowering *l, uf_expr *x, uf_axes columns) {
    copy c = {.lowering = l, .width = uf_count_along(&x->dims, columns), .most = 1};
    c.rows = x->count / c.width;
    x = uf_move_axes_last(x, columns);
    for (int64_t row = 0; row < c.rows; row++) {
        const size_t count = trace_row(x, row, c.width, NULL);
        c.most = UF_MAX(c.most, count);
    }
    c.stretches = uf_import_alloc(l->importer, c.rows * (int64_t)c.most, sizeof *c.stretches);
    for (int64_t row = 0; row < c.rows; row++)
        trace_row(x, row, c.width, c.stretches + (size_t)row * c.most);
    return c;
}

static size_t stretch_count(const copy *c) {
    return (size_t)c->rows * c->most;
}

static int64_t width_of(const uf_expr *stored) {
    return uf_count_along(&stored->dims, stored->columns);
}

static bool is_whole_row(const stretch *s, const uf_expr *source) {
    return s->piece.count == width_of(source) &&
           (!s->source ||
            (s->source == source && !s->piece.column && !s->piece.row_step && s->piece.column_step == 1));
}

/* The one live tensor whose whole rows, or rows of zeros, make up the copy; or NULL. */
static uf_expr *source_of_whole_rows(const copy *c) {
    uf_expr *source = NULL;
    for (size_t i = 0; !source && i < stretch_count(c); i++)
        source = c->stretches[i].source;
    for (size_t i = 0; source && i < stretch_count(c); i++)
        if (!source->live || !is_whole_row(&c->stretches[i], source))
            return NULL;
    return source;
}

static bool changes_nothing(const copy *c, const uf_expr *source) {
    bool same = source && c->most == 1 && source->count == c->rows * c->width;
    for (int64_t row = 0; same && row < c->rows; row++)
        same = c->stretches[row].source && c->stretches[row].piece.row == row;
    return same;
}

/* Whether each row takes the same stretches of its own row in each source, or of a source's first. */
static bool is_same_in_all_rows(const copy *c) {
    for (size_t i = 0; i < stretch_count(c); i++) {
        const stretch *s = &c->stretches[i], *first = &c->stretches[i % c->most];
        const int64_t source_rows = s->source ? s->source->count / width_of(s->source) : 1;
        if (s->source != first->source || s->piece.column != first->piece.column ||
            s->piece.count != first->piece.count || s->piece.column_step != first->piece.column_step ||
            s->piece.row_step || s->piece.row != (source_rows == c->rows ? (int64_t)(i / c->most) : 0) ||
            (source_rows != c->rows && source_rows != 1 && c->rows != 1))
            return false;
    }
    return true;
}

/* The rows of one source that each row reads. */
static uf_row_map list_rows(const copy *c, const uf_expr *source) {
    bool listable = c->most <= MOST_LISTED_ROWS;
    for (size_t i = 0; listable && i < stretch_count(c); i++)
        listable = c->stretches[i].source != source || !c->stretches[i].piece.row_step;
    if (!listable)
        return (uf_row_map){.reach = UF_ALL_ROWS};
    int32_t *table = uf_lowering_alloc(c->lowering, stretch_count(c) * sizeof *table);
    for (size_t i = 0; i < stretch_count(c); i++)
        table[i] = c->stretches[i].source == source ? c->stretches[i].piece.row : UF_PADDING;
    return (uf_row_map){.reach = UF_LISTED_ROWS, .count = c->most, .table = table};
}

static int op_of(uf_lowering *l, uf_expr *source) {
    if (source->op == UF_NONE)
        source->op = uf_add_constant(l, source, width_of(source));
    return source->op;
}

/* An op reads at most four values, so the copy of those becomes a source of the next. Returns whether more
 * sources are left. */
static bool plan_copy(const copy *c, uf_op *op, uf_expr **sources) {
    const bool same = is_same_in_all_rows(c);
    const size_t listed = same ? c->most : stretch_count(c);
    uf_copy_plan *plan = uf_give_more(c->lowering, op, sizeof *plan + listed * sizeof(uf_piece));
    bool more = false;
    plan->pieces_in_row = (uint32_t)c->most, plan->same_in_all_rows = same;
    for (size_t i = 0; i < listed; i++) {
        uf_expr *source = c->stretches[i].source;
        int input = 0;
        while (input < UF_MAX_INPUTS && sources[input] && sources[input] != source)
            input++;
        if (source && input < UF_MAX_INPUTS && !sources[input]) {
            sources[input] = source;
            op->in[input] = op_of(c->lowering, source);
            op->maps[input] =
                !same ? list_rows(c, source)
                      : (uf_row_map){.reach = source->count == c->rows * width_of(source) ? UF_SAME_ROW
                                                                                          : UF_FIRST_ROW};
        }
        more |= source && input == UF_MAX_INPUTS;
        plan->pieces[i] = c->stretches[i].piece;
        plan->pieces[i].input = source && input < UF_MAX_INPUTS ? input : UF_NONE;
    }
    return more;
}

/* Points the stretches of these sources at the op that has copied them. */
static void read_from_partial_copy(const copy *c, uf_expr *const *sources, int op) {
    uf_expr *partial =
        uf_expr_new(c->lowering->importer, UF_EXPR_LAYER, (uf_dims){2, {c->rows, c->width}}, NULL, 0);
    partial->op = op;
    for (size_t i = 0, column = 0; i < stretch_count(c); i++) {
        stretch *s = &c->stretches[i];
        column = i % c->most ? column + (size_t)s[-1].piece.count : 0;
        for (int input = 0; s->source && input < UF_MAX_INPUTS; input++)
            if (s->source == sources[input])
                *s = (stretch){partial,
                               {.row = (int32_t)(i / c->most),
                                .column = (int32_t)column,
                                .column_step = 1,
                                .count = s->piece.count}};
    }
}

static int add_traced_copy(const copy *c, const uf_expr *x, uf_axes columns) {
    const uf_expr *whole = source_of_whole_rows(c);
    if (whole && c->most <= MOST_LISTED_ROWS && !is_same_in_all_rows(c)) {
        uf_op op = uf_op_new(&uf_op_gather);
        op.in[0] = whole->op, op.maps[0] = list_rows(c, whole);
        uf_shape_site(&op, x, columns);
        return uf_add_site(c->lowering, op, "copy");
    }
    for (;;) {
        uf_op op = uf_op_new(&uf_op_general_copy);
        uf_expr *sources[UF_MAX_INPUTS] = {0};
        const bool more = plan_copy(c, &op, sources);
        uf_shape_site(&op, x, columns);
        const int number = uf_add_site(c->lowering, op, "copy");
        if (!more)
            return number;
        read_from_partial_copy(c, sources, number);
    }
}

int uf_add_copy(uf_lowering *l, uf_expr *x, uf_axes columns) {
    if (!x->live)
        return uf_add_constant(l, uf_move_axes_last(x, columns), uf_count_along(&x->dims, columns));
    const copy c = trace_rows(l, x, columns);
    return add_traced_copy(&c, x, columns);
}

int uf_stored_as(uf_lowering *l, uf_expr *x, uf_axes columns) {
    if (!x->live)
        return uf_add_copy(l, x, columns);
    /* A view remembers its copy too, for its next reader. */
    if (x->op != UF_NONE && !((x->columns ^ columns) & uf_long_axes(&x->dims)))
        return x->op;
    const copy c = trace_rows(l, x, columns);
    const uf_expr *source = source_of_whole_rows(&c);
    const int op = changes_nothing(&c, source) ? source->op : add_traced_copy(&c, x, columns);
    if (uf_is_view(x))
        x->op = op, x->columns = columns;
    return op;
}
