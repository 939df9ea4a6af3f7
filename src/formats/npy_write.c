/* Writes .npy and .npz files. */
#include <math.h>
#include <string.h>
#include <zip.h>

#include "formats/npy.h"

enum { PREAMBLE_BYTES = 10, HEADER_BYTES = 256, FIRST_ZIP_DAY = 315619200 /* 2 January 1980 */ };

typedef struct {
    const char *dtype, *descr;
    size_t size;
} stored_type;

static const stored_type *type_of(const uf_saved_array *array) {
    static const stored_type types[] = {{"float32", "<f4", 4}, {"bool", "|b1", 1},   {"int8", "|i1", 1},
                                        {"int16", "<i2", 2},   {"int32", "<i4", 4},  {"int64", "<i8", 8},
                                        {"uint8", "|u1", 1},   {"uint16", "<u2", 2}, {"uint32", "<u4", 4},
                                        {"uint64", "<u8", 8}};
    for (size_t i = 0; array->dtype && i < UF_COUNT(types); i++)
        if (!strcmp(array->dtype, types[i].dtype))
            return &types[i];
    return types;
}

void uf_write_npy_header(FILE *file, const uf_saved_array *array) {
    enum { TEXT = HEADER_BYTES - PREAMBLE_BYTES };
    char text[TEXT], *end = text;
    end += sprintf(end, "{'descr': '%s', 'fortran_order': False, 'shape': (", type_of(array)->descr);
    for (size_t axis = 0; axis < array->rank; axis++)
        end += sprintf(end, "%zu, ", array->sizes[axis]);
    stpcpy(end, "), }");
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, TEXT, 0, TEXT - 1, text);
}

/* A fault can leave any float where a whole number belongs. What does not fit is written as 0. */
static int64_t whole_number(float value) {
    return fabsf(value) < 0x1p63F ? (int64_t)value : 0;
}

void uf_write_npy(FILE *file, const uf_saved_array *array) {
    const stored_type *type = type_of(array);
    const char kind = type->descr[1];
    size_t count = 1;
    for (size_t axis = 0; axis < array->rank; axis++)
        count *= array->sizes[axis];
    uf_write_npy_header(file, array);
    if (kind == 'f' && count)
        fwrite(array->values, sizeof(float), count, file);
    for (size_t i = 0; kind != 'f' && i < count; i++) {
        const int64_t value = kind == 'b' ? array->values[i] != 0 : whole_number(array->values[i]);
        fwrite_unlocked(&value, type->size, 1, file); /* the low bytes come first */
    }
}

/* Takes the bytes, even on failure. The date is fixed, so that the same arrays make the same file. */
static bool add_bytes(zip_t *archive, const char *name, char *bytes, size_t size) {
    zip_source_t *source = zip_source_buffer(archive, bytes, size, true);
    const zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_ENC_GUESS) : -1;
    if (!source)
        free(bytes);
    if (index < 0)
        zip_source_free(source);
    return index >= 0 && !zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) &&
           !zip_file_set_mtime(archive, (zip_uint64_t)index, FIRST_ZIP_DAY, 0);
}

static bool fail_zip(zip_t *archive, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_IO, "the archive could not be made: %s", zip_strerror(archive));
}

static bool add_array(zip_t *archive, const uf_saved_array *array, unflip_error *err) {
    char *bytes = NULL, *name = uf_format(err, "%s.npy", array->name);
    size_t size = 0;
    FILE *memory = name ? open_memstream(&bytes, &size) : NULL;
    if (memory)
        uf_write_npy(memory, array);
    bool ok = memory && !ferror(memory);
    ok = (memory && !fclose(memory) && ok && bytes) || uf_fail_memory(err);
    if (!ok)
        free(bytes);
    ok = ok && (add_bytes(archive, name, bytes, size) || fail_zip(archive, err));
    free(name);
    return ok;
}

static bool copy_out(zip_source_t *source, FILE *file, unflip_error *err) {
    char block[1 << 14];
    zip_int64_t size = zip_source_open(source);
    while (size >= 0 && (size = zip_source_read(source, block, sizeof block)) > 0)
        fwrite(block, 1, (size_t)size, file);
    zip_source_close(source);
    return !size || uf_fail_memory(err);
}

/* libzip seeks as it writes, which a pipe cannot, so the archive is made in memory. */
bool uf_write_npz(FILE *file, const uf_saved_array *arrays, size_t count, unflip_error *err) {
    zip_source_t *source = zip_source_buffer_create(NULL, 0, false, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_TRUNCATE, NULL) : NULL;
    bool ok = archive || uf_fail_memory(err);
    if (ok)
        zip_source_keep(source);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_array(archive, &arrays[i], err);
    ok = ok && (!zip_close(archive) || fail_zip(archive, err));
    if (!ok)
        zip_discard(archive);
    ok = ok && copy_out(source, file, err);
    zip_source_free(source);
    return ok;
}
