/* Checks and signatures, which end in a flag for each row. */
#include "cuda/lanes.cuh"

UF_INLINE bool checksums_hold(const uf_launch *l, const piece *p) {
    uf_product product = {};
    const uf_device_row row = row_at(l, p->row);
    product.x = l->windows ? l->windows + p->row * l->segments : row.in, product.segments = l->segments;
    product.y = &row.out, product.y_first = p->first;
    product.rows = 1, product.depth = l->params[0].columns, product.width = p->width;
    product.bias = l->params[1].data, product.block = l->block, product.type = l->params[0].type;
    uf_evidence evidence[PIECE_BLOCKS] = {};
    uf_check_cuda(&product,
                  l->checksums + p->first / product.block * uf_checksum_size(product.depth, product.type),
                  evidence);
    return uf_evidence_holds(evidence[0]) && uf_evidence_holds(evidence[1]);
}

/* Ma's check. */
UF_INLINE float row_sum_error(const uf_launch *l, size_t row) {
    const piece whole = {row, 0, l->input_width};
    float predicted = 0;
    for (size_t s = 0; s < l->segments; s++) {
        const float *x = input_floats(l, &whole, 0, segment_at(l, row, s));
        const float part = uf_dot_cuda(x, l->checksums + s * whole.width, whole.width);
        predicted = s ? predicted + part : part;
    }
    return uf_row_sum_error(uf_dot_cuda(row_at(l, row).out, NULL, l->width), predicted,
                            l->checksums[l->params[0].columns]);
}

/* Each lane answers for its own values. */
UF_INLINE bool lane_differs(const void *a, const void *b, uf_type type, size_t first, size_t count) {
    uint32_t difference = 0;
    for (size_t i = first + uf_lane(); i < first + count; i += UF_LANES)
        difference |= uf_bits_of(value_at(a, type, i)) ^ uf_bits_of(value_at(b, type, i));
    return difference != 0;
}

static __global__ void check_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, l.check == UF_CHECK_ROW_SUMS, &p))
        return;
    const float *y = row_at(&l, p.row).out;
    if (l.check == UF_CHECK_ROW_SUMS)
        l.errors[p.row] = row_sum_error(&l, p.row);
    if ((l.check == UF_CHECK_BLOCKS && !checksums_hold(&l, &p)) ||
        (l.check == UF_CHECK_TWICE && lane_differs(y, l.again + p.row * l.stride, UF_F32, p.first, p.width)))
        raise_flag(&l, p.row, UF_FLAG_FAILED);
    if (l.screen && uf_find_outside_cuda(y + p.first, p.width, l.low, l.high) < p.width)
        raise_flag(&l, p.row, UF_FLAG_OUT_OF_RANGE);
}

static __global__ void store_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, false, &p))
        return;
    const uf_device_row row = row_at(&l, p.row);
    const void *values = row.out + p.first;
    uint32_t signatures[PIECE_BLOCKS] = {};
    if (l.sign) {
        uf_sign_for_cuda(&values, l.type, 1, p.width, l.block, signatures);
        if (uf_lane() * l.block < p.width)
            row.signatures[p.first / l.block + uf_lane()] = signatures[uf_lane()];
    }
    if (l.type != UF_F32)
        uf_narrow_cuda(uf_column_at(row.stored, l.type, p.first), row.out + p.first, l.type, p.width);
}

static __global__ void verify_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, false, &p))
        return;
    const uf_device_row row = row_at(&l, p.row);
    const void *values = uf_column_at(row.stored, l.type, p.first);
    uint32_t signatures[PIECE_BLOCKS] = {};
    uf_sign_cuda(&values, l.type, 1, p.width, l.block, signatures);
    if (uf_lane() * l.block < p.width &&
        row.signatures[p.first / l.block + uf_lane()] != signatures[uf_lane()])
        raise_flag(&l, p.row, UF_FLAG_FAILED);
}

static __global__ void compare_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, false, &p))
        return;
    const uf_device_row row = row_at(&l, p.row);
    if (lane_differs(row.stored, row.in[0], l.type, p.first, p.width) ||
        (l.sign &&
         lane_differs(row.signatures, row.in[1], UF_F32, p.first / l.block, UF_CEIL_DIV(p.width, l.block))))
        raise_flag(&l, p.row, UF_FLAG_FAILED);
}

UF_INLINE bool param_row_intact(const uf_launch *l, const uf_device_param *param, size_t row) {
    float *scratch = param->packed ? l->unpacked + vector_number() * uf_unpacked_size(param->columns) : NULL;
    uint32_t total = 0, signature = 0;
    for (size_t first = 0; first < param->columns; first += UF_SIGNED_PIECE) {
        const size_t count = UF_MIN((size_t)UF_SIGNED_PIECE, param->columns - first);
        const void *values = param_row(param, row, first, count, scratch);
        uf_sign_cuda(&values, UF_F32, 1, count, count, &signature);
        total = uf_chain_signature(total, signature);
    }
    return total == param->signatures[row];
}

/* A vector for each row that reads the table. */
static __global__ void check_table(ARGUMENT uf_launch l) {
    const size_t r = vector_number();
    if (r < l.count &&
        !param_row_intact(&l, &l.params[0], l.kernel == UF_DEVICE_CLASS_TOKEN ? 0 : l.indexes[r]))
        raise_flag(&l, r, UF_FLAG_FAILED);
}

/* Vector i takes row i of each param. Every row of the op has read them all. */
static __global__ void check_all_params(ARGUMENT uf_launch l) {
    bool damaged = false;
    for (int slot = 0; slot < UF_DEVICE_PARAMS; slot++)
        if (l.params[slot].signatures && vector_number() < l.params[slot].rows)
            damaged |= !param_row_intact(&l, &l.params[slot], vector_number());
    for (size_t r = uf_lane(); damaged && r < l.count; r += UF_LANES)
        raise_flag(&l, r, UF_FLAG_FAILED);
}
