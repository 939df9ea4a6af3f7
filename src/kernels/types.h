/* The types in which values are stored. */
#ifndef UF_KERNELS_TYPES_H
#define UF_KERNELS_TYPES_H

#include "base/error.h"
#include "kernels/scalar.h"

/* Campaign files hold these numbers. */
typedef enum {
    UF_F32,
    UF_BF16,
    UF_INT8,
    UF_F16,
    UF_INT4, /* weights only */
    /* A value of 16 bits that is kept as the float it stands for, where an op reads floats in place. It is
     * rounded, named and struck as the narrow type. */
    UF_WIDE_BF16,
    UF_WIDE_F16,
    UF_TYPES
} uf_type;

extern const char *const UF_TYPE_NAMES[UF_TYPES + 1]; /* ends with NULL */

UF_SHARED bool uf_is_wide(uf_type type) {
    return type >= UF_WIDE_BF16;
}

/* The type whose bits a value has, as users see it. */
UF_SHARED uf_type uf_format_of(uf_type type) {
    return type == UF_WIDE_BF16 ? UF_BF16 : type == UF_WIDE_F16 ? UF_F16 : type;
}

/* The type in which it lies in memory. */
UF_SHARED uf_type uf_storage_of(uf_type type) {
    return uf_is_wide(type) ? UF_F32 : type;
}

/* Whole numbers, which stand for their value times a scale. */
UF_SHARED bool uf_is_integer(uf_type type) {
    return type == UF_INT8 || type == UF_INT4;
}

/* The bits of a value that faults can strike. */
UF_SHARED unsigned uf_type_bits(uf_type type) {
    return type == UF_F32 ? 32 : type == UF_INT8 ? 8 : type == UF_INT4 ? 4 : 16;
}

/* The base-2 logarithm of uf_per_word, from a table of one digit for each type. */
UF_SHARED unsigned uf_word_shift(uf_type type) {
    return 0x0031210U >> 4 * type & 0xF;
}

UF_SHARED size_t uf_per_word(uf_type type) {
    return (size_t)1 << uf_word_shift(type);
}

/* In bytes, for the types of values. */
UF_SHARED size_t uf_type_size(uf_type type) {
    return sizeof(float) >> uf_word_shift(type);
}

/* The address of a row's value `column`. */
UF_SHARED void *uf_column_at(const void *row, uf_type type, size_t column) {
    return (char *)row + column * uf_type_size(type);
}

typedef enum { UF_SIGN, UF_EXPONENT, UF_MANTISSA, UF_FIELDS } uf_bit_field;

extern const char *const UF_FIELD_NAMES[UF_FIELDS + 1]; /* ends with NULL */

/* An integer has no exponent, and its other bits count as its mantissa. */
static inline uint32_t uf_field_mask(uf_type type, uf_bit_field field) {
    static const uint32_t masks[UF_TYPES][UF_FIELDS] = {{0x80000000, 0x7F800000, 0x7FFFFF},
                                                        {0x8000, 0x7F80, 0x7F},
                                                        {0x80, 0, 0x7F},
                                                        {0x8000, 0x7C00, 0x3FF},
                                                        {0x8, 0, 0x7}};
    return masks[uf_format_of(type)][field];
}

/* IEEE 754's binary16: to the nearest, ties to even, and infinite from 65,520 on. A NaN keeps the top of its
 * payload, which must not be empty. */
UF_SHARED uint32_t uf_f16_bits(float value) {
    const uint32_t sign = uf_bits_of(value) >> 16 & 0x8000, size = uf_bits_of(value) & 0x7FFFFFFF;
    const uint32_t infinity = 0x7F800000, overflow = 0x477FF000, least_normal = 0x38800000;
    if (size >= overflow)
        return sign | 0x7C00 | (size > infinity ? size >> 13 & 0x3FF : 0);
    if (size < least_normal) /* the last bit of a half is worth as much as a subnormal's */
        return sign | (uf_bits_of(uf_float_of(size) + 0.5F) - uf_bits_of(0.5F));
    return sign | (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
}

UF_SHARED float uf_f16_value(uint32_t bits) {
    const uint32_t size = bits & 0x7FFF;
    const uint32_t wide = size >= 0x7C00  ? size << 13 | 0x7F800000
                          : size >= 0x400 ? (size << 13) + (112U << 23)
                                          : uf_bits_of((float)size * 0x1p-24F);
    return uf_float_of(wide | (bits & 0x8000) << 16);
}

/* Floats round to the nearest, ties to even. An integer must be a whole number in its type's range. */
static inline uint32_t uf_stored_bits(uf_type type, float value) {
    const uint32_t bits = uf_bits_of(uf_canonical(value));
    switch (uf_format_of(type)) {
    case UF_F32: return bits;
    case UF_BF16: return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    case UF_F16: return uf_f16_bits(uf_float_of(bits));
    default: return (uint32_t)(int32_t)value & ((1U << uf_type_bits(type)) - 1);
    }
}

UF_SHARED float uf_stored_value(uf_type type, uint32_t bits) {
    switch (uf_format_of(type)) {
    case UF_F32: return uf_float_of(bits);
    case UF_BF16: return uf_float_of(bits << 16);
    case UF_F16: return uf_f16_value(bits);
    case UF_INT8: return (float)((int32_t)(bits ^ 0x80) - 0x80);
    default: return (float)((int32_t)(bits ^ 0x8) - 0x8);
    }
}

UF_SHARED uint32_t uf_read_bits(const void *row, uf_type type, size_t column) {
    if (type == UF_INT4)
        return (uint32_t)((const uint8_t *)row)[column / 2] >> column % 2 * 4 & 0xF;
    const void *at = uf_column_at(row, type, column);
    uint16_t half;
    uint32_t word;
    if (type == UF_INT8)
        return *(const uint8_t *)at;
    if (type == UF_BF16 || type == UF_F16)
        return *(uint16_t *)memcpy(&half, at, sizeof half);
    memcpy(&word, at, sizeof word);
    return type == UF_F32 ? word : type == UF_WIDE_BF16 ? word >> 16 : uf_f16_bits(uf_float_of(word));
}

UF_SHARED void uf_write_bits(void *row, uf_type type, size_t column, uint32_t bits) {
    if (type == UF_INT4) {
        uint8_t *pair = (uint8_t *)row + column / 2;
        *pair = (uint8_t)(column % 2 ? (*pair & 0xF) | bits << 4 : (*pair & 0xF0) | bits);
        return;
    }
    void *at = uf_column_at(row, type, column);
    const uint16_t half = (uint16_t)bits;
    const uint32_t word = uf_is_wide(type) ? uf_bits_of(uf_stored_value(type, bits)) : bits;
    if (type == UF_INT8)
        *(uint8_t *)at = (uint8_t)bits;
    else if (type == UF_BF16 || type == UF_F16)
        memcpy(at, &half, sizeof half);
    else
        memcpy(at, &word, sizeof word);
}

UF_SHARED float uf_read_value(const void *row, uf_type type, size_t column) {
    return uf_stored_value(type, uf_read_bits(row, type, column));
}

/* What a model computes in: the type of its layers' products. */
typedef struct {
    uf_type type;
    bool pure; /* its other values and weights have that type too */
} uf_dtype;

const char *uf_dtype_name(uf_dtype dtype);

/* Takes PyTorch's and NumPy's names too, in either letter case. */
bool uf_dtype_named(const char *name, uf_dtype *dtype, unflip_error *err);

#endif
