/* Reads .npy and .npz files. A header is parsed, never evaluated, and arrays of objects, which are pickles,
 * are refused. No memory is taken for more than the file can hold. */
#include "formats/npy.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "base/file.h"

enum { MAGIC_BYTES = 6, BLOCK_BYTES = 1 << 14, MOST_DEFLATE_RATIO = 1032 };

/* A whole file, or an entry of an archive. */
typedef struct {
    FILE *file;
    zip_file_t *entry;
    uint64_t left;
} stream;

typedef struct {
    char kind; /* 'f', 'i', 'u' or 'b' */
    size_t size;
    bool big_endian, fortran_order;
    unflip_shape shape;
} header;

static bool fail_zip(zip_error_t *error, unflip_error *err) {
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY)
        return uf_fail_memory(err);
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "the archive is cut off or damaged: %s",
                   zip_error_strerror(error));
}

static bool take(stream *in, void *to, size_t size, unflip_error *err) {
    if (size <= in->left) {
        in->left -= size;
        const int64_t got =
            in->entry ? zip_fread(in->entry, to, size) : (int64_t)fread(to, 1, size, in->file);
        if (got < 0)
            return fail_zip(zip_file_get_error(in->entry), err);
        if ((size_t)got == size)
            return true;
    }
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "the file is cut off");
}

/* The header is a Python dictionary, as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. Each of
 * these moves *at past what it reads. */

static bool skip(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    const bool found = !strncmp(*at, token, strlen(token));
    *at += found ? strlen(token) : 0;
    return found;
}

enum { WORD_SIZE = 32 };

static bool read_quoted(const char **at, char word[WORD_SIZE]) {
    if (!skip(at, "'") && !skip(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || end - *at >= WORD_SIZE)
        return false;
    *(char *)mempcpy(word, *at, (size_t)(end - *at)) = '\0';
    *at = end + 1;
    return true;
}

static bool fail_header(unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "the header is damaged: it must give descr, fortran_order and shape");
}

static bool read_type(const char **at, header *h, unflip_error *err) {
    static const char *const known[] = {"f2", "f4", "f8", "i1", "i2", "i4",
                                        "i8", "u1", "u2", "u4", "u8", "b1"};
    char descr[WORD_SIZE];
    if (skip(at, "["))
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "this is an array of records; save each field as an array");
    if (!read_quoted(at, descr))
        return fail_header(err);
    const char *type = descr + (*descr && strchr("<>|=", *descr));
    if (*type == 'O')
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "this is an array of objects, which is a pickle, and is never read; save inputs that "
                       "differ in shape as arrays named 0/NAME, 1/NAME and so on");
    for (size_t i = 0; i < UF_COUNT(known); i++)
        if (!strcmp(type, known[i])) {
            h->kind = type[0];
            h->size = (size_t)(type[1] - '0');
            h->big_endian = *descr == '>';
            return true;
        }
    return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                   "the type \"%s\" is not read; floats and integers of up to 64 bits are, and booleans",
                   descr);
}

static bool read_shape(const char **at, unflip_shape *shape, unflip_error *err) {
    if (!skip(at, "("))
        return fail_header(err);
    for (bool more = true; !skip(at, ")"); more = skip(at, ",")) {
        const size_t digits = strspn(*at, "0123456789");
        if (!more || !digits)
            return fail_header(err);
        if (shape->rank == UF_MAX_ARRAY_RANK)
            return uf_fail(err, UNFLIP_ERROR_LIMIT, "the array has more axes than the limit of %d",
                           UF_MAX_ARRAY_RANK);
        const unsigned long long size = strtoull(*at, NULL, 10);
        if (size > UF_MAX_ARRAY_ELEMENTS)
            return uf_fail(err, UNFLIP_ERROR_LIMIT, "an axis is longer than the limit of %zu",
                           UF_MAX_ARRAY_ELEMENTS);
        shape->sizes[shape->rank++] = size;
        *at += digits;
        skip(at, "L"); /* as Python 2 wrote numbers */
    }
    return true;
}

