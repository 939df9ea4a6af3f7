/* What torch.save writes, as a zip archive or in the legacy layout: a pickled dict of views into storages. */
#include <string.h>

#include "formats/pickle.h"
#include "formats/torch_zip.h"

enum { MAX_KEY_BYTES = 64 };

typedef uf_pickle_value value;

static const char rebuild_tensor[] = "torch._utils._rebuild_tensor_v2";
static const char rebuild_parameter[] = "torch._utils._rebuild_parameter";

typedef struct {
    const char *key;
    const uf_element_type *type;
    uint64_t count, offset; /* the offset is 0 until the bytes are found */
} storage;

typedef struct {
    const uf_weight_file *file;
    uf_pickle_reader pickles;
    UF_ARRAY(storage) storages;
    uf_map by_key;
    unflip_error *err;
} loader;

static const uf_element_type *storage_type(const char *global) {
    static const char module[] = "torch.";
    return strncmp(global, module, sizeof module - 1)
               ? NULL
               : uf_element_type_of_storage(global + sizeof module - 1);
}

static bool is_harmless(const char *global) {
    return storage_type(global) || !strcmp(global, "collections.OrderedDict") ||
           !strcmp(global, rebuild_tensor) || !strcmp(global, rebuild_parameter);
}

static bool is_named(const value *v, uf_pickle_kind kind, const char *text) {
    return v->kind == kind && !strcmp(v->text, text);
}

static bool is_size(const value *v) {
    return v->kind == UF_PICKLE_INTEGER && v->integer >= 0;
}

static bool is_key(const value *v) {
    return v->kind == UF_PICKLE_TEXT && strnlen(v->text, MAX_KEY_BYTES) < MAX_KEY_BYTES;
}

static storage *find_storage(const loader *l, const value *key) {
    const int32_t *index = is_key(key) ? uf_map_find(&l->by_key, key->text, strlen(key->text)) : NULL;
    return index && l->storages.items ? &l->storages.items[*index] : NULL;
}

/* An id is ("storage", class, key, device, count), and in the legacy layout a view of it, or None. */
static bool add_storage(loader *l, const value *id) {
    value *const *items = id->items;
    const uf_element_type *type =
        id->count >= 5 && items[1]->kind == UF_PICKLE_GLOBAL ? storage_type(items[1]->text) : NULL;
    if (!type || !is_named(items[0], UF_PICKLE_TEXT, "storage") || !is_key(items[2]) || !is_size(items[4]) ||
        (id->count > 5 && items[5]->kind != UF_PICKLE_NONE))
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "a storage's description is malformed");
    storage s = {items[2]->text, type, (uint64_t)items[4]->integer, 0};
    const storage *known = find_storage(l, items[2]);
    if (known)
        return (known->type == s.type && known->count == s.count) ||
               uf_fail(l->err, UNFLIP_ERROR_FORMAT, "storage %s is described in two ways", s.key);
    if (s.count > l->file->size / s.type->size)
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "the file is cut off: storage %s is larger", s.key);
    return UF_PUSH(&l->storages, s, l->err) &&
           uf_map_insert(&l->by_key, s.key, strlen(s.key), (int32_t)l->storages.count - 1, l->err);
}

static const value *read_weights(loader *l) {
    const value *weights = uf_pickle_read(&l->pickles, l->err);
    for (size_t i = 0; weights && i < l->pickles.persistent.count; i++)
        if (!add_storage(l, l->pickles.persistent.items[i]))
            return NULL;
    return weights;
}

static bool read_axes(const value *tuple, size_t *out) {
    bool ok = tuple->kind == UF_PICKLE_TUPLE && tuple->count <= UF_MAX_TENSOR_RANK;
    for (size_t i = 0; ok && i < tuple->count; i++) {
        ok = is_size(tuple->items[i]);
        out[i] = (size_t)tuple->items[i]->integer;
    }
    return ok;
}

/* Checks the farthest element against the storage, and notes whether the view is row-major. */
static bool fit_view(uf_stored_tensor *stored, size_t first, const storage *s) {
    size_t last = first, row_major = 1, reach;
    for (int axis = stored->tensor.rank - 1; stored->tensor.count && axis >= 0; axis--) {
        size_t length = stored->tensor.shape[axis];
        if (__builtin_mul_overflow(length - 1, stored->stride[axis], &reach) ||
            __builtin_add_overflow(last, reach, &last))
            return false;
        stored->strided = stored->strided || (length > 1 && stored->stride[axis] != row_major);
        row_major *= length;
    }
    stored->offset = s->offset + first * s->type->size;
    return !stored->tensor.count || last < s->count;
}

/* The arguments are storage, offset, shape, strides, requires_grad, hooks and perhaps metadata. */
static bool add_tensor(loader *l, const char *name, const value *call) {
    value *const *args = call->items;
    uf_stored_tensor stored = {0};
    if (!is_named(call, UF_PICKLE_CALL, rebuild_tensor) || call->count < 6 ||
        args[0]->kind != UF_PICKLE_PERSISTENT || !is_size(args[1]) || args[2]->count != args[3]->count ||
        !read_axes(args[2], stored.tensor.shape) || !read_axes(args[3], stored.stride))
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "not a tensor of at most %d axes", UF_MAX_TENSOR_RANK);
    if (call->count > 6 && args[6]->count)
        return uf_fail(l->err, UNFLIP_ERROR_UNSUPPORTED, "negated and conjugated views are not supported");
    const storage *s = find_storage(l, args[0]->items[2]);
    if (!s || !s->offset)
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "its storage is missing");
    stored.type = s->type;
    stored.tensor.rank = (int)args[2]->count;
    /* Strides of 0 could make a small file claim weights of any size. */
    if (!uf_count_elements(&stored) || stored.tensor.count > l->file->size ||
        !fit_view(&stored, (size_t)args[1]->integer, s))
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "its shape and strides reach beyond its storage");
    return uf_add_tensor(l->file, name, stored, l->err);
}

