/* A data set for object detection, in COCO's format. */
#ifndef UF_TASKS_COCO_H
#define UF_TASKS_COCO_H

#include "base/memory.h"

typedef struct {
    int64_t id;
    const char *name;
} uf_category;

typedef struct {
    size_t image, category, place; /* indices, the last among the file's annotations */
    double box[4];                 /* left, top, width and height */
    bool crowd;
} uf_true_box;

typedef struct {
    int64_t id;
    const char *path;
    double width, height;
    const uf_true_box *boxes; /* in the file's order */
    size_t box_count;
} uf_coco_image;

typedef struct {
    const char *path; /* of the annotations */
    uf_category *categories;
    uf_coco_image *images;
    size_t category_count, image_count;
} uf_coco;

/* `path` is the file of annotations, or a folder that has one. All that is read lies in the arena. */
bool uf_coco_read(const char *path, uf_arena *arena, uf_coco *coco, unflip_error *err);

#endif
