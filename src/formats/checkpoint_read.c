/* A tensor's elements, from its file to fp32. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "formats/checkpoint_file.h"
#include "formats/low_rank.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are read without swapping bytes");

/* Elements are converted a block at a time: a fixed count lets the compiler use vectors. */
enum { BLOCK = 16, BUFFER_BYTES = 32 << 10, SCATTER = 1024 };

static void from_f32(const void *block, float *out) {
    memcpy(out, block, BLOCK * sizeof *out);
}

static void from_f64(const void *block, float *out) {
    double wide[BLOCK];
    memcpy(wide, block, sizeof wide);
    for (int i = 0; i < BLOCK; i++)
        out[i] = (float)wide[i];
}

static void from_bf16(const void *block, float *out) {
    uint16_t half[BLOCK];
    uint32_t bits[BLOCK];
    memcpy(half, block, sizeof half);
    for (int i = 0; i < BLOCK; i++)
        bits[i] = (uint32_t)half[i] << 16;
    memcpy(out, bits, sizeof bits);
}

static void from_f16(const void *block, float *out) {
    enum { REBIAS = (127 - 15) << 23 };
    uint16_t half[BLOCK];
    uint32_t bits[BLOCK];
    memcpy(half, block, sizeof half);
    for (int i = 0; i < BLOCK; i++) {
        int32_t magnitude = half[i] & 0x7FFF;
        union {
            float value;
            int32_t bits;
        } subnormal = {(float)magnitude * 0x1p-24F};
        int32_t is_subnormal = -(magnitude < 0x400), is_special = -(magnitude >= 0x7C00);
        int32_t normal = (magnitude << 13) + REBIAS + (is_special & REBIAS);
        bits[i] = (half[i] & 0x8000U) << 16 | (subnormal.bits & is_subnormal) | (normal & ~is_subnormal);
    }
    memcpy(out, bits, sizeof bits);
}

static const uf_element_type types[] = {
    {"F32", "FloatStorage", 4, from_f32},
    {"F16", "HalfStorage", 2, from_f16},
    {"BF16", "BFloat16Storage", 2, from_bf16},
    {"F64", "DoubleStorage", 8, from_f64},
    {"I64", "LongStorage", 8, NULL},
    {"I32", "IntStorage", 4, NULL},
    {"I16", "ShortStorage", 2, NULL},
    {"I8", "CharStorage", 1, NULL},
    {"U8", "ByteStorage", 1, NULL},
    {"BOOL", "BoolStorage", 1, NULL},
    {"U64", NULL, 8, NULL},
    {"U32", NULL, 4, NULL},
    {"U16", NULL, 2, NULL},
};

const uf_element_type *uf_element_type_named(const char *name) {
    for (size_t i = 0; i < UF_COUNT(types); i++)
        if (!strcmp(types[i].name, name))
            return &types[i];
    return NULL;
}

const uf_element_type *uf_element_type_of_storage(const char *storage) {
    for (size_t i = 0; i < UF_COUNT(types); i++)
        if (types[i].storage && !strcmp(types[i].storage, storage))
            return &types[i];
    return NULL;
}

bool uf_read_at(int descriptor, uint64_t offset, size_t size, void *out, unflip_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, (char *)out + done, size - done, (off_t)(offset + done));
        if (!got)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "the file is cut off");
        if (got < 0 && errno != EINTR)
            return uf_fail_errno(err, "cannot read");
        done += got < 0 ? 0 : (size_t)got;
    }
    return true;
}

/* Reads elements that are neighbours in the file. */
static bool read_run(const uf_stored_tensor *stored, size_t first, size_t count, float *out,
                     unflip_error *err) {
    const uf_element_type *type = stored->type;
    uint64_t offset = stored->offset + first * type->size;
    if (type->to_floats == from_f32)
        return uf_read_at(stored->descriptor, offset, count * type->size, out, err);
    char buffer[BUFFER_BYTES];
    for (size_t done = 0, n; done < count; done += n) {
        n = UF_MIN(count - done, sizeof buffer / type->size);
        if (!uf_read_at(stored->descriptor, offset + done * type->size, n * type->size, buffer, err))
            return false;
        size_t whole = n - n % BLOCK;
        for (size_t i = 0; i < whole; i += BLOCK)
            type->to_floats(buffer + i * type->size, out + done + i);
        if (whole < n) {
            float last[BLOCK];
            memset(buffer + n * type->size, 0, (whole + BLOCK - n) * type->size);
            type->to_floats(buffer + whole * type->size, last);
            memcpy(out + done + whole, last, (n - whole) * sizeof *last);
        }
    }
    return true;
}

typedef struct {
    size_t length, in, out; /* steps, in elements */
} axis_walk;

