/* Reads params into the layout that the kernels use, a slice at a time and on every thread. */
#include <string.h>
#include <xxhash.h>

#include "models/model.h"

enum { SLICE_FLOATS = 1 << 19 }; /* a huge page, so that threads seldom wait for the same one */

typedef struct {
    size_t param, first, end; /* rows */
} slice;

typedef struct {
    const uf_model *model;
    size_t buffer_size;
    _Atomic uint64_t hash;
} loader;

/* The hash is a sum over the checkpoint's rows, so it depends on neither slices, layout nor type. */
static bool read_rows(loader *l, size_t number, size_t first, size_t count, float *out, unflip_error *err) {
    const uf_param *param = &l->model->graph.params.items[number];
    const uf_source *source = &l->model->sources.items[number];
    const size_t columns = param->columns;
    if (!source->tensor) {
        memcpy(out, source->table + first * columns, count * columns * sizeof *out);
        return true;
    }
    if (!uf_tensor_read(source->tensor, source->first + first * columns, count * columns, out, err))
        return false;
    uint64_t hash = 0;
    for (size_t i = 0, seed = XXH3_64bits(param->name, strlen(param->name)); i < count; i++)
        hash += XXH3_64bits(out + i * columns, columns * sizeof *out) * (2 * (seed + first + i) + 1);
    l->hash += hash;
    return true;
}

/* Replaces a row of floats with words of the param's type. */
static void narrow_row(const uf_kernels *kernels, const uf_param *param, size_t row, float *values) {
    const size_t columns = param->columns;
    if (param->type == UF_INT8) {
        param[1].data[row] = kernels->int8_scale(values, columns);
        kernels->quantize(values, values, columns, param[1].data[row]);
        for (size_t i = 0; i < UF_ROUND_UP(columns, 4); i++)
            ((uint8_t *)values)[i] = (uint8_t)(128 + (i < columns ? (int)values[i] : 0));
        return;
    }
    kernels->round_to_bf16(values, columns);
    values[columns] = 0;
    for (size_t i = 0; i < columns; i += 2)
        values[i / 2] = uf_float_of(uf_bits_of(values[i]) >> 16 | uf_bits_of(values[i + 1]));
}

static size_t slice_rows(const uf_param *param) {
    return UF_ROUND_UP(SLICE_FLOATS / param->columns + 1, UF_LANES);
}

static size_t slices_in(const uf_param *param) {
    return UF_CEIL_DIV(param->rows, slice_rows(param));
}

static slice slice_at(const uf_graph *graph, size_t number) {
    const uf_param *param = graph->params.items;
    while (number >= slices_in(param))
        number -= slices_in(param++);
    const size_t first = number * slice_rows(param);
    return (slice){(size_t)(param - graph->params.items), first,
                   UF_MIN(first + slice_rows(param), param->rows)};
}

static bool load_slice(void *context, size_t task, size_t worker, unflip_error *err) {
    loader *l = context;
    const slice s = slice_at(&l->model->graph, task);
    const uf_param *param = &l->model->graph.params.items[s.param];
    const uf_source *source = &l->model->sources.items[s.param];
    const uf_kernels *kernels = l->model->graph.kernels;
    const size_t columns = param->columns, depth = uf_param_depth(param);
    if (!source->tensor && !source->table)
        return true;
    if (!param->packed && columns % UF_LANES == 0)
        return read_rows(l, s.param, s.first, s.end - s.first, param->data + s.first * columns, err);
    float *buffer = l->model->load_buffers.items + worker * l->buffer_size,
          *spare = buffer + UF_MIN(UF_LANES, param->rows) * columns;
    for (size_t row = s.first; row < s.end; row += UF_LANES) {
        const size_t count = UF_MIN(UF_LANES, s.end - row);
        const float *rows[UF_LANES];
        if (!read_rows(l, s.param, row, count, buffer, err))
            return false;
        for (size_t i = 0; i < count; i++) {
            rows[i] = buffer + i * columns;
            if (param->type != UF_F32) { /* apart, since kernels write whole vectors */
                narrow_row(kernels, param, row + i, memcpy(spare, rows[i], columns * sizeof *buffer));
                memcpy(buffer + i * columns, spare, depth * sizeof *buffer);
            }
            if (!param->packed)
                memcpy(param->data + uf_param_index(param, row + i, 0), rows[i], columns * sizeof *buffer);
        }
        if (param->packed)
            kernels->pack_rows(param->data + row * depth, rows, count, 0, depth);
    }
    return true;
}

/* One thread's, in floats. */
static size_t buffer_size(const uf_graph *graph) {
    size_t size = 0;
    for (size_t i = 0; i < graph->params.count; i++) {
        const uf_param *param = &graph->params.items[i];
        size = UF_MAX(size, (UF_MIN(UF_LANES, param->rows) + 1) * param->columns + UF_LANES);
    }
    return size;
}

bool uf_model_reserve_load(uf_model *model, const uf_pool *pool, unflip_error *err) {
    return UF_RESERVE(&model->load_buffers, uf_pool_size(pool) * buffer_size(&model->graph), err);
}

bool uf_model_load(uf_model *model, uf_pool *pool, uint64_t *hash, unflip_error *err) {
    loader l = {model, buffer_size(&model->graph)};
    size_t slices = 0;
    for (size_t i = 0; i < model->graph.params.count; i++)
        slices += slices_in(&model->graph.params.items[i]);
    bool ok = uf_model_reserve_load(model, pool, err) && uf_parallel_try(pool, slices, load_slice, &l, err);
    *hash = l.hash;
    return ok;
}
