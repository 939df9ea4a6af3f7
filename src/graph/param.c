#include "graph/param.h"

size_t uf_param_size(const uf_param *param) {
    return param->packed ? uf_padded(param->rows) * uf_param_depth(param)
                         : param->rows * uf_padded(param->columns);
}

bool uf_param_place(const uf_param *param, size_t index, size_t *row, size_t *column) {
    const size_t per_word = uf_per_word(param->type), word = index / per_word;
    const size_t stride = uf_padded(param->columns), panel = UF_LANES * uf_param_depth(param);
    *row = param->packed ? word / panel * UF_LANES + word % UF_LANES : index / stride;
    *column = param->packed ? word % panel / UF_LANES * per_word + index % per_word : index % stride;
    return *row < param->rows && *column < param->columns;
}

void uf_write_bits(void *words, uf_type type, size_t index, uint32_t bits) {
    const uint16_t half = (uint16_t)bits;
    if (type == UF_INT8)
        ((uint8_t *)words)[index] = (uint8_t)(bits ^ 0x80);
    else if (type == UF_BF16)
        memcpy((char *)words + index * sizeof half, &half, sizeof half);
    else
        memcpy((char *)words + index * sizeof bits, &bits, sizeof bits);
}

const float *uf_param_row(const uf_param *param, size_t row, size_t first, size_t count, float *scratch) {
    if (!param->packed)
        return param->data + uf_param_index(param, row, first);
    const float *words = param->data + uf_param_index(param, row, 0) / uf_per_word(param->type);
    for (size_t i = 0, column = first; i < count; i++, column++) {
        const uint32_t bits = uf_read_bits(words + (column >> param->type) * UF_LANES, param->type,
                                           column & (uf_per_word(param->type) - 1));
        scratch[i] = uf_stored_value(param->type, bits);
    }
    for (size_t i = 0; param->type == UF_INT8 && i < count; i++)
        scratch[i] *= param[1].data[row];
    return scratch;
}

uint32_t uf_param_signature(const uf_kernels *kernels, const uf_param *param, size_t row) {
    float scratch[UF_SIGNED_PIECE];
    uint32_t total = 0, signature;
    for (size_t first = 0; first < param->columns; first += UF_SIGNED_PIECE) {
        const size_t count = UF_MIN(UF_SIGNED_PIECE, param->columns - first);
        const float *values = uf_param_row(param, row, first, count, scratch);
        kernels->sign(&values, 1, count, count, &signature);
        total = uf_chain_signature(total, signature);
    }
    return total;
}
