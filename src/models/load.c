/* Reads params into the layout that the kernels use, a slice at a time and on every thread. */
#include <string.h>
#include <xxhash.h>

#include "formats/checkpoint.h"
#include "models/model.h"

enum { SLICE_FLOATS = 1 << 19 }; /* a huge page, so that threads seldom wait for the same one */

typedef struct {
    size_t param, first, end; /* rows */
} slice;

typedef struct {
    const uf_model *model;
    size_t buffer_size;
    bool stores;
    _Atomic uint64_t hash;
} loader;

/* A matrix whose rows are not stretches of the tensor needs the whole tensor at once. */
static bool is_transposed(const uf_param *param) {
    return param->shape.rank && param->rows > 1 &&
           uf_layout_to_tensor(&param->layout, param->columns) != param->columns;
}

/* A param whose file holds its transpose is loaded as one that users index in that way. */
static uf_param as_stored(const uf_model *model, size_t number) {
    uf_param param = model->graph.params.items[number];
    if (model->sources.items[number].stride && !param.shape.rank) {
        param.shape = (uf_shape){2, {param.columns, param.rows}};
        param.layout = (uf_layout){.axes = {2, {param.rows, param.columns}}, .strides = {1, param.rows}};
    }
    return param;
}

/* Rows that are read at a time. */
static size_t piece_rows(const uf_param *param) {
    return is_transposed(param) ? param->rows : UF_MIN(UF_LANES, param->rows);
}

/* Puts some rows of the tensor, or all of it, in the order of the matrix. */
static void reorder(const uf_layout *layout, const float *tensor, size_t count, float *matrix) {
    const int last = layout->axes.rank - 1;
    const size_t run = layout->axes.sizes[last], stride = layout->strides[last];
    for (size_t at = 0; at < count; at += run) {
        const float *from = tensor + uf_layout_to_tensor(layout, at);
        for (size_t i = 0; i < run; i++)
            matrix[at + i] = from[i * stride];
    }
}

static bool read_columns(const uf_source *source, const uf_param *param, float *out, unflip_error *err) {
    for (size_t i = 0; i < param->columns; i++)
        if (!uf_tensor_read(source->tensor, source->first + i * source->stride, param->rows,
                            out + i * param->rows, err))
            return false;
    return true;
}

/* The hash is a sum over the checkpoint's rows, so it depends on neither slices, layout nor type. */
static void hash_rows(loader *l, const uf_param *param, size_t first, size_t count, const float *rows) {
    uint64_t hash = 0;
    for (size_t i = 0, seed = XXH3_64bits(param->name, strlen(param->name)); i < count; i++)
        hash += XXH3_64bits(rows + i * param->columns, param->columns * sizeof *rows) *
                (2 * (seed + first + i) + 1);
    l->hash += hash;
}

static bool read_rows(loader *l, size_t number, size_t first, size_t count, float *out, bool hashes,
                      unflip_error *err) {
    const uf_param *param = &l->model->graph.params.items[number];
    const uf_source *source = &l->model->sources.items[number];
    const size_t columns = param->columns;
    if (!source->tensor)
        memcpy(out, source->table + first * columns, count * columns * sizeof *out);
    if (param->derived)
        return true;
    if (source->tensor && !(source->stride ? read_columns(source, param, out, err)
                                           : uf_tensor_read(source->tensor, source->first + first * columns,
                                                            count * columns, out, err)))
        return false;
    if (hashes)
        hash_rows(l, param, first, count, out);
    return true;
}

/* Precise columns are chosen from the whole matrix. */
static size_t slice_rows(const uf_param *param) {
    return is_transposed(param) || param->precise ? param->rows
                                                  : UF_ROUND_UP(SLICE_FLOATS / param->columns + 1, UF_LANES);
}

static size_t slices_in(const uf_model *model, size_t number) {
    const uf_param param = as_stored(model, number);
    return UF_CEIL_DIV(param.rows, slice_rows(&param));
}

static slice slice_at(const uf_model *model, size_t task) {
    size_t number = 0;
    while (task >= slices_in(model, number))
        task -= slices_in(model, number++);
    const uf_param param = as_stored(model, number);
    const size_t first = task * slice_rows(&param);
    return (slice){number, first, UF_MIN(first + slice_rows(&param), param.rows)};
}

static void round_to(uf_type type, float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = uf_stored_value(type, uf_stored_bits(type, values[i]));
}

/* Moves the precise columns' weights out of some rows, and leaves zeros. */
static void store_precise(const uf_param *param, size_t first, size_t count, float *rows) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < UF_PRECISE_STEPS; k++) {
            float *weight = rows + i * param->columns + (size_t)param->precise_columns[k];
            param->precise_weights[uf_panel_index(UF_F32, UF_PRECISE_STEPS, first + i, k)] = *weight;
            *weight = 0;
        }
}

static void store_rows(const uf_param *param, size_t first, size_t count, float *rows, float *spare) {
    const size_t columns = param->columns;
    if (uf_is_wide(param->type))
        round_to(param->type, rows, count * columns);
    if (param->precise)
        store_precise(param, first, count, rows);
    for (size_t i = 0; !param->packed && i < count; i++)
        memcpy(param->data + uf_param_index(param, first + i, 0), rows + i * columns, columns * sizeof *rows);
    for (size_t i = 0, row = first; param->packed && i < count; i += UF_LANES, row += UF_LANES) {
        const uf_packed to = {.panel = param->data + row * uf_param_depth(param),
                              .scales = param->scales ? param->row_scales + row : NULL,
                              .groups =
                                  param->groups ? param->group_scales + row * uf_group_words(columns) : NULL};
        param->kernel->pack(to, rows + i * columns, UF_MIN(UF_LANES, count - i), columns, spare);
    }
}

