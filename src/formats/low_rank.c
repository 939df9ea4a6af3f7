#include "formats/low_rank.h"

#include "base/memory.h"

enum { BLOCK = 64, MAX_FACTOR_VALUES = 1 << 28 };

static bool read_factor(const uf_tensor *tensor, bool transposed, float *out, unflip_error *err) {
    if (!transposed)
        return uf_tensor_read(tensor, 0, tensor->count, out, err);
    const size_t rows = tensor->shape[0], columns = tensor->count / rows;
    float *stored = UF_NEW(float, tensor->count, err);
    const bool ok = stored && uf_tensor_read(tensor, 0, tensor->count, stored, err);
    for (size_t i = 0; ok && i < tensor->count; i++)
        out[i % columns * rows + i / columns] = stored[i];
    free(stored);
    return ok;
}

uf_low_rank *uf_low_rank_read(const uf_tensor *a, const uf_tensor *b, bool transposed, unflip_error *err) {
    if (a->rank < 2 || b->rank < 2 || !a->count || b->shape[1] != a->shape[0] || !b->count ||
        b->count != b->shape[0] * b->shape[1] || UF_MAX(a->count, b->count) > MAX_FACTOR_VALUES) {
        uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: \"%s\" and \"%s\" are not factors of one matrix", a->path,
                a->name, b->name);
        return NULL;
    }
    const uf_tensor *left = transposed ? a : b, *right = transposed ? b : a;
    uf_low_rank *update = uf_alloc(1, sizeof *update + (a->count + b->count) * sizeof(float), err);
    if (!update)
        return NULL;
    update->rank = a->shape[0];
    update->rows = left->count / update->rank;
    update->columns = right->count / update->rank;
    if (read_factor(left, transposed, update->factors, err) &&
        read_factor(right, transposed, update->factors + left->count, err))
        return update;
    free(update);
    return NULL;
}

static inline void add_block(const uf_low_rank *update, size_t row, size_t column, size_t count,
                             float *values) {
    const float *left = update->factors + row * update->rank,
                *right = update->factors + update->rows * update->rank + column;
    float sums[BLOCK] = {0};
    for (size_t k = 0; k < update->rank; k++)
        for (size_t i = 0; i < count; i++)
            sums[i] += left[k] * right[k * update->columns + i];
    for (size_t i = 0; i < count; i++)
        values[i] += sums[i] * update->scale;
}

void uf_low_rank_add(const uf_low_rank *update, size_t first, size_t count, float *values) {
    const size_t columns = update->columns, start = update->first_row * columns;
    const size_t end = UF_MIN(first + count, start + update->rows * columns);
    for (size_t at = UF_MAX(first, start), size; at < end; at += size) {
        const size_t row = (at - start) / columns, column = at % columns;
        size = UF_MIN(UF_MIN((size_t)BLOCK, columns - column), end - at);
        if (size == BLOCK) /* a fixed count lets the compiler use vectors */
            add_block(update, row, column, BLOCK, values + (at - first));
        else
            add_block(update, row, column, size, values + (at - first));
    }
}
