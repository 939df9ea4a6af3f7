#include "models/onnx/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { EXTERNAL = 1, BLOCK = 16 /* elements that are converted together */ };

const uf_onnx_type *uf_onnx_type_of(int64_t number) {
    static const uf_onnx_type types[] = {
        [UF_ONNX_FLOAT] = {"float32", "F32", 32, .is_float = true},
        [UF_ONNX_FLOAT16] = {"float16", "F16", 16, .is_float = true},
        [UF_ONNX_BFLOAT16] = {"bfloat16", "BF16", 16, .is_float = true},
        [UF_ONNX_DOUBLE] = {"float64", "F64", 64, .is_float = true},
        [UF_ONNX_INT8] = {"int8", "I8", 8, .is_signed = true},
        [UF_ONNX_INT16] = {"int16", "I16", 16, .is_signed = true},
        [UF_ONNX_INT32] = {"int32", "I32", 32, .is_signed = true},
        [UF_ONNX_INT64] = {"int64", "I64", 64, .is_signed = true},
        [UF_ONNX_UINT8] = {"uint8", "U8", 8},
        [UF_ONNX_UINT16] = {"uint16", "U16", 16},
        [UF_ONNX_UINT32] = {"uint32", "U32", 32},
        [UF_ONNX_UINT64] = {"uint64", "U64", 64},
        [UF_ONNX_BOOL] = {"bool", "BOOL", 8},
    };
    return (uint64_t)number < UF_COUNT(types) && types[number].name ? &types[number] : NULL;
}

bool uf_onnx_describe_tensor(const UfProto__Tensor *tensor, uf_stored_tensor *described, unflip_error *err) {
    const uf_onnx_type *type = uf_onnx_type_of(tensor->data_type);
    if (!type)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "ONNX's data type %d is not implemented",
                       tensor->data_type);
    if (tensor->n_dims > UF_MAX_ONNX_RANK)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "it has more than %d axes", UF_MAX_ONNX_RANK);
    described->type = uf_element_type_named(type->stored_name);
    described->tensor.name = uf_or_empty(tensor->name);
    described->tensor.rank = (int)tensor->n_dims;
    bool sound = true;
    for (size_t axis = 0; axis < tensor->n_dims; axis++) {
        sound &= tensor->dims[axis] >= 0;
        described->tensor.shape[axis] = (size_t)tensor->dims[axis];
    }
    return (sound && uf_count_elements(described)) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its shape is impossible");
}

static void convert(const uf_onnx_type *type, const uint8_t *bytes, size_t count, double *values) {
    const size_t size = (size_t)type->bits / 8;
    if (type->is_float && size == sizeof *values) {
        memcpy(values, bytes, count * size);
    } else if (type->is_float) {
        const uf_element_type *element = uf_element_type_named(type->stored_name);
        for (size_t first = 0; first < count; first += BLOCK) {
            float block[BLOCK] = {0}, floats[BLOCK];
            element->to_floats(memcpy(block, bytes + first * size, UF_MIN(BLOCK, count - first) * size),
                               floats);
            for (size_t i = 0; i < BLOCK && first + i < count; i++)
                values[first + i] = floats[i];
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            uint64_t bits = 0, sign = (uint64_t)type->is_signed << (type->bits - 1);
            memcpy(&bits, bytes + i * size, size);
            values[i] = sign ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
        }
    }
}

static bool read_listed(const UfProto__Tensor *t, const uf_onnx_type *type, size_t count, double *values) {
    const bool halves = type->is_float && type->bits == 16; /* listed as their bits */
    if (t->n_float_data != count && t->n_int32_data != count && t->n_int64_data != count &&
        t->n_double_data != count && t->n_uint64_data != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (t->n_int32_data == count && halves)
            convert(type, (const uint8_t *)&t->int32_data[i], 1, &values[i]);
        else
            values[i] = t->n_float_data == count    ? (double)t->float_data[i]
                        : t->n_int32_data == count  ? (double)t->int32_data[i]
                        : t->n_int64_data == count  ? (double)t->int64_data[i]
                        : t->n_double_data == count ? t->double_data[i]
                                                    : (double)t->uint64_data[i];
    return true;
}

bool uf_onnx_read_tensor(const UfProto__Tensor *tensor, const uf_stored_tensor *stored, size_t count,
                         double *values, unflip_error *err) {
    const uf_onnx_type *type = uf_onnx_type_of(tensor->data_type);
    const size_t size = (size_t)type->bits / 8;
    uint8_t bytes[16 << 10];
    if (stored && stored->descriptor < 0 && tensor->data_location == EXTERNAL)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "inputs of this shape need the tensor \"%s\" in another form than the pack holds; "
                       "export the model with that shape fixed",
                       uf_or_empty(tensor->name));
    stored = stored && stored->descriptor >= 0 ? stored : NULL;
    for (size_t done = 0, n; stored && done < count; done += n) {
        n = UF_MIN(count - done, sizeof bytes / size);
        if (!uf_read_at(stored->descriptor, stored->offset + done * size, n * size, bytes, err))
            return false;
        convert(type, bytes, n, values + done);
    }
    if (stored || !count)
        return true;
    if (tensor->raw_data.len == count * size)
        convert(type, tensor->raw_data.data, count, values);
    else if (!read_listed(tensor, type, count, values))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "the tensor \"%s\" does not hold the %zu values of its shape",
                       uf_or_empty(tensor->name), count);
    return true;
}

