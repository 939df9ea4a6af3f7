#include "hub/file_list.h"

#include <string.h>

#include "formats/json.h"

enum { MAX_LIST_BYTES = 16 << 20 };

static json_t *cache_entry(const json_t *file) {
    const json_t *lfs = json_object_get(file, "lfs");
    return json_pack("{sO?sO?sO*sO*sO*}", "size", json_object_get(file, "size"), "blob_id",
                     json_object_get(file, "oid"), "lfs_sha256", json_object_get(lfs, "oid"), "lfs_size",
                     json_object_get(lfs, "size"), "xet_hash", json_object_get(file, "xetHash"));
}

static json_t *to_cached_form(const json_t *listing, unflip_error *err) {
    json_t *files = json_object();
    for (size_t i = 0; i < json_array_size(listing); i++) {
        const json_t *item = json_array_get(listing, i);
        if (!strcmp(uf_json_text(item, "type", ""), "file"))
            uf_json_set(&files, uf_json_text(item, "path", ""), cache_entry(item));
    }
    if (!files || json_object_size(files))
        return uf_json_checked(json_pack("{siso}", "format_version", 1, "files", files), err);
    json_decref(files);
    uf_fail(err, UNFLIP_ERROR_IO, "the answer names no file");
    return NULL;
}

json_t *uf_fetch_file_list(uf_http *http, const char *model, const char *commit, unflip_error *err) {
    char *path = uf_format(err, "api/models/%s/tree/%s?recursive=true&expand=false", model, commit);
    uf_bytes body = {0};
    uf_download download = {.name = "list of files", .memory = &body, .size = MAX_LIST_BYTES};
    uf_reply reply;
    const bool whole = path && uf_append(&body, "", 0, err) &&
                       uf_http_get(http, path, &download, &reply, err) &&
                       (!reply.has_next_page || uf_fail(err, UNFLIP_ERROR_IO, "the repository has too many"));
    json_t *listing = whole ? uf_json_parse(body.items, body.count, 0, NULL, err) : NULL;
    json_t *list = listing ? to_cached_form(listing, err) : NULL;
    json_decref(listing);
    free(body.items);
    free(path);
    return list;
}
