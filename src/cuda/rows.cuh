/* The ops that take a row at a time, and copies. */
#include "cuda/lanes.cuh"

UF_INLINE void look_up(const uf_launch *l, const piece *p, const float *addend, float *y) {
    const size_t index = l->indexes[p->row];
    const bool replaces_first = l->kernel == UF_DEVICE_CLASS_TOKEN;
    if (replaces_first && index > 0)
        uf_add_scaled_cuda(y, addend, 1, NULL, p->width);
    else
        uf_add_scaled_cuda(y, param_row(&l->params[0], index, p->first, p->width, y), l->scale,
                           replaces_first ? NULL : addend, p->width);
}

UF_INLINE void apply_batch_norm(const uf_launch *l, const piece *p, const float *x, float *y) {
    for (size_t i = 0; i < p->width; i += UF_LANES) {
        const size_t column = p->first + i;
        uf_norm norm = {};
        norm.epsilon = l->epsilon, norm.gain = l->params[0].data + column,
        norm.bias = l->params[1].data + column;
        float scale[UF_LANES], shift[UF_LANES]; /* a thread uses only its own lane's */
        uf_fold_batch_norm_cuda(scale, shift, &norm, l->params[2].data + column, l->params[3].data + column,
                                UF_LANES);
        uf_scale_and_shift_cuda(y + i, x + i, scale, shift, UF_LANES);
    }
}

UF_INLINE void pool_window(const uf_launch *l, const piece *p, float *y) {
    const bool takes_maximum = l->kernel == UF_DEVICE_MAX_POOL;
    bool started = false;
    for (size_t k = 0; k < l->segments; k++) {
        const float *x = input_floats(l, p, 0, l->windows[p->row * l->segments + k]);
        if (x && takes_maximum && started)
            uf_maximum_cuda(y, x, y, p->width);
        else if (x)
            uf_add_scaled_cuda(y, x, 1, started ? y : NULL, p->width);
        started |= x != NULL;
    }
    for (size_t i = 0; !started && i < p->width; i += UF_LANES) /* a dilated window may miss the map */
        uf_vstore(y + i, takes_maximum ? -INFINITY : 0);
    if (!takes_maximum)
        uf_add_scaled_cuda(y, y, 1 / (float)l->indexes[p->row], NULL, p->width);
}

/* The mean of a text's rows, in their order. */
UF_INLINE void average_sequence(const uf_launch *l, const piece *p, float *y) {
    for (size_t i = uf_lane(); i < p->width; i += UF_LANES) {
        const void *const *rows = l->windows + p->row * l->segments;
        float sum = value_at(rows[0], l->input_types[0], p->first + i);
#pragma unroll 8
        for (unsigned k = 1; k < l->indexes[p->row]; k++)
            sum += value_at(rows[k], l->input_types[0], p->first + i);
        y[i] = sum * (1 / (float)l->indexes[p->row]);
    }
}

UF_INLINE void gather(const uf_launch *l, const piece *p, float *y) {
    for (size_t i = uf_lane(); i < p->width; i += UF_LANES) {
        const void *source = l->windows[p->row * l->segments + (p->first + i) / l->input_width];
        y[i] = source ? value_at(source, l->input_types[0], (p->first + i) % l->input_width) : 0;
    }
}

/* A lane takes a channel through the CPU's chain: the window's positions in turn, and in each the inputs of
 * the channel's group. */
UF_INLINE void convolve_groups(const uf_launch *l, const piece *p, float *y) {
    const uf_device_param *weights = &l->params[0];
    const size_t depth = l->input_width / l->groups;
    for (size_t i = uf_lane(); i < p->width; i += UF_LANES) {
        const size_t column = p->first + i, first_input = column / (l->width / l->groups) * depth;
        const float *w = weights->data + uf_panel_index(UF_F32, weights->columns, column, 0);
        float sum = l->params[1].data ? l->params[1].data[column] : 0;
        for (size_t s = 0; s < l->segments; s++) {
            const float *x = (const float *)l->windows[p->row * l->segments + s] + first_input;
            for (size_t k = 0; k < depth; k++, w += UF_LANES)
                sum = fmaf(x[k], *w, sum);
        }
        y[i] = sum;
    }
}

static __global__ void compute_rows(ARGUMENT uf_launch l) {
    piece p;
    if (!find_piece(&l, l.kernel == UF_DEVICE_NORM, &p))
        return;
    const uf_device_row row = row_at(&l, p.row);
    const float *a = input_floats(&l, &p, 0, row.in[0]), *b = input_floats(&l, &p, 1, row.in[1]);
    float *y = result_row(&l, p.row) + p.first;
    uf_norm norm = {};
    norm.kind = l.norm, norm.epsilon = l.epsilon, norm.gain = l.params[0].data, norm.bias = l.params[1].data;
    // NOLINTBEGIN(clang-analyzer-core.NullDereference): the host gives each kernel the inputs that it reads
    switch (l.kernel) {
    case UF_DEVICE_LOOKUP:
    case UF_DEVICE_CLASS_TOKEN: look_up(&l, &p, a, y); break;
    case UF_DEVICE_ADD: uf_add_scaled_cuda(y, a, l.scale, b, p.width); break;
    case UF_DEVICE_MULTIPLY: uf_multiply_cuda(y, a, b, p.width); break;
    case UF_DEVICE_ACTIVATE: uf_activate_cuda(y, a, p.width, l.activation); break;
    case UF_DEVICE_NORM: uf_normalize_cuda(y, a, p.width, &norm); break;
    case UF_DEVICE_BATCH_NORM: apply_batch_norm(&l, &p, a, y); break;
    case UF_DEVICE_MAX_POOL:
    case UF_DEVICE_MEAN_POOL: pool_window(&l, &p, y); break;
    case UF_DEVICE_SEQUENCE_MEAN: average_sequence(&l, &p, y); break;
    case UF_DEVICE_GATHER: gather(&l, &p, y); break;
    case UF_DEVICE_GROUPED_PRODUCT: convolve_groups(&l, &p, y); break;
    case UF_DEVICE_ROTATE:
        for (size_t i = 0; i < p.width; i += l.block)
            uf_rotate_cuda(y + i, a + i, l.params[0].data + l.indexes[p.row] * uf_padded(l.block),
                           l.block / 2);
        break;
    default: break; /* products and attention have kernels of their own */
    }
    // NOLINTEND(clang-analyzer-core.NullDereference)
    __syncwarp(uf_lane_mask());
    for (size_t i = 4 * uf_lane(); l.narrows && i < p.width; i += 4 * UF_LANES)
        *(run<2> *)uf_column_at(row.stored, UF_BF16, p.first + i) = round_quad(run_at<4>(y + i));
}

typedef struct {
    const uf_device_copy *list;
} copies;

/* A block for each row: many of them cross the bus, and want wide accesses. */
static __global__ void copy_rows(ARGUMENT copies c) {
    const uf_device_copy copy = c.list[blockIdx.x];
    for (size_t i = threadIdx.x; i < copy.words; i += THREADS)
        copy.to[i] = copy.from[i];
}
