/* The types in which values are stored. */
#ifndef UF_KERNELS_TYPES_H
#define UF_KERNELS_TYPES_H

#include "kernels/scalar.h"

typedef enum { UF_F32, UF_BF16, UF_INT8, UF_TYPES } uf_type;

extern const char *const UF_TYPE_NAMES[UF_TYPES + 1]; /* ends with NULL */

static inline unsigned uf_type_bits(uf_type type) {
    return 32U >> type;
}

UF_SHARED size_t uf_per_word(uf_type type) {
    return (size_t)1 << type;
}

UF_SHARED size_t uf_type_size(uf_type type) {
    return sizeof(float) >> type;
}

/* The address of a row's value `column`. */
UF_SHARED void *uf_column_at(const void *row, uf_type type, size_t column) {
    return (char *)row + column * uf_type_size(type);
}

typedef enum { UF_SIGN, UF_EXPONENT, UF_MANTISSA, UF_FIELDS } uf_bit_field;

extern const char *const UF_FIELD_NAMES[UF_FIELDS + 1]; /* ends with NULL */

/* An integer has no exponent, and its other bits count as its mantissa. */
static inline uint32_t uf_field_mask(uf_type type, uf_bit_field field) {
    static const uint32_t masks[UF_TYPES][UF_FIELDS] = {
        {0x80000000, 0x7F800000, 0x7FFFFF}, {0x8000, 0x7F80, 0x7F}, {0x80, 0, 0x7F}};
    return masks[type][field];
}

/* bf16 rounds to the nearest, ties to even. An int8 value must be a whole number in its range. */
static inline uint32_t uf_stored_bits(uf_type type, float value) {
    const uint32_t bits = uf_bits_of(uf_canonical(value));
    return type == UF_F32    ? bits
           : type == UF_BF16 ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
                             : (uint8_t)(int32_t)value;
}

UF_SHARED float uf_stored_value(uf_type type, uint32_t bits) {
    return type == UF_INT8 ? (float)((int32_t)(bits ^ 0x80) - 0x80)
                           : uf_float_of(type == UF_BF16 ? bits << 16 : bits);
}

UF_SHARED uint32_t uf_read_bits(const void *row, uf_type type, size_t column) {
    const void *at = uf_column_at(row, type, column);
    uint16_t half;
    uint32_t word;
    return type == UF_INT8   ? *(const uint8_t *)at
           : type == UF_BF16 ? *(uint16_t *)memcpy(&half, at, sizeof half)
                             : *(uint32_t *)memcpy(&word, at, sizeof word);
}

UF_SHARED void uf_write_bits(void *row, uf_type type, size_t column, uint32_t bits) {
    void *at = uf_column_at(row, type, column);
    const uint16_t half = (uint16_t)bits;
    if (type == UF_INT8)
        *(uint8_t *)at = (uint8_t)bits;
    else if (type == UF_BF16)
        memcpy(at, &half, sizeof half);
    else
        memcpy(at, &bits, sizeof bits);
}

UF_SHARED float uf_read_value(const void *row, uf_type type, size_t column) {
    return uf_stored_value(type, uf_read_bits(row, type, column));
}

#endif
