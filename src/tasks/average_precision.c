#include "tasks/average_precision.h"

#include <math.h>

enum { MOST_DETECTIONS = 100, RECALLS = 101 }; /* the first counts for each image and category */

/* These round as NumPy's linspace does, which decides ties. */

static double overlap_threshold(int step) {
    return step == UF_OVERLAPS - 1 ? 0.95 : step * ((0.95 - 0.5) / (UF_OVERLAPS - 1)) + 0.5;
}

static double recall_threshold(int step) {
    return step * (1.0 / (RECALLS - 1));
}

/* Intersection over union; with a crowd, over the detection alone. */
static double overlap(const double *found, const uf_true_box *truth) {
    const double *box = truth->box;
    const double width = fmin(found[0] + found[2], box[0] + box[2]) - fmax(found[0], box[0]),
                 height = fmin(found[1] + found[3], box[1] + box[3]) - fmax(found[1], box[1]);
    if (width <= 0 || height <= 0)
        return 0;
    const double shared = width * height, area = found[2] * found[3];
    return shared / (truth->crowd ? area : area + box[2] * box[3] - shared);
}

/* The free box, or else the crowd, that the detection overlaps most; of equals, the last. -1 for none. */
static ptrdiff_t best_match(const uf_coco_image *image, const uf_found_box *found, const uint32_t *taken,
                            int step) {
    ptrdiff_t best = -1;
    double most = overlap_threshold(step);
    for (int crowds = 0; crowds < 2 && best < 0; crowds++)
        for (size_t i = 0; i < image->box_count; i++) {
            const uf_true_box *truth = &image->boxes[i];
            if (truth->crowd != crowds || truth->category + 1 != (size_t)found->matched.category ||
                (!crowds && taken[i] >> step & 1))
                continue;
            const double own = overlap(found->box, truth);
            if (own >= most)
                most = own, best = (ptrdiff_t)i;
        }
    return best;
}

static uint32_t match(const uf_coco_image *image, const uf_found_box *found, uint32_t *taken) {
    static const double LARGEST_AREA = 1e10;
    const double area = found->box[2] * found->box[3];
    uint32_t bits = 0;
    for (int step = 0; step < UF_OVERLAPS; step++) {
        const ptrdiff_t best = best_match(image, found, taken, step);
        const bool ignored = best >= 0 ? image->boxes[best].crowd : area < 0 || area > LARGEST_AREA;
        if (best >= 0)
            taken[best] |= 1U << step;
        bits |= ignored ? 1U << (UF_OVERLAPS + step) : (uint32_t)(best >= 0) << step;
    }
    return bits;
}

static int compare(double x, double y) {
    return (x > y) - (x < y);
}

static int by_category_and_score(const uf_matched *x, const uf_matched *y) {
    return x->category != y->category ? compare(x->category, y->category) : compare(y->score, x->score);
}

static int in_matching_order(const void *a, const void *b) {
    const uf_found_box *x = a, *y = b;
    const int order = by_category_and_score(&x->matched, &y->matched);
    return order ? order : compare((double)x->place, (double)y->place);
}

bool uf_match_boxes(const uf_coco_image *image, uf_found_box *found, size_t count, unflip_error *err) {
    uint32_t *taken = UF_NEW(uint32_t, image->box_count, err);
    if (!taken)
        return false;
    for (size_t i = 0; i < count; i++)
        found[i].place = i;
    qsort(found, count, sizeof *found, in_matching_order);
    for (size_t i = count; i-- > MOST_DETECTIONS;)
        if (found[i].matched.category == found[i - MOST_DETECTIONS].matched.category)
            found[i].matched.category = 0;
    for (size_t i = 0; i < count; i++)
        found[i].matched.matches = (float)match(image, &found[i], taken);
    free(taken);
    return true;
}

typedef struct {
    uf_matched matched;
    int64_t image; /* equal scores go by their images' ids, and then by their places */
    size_t place;
} ranked;

static int in_ranking_order(const void *a, const void *b) {
    const ranked *x = a, *y = b;
    const int order = by_category_and_score(&x->matched, &y->matched);
    return order                  ? order
           : x->image != y->image ? compare((double)x->image, (double)y->image)
                                  : compare((double)x->place, (double)y->place);
}

/* The mean, over the recalls, of the best precision at that recall or beyond. It walks the ranking backwards.
 */
static double precision_at(const ranked *ranking, size_t count, size_t boxes, int step) {
    size_t hits = 0, counted = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = (uint32_t)ranking[i].matched.matches >> step;
        hits += bits & 1;
        counted += !(bits >> UF_OVERLAPS & 1);
    }
    double best = 0, sum = 0;
    for (int recall = RECALLS - 1; recall >= 0; recall--) {
        while (count && (double)hits / (double)boxes >= recall_threshold(recall)) {
            const uint32_t bits = (uint32_t)ranking[--count].matched.matches >> step;
            best = counted ? fmax(best, (double)hits / (double)counted) : best;
            hits -= bits & 1;
            counted -= !(bits >> UF_OVERLAPS & 1);
        }
        sum += best;
    }
    return sum / RECALLS;
}

bool uf_average_precision(const uf_coco *coco, const uf_matched *matched, size_t each, int overlaps,
                          double *precision, unflip_error *err) {
    ranked *ranking = UF_NEW(ranked, coco->image_count * each, err);
    size_t *boxes = ranking ? UF_NEW(size_t, coco->category_count, err) : NULL, count = 0, categories = 0;
    if (!boxes) {
        free(ranking);
        return false;
    }
    for (const uf_coco_image *image = coco->images; image < coco->images + coco->image_count; image++) {
        for (size_t i = 0; i < image->box_count; i++)
            boxes[image->boxes[i].category] += !image->boxes[i].crowd;
        for (size_t i = 0; i < each; i++, matched++) /* these may come from a file */
            if (matched->category >= 1 && matched->matches >= 0 && matched->matches < 1 << 2 * UF_OVERLAPS &&
                matched->score >= 0)
                ranking[count++] = (ranked){.matched = *matched, .image = image->id, .place = i};
    }
    qsort(ranking, count, sizeof *ranking, in_ranking_order);
    double sum = 0;
    for (size_t category = 0, first = 0, end = 0; category < coco->category_count; category++, first = end) {
        while (end < count && ranking[end].matched.category == (float)(category + 1))
            end++;
        for (int step = 0; boxes[category] && step < overlaps; step++)
            sum += precision_at(ranking + first, end - first, boxes[category], step);
        categories += boxes[category] > 0;
    }
    *precision = categories ? sum / overlaps / (double)categories : 0;
    free(ranking);
    free(boxes);
    return true;
}
