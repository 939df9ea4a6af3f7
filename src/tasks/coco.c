#include "tasks/coco.h"

#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "formats/json.h"
#include "tasks/paths.h"

static const int64_t LARGEST_ID = (int64_t)1 << 53; /* numbers are read as doubles */

typedef struct {
    uf_coco *coco;
    uf_arena *arena;
    uf_map images, categories; /* from ids to indices */
} reading;

/* How surely a file holds the boxes to test on: COCO's own names first, then those of labelling tools. */
static int likelihood(const char *name, bool in_annotations) {
    if (!uf_has_suffix(name, ".json"))
        return 0;
    const bool instances = strcasestr(name, "instances"),
               held_out = strcasestr(name, "val") || strcasestr(name, "test");
    const bool named = in_annotations || instances || strcasestr(name, "annotation") ||
                       !strcasecmp(name, "labels.json") || !strcasecmp(name, "result.json");
    return named ? 1 + 2 * instances + held_out : 0;
}

static const char *find_annotations(uf_arena *arena, const char *path, unflip_error *err) {
    if (!uf_is_folder(path))
        return path;
    const char *inner = uf_find_file(arena, path, "annotations", err), *best = NULL, *rival = NULL;
    uf_paths files = {0};
    const bool has_inner = inner && uf_is_folder(inner);
    bool ok = inner && uf_list_folder(arena, has_inner ? inner : path, &files, err);
    for (size_t i = 0, most = 0; ok && i < files.count; i++) {
        const size_t own = (size_t)likelihood(uf_last_name(files.items[i]), has_inner);
        if (own > most)
            most = own, best = files.items[i], rival = NULL;
        else if (own && own == most)
            rival = files.items[i];
    }
    free(files.items);
    if (ok && !best)
        uf_fail(err, UNFLIP_ERROR_USAGE,
                "%s: no file like annotations/instances_val2017.json; give the file itself", path);
    if (ok && rival)
        uf_fail(err, UNFLIP_ERROR_USAGE, "cannot choose between %s and %s; give the file itself", best,
                rival);
    return ok && !rival ? best : NULL;
}

/* For annotations/instances_SPLIT.json, the first of these folders that has the image. */
static const char *find_image_folder(uf_arena *arena, const char *annotations, const char *image,
                                     unflip_error *err) {
    static const char *const places[] = {"../%s",  "../images/%s", "%s",        "images/%s", "",
                                         "images", "data",         "../images", ".."};
    const char *name = uf_last_name(annotations), *underscore = strrchr(name, '_');
    const char *start = underscore ? underscore + 1 : name;
    const char *split = uf_arena_text(arena, start, strcspn(start, "."), err);
    for (size_t i = 0; split && i < UF_COUNT(places); i++) {
        char place[512];
        snprintf(place, sizeof place, places[i], split);
        const char *folder = uf_beside(arena, annotations, place, err);
        const char *path = folder ? uf_join(arena, folder, image, err) : NULL;
        if (!path || uf_is_file(path))
            return path ? folder : NULL;
    }
    if (split)
        uf_fail(err, UNFLIP_ERROR_IO,
                "the image \"%s\" is not beside the annotations, nor in ../%s or a folder named images",
                image, split);
    return NULL;
}

static bool read_id(const json_t *item, const char *key, int64_t *id, unflip_error *err) {
    return uf_json_whole(json_object_get(item, key), -LARGEST_ID, LARGEST_ID, id) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" is missing, or is no whole number", key);
}

/* `id` must last as long as the map. */
static bool add_id(uf_map *ids, const json_t *item, int64_t *id, size_t index, unflip_error *err) {
    const int32_t *found = read_id(item, "id", id, err)
                               ? uf_map_insert(ids, (const char *)id, sizeof *id, (int32_t)index, err)
                               : NULL;
    return found && ((size_t)*found == index ||
                     uf_fail(err, UNFLIP_ERROR_FORMAT, "the id %lld stands twice", (long long)*id));
}

static bool find_id(const uf_map *ids, const json_t *item, const char *key, size_t *index,
                    unflip_error *err) {
    int64_t id;
    if (!read_id(item, key, &id, err))
        return false;
    const int32_t *found = uf_map_find(ids, (const char *)&id, sizeof id);
    *index = found ? (size_t)*found : 0;
    return found || uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" is %lld, which the file does not list", key,
                            (long long)id);
}

