#include "formats/checkpoint.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/checkpoint_file.h"
#include "formats/json.h"
#include "formats/low_rank.h"
#include "formats/stand_in.h"

const char *const uf_weight_files[] = {"model.safetensors", "model.safetensors.index.json",
                                       "pytorch_model.bin", "pytorch_model.bin.index.json", NULL};
const char *const uf_adapter_files[] = {"adapter_model.safetensors", "adapter_model.bin", NULL};

struct uf_checkpoint {
    uf_tensor_table table;
    UF_ARRAY(int) descriptors;
    UF_ARRAY(char *) paths;
};

void uf_tensor_table_free(uf_tensor_table *table) {
    for (size_t i = 0; i < table->list.count; i++)
        for (uf_low_rank *update = table->list.items[i].updates, *next; update; update = next) {
            next = update->next;
            free(update);
        }
    free(table->list.items);
    uf_map_free(&table->by_name);
    uf_arena_free(&table->names);
}

bool uf_count_elements(uf_stored_tensor *stored) {
    size_t bytes = stored->type->size;
    for (int axis = 0; axis < stored->tensor.rank; axis++)
        if (__builtin_mul_overflow(bytes, stored->tensor.shape[axis], &bytes))
            return false;
    stored->tensor.count = bytes / stored->type->size;
    return true;
}

bool uf_add_tensor(const uf_weight_file *file, const char *name, uf_stored_tensor stored, unflip_error *err) {
    uf_tensor_table *table = file->table;
    stored.descriptor = file->descriptor;
    stored.tensor.path = file->path;
    stored.tensor.name = uf_arena_text(&table->names, name, strlen(name), err);
    if (!stored.tensor.name)
        return false;
    const int32_t *index =
        uf_map_insert(&table->by_name, name, strlen(name), (int32_t)table->list.count, err);
    if (index && (size_t)*index != table->list.count)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the checkpoint holds the tensor twice");
    return index && UF_PUSH(&table->list, stored, err);
}

static bool read_tensors(const uf_weight_file *file, unflip_error *err) {
    char start[64];
    const size_t size = UF_MIN(file->size, sizeof start);
    return uf_read_at(file->descriptor, 0, size, start, err) && uf_refuse_stand_in(start, size, err) &&
           (uf_has_suffix(file->path, ".safetensors") ? uf_read_safetensors : uf_read_torch)(file, err);
}

static bool add_file(uf_checkpoint *checkpoint, const char *folder, const char *name, unflip_error *err) {
    if (!UF_RESERVE(&checkpoint->paths, checkpoint->paths.count + 1, err) ||
        !UF_RESERVE(&checkpoint->descriptors, checkpoint->descriptors.count + 1, err))
        return false;
    char *path = uf_format(err, "%s/%s", folder, name);
    if (!path)
        return false;
    checkpoint->paths.items[checkpoint->paths.count++] = path;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    if (descriptor < 0)
        return uf_fail_errno(err, path);
    checkpoint->descriptors.items[checkpoint->descriptors.count++] = descriptor;
    struct stat info;
    if (fstat(descriptor, &info) || !S_ISREG(info.st_mode))
        return uf_fail(err, UNFLIP_ERROR_IO, "%s: not a regular file", path);
    uf_weight_file file = {path, descriptor, (uint64_t)info.st_size, &checkpoint->table};
    return read_tensors(&file, err) || uf_fail_at(err, "%s", path);
}

static bool check_shard_map(json_t *map, unflip_error *err) {
    if (!json_object_size(map))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "weight_map is missing or empty");
    const char *tensor;
    json_t *shard;
    json_object_foreach (map, tensor, shard) {
        const char *name = json_string_value(shard);
        if (!name || !*name || *name == '.' || strcspn(name, "/\\") != json_string_length(shard))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "the shard of %s is not a file in the same folder",
                           tensor);
    }
    return true;
}

json_t *uf_load_shard_map(const char *folder, const char *index, unflip_error *err) {
    json_t *root = uf_json_load(folder, index, err);
    if (!root)
        return NULL;
    json_t *map = json_object_get(root, "weight_map");
    bool ok = check_shard_map(map, err) || uf_fail_at(err, "%s/%s", folder, index);
    map = ok ? json_incref(map) : NULL;
    json_decref(root);
    return map;
}