/* Returns a descriptor that lasts as long as the file, or -1. */
static int open_regular(uf_onnx_file *file, const char *path, unflip_error *err) {
    struct stat status;
    if (!UF_RESERVE(&file->descriptors, file->descriptors.count + 1, err))
        return -1;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        uf_set_system_error(err, path);
        return -1;
    }
    file->descriptors.items[file->descriptors.count++] = descriptor;
    if (!fstat(descriptor, &status) && S_ISREG(status.st_mode))
        return descriptor;
    uf_set_error(err, UNFLIP_ERROR_FORMAT, "%s is not a regular file", path);
    return -1;
}

static uint64_t size_of(int descriptor) {
    struct stat status;
    return fstat(descriptor, &status) ? 0 : (uint64_t)status.st_size;
}

/* With its last slash; 0 for a bare name. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Links are followed. The Hub's cache makes a model and its data links into one other folder, so the folder
 * in which the model really lies counts too. */
static bool lies_with_model(const char *model, const char *real_data) {
    char folder[PATH_MAX], real[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(model), model);
    if (realpath(folder, real) && !strncmp(real_data, real, strlen(real)) &&
        (real_data[strlen(real)] == '/' || !real[1]))
        return true;
    return realpath(model, real) && folder_length(real) == folder_length(real_data) &&
           !strncmp(real, real_data, (size_t)folder_length(real));
}

static int open_external(uf_onnx_file *file, const char *location, unflip_error *err) {
    int32_t *descriptor = uf_map_insert(&file->locations, location, strlen(location), -1, err);
    if (!descriptor || *descriptor >= 0)
        return descriptor ? *descriptor : -1;
    char path[PATH_MAX], real[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", folder_length(file->path), file->path, location);
    const bool plain =
        *location && *location != '/' && strncmp(location, "../", 3) != 0 && !strstr(location, "/../");
    if (plain && !realpath(path, real))
        uf_set_system_error(err, path);
    else if (!plain || !lies_with_model(file->path, real))
        uf_set_error(err, UNFLIP_ERROR_FORMAT, "its data, \"%s\", is outside the model's folder", location);
    else
        *descriptor = open_regular(file, real, err);
    return *descriptor;
}

static const char *external_setting(const UfProto__Tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (!strcmp(uf_or_empty(tensor->external_data[i]->key), key))
            return uf_or_empty(tensor->external_data[i]->value);
    return "";
}

static bool find_external(uf_onnx_file *file, const UfProto__Tensor *tensor, uf_stored_tensor *stored,
                          unflip_error *err) {
    const uint64_t bytes = stored->tensor.count * stored->type->size;
    const char *length = external_setting(tensor, "length");
    char *end;
    stored->offset = strtoull(external_setting(tensor, "offset"), &end, 10);
    if ((stored->descriptor = open_external(file, external_setting(tensor, "location"), err)) < 0)
        return false;
    if (*end || (*length && strtoull(length, NULL, 10) != bytes))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "the offset or length of its external data does not suit its shape");
    const uint64_t size = size_of(stored->descriptor);
    return (stored->offset <= size && bytes <= size - stored->offset) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "%s is cut off", external_setting(tensor, "location"));
}

/* The parser copies raw bytes without saying where they were, but any place that holds the same bytes will
 * do. Tensors come in the file's order, so each search goes on from the last. The copy is then released. */