static bool add_tensors(loader *l, const value *weights) {
    bool any = false;
    for (size_t i = 0; weights->kind == UF_PICKLE_DICT && i < weights->count; i += 2) {
        const value *name = weights->items[i], *tensor = weights->items[i + 1];
        if (name->kind != UF_PICKLE_TEXT || tensor->kind != UF_PICKLE_CALL)
            continue;
        if (is_named(tensor, UF_PICKLE_CALL, rebuild_parameter) && tensor->count)
            tensor = tensor->items[0];
        if (!add_tensor(l, name->text, tensor))
            return uf_fail_at(l->err, "%s", name->text);
        any = true;
    }
    return any || uf_fail(l->err, UNFLIP_ERROR_FORMAT, "not a dict of tensors, as state_dict() gives");
}

static bool fail_big_endian(const loader *l) {
    return uf_fail(l->err, UNFLIP_ERROR_UNSUPPORTED, "big-endian weights are not supported");
}

static bool check_zip_byte_order(const loader *l, uf_torch_zip *zip) {
    uf_zip_entry entry;
    char order[sizeof "little"] = "";
    if (!uf_torch_zip_find(zip, "", "byteorder", &entry, l->err) ||
        !uf_read_at(l->file->descriptor, entry.offset, UF_MIN(entry.size, sizeof order - 1), order, l->err))
        return false;
    return !entry.found || !strcmp(order, "little") || fail_big_endian(l);
}

static bool read_archive(loader *l, uf_torch_zip *zip) {
    uf_zip_entry entry;
    if (!check_zip_byte_order(l, zip) || !uf_torch_zip_find(zip, "", "data.pkl", &entry, l->err))
        return false;
    if (!entry.found)
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "the archive has no data.pkl");
    l->pickles.offset = entry.offset;
    l->pickles.end = entry.offset + entry.size;
    const value *weights = read_weights(l);
    for (size_t i = 0; weights && i < l->storages.count; i++) {
        storage *s = &l->storages.items[i];
        if (!uf_torch_zip_find(zip, "data/", s->key, &entry, l->err))
            return false;
        if (!entry.found || entry.size != s->count * s->type->size)
            return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "data/%s is missing or of the wrong size", s->key);
        s->offset = entry.offset;
    }
    return weights && add_tensors(l, weights);
}

static bool read_zip(loader *l) {
    uf_torch_zip *zip = uf_torch_zip_open(l->file, l->err);
    bool ok = zip && read_archive(l, zip);
    uf_torch_zip_close(zip);
    return ok;
}

/* Three pickles open the legacy layout: a magic number, a version and a dict about the machine. */
static bool read_legacy_header(loader *l) {
    const value *version = uf_pickle_read(&l->pickles, l->err);
    if (version && version->kind == UF_PICKLE_OPAQUE)
        version = uf_pickle_read(&l->pickles, l->err);
    if (version && version->integer != 1001)
        return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "a pickle, but not one that torch.save wrote");
    const value *machine = version ? uf_pickle_read(&l->pickles, l->err) : NULL;
    for (size_t i = 0; machine && i + 1 < machine->count; i += 2)
        if (is_named(machine->items[i], UF_PICKLE_TEXT, "little_endian") && !machine->items[i + 1]->integer)
            return fail_big_endian(l);
    return machine;
}

/* The storages follow the pickles in the order of the keys, each after its count of elements. */
static bool place_legacy_storages(loader *l, const value *keys) {
    uint64_t offset = l->pickles.offset, count;
    for (size_t i = 0; i < keys->count; i++) {
        storage *s = find_storage(l, keys->items[i]);
        if (!uf_read_at(l->file->descriptor, offset, sizeof count, &count, l->err))
            return false;
        if (!s || s->offset || count != s->count)
            return uf_fail(l->err, UNFLIP_ERROR_FORMAT, "storage number %zu is not as the pickle says", i);
        s->offset = offset + sizeof count;
        offset = s->offset + count * s->type->size;
    }
    return offset <= l->file->size || uf_fail(l->err, UNFLIP_ERROR_FORMAT, "the file is cut off");
}

static bool read_legacy(loader *l) {
    const value *weights = read_legacy_header(l) ? read_weights(l) : NULL;
    const value *keys = weights ? uf_pickle_read(&l->pickles, l->err) : NULL;
    return keys && place_legacy_storages(l, keys) && add_tensors(l, weights);
}

bool uf_read_torch(const uf_weight_file *file, unflip_error *err) {
    unsigned char start[2];
    if (!uf_read_at(file->descriptor, 0, sizeof start, start, err))
        return false;
    bool zipped = !memcmp(start, "PK", 2);
    if (!zipped && start[0] != 0x80)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "not a file that torch.save wrote");
    loader l = {.file = file,
                .pickles = {.descriptor = file->descriptor, .end = file->size, .allows = is_harmless},
                .err = err};
    bool ok = zipped ? read_zip(&l) : read_legacy(&l);
    uf_pickle_free(&l.pickles);
    uf_map_free(&l.by_key);
    free(l.storages.items);
    return ok;
}