static bool parse_header(const char *at, header *h, unflip_error *err) {
    bool has_order = false, has_shape = false, ok = skip(&at, "{") || fail_header(err);
    for (bool more = true; ok && !skip(&at, "}"); more = skip(&at, ",")) {
        char key[WORD_SIZE];
        if (!more || !read_quoted(&at, key) || !skip(&at, ":"))
            return fail_header(err);
        if (!strcmp(key, "descr") && !h->kind)
            ok = read_type(&at, h, err);
        else if (!strcmp(key, "shape") && !has_shape)
            ok = has_shape = read_shape(&at, &h->shape, err);
        else if (!strcmp(key, "fortran_order") && !has_order)
            ok = has_order = (h->fortran_order = skip(&at, "True")) || skip(&at, "False") || fail_header(err);
        else
            ok = fail_header(err);
    }
    return ok && ((h->kind && has_shape && has_order && !at[strspn(at, " \r\n")]) || fail_header(err));
}

static uint64_t bits_at(const uint8_t *bytes, size_t size, bool big_endian) {
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | bytes[big_endian ? i : size - 1 - i];
    return bits;
}

static bool read_header(stream *in, header *h, unflip_error *err) {
    uint8_t start[MAGIC_BYTES + 2], length[4];
    char text[UF_MAX_NPY_HEADER_BYTES + 1];
    if (in->left < sizeof start || !take(in, start, sizeof start, err) ||
        memcmp(start, "\x93NUMPY", MAGIC_BYTES) != 0)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not one of NumPy's .npy or .npz files");
    const int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "version %d of the .npy format is not read", version);
    const size_t length_bytes = version == 1 ? 2 : 4;
    if (!take(in, length, length_bytes, err))
        return false;
    const size_t size = bits_at(length, length_bytes, false);
    if (size > UF_MAX_NPY_HEADER_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "the header is longer than the limit of %d bytes",
                       UF_MAX_NPY_HEADER_BYTES);
    text[size] = '\0';
    return take(in, text, size, err) && parse_header(text, h, err);
}