static bool add_shard(uf_checkpoint *checkpoint, const char *folder, const char *shard, uf_map *opened,
                      unflip_error *err) {
    return uf_map_find(opened, shard, strlen(shard)) ||
           (uf_map_insert(opened, shard, strlen(shard), 0, err) && add_file(checkpoint, folder, shard, err));
}

static bool add_shards(uf_checkpoint *checkpoint, const char *folder, const char *index, unflip_error *err) {
    json_t *map = uf_load_shard_map(folder, index, err), *shard;
    uf_map opened = {0};
    bool ok = map;
    const char *name;
    json_object_foreach (map, name, shard) {
        ok = add_shard(checkpoint, folder, json_string_value(shard), &opened, err) &&
             (uf_checkpoint_find(checkpoint, name) ||
              uf_fail(err, UNFLIP_ERROR_FORMAT, "%s/%s: lacks the tensor %s, which %s lists", folder,
                      json_string_value(shard), name, index));
        if (!ok)
            break;
    }
    uf_map_free(&opened);
    json_decref(map);
    return ok;
}

bool uf_folder_lists(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && !lstat(path, &(struct stat){0});
}

const char *uf_find_weights(const char *folder, const char *const *files) {
    while (*files && !uf_folder_lists(folder, *files))
        files++;
    return *files;
}

static bool add_weights(uf_checkpoint *checkpoint, const char *folder, const char *const *files,
                        unflip_error *err) {
    const char *name = uf_find_weights(folder, files);
    if (name)
        return (uf_has_suffix(name, ".json") ? add_shards : add_file)(checkpoint, folder, name, err);
    return uf_fail(err, UNFLIP_ERROR_IO, "%s: no %s", folder,
                   files == uf_adapter_files ? "adapter_model.safetensors or adapter_model.bin"
                                             : "model.safetensors or pytorch_model.bin, whole or in shards");
}

uf_checkpoint *uf_checkpoint_open_among(const char *folder, const char *const *files, unflip_error *err) {
    uf_checkpoint *checkpoint = UF_NEW(uf_checkpoint, 1, err);
    if (checkpoint && add_weights(checkpoint, folder, files, err))
        return checkpoint;
    uf_checkpoint_close(checkpoint);
    return NULL;
}

uf_checkpoint *uf_checkpoint_open(const char *folder, unflip_error *err) {
    return uf_checkpoint_open_among(folder, uf_weight_files, err);
}

void uf_checkpoint_close(uf_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->descriptors.count; i++)
        close(checkpoint->descriptors.items[i]);
    for (size_t i = 0; i < checkpoint->paths.count; i++)
        free(checkpoint->paths.items[i]);
    free(checkpoint->descriptors.items);
    free(checkpoint->paths.items);
    uf_tensor_table_free(&checkpoint->table);
    free(checkpoint);
}

const uf_tensor *uf_checkpoint_find(const uf_checkpoint *checkpoint, const char *name) {
    const int32_t *index = uf_map_find(&checkpoint->table.by_name, name, strlen(name));
    return index ? &checkpoint->table.list.items[*index].tensor : NULL;
}

size_t uf_checkpoint_count(const uf_checkpoint *checkpoint) {
    return checkpoint->table.list.count;
}

const uf_tensor *uf_checkpoint_at(const uf_checkpoint *checkpoint, size_t index) {
    return &checkpoint->table.list.items[index].tensor;
}

static uf_stored_tensor *stored_in(uf_checkpoint *checkpoint, const uf_tensor *tensor) {
    uf_stored_tensor *first = checkpoint->table.list.items;
    return first + ((const uf_stored_tensor *)tensor - first);
}

bool uf_checkpoint_put(uf_checkpoint *checkpoint, const char *name, const uf_tensor *tensor,
                       unflip_error *err) {
    uf_stored_tensor copy = *(const uf_stored_tensor *)tensor;
    copy.tensor.replaced = true;
    const uf_tensor *old = uf_checkpoint_find(checkpoint, name);
    if (!old) {
        const uf_weight_file file = {
            .path = tensor->path, .descriptor = copy.descriptor, .table = &checkpoint->table};
        return uf_add_tensor(&file, name, copy, err);
    }
    copy.tensor.name = old->name;
    *stored_in(checkpoint, old) = copy;
    return true;
}

void uf_checkpoint_add_update(uf_checkpoint *checkpoint, const uf_tensor *tensor, uf_low_rank *update) {
    uf_stored_tensor *stored = stored_in(checkpoint, tensor);
    update->next = stored->updates;
    stored->updates = update;
}
