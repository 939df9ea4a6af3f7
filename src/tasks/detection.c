/* COCO's AP of an object detector. Every query counts, with its likeliest class, as in DETR's own evaluation.
 */
#include <string.h>

#include "formats/table.h"
#include "models/detections.h"
#include "tasks/average_precision.h"
#include "tasks/kind.h"

enum { MATCHED_FLOATS = sizeof(uf_matched) / sizeof(float) };

typedef struct {
    uf_coco coco; /* with only the images that are the task's rows */
    size_t queries;
    size_t *categories; /* for each of the model's labels, the category's index plus 1, or 0 */
} detection;

static bool has_category(const detection *d, size_t labels, size_t category) {
    for (size_t label = 0; label < labels; label++)
        if (d->categories[label] == category + 1)
            return true;
    return false;
}

/* Categories go by name. One whose name the model does not know goes by its id, but only if the model has no
 * names, or the names that it knows all stand at their ids. */
static void match_categories(detection *d, const uf_model_traits *model) {
    const uf_coco *coco = &d->coco;
    size_t named = 0, at_their_ids = 0, unnamed = 0;
    for (size_t label = 0; label < model->label_count; label++) {
        const char *name = model->labels[label];
        unnamed += !strncmp(name, "LABEL_", strlen("LABEL_"));
        for (size_t i = 0; i < coco->category_count; i++)
            if (uf_same_name(name, strlen(name), coco->categories[i].name,
                             strlen(coco->categories[i].name)) &&
                (!d->categories[label] || coco->categories[i].id == (int64_t)label))
                d->categories[label] = i + 1;
        named += d->categories[label] > 0;
        at_their_ids +=
            d->categories[label] && coco->categories[d->categories[label] - 1].id == (int64_t)label;
    }
    const bool by_id = named ? named == at_their_ids : unnamed == model->label_count;
    for (size_t i = 0; by_id && i < coco->category_count; i++)
        if ((uint64_t)coco->categories[i].id < model->label_count && !d->categories[coco->categories[i].id])
            d->categories[coco->categories[i].id] = i + 1;
}

static bool check_boxes(const detection *d, const uf_model_traits *model, unflip_error *err) {
    const uf_coco *coco = &d->coco;
    size_t boxes = 0;
    for (const uf_coco_image *image = coco->images; image < coco->images + coco->image_count; image++)
        for (const uf_true_box *box = image->boxes; box < image->boxes + image->box_count; box++) {
            boxes += !box->crowd;
            if (!has_category(d, model->label_count, box->category))
                return uf_fail(err, UNFLIP_ERROR_FORMAT,
                               "%s: the category \"%s\" is none of the model's %zu labels", coco->path,
                               coco->categories[box->category].name, model->label_count);
        }
    return boxes ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: these images have no box, and so no AP", coco->path);
}

static void hash_image(uf_task *task, const uf_coco_image *image) {
    uf_task_hash(task, (const double[]){(double)image->id, image->width, image->height}, 3 * sizeof(double));
    for (const uf_true_box *box = image->boxes; box < image->boxes + image->box_count; box++) {
        uf_task_hash(task, box->box, sizeof box->box);
        uf_task_hash(task, (const size_t[]){box->category, box->crowd}, 2 * sizeof(size_t));
    }
}

static bool choose_images(uf_task *task, uf_coco *coco, const uf_task_options *options, unflip_error *err) {
    uf_examples *examples = &task->state->loaded;
    for (size_t i = 0; i < coco->image_count; i++)
        if (!UF_PUSH(examples, ((uf_example){.input.image_path = coco->images[i].path, .number = (int)i}),
                     err))
            return false;
    uf_choose_rows(examples, options);
    coco->image_count = examples->count;
    for (size_t row = 0; row < examples->count; row++) { /* the chosen rows keep their order */
        coco->images[row] = coco->images[examples->items[row].number];
        hash_image(task, &coco->images[row]);
    }
    return true;
}

static bool open_detection(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                           unflip_error *err) {
    if (model->head != UNFLIP_HEAD_BOXES)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the task detection needs a model whose head finds objects");
    detection *d = task->state->data = UF_TASK_NEW(task, detection, 1, err);
    if (!d || !(d->categories = UF_TASK_NEW(task, size_t, model->label_count, err)) ||
        !uf_coco_read(options->path, &task->state->arena, &d->coco, err) ||
        !choose_images(task, &d->coco, options, err))
        return false;
    d->queries = model->queries;
    match_categories(d, model);
    uf_task_hash(task, d->categories, model->label_count * sizeof *d->categories);
    task->separable = false;
    task->state->width = model->label_count;
    return check_boxes(d, model, err) && uf_task_set_rows(task, 1, d->queries * MATCHED_FLOATS, err);
}

/* A result that is bad or not finite has found nothing. */
static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)harmful;
    const detection *d = task->state->data;
    const uf_coco_image *image = &d->coco.images[row];
    uf_detector_output output;
    memset(observation, 0, task->observed * sizeof *observation);
    if (!uf_as_detector_output(results->outputs, results->output_count, &output) ||
        output.queries != d->queries || output.classes != task->state->width)
        return uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                       "the model's outputs are not %zu queries' logits and boxes", d->queries);
    if (!uf_usable(results))
        return true;
    uf_found_box *found = UF_NEW(uf_found_box, d->queries, err);
    for (size_t i = 0; found && i < d->queries; i++) {
        const unflip_prediction object = uf_detection(&output, i, (float)image->width, (float)image->height);
        const float *box = object.box;
        found[i] = (uf_found_box){
            .box = {box[0], box[1], (double)box[2] - box[0], (double)box[3] - box[1]},
            .matched = {.score = (float)object.probability, .category = (float)d->categories[object.label]}};
    }
    const bool ok = found && uf_match_boxes(image, found, d->queries, err);
    for (size_t i = 0; ok && i < d->queries; i++)
        memcpy(observation + i * MATCHED_FLOATS, &found[i].matched, sizeof(uf_matched));
    free(found);
    return ok;
}

static bool score_at(const uf_task *task, const float *observations, int overlaps, double *score,
                     unflip_error *err) {
    const detection *d = task->state->data;
    const bool ok =
        uf_average_precision(&d->coco, (const uf_matched *)observations, d->queries, overlaps, score, err);
    *score = ok ? 100 * *score : 0;
    return ok;
}

static bool score_ap(const uf_task *task, const float *observations, const double *weights, double *score,
                     unflip_error *err) {
    (void)weights;
    return score_at(task, observations, UF_OVERLAPS, score, err);
}

static bool score_ap50(const uf_task *task, const float *observations, double *score, unflip_error *err) {
    return score_at(task, observations, 1, score, err);
}

const uf_task_kind uf_detection_task = {
    .name = "detection",
    .metric = "ap",
    .mode = UNFLIP_CLASSIFY,
    .images = true,
    .open = open_detection,
    .observe = observe,
    .score = score_ap,
    .other_metric = "ap50",
    .other = score_ap50,
};