static float float_of(uint64_t bits, size_t size) {
    if (size == sizeof(double)) {
        double value;
        return (float)*(double *)memcpy(&value, &bits, sizeof value);
    }
    if (size == sizeof(float)) {
        float value;
        return *(float *)memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    }
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    const float magnitude = exponent == 31
                                ? (fraction ? NAN : INFINITY)
                                : ldexpf((float)(fraction + (exponent ? 1024 : 0)), UF_MAX(exponent, 1) - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static bool store_element(const header *h, const uint8_t *bytes, void *data, size_t place,
                          unflip_error *err) {
    const uint64_t bits = bits_at(bytes, h->size, h->big_endian), sign = (uint64_t)1 << (8 * h->size - 1);
    if (h->kind == 'f')
        ((float *)data)[place] = float_of(bits, h->size);
    else
        ((int64_t *)data)[place] =
            h->kind == 'b' ? bits != 0 : (int64_t)(h->kind == 'i' ? (bits ^ sign) - sign : bits);
    return h->kind != 'u' || bits <= INT64_MAX ||
           uf_fail(err, UNFLIP_ERROR_LIMIT, "element %zu does not fit a signed integer of 64 bits", place);
}

/* In Fortran's order the first axis runs fastest. */
static size_t place_in_c_order(const unflip_shape *shape, size_t stored) {
    size_t place = 0;
    for (size_t axis = 0; axis < shape->rank; stored /= shape->sizes[axis++])
        place = place * shape->sizes[axis] + stored % shape->sizes[axis];
    return place;
}

static bool read_elements(stream *in, const header *h, size_t count, void *data, unflip_error *err) {
    if (h->size == (h->kind == 'f' ? sizeof(float) : sizeof(int64_t)) && h->kind != 'u' && !h->big_endian &&
        !h->fortran_order)
        return take(in, data, count * h->size, err);
    uint8_t block[BLOCK_BYTES];
    for (size_t done = 0; done < count;) {
        const size_t size = UF_MIN(sizeof block, (count - done) * h->size);
        if (!take(in, block, size, err))
            return false;
        for (size_t at = 0; at < size; at += h->size, done++)
            if (!store_element(h, block + at, data,
                               h->fortran_order ? place_in_c_order(&h->shape, done) : done, err))
                return false;
    }
    return true;
}

/* Fills in the last of the arrays. */
static bool read_array(stream *in, uf_array_file *arrays, unflip_error *err) {
    unflip_array *array = &arrays->items[arrays->count - 1];
    header h = {0};
    char shape[UF_SHAPE_TEXT_SIZE];
    if (!read_header(in, &h, err))
        return false;
    const size_t count = uf_element_count(&h.shape);
    if (count > UF_MAX_ARRAY_ELEMENTS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "the array has more elements than the limit of %zu",
                       UF_MAX_ARRAY_ELEMENTS);
    if (count * h.size != in->left)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the shape %s needs %zu bytes, and there are %llu",
                       uf_shape_text(&h.shape, "0", shape), count * h.size, (unsigned long long)in->left);
    array->type = h.kind == 'f' ? UNFLIP_FLOAT32 : UNFLIP_INT64;
    array->shape = h.shape;
    if ((arrays->bytes += uf_array_bytes(array)) > UF_MAX_ARRAY_FILE_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "the arrays take more memory than the limit of %zu bytes",
                       UF_MAX_ARRAY_FILE_BYTES);
    void *data = uf_alloc(count, uf_element_size(array->type), err);
    array->data = data;
    return data && read_elements(in, &h, count, data, err);
}

/* `room` is what is left of the archive for compressed bytes, so that entries cannot share them. */
static bool read_entry(zip_t *archive, zip_uint64_t index, uint64_t *room, uf_array_file *arrays,
                       unflip_error *err) {
    zip_stat_t info;
    if (zip_stat_index(archive, index, 0, &info))
        return fail_zip(zip_get_error(archive), err);
    if (uf_has_suffix(info.name, "/"))
        return true;
    const size_t length = strlen(info.name) - (uf_has_suffix(info.name, ".npy") ? strlen(".npy") : 0);
    if (!UF_EXTEND(arrays, arrays->count + 1, err) ||
        !(arrays->items[arrays->count - 1].name = uf_copy_text(info.name, length, err)))
        return false;
    stream in = {.entry = zip_fopen_index(archive, index, 0), .left = info.size};
    bool ok = in.entry || fail_zip(zip_get_error(archive), err);
    ok = ok && ((info.comp_size <= *room && info.size / MOST_DEFLATE_RATIO <= info.comp_size) ||
                uf_fail(err, UNFLIP_ERROR_FORMAT, "it claims more bytes than the archive can hold"));
    *room -= ok ? info.comp_size : 0;
    /* libzip verifies the checksum when it is asked for more than there is. */
    char beyond;
    ok = ok && read_array(&in, arrays, err) &&
         (!zip_fread(in.entry, &beyond, 1) || fail_zip(zip_file_get_error(in.entry), err));
    if (in.entry)
        zip_fclose(in.entry);
    return ok || uf_fail_at(err, "\"%s\"", info.name);
}

static bool read_archive(const char *path, uint64_t size, uf_array_file *arrays, unflip_error *err) {
    int code = 0;
    zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
    if (!archive) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        fail_zip(&error, err);
        zip_error_fini(&error);
        return false;
    }
    const zip_int64_t count = zip_get_num_entries(archive, 0);
    bool ok = count <= UF_MAX_FILE_ARRAYS ||
              uf_fail(err, UNFLIP_ERROR_LIMIT, "more arrays than the limit of %d", UF_MAX_FILE_ARRAYS);
    for (zip_int64_t i = 0; ok && i < count; i++)
        ok = read_entry(archive, (zip_uint64_t)i, &size, arrays, err);
    zip_discard(archive);
    return ok;
}

static bool read_either(const char *path, FILE *file, uf_array_file *arrays, unflip_error *err) {
    struct stat status;
    char start[2];
    if (fstat(fileno(file), &status) || !S_ISREG(status.st_mode))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "arrays are read from a regular file, and this is none");
    if (pread(fileno(file), start, sizeof start, 0) == sizeof start && !memcmp(start, "PK", sizeof start))
        return read_archive(path, (uint64_t)status.st_size, arrays, err);
    return UF_EXTEND(arrays, 1, err) &&
           read_array(&(stream){.file = file, .left = (uint64_t)status.st_size}, arrays, err);
}

bool uf_array_file_read(const char *path, uf_array_file *arrays, unflip_error *err) {
    *arrays = (uf_array_file){0};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block */
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "rb");
    const bool ok =
        file ? read_either(path, file, arrays, err) || uf_fail_at(err, "%s", path) : uf_fail_errno(err, path);
    if (file)
        fclose(file);
    else if (descriptor >= 0)
        close(descriptor);
    return ok;
}

void uf_array_file_free(uf_array_file *arrays) {
    for (size_t i = 0; i < arrays->count; i++) {
        free((void *)arrays->items[i].name);
        free((void *)arrays->items[i].data);
    }
    free(arrays->items);
    *arrays = (uf_array_file){0};
}