static bool find_inline(const uf_bytes *bytes, size_t *searched, UfProto__Tensor *tensor,
                        uf_stored_tensor *stored, unflip_error *err) {
    const ProtobufCBinaryData raw = tensor->raw_data;
    const char *found = memmem(bytes->items + *searched, bytes->count - *searched, raw.data, raw.len);
    if (!found || raw.len != stored->tensor.count * stored->type->size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "its %zu bytes do not suit its shape", raw.len);
    stored->offset = (uint64_t)(found - bytes->items);
    *searched = stored->offset + raw.len;
    free(raw.data);
    tensor->raw_data = (ProtobufCBinaryData){0};
    return true;
}

static bool find_initializers(uf_onnx_file *file, const uf_bytes *bytes, unflip_error *err) {
    if (!(file->stored = UF_NEW(uf_stored_tensor, file->graph->n_initializer, err)) ||
        !(file->read_by_value = UF_NEW(bool, file->graph->n_initializer, err)))
        return false;
    for (size_t i = 0, searched = 0; i < file->graph->n_initializer; i++) {
        UfProto__Tensor *tensor = file->graph->initializer[i];
        uf_stored_tensor *stored = &file->stored[i];
        const bool external = tensor->data_location == EXTERNAL;
        if ((!external && !tensor->raw_data.len) || !uf_onnx_type_of(tensor->data_type))
            continue;
        stored->tensor.path = file->path,
        stored->descriptor = file->descriptors.count ? file->descriptors.items[0] : -1;
        if (!uf_onnx_describe_tensor(tensor, stored, err) ||
            (file->descriptors.count && !(external ? find_external(file, tensor, stored, err)
                                                   : find_inline(bytes, &searched, tensor, stored, err))))
            return uf_fail_at(err, "the tensor \"%s\"", uf_or_empty(tensor->name));
    }
    return true;
}

static bool parse(uf_onnx_file *file, const uf_bytes *bytes, unflip_error *err) {
    static const char LFS[] = "version https://git-lfs";
    if (bytes->count >= strlen(LFS) && !memcmp(bytes->items, LFS, strlen(LFS)))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "this is a Git LFS pointer, and not the model; run `git lfs pull`");
    file->proto = uf_proto__model__unpack(NULL, bytes->count, (const uint8_t *)bytes->items);
    if (!file->proto || !(file->graph = file->proto->graph))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "this is not an ONNX model, or it is cut off");
    for (size_t i = 0; i < file->proto->n_opset_import; i++)
        if (uf_is_onnx_domain(file->proto->opset_import[i]->domain))
            file->opset = file->proto->opset_import[i]->version;
    if (file->graph->n_node > UF_MAX_ONNX_NODES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "the graph has more than %d nodes", UF_MAX_ONNX_NODES);
    return find_initializers(file, bytes, err);
}

uf_onnx_file *uf_onnx_file_open(const char *path, unflip_error *err) {
    uf_onnx_file *file = UF_NEW(uf_onnx_file, 1, err);
    uf_bytes bytes = {0};
    const bool ok = file && (file->path = uf_arena_text(&file->memory, path, strlen(path), err)) &&
                    open_regular(file, path, err) >= 0 && uf_read_regular_file(path, INT_MAX, &bytes, err) &&
                    (parse(file, &bytes, err) || uf_fail_at(err, "%s", path));
    free(bytes.items);
    if (ok)
        return file;
    uf_onnx_file_close(file);
    return NULL;
}

uf_onnx_file *uf_onnx_file_of_stripped(const char *name, const void *bytes, size_t size, unflip_error *err) {
    uf_onnx_file *file = UF_NEW(uf_onnx_file, 1, err);
    if (file && (file->path = uf_arena_text(&file->memory, name, strlen(name), err)) &&
        (parse(file, &(const uf_bytes){.items = (char *)bytes, .count = size}, err) ||
         uf_fail_at(err, "%s", name)))
        return file;
    uf_onnx_file_close(file);
    return NULL;
}

void uf_onnx_file_close(uf_onnx_file *file) {
    if (!file)
        return;
    for (size_t i = 0; i < file->descriptors.count; i++)
        close(file->descriptors.items[i]);
    if (file->proto)
        uf_proto__model__free_unpacked(file->proto, NULL);
    free(file->descriptors.items);
    free(file->stored);
    free(file->read_by_value);
    uf_map_free(&file->locations);
    uf_arena_free(&file->memory);
    free(file);
}
