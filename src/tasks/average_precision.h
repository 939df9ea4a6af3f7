/* COCO's average precision for boxes, as pycocotools computes it over all areas. */
#ifndef UF_TASKS_AVERAGE_PRECISION_H
#define UF_TASKS_AVERAGE_PRECISION_H

#include "tasks/coco.h"

enum { UF_OVERLAPS = 10 }; /* 0.5, 0.55 and so on to 0.95 */

/* A detection after matching. It is all floats, so that an image's are a campaign's observation as they are.
 */
typedef struct {
    float score;
    float category; /* its index plus 1; 0 for a detection that does not count */
    float matches; /* a bit for each overlap at which it found a box, then one for each at which it is ignored
                    */
} uf_matched;

typedef struct {
    double box[4]; /* left, top, width and height */
    uf_matched matched;
    size_t place;
} uf_found_box;

/* Sorts an image's detections by score, and fills in their `matches`. */
bool uf_match_boxes(const uf_coco_image *image, uf_found_box *found, size_t count, unflip_error *err);

/* The mean over the categories that have boxes, and over the first `overlaps` overlaps, from 0 to 1.
 * `matched` is [image_count, each]. */
bool uf_average_precision(const uf_coco *coco, const uf_matched *matched, size_t each, int overlaps,
                          double *precision, unflip_error *err);

#endif
