/* Checks and signatures, which end in a flag for each row. */
#include "cuda/lanes.cuh"

UF_INLINE bool checksums_hold(const uf_launch *l, const piece *p) {
    const uf_device_row *row = &l->rows[p->row];
    uf_product product = {};
    product.x = row->in, product.y = &row->out, product.y_first = p->first;
    product.rows = 1, product.depth = l->weights.columns, product.width = p->width;
    product.bias = l->bias.data, product.block = l->op.block, product.type = l->weights.type;
    uf_evidence evidence[PIECE_BLOCKS] = {};
    uf_check_cuda(&product,
                  l->watch.checksums +
                      p->first / product.block * uf_checksum_size(product.depth, product.type),
                  evidence);
    return uf_evidence_holds(evidence[0]) && uf_evidence_holds(evidence[1]);
}

/* Each lane answers for its own values. */
UF_INLINE bool lane_differs(const float *a, const float *b, size_t count) {
    uint32_t difference = 0;
    for (size_t i = uf_lane(); i < count; i += UF_LANES)
        difference |= uf_bits_of(a[i]) ^ uf_bits_of(b[i]);
    return difference != 0;
}

static __global__ void check_rows_of(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, l.watch.check == UF_CHECK_INPUT, &p))
        return;
    const uf_device_row row = l.rows[p.row];
    const float *y = row.out + p.first, *sums = l.watch.checksums;
    if (l.watch.check == UF_CHECK_INPUT)
        l.errors[row.flag] =
            uf_row_sum_error(uf_dot_cuda(y, NULL, p.width), uf_dot_cuda(row.in[0], sums, l.weights.columns),
                             sums[l.weights.columns]);
    if ((l.watch.check == UF_CHECK_BLOCKS && !checksums_hold(&l, &p)) ||
        (l.watch.check == UF_CHECK_AGAIN &&
         lane_differs(y, l.again + p.row * l.op.stride + p.first, p.width)))
        raise_flag(&l, p.row, UF_FLAG_FAILED);
    if (l.watch.screen && uf_find_outside_cuda(y, p.width, l.low, l.high) < p.width)
        raise_flag(&l, p.row, UF_FLAG_LOOK);
}

UF_INLINE float *signatures_of(const uf_launch *l, const piece *p, const float *row) {
    return (float *)row + uf_padded(l->op.width) + p->first / l->op.block;
}

/* Returns how many there are. */
UF_INLINE size_t sign_piece(const uf_launch *l, const piece *p, uint32_t signatures[PIECE_BLOCKS]) {
    const float *y = l->rows[p->row].out + p->first;
    uf_sign_cuda(&y, 1, p->width, l->op.block, signatures);
    return UF_CEIL_DIV(p->width, l->op.block);
}

static __global__ void seal_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, false, &p))
        return;
    float *row = l.rows[p.row].out;
    if (l.op.type == UF_BF16) {
        uf_round_to_bf16_cuda(row + p.first, p.width);
        __syncwarp(uf_lane_mask()); /* a head's block may start at any lane */
    }
    uint32_t signatures[PIECE_BLOCKS] = {};
    if (l.watch.sign && uf_lane() < sign_piece(&l, &p, signatures))
        signatures_of(&l, &p, row)[uf_lane()] = uf_float_of(signatures[uf_lane()]);
}

static __global__ void verify_rows(ARGUMENT uf_launch l) {
    piece p;
    uint32_t signatures[PIECE_BLOCKS] = {};
    if (find_piece(&l, false, &p) && uf_lane() < sign_piece(&l, &p, signatures) &&
        uf_bits_of(signatures_of(&l, &p, l.rows[p.row].out)[uf_lane()]) != signatures[uf_lane()])
        raise_flag(&l, p.row, UF_FLAG_FAILED);
}

static __global__ void compare_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, false, &p))
        return;
    const float *a = l.rows[p.row].out, *b = l.rows[p.row].in[0];
    if (lane_differs(a + p.first, b + p.first, p.width) ||
        (l.watch.sign &&
         lane_differs(signatures_of(&l, &p, a), signatures_of(&l, &p, b), UF_CEIL_DIV(p.width, l.op.block))))
        raise_flag(&l, p.row, UF_FLAG_FAILED);
}

UF_INLINE uint32_t param_signature(const uf_param *param, size_t row, float *scratch) {
    uint32_t total = 0, signature = 0;
    for (size_t first = 0; first < param->columns; first += UF_SIGNED_PIECE) {
        const size_t count = UF_MIN((size_t)UF_SIGNED_PIECE, param->columns - first);
        const float *values = param_row(param, row, first, count, scratch);
        uf_sign_cuda(&values, 1, count, count, &signature);
        total = uf_chain_signature(total, signature);
    }
    return total;
}

/* A vector for each row that reads the table. */
static __global__ void check_table(ARGUMENT uf_launch l) {
    const size_t r = vector_number();
    if (r >= l.count)
        return;
    const size_t row = l.op.index == UF_BY_FIRST ? 0 : l.rows[r].index;
    if (param_signature(&l.weights, row, l.again + r * l.op.stride) != l.watch.weight_signatures[row])
        raise_flag(&l, r, UF_FLAG_FAILED);
}

/* A vector for each row of the weights, and one for the bias. Every row of the op has read them all. */
static __global__ void check_params(ARGUMENT uf_launch l) {
    const size_t row = vector_number();
    const bool damaged = row < l.weights.rows
                             ? param_signature(&l.weights, row, l.again) != l.watch.weight_signatures[row]
                             : row == l.weights.rows && l.bias.data &&
                                   param_signature(&l.bias, 0, l.again) != *l.watch.bias_signatures;
    for (size_t r = uf_lane(); damaged && r < l.count; r += UF_LANES)
        raise_flag(&l, r, UF_FLAG_FAILED);
}