static bool read_categories(reading *r, const json_t *list, unflip_error *err) {
    uf_coco *coco = r->coco;
    coco->category_count = json_array_size(list);
    if (!(coco->categories = uf_arena_alloc(r->arena, coco->category_count * sizeof(uf_category), err)))
        return false;
    for (size_t i = 0; i < coco->category_count; i++) {
        const json_t *item = json_array_get(list, i);
        const char *name = uf_json_text(item, "name", "");
        if (!add_id(&r->categories, item, &coco->categories[i].id, i, err) ||
            !(coco->categories[i].name = uf_arena_text(r->arena, name, strlen(name), err)))
            return uf_fail_at(err, "categories[%zu]", i);
    }
    return true;
}

static bool read_image(reading *r, const json_t *item, size_t index, const char **folder, unflip_error *err) {
    uf_coco_image *image = &r->coco->images[index];
    const char *name = uf_json_text(item, "file_name", "");
    *image = (uf_coco_image){.width = json_number_value(json_object_get(item, "width")),
                             .height = json_number_value(json_object_get(item, "height"))};
    if (!*name ||
        !(image->width >= 1 && image->width <= INT32_MAX && image->height >= 1 && image->height <= INT32_MAX))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "an image needs a \"file_name\", a \"width\" and a \"height\"");
    return add_id(&r->images, item, &image->id, index, err) &&
           (*folder || (*folder = find_image_folder(r->arena, r->coco->path, name, err))) &&
           (image->path = uf_join(r->arena, *folder, name, err));
}

static bool read_images(reading *r, const json_t *list, unflip_error *err) {
    const char *folder = NULL;
    r->coco->image_count = json_array_size(list);
    bool ok = (r->coco->images =
                   uf_arena_alloc(r->arena, json_array_size(list) * sizeof(uf_coco_image), err)) != NULL;
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = read_image(r, json_array_get(list, i), i, &folder, err) || uf_fail_at(err, "images[%zu]", i);
    return ok;
}

static bool read_box(const reading *r, const json_t *item, uf_true_box *box, unflip_error *err) {
    const json_t *sides = json_object_get(item, "bbox"), *crowd = json_object_get(item, "iscrowd");
    box->crowd = json_is_true(crowd) || json_number_value(crowd) != 0;
    for (size_t i = 0; i < 4; i++) {
        box->box[i] = json_number_value(json_array_get(sides, i));
        if (json_array_size(sides) != 4 || !json_is_number(json_array_get(sides, i)) ||
            (i >= 2 && box->box[i] < 0))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"bbox\" must be [left, top, width, height]");
    }
    return find_id(&r->images, item, "image_id", &box->image, err) &&
           find_id(&r->categories, item, "category_id", &box->category, err);
}

static int by_image(const void *a, const void *b) {
    const uf_true_box *x = a, *y = b;
    return x->image != y->image ? (x->image > y->image) - (x->image < y->image)
                                : (x->place > y->place) - (x->place < y->place);
}

static bool read_boxes(const reading *r, const json_t *list, unflip_error *err) {
    const size_t count = json_array_size(list);
    uf_true_box *boxes = uf_arena_alloc(r->arena, count * sizeof *boxes, err);
    if (!boxes)
        return false;
    for (size_t i = 0; i < count; i++) {
        boxes[i].place = i;
        if (!read_box(r, json_array_get(list, i), &boxes[i], err))
            return uf_fail_at(err, "annotations[%zu]", i);
    }
    qsort(boxes, count, sizeof *boxes, by_image);
    for (size_t i = count; i-- > 0;) {
        r->coco->images[boxes[i].image].boxes = &boxes[i];
        r->coco->images[boxes[i].image].box_count++;
    }
    return true;
}

static bool read_lists(reading *r, const json_t *json, unflip_error *err) {
    const json_t *images = json_object_get(json, "images"), *boxes = json_object_get(json, "annotations"),
                 *categories = json_object_get(json, "categories");
    if (!json_array_size(images) || !json_array_size(boxes) || !json_array_size(categories))
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "COCO's format needs lists of \"images\", \"annotations\" and \"categories\", none of "
                       "them empty");
    return read_categories(r, categories, err) && read_images(r, images, err) && read_boxes(r, boxes, err);
}

bool uf_coco_read(const char *path, uf_arena *arena, uf_coco *coco, unflip_error *err) {
    *coco = (uf_coco){.path = find_annotations(arena, path, err)};
    reading r = {.coco = coco, .arena = arena};
    json_t *json = coco->path ? uf_json_load_saved(coco->path, err) : NULL;
    const bool ok = json && (read_lists(&r, json, err) || uf_fail_at(err, "%s", coco->path));
    json_decref(json);
    uf_map_free(&r.images);
    uf_map_free(&r.categories);
    return ok;
}