static bool read_line(const uf_stored_tensor *stored, axis_walk line, size_t first, float *out,
                      unflip_error *err) {
    float run[SCATTER];
    size_t most = line.in ? (SCATTER - 1) / line.in + 1 : line.length;
    for (size_t done = 0, n; done < line.length; done += n) {
        n = UF_MIN(line.length - done, most);
        if (!read_run(stored, first + done * line.in, (n - 1) * line.in + 1, run, err))
            return false;
        for (size_t i = 0; i < n; i++)
            out[(done + i) * line.out] = run[i * line.in];
    }
    return true;
}

static bool walk_axes(const uf_stored_tensor *stored, const axis_walk *axes, int count, size_t first,
                      float *out, unflip_error *err) {
    if (count == 1)
        return read_line(stored, *axes, first, out, err);
    for (size_t i = 0; i < axes->length; i++)
        if (!walk_axes(stored, axes + 1, count - 1, first + i * axes->in, out + i * axes->out, err))
            return false;
    return true;
}

static int by_falling_stride(const void *left, const void *right) {
    const axis_walk *a = left, *b = right;
    size_t x = a->length > 1 ? a->in : SIZE_MAX, y = b->length > 1 ? b->in : SIZE_MAX;
    return (x < y) - (x > y);
}

/* Reads whole slices of an axis in the file's order, so that a transposed matrix is not read value by value.
 */
static bool read_slices(const uf_stored_tensor *stored, int axis, size_t slices, size_t first, float *out,
                        unflip_error *err) {
    axis_walk axes[UF_MAX_TENSOR_RANK];
    int count = 0;
    size_t step = 1;
    for (int a = stored->tensor.rank - 1; a >= axis; step *= stored->tensor.shape[a--])
        axes[count++] = (axis_walk){a == axis ? slices : stored->tensor.shape[a], stored->stride[a], step};
    qsort(axes, (size_t)count, sizeof *axes, by_falling_stride);
    return count && walk_axes(stored, axes, count, first, out, err);
}

/* Takes the range apart into runs of whole slices, each on the outermost axis that it can be. */
static bool read_strided(const uf_stored_tensor *stored, size_t first, size_t count, float *out,
                         unflip_error *err) {
    const uf_tensor *tensor = &stored->tensor;
    while (count) {
        int axis = tensor->rank - 1;
        size_t slice = 1, place = 0, rest = first;
        while (axis && first % (slice * tensor->shape[axis]) == 0 && slice * tensor->shape[axis] <= count)
            slice *= tensor->shape[axis--];
        for (int a = tensor->rank - 1; a >= 0; rest /= tensor->shape[a--])
            place += rest % tensor->shape[a] * stored->stride[a];
        size_t slices = UF_MIN(count / slice, tensor->shape[axis] - first / slice % tensor->shape[axis]);
        if (!read_slices(stored, axis, slices, place, out, err))
            return false;
        first += slices * slice;
        out += slices * slice;
        count -= slices * slice;
    }
    return true;
}

static bool read_elements(const uf_stored_tensor *stored, size_t first, size_t count, float *out,
                          unflip_error *err) {
    if (!stored->type->to_floats)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "weights of type %s are not supported",
                       stored->type->name);
    if (first > stored->tensor.count || count > stored->tensor.count - first)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "it has only %zu elements", stored->tensor.count);
    if (!(stored->strided ? read_strided : read_run)(stored, first, count, out, err))
        return false;
    for (const uf_low_rank *update = stored->updates; update; update = update->next)
        uf_low_rank_add(update, first, count, out);
    return true;
}

bool uf_tensor_read(const uf_tensor *tensor, size_t first, size_t count, float *out, unflip_error *err) {
    return read_elements((const uf_stored_tensor *)tensor, first, count, out, err) ||
           uf_fail_at(err, "%s: %s", tensor->path, tensor->name);
}

static bool share_storage(const uf_stored_tensor *a, const uf_stored_tensor *b) {
    return a->descriptor == b->descriptor && a->offset == b->offset && a->type == b->type && !a->strided &&
           !b->strided && !a->updates && !b->updates;
}

bool uf_tensors_equal(const uf_tensor *one, const uf_tensor *other, bool *equal, unflip_error *err) {
    *equal = one->count == other->count;
    if (share_storage((const uf_stored_tensor *)one, (const uf_stored_tensor *)other))
        return true;
    float a[4096], b[UF_COUNT(a)];
    for (size_t first = 0; *equal && first < one->count; first += UF_COUNT(a)) {
        const size_t count = UF_MIN(one->count - first, UF_COUNT(a));
        if (!uf_tensor_read(one, first, count, a, err) || !uf_tensor_read(other, first, count, b, err))
            return false;
        *equal =
            !memcmp(a, b, count * sizeof *a); // NOLINT(bugprone-suspicious-memory-comparison): bits are meant
    }
    return true;
}