/* In floats: a piece as it is read, or in the matrix's order, or narrowed. */
static size_t piece_size(const uf_param *param) {
    return (piece_rows(param) + 1) * uf_padded(param->columns);
}

/* Reads a piece into the start of `buffer`, in the matrix's order. */
static bool read_piece(loader *l, size_t number, size_t row, size_t count, float *buffer, bool hashes,
                       unflip_error *err) {
    const uf_param param = as_stored(l->model, number);
    float *spare = buffer + piece_size(&param);
    if (!read_rows(l, number, row, count, param.shape.rank ? spare : buffer, hashes, err))
        return false;
    if (param.shape.rank && l->stores)
        reorder(&param.layout, spare, count * param.columns, buffer);
    return true;
}

/* Of each column's weights, or of the gains that stand for them. */
static bool find_greatest_sizes(loader *l, size_t number, float *buffer, float *greatest, unflip_error *err) {
    const uf_param param = as_stored(l->model, number);
    memset(greatest, 0, param.columns * sizeof *greatest);
    for (size_t row = 0; row < param.rows; row += piece_rows(&param)) {
        const size_t count = UF_MIN(piece_rows(&param), param.rows - row);
        if (!read_piece(l, number, row, count, buffer, false, err))
            return false;
        for (const float *weights = buffer; weights < buffer + count * param.columns;
             weights += param.columns)
            for (size_t k = 0; k < param.columns; k++)
                greatest[k] = UF_MAX(fabsf(weights[k]), greatest[k]);
    }
    return true;
}

/* A language model's few enormous activations meet its greatest weights (Yu et al. 2024, "The Super Weight in
 * Large Language Models"), and magnify the rounding of every weight in those columns. So the columns that
 * hold the greatest weights are the precise ones, which takes no data to find. */
static bool choose_precise_columns(loader *l, size_t number, float *buffer, unflip_error *err) {
    const uf_param param = as_stored(l->model, number);
    const size_t columns = param.columns;
    float *greatest = buffer + 2 * piece_size(&param);
    if (!find_greatest_sizes(l, param.input_gains ? (size_t)param.input_gains : number, buffer, greatest,
                             err))
        return false;
    for (size_t i = 0; i < UF_PRECISE_STEPS; i++) {
        size_t best = 0;
        for (size_t k = 1; k < columns; k++)
            best = greatest[k] > greatest[best] ? k : best;
        param.precise_columns[i] = (float)best;
        greatest[best] = -1;
    }
    return true;
}

static bool load_slice(void *context, size_t task, size_t worker, unflip_error *err) {
    loader *l = context;
    const slice s = slice_at(l->model, task);
    const uf_param stored = as_stored(l->model, s.param), *param = &stored;
    const uf_source *source = &l->model->sources.items[s.param];
    if (!source->tensor && !source->table)
        return true;
    if (l->stores && param->type == UF_F32 && !param->packed && !param->shape.rank &&
        param->columns % UF_LANES == 0)
        return read_rows(l, s.param, s.first, s.end - s.first, param->data + s.first * param->columns, true,
                         err);
    float *rows = l->model->load_buffers.items + worker * l->buffer_size;
    if (l->stores && param->precise && !choose_precise_columns(l, s.param, rows, err))
        return false;
    for (size_t row = s.first; row < s.end; row += piece_rows(param)) {
        const size_t count = UF_MIN(piece_rows(param), s.end - row);
        if (!read_piece(l, s.param, row, count, rows, true, err))
            return false;
        if (l->stores)
            store_rows(param, row, count, rows, rows + piece_size(param));
    }
    return true;
}

/* One thread's, in floats: two pieces, and a number for each column. */
static size_t buffer_size(const uf_model *model) {
    size_t size = 0;
    for (size_t i = 0; i < model->graph.params.count; i++) {
        const uf_param param = as_stored(model, i);
        size = UF_MAX(size, 2 * piece_size(&param) + uf_padded(param.columns));
    }
    return size;
}

bool uf_model_reserve_load(uf_model *model, const uf_pool *pool, unflip_error *err) {
    return UF_RESERVE(&model->load_buffers, uf_pool_size(pool) * buffer_size(model), err);
}

static bool read_params(uf_model *model, bool stores, uf_pool *pool, uint64_t *hash, unflip_error *err) {
    loader l = {.model = model, .buffer_size = buffer_size(model), .stores = stores};
    size_t slices = 0;
    for (size_t i = 0; i < model->graph.params.count; i++)
        slices += slices_in(model, i);
    bool ok = uf_model_reserve_load(model, pool, err) && uf_parallel_try(pool, slices, load_slice, &l, err);
    *hash = l.hash;
    return ok;
}

bool uf_model_load(uf_model *model, uf_pool *pool, uint64_t *hash, unflip_error *err) {
    return read_params(model, true, pool, hash, err);
}

bool uf_model_hash(uf_model *model, uf_pool *pool, uint64_t *hash, unflip_error *err) {
    return read_params(model, false, pool, hash, err);
}
