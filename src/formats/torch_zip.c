/* libzip does not say where an entry's bytes lie, and pread needs to know. So libzip reads through us, and we
 * note where it goes for an entry's first byte. */
#include "formats/torch_zip.h"

#include <errno.h>
#include <string.h>
#include <zip.h>

struct uf_torch_zip {
    const uf_weight_file *file;
    zip_t *archive;
    zip_error_t error;
    uint64_t position, last_read, bytes_read;
    const char *first_entry;
};

static zip_int64_t serve_bytes(uf_torch_zip *zip, void *out, uint64_t size) {
    size = UF_MIN(size, zip->file->size - zip->position);
    zip->bytes_read += size;
    if (zip->bytes_read > UF_MAX_HEADER_BYTES ||
        !uf_read_at(zip->file->descriptor, zip->position, size, out, NULL)) {
        zip_error_set(&zip->error, ZIP_ER_READ, EIO);
        return -1;
    }
    zip->last_read = zip->position;
    zip->position += size;
    return (zip_int64_t)size;
}

static zip_int64_t serve(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    uf_torch_zip *zip = context;
    zip_int64_t place;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ: return serve_bytes(zip, data, size);
    case ZIP_SOURCE_TELL: return (zip_int64_t)zip->position;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&zip->error, data, size);
    case ZIP_SOURCE_SEEK:
        place = zip_source_seek_compute_offset(zip->position, zip->file->size, data, size, &zip->error);
        zip->position = place < 0 ? zip->position : (uint64_t)place;
        return place < 0 ? -1 : 0;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = zip->file->size};
        return 0;
    default: return 0;
    }
}

static bool fail_zip(const uf_torch_zip *zip, zip_error_t *error, unflip_error *err) {
    if (zip->bytes_read > UF_MAX_HEADER_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT,
                       "the archive's directory is larger than the limit of %d bytes", UF_MAX_HEADER_BYTES);
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY)
        return uf_fail_memory(err);
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "the archive is cut off or damaged: %s",
                   zip_error_strerror(error));
}

static bool open_archive(uf_torch_zip *zip, unflip_error *err) {
    zip_source_t *source = zip_source_function_create(serve, zip, &zip->error);
    zip->archive = source ? zip_open_from_source(source, ZIP_RDONLY, &zip->error) : NULL;
    if (!zip->archive) {
        zip_source_free(source);
        return fail_zip(zip, &zip->error, err);
    }
    zip->first_entry = zip_get_name(zip->archive, 0, 0);
    return zip->first_entry || fail_zip(zip, zip_get_error(zip->archive), err);
}

uf_torch_zip *uf_torch_zip_open(const uf_weight_file *file, unflip_error *err) {
    uf_torch_zip *zip = UF_NEW(uf_torch_zip, 1, err);
    if (!zip)
        return NULL;
    zip->file = file;
    zip_error_init(&zip->error);
    if (open_archive(zip, err))
        return zip;
    uf_torch_zip_close(zip);
    return NULL;
}

void uf_torch_zip_close(uf_torch_zip *zip) {
    if (!zip)
        return;
    zip_discard(zip->archive);
    zip_error_fini(&zip->error);
    free(zip);
}

static bool locate(uf_torch_zip *zip, zip_uint64_t index, uf_zip_entry *entry, unflip_error *err) {
    zip_stat_t info;
    if (zip_stat_index(zip->archive, index, 0, &info))
        return fail_zip(zip, zip_get_error(zip->archive), err);
    if (info.comp_method != ZIP_CM_STORE || info.size != info.comp_size)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "%s is compressed, which torch.save never does",
                       info.name);
    zip_file_t *stream = zip_fopen_index(zip->archive, index, 0);
    if (!stream)
        return fail_zip(zip, zip_get_error(zip->archive), err);
    char first;
    bool readable = !info.size || zip_fread(stream, &first, 1) == 1;
    zip_fclose(stream);
    *entry = (uf_zip_entry){true, zip->last_read, info.size};
    return (readable && entry->size <= zip->file->size - entry->offset) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "%s is cut off", info.name);
}

bool uf_torch_zip_find(uf_torch_zip *zip, const char *prefix, const char *name, uf_zip_entry *entry,
                       unflip_error *err) {
    char *path =
        uf_format(err, "%.*s/%s%s", (int)strcspn(zip->first_entry, "/"), zip->first_entry, prefix, name);
    if (!path)
        return false;
    zip_int64_t index = zip_name_locate(zip->archive, path, 0);
    free(path);
    *entry = (uf_zip_entry){0};
    return index < 0 || locate(zip, (zip_uint64_t)index, entry, err);
}
