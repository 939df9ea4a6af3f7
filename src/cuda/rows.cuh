/* The ops that are not products, and copies. */
#include "cuda/lanes.cuh"

UF_INLINE void look_up(const uf_launch *l, const piece *p, const float *addend, float *y) {
    const size_t index = l->rows[p->row].index;
    if (l->op.index == UF_BY_FIRST && index > 0)
        uf_add_scaled_cuda(y, addend, 1, NULL, p->width);
    else
        uf_add_scaled_cuda(y, param_row(&l->weights, index, p->first, p->width, y), l->op.scale,
                           l->op.index == UF_BY_FIRST ? NULL : addend, p->width);
}

static __global__ void compute_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, !uf_op_splits(&l.op), &p))
        return;
    const uf_op *op = &l.op;
    const uf_device_row row = l.rows[p.row];
    const float *a = row.in[0] ? row.in[0] + p.first : NULL, *b = row.in[1] ? row.in[1] + p.first : NULL;
    float *y = result_row(&l, p.row) + p.first;
    const uf_norm norm = {op->norm, op->epsilon, l.weights.data, l.bias.data};
    if (op->kind == UF_OP_LOOKUP)
        return look_up(&l, &p, a, y);
    if (!a)
        return;
    if (op->kind == UF_OP_ADD)
        uf_add_scaled_cuda(y, a, op->scale, b, p.width);
    if (op->kind == UF_OP_MULTIPLY && b)
        uf_multiply_cuda(y, a, b, p.width);
    if (op->kind == UF_OP_ACTIVATE)
        uf_activate_cuda(y, a, p.width, op->activation);
    if (op->kind == UF_OP_NORM)
        uf_normalize_cuda(y, a, p.width, &norm);
    for (size_t i = 0; op->kind == UF_OP_ROTATE && i < p.width; i += op->block)
        uf_rotate_cuda(y + i, a + i, l.weights.data + row.index * uf_padded(op->block), op->block / 2);
}

typedef struct {
    const uf_device_row *rows;
} copies;

/* A block for each row: many of them cross the bus, and want wide accesses. */
static __global__ void copy_rows(ARGUMENT copies c) {
    const uf_device_row row = c.rows[blockIdx.x];
    for (size_t i = threadIdx.x; i < row.index; i += THREADS)
        row.out[i] = row.in[0][i];
}
