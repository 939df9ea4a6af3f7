/* safetensors: the header's length, a JSON header, and then the tensors' bytes with no gap or overlap. */
#include <inttypes.h>
#include <string.h>

#include "formats/checkpoint_file.h"
#include "formats/json.h"

typedef struct {
    int64_t begin, end;
} byte_range;

static bool read_type(const json_t *entry, uf_stored_tensor *stored, unflip_error *err) {
    const char *name = uf_json_text(entry, "dtype", NULL);
    if (!name)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "it has no dtype");
    stored->type = uf_element_type_named(name);
    return stored->type || uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "dtype %s is not supported", name);
}

static bool read_shape(const json_t *shape, uf_stored_tensor *stored, unflip_error *err) {
    if (json_array_size(shape) > UF_MAX_TENSOR_RANK)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "more than the limit of %d axes", UF_MAX_TENSOR_RANK);
    stored->tensor.rank = (int)json_array_size(shape);
    bool ok = json_is_array(shape);
    for (int axis = 0; ok && axis < stored->tensor.rank; axis++) {
        int64_t length = 0;
        ok = uf_json_whole(json_array_get(shape, axis), 0, INT64_MAX, &length);
        stored->tensor.shape[axis] = (size_t)length;
    }
    return (ok && uf_count_elements(stored)) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its shape is malformed or overflows");
}

static bool read_range(const json_t *offsets, const uf_stored_tensor *stored, byte_range *range,
                       unflip_error *err) {
    if (json_array_size(offsets) != 2 ||
        !uf_json_whole(json_array_get(offsets, 0), 0, INT64_MAX, &range->begin) ||
        !uf_json_whole(json_array_get(offsets, 1), range->begin, INT64_MAX, &range->end))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "its data_offsets are malformed");
    return (size_t)(range->end - range->begin) == stored->tensor.count * stored->type->size ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its data_offsets do not match its shape and dtype");
}

static bool add_entry(const uf_weight_file *file, uint64_t data_start, const char *name, const json_t *entry,
                      byte_range *range, unflip_error *err) {
    uf_stored_tensor stored = {0};
    if (!read_type(entry, &stored, err) || !read_shape(json_object_get(entry, "shape"), &stored, err) ||
        !read_range(json_object_get(entry, "data_offsets"), &stored, range, err))
        return false;
    stored.offset = data_start + (uint64_t)range->begin;
    return uf_add_tensor(file, name, stored, err);
}

static int by_place(const void *left, const void *right) {
    const byte_range *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

static bool check_tiling(byte_range *ranges, size_t count, uint64_t data_start, uint64_t file_size,
                         unflip_error *err) {
    qsort(ranges, count, sizeof *ranges, by_place);
    int64_t end = 0;
    for (size_t i = 0; i < count; end = ranges[i++].end)
        if (ranges[i].begin != end)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "tensors overlap or leave a gap at offset %" PRId64,
                           end);
    uint64_t expected = data_start + (uint64_t)end;
    return expected == file_size ||
           uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "the file is %s: it has %" PRIu64 " bytes and should have %" PRIu64,
                   file_size < expected ? "cut off" : "too long", file_size, expected);
}

static bool add_entries(const uf_weight_file *file, uint64_t data_start, json_t *header, unflip_error *err) {
    json_object_del(header, "__metadata__");
    byte_range *ranges = UF_NEW(byte_range, json_object_size(header), err);
    bool ok = ranges;
    size_t count = 0;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        ok = ok &&
             (add_entry(file, data_start, name, entry, &ranges[count++], err) || uf_fail_at(err, "%s", name));
    }
    ok = ok && check_tiling(ranges, count, data_start, file->size, err);
    free(ranges);
    return ok;
}

static json_t *load_header(const uf_weight_file *file, size_t length, unflip_error *err) {
    char *text = UF_NEW(char, length, err);
    json_t *header = NULL;
    if (text && uf_read_at(file->descriptor, sizeof(uint64_t), length, text, err) &&
        !(header = uf_json_parse(text, length, JSON_REJECT_DUPLICATES, NULL, err)))
        uf_fail_at(err, "the header");
    free(text);
    return header;
}

bool uf_read_safetensors(const uf_weight_file *file, unflip_error *err) {
    uint64_t length;
    char opening;
    if (!uf_read_at(file->descriptor, 0, sizeof length, &length, err) ||
        !uf_read_at(file->descriptor, sizeof length, 1, &opening, err))
        return false;
    if (opening != '{')
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not a safetensors file");
    if (length > UF_MAX_HEADER_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "the header is larger than the limit of %d bytes",
                       UF_MAX_HEADER_BYTES);
    json_t *header = load_header(file, length, err);
    bool ok = header && add_entries(file, sizeof length + length, header, err);
    json_decref(header);
    return ok;
}
