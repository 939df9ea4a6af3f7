/* The accuracy of a model's own classification head, on images or on texts. */
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "formats/table.h"
#include "tasks/kind.h"

enum { UNKNOWN = -1, AMBIGUOUS = -2 };

/* ImageNet's labels are lists, such as "tench, Tinca tinca". */
static bool has_synonym(const char *label, const char *name) {
    for (;; label++) {
        size_t length = strcspn(label, ",");
        if (uf_same_name(label, length, name, strlen(name)))
            return true;
        label += length;
        if (!*label)
            return false;
    }
}

static int32_t find_name(const uf_model_traits *model, const char *name) {
    enum { EXACT, LOOSE, SYNONYM } way;
    int32_t found = UNKNOWN;
    for (way = EXACT; way <= SYNONYM && found == UNKNOWN && *name && model->labels; way++)
        for (size_t i = 0; i < model->label_count; i++) {
            const char *label = model->labels[i];
            if (way == EXACT   ? !strcmp(label, name)
                : way == LOOSE ? uf_same_name(label, strlen(label), name, strlen(name))
                               : has_synonym(label, name))
                found = found == UNKNOWN ? (int32_t)i : AMBIGUOUS;
        }
    return found;
}

/* A folder's or a CIFAR record's number counts only if the model has no names of its own. */
static int32_t find_class(const uf_model_traits *model, const uf_example *example) {
    int32_t found = find_name(model, example->label);
    if (found != UNKNOWN || example->number < 0 || (size_t)example->number >= model->label_count)
        return found;
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "LABEL_%d", example->number);
    bool by_number = example->is_index || !model->labels || !strcmp(model->labels[example->number], unnamed);
    return by_number ? example->number : UNKNOWN;
}

static bool fail_label(const uf_model_traits *model, const uf_example *example, int32_t found,
                       unflip_error *err) {
    const char *advice = model->takes_images
                             ? "give its index in labels.tsv, or fit a head with --task classification"
                             : "give its index, from 0";
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "the label \"%s\" is %s of the model's %zu (the first is \"%s\"); %s", example->label,
                   found == AMBIGUOUS ? "more than one" : "none", model->label_count,
                   model->labels ? model->labels[0] : "0", advice);
}

/* Replaces each example's number with the model's. */
static bool match_labels(uf_examples *examples, const uf_model_traits *model, uf_map *known,
                         unflip_error *err) {
    for (size_t i = 0; i < examples->count; i++) {
        uf_example *example = &examples->items[i];
        int32_t *found = uf_map_insert(known, example->label, strlen(example->label), UNKNOWN, err);
        if (!found)
            return false;
        if (*found == UNKNOWN)
            *found = find_class(model, example);
        if (*found < 0) {
            fail_label(model, example, *found, err);
            return uf_fail_at_example(examples, example, err);
        }
        example->number = *found;
    }
    return true;
}

static bool open_head(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                      unflip_error *err) {
    static const char *const usual[] = {UF_TEXT_COLUMN "," UF_LABEL_COLUMN,
                                        UF_PAIR_COLUMNS "," UF_LABEL_COLUMN, NULL};
    if (model->label_count < 2)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "accuracy needs a head with two classes or more");
    uf_examples *examples = &task->state->loaded;
    uf_map known = {0};
    bool ok =
        uf_task_load(task, options, model, usual, true, err) && match_labels(examples, model, &known, err);
    uf_map_free(&known);
    if (!ok)
        return false;
    uf_choose_rows(examples, options);
    int *classes = task->state->data = UF_TASK_NEW(task, int, examples->count, err);
    if (!classes)
        return false;
    for (size_t row = 0; row < examples->count; row++)
        classes[row] = examples->items[row].number;
    uf_task_hash(task, classes, examples->count * sizeof *classes);
    return uf_task_set_rows(task, 1, 1, err);
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)harmful, (void)err;
    const int *classes = task->state->data;
    *observation = uf_has_class(task, results) && results->label == classes[row];
    return true;
}

#define OWN_HEAD                                                                                             \
    .metric = "accuracy", .mode = UNFLIP_CLASSIFY, .open = open_head, .observe = observe,                    \
    .score = uf_score_mean

const uf_task_kind uf_images_task = {.name = "images", .images = true, OWN_HEAD};
const uf_task_kind uf_text_head_task = {.name = "classification", .texts = true, OWN_HEAD};
