/* The accuracy of a model's own classification head, on images, texts or arrays. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/map.h"
#include "formats/table.h"
#include "tasks/kind.h"

enum { UNKNOWN = -1, AMBIGUOUS = -2, UNSEEN = -3 };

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
    const char *advice = model->takes_images && !example->input.array_count
                             ? "give its index in labels.tsv, or fit a head with `task` classification"
                             : "give its index, from 0";
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "the label \"%s\" is %s of the model's %zu (the first is \"%s\"); %s", example->label,
                   found == AMBIGUOUS ? "more than one" : "none", model->label_count,
                   model->labels ? model->labels[0] : "0", advice);
}

/* Replaces each example's number with the model's, or with a negative one. */
static bool match_labels(uf_examples *examples, const uf_model_traits *model, unflip_error *err) {
    uf_map known = {0};
    bool ok = true;
    for (uf_example *example = examples->items; ok && example < examples->items + examples->count;
         example++) {
        int32_t *found = uf_map_insert(&known, example->label, strlen(example->label), UNSEEN, err);
        if ((ok = found != NULL))
            example->number = *found = *found == UNSEEN ? find_class(model, example) : *found;
    }
    uf_map_free(&known);
    return ok;
}

static const uf_example *first_unmatched(const uf_examples *examples) {
    for (size_t i = 0; i < examples->count; i++)
        if (examples->items[i].number < 0)
            return &examples->items[i];
    return NULL;
}

static bool check_agreement(const uf_examples *named, const uf_examples *numbered,
                            const uf_model_traits *model, unflip_error *err) {
    for (size_t i = 0; i < UF_MIN(named->count, numbered->count); i++) {
        const uf_example *name = &named->items[i], *number = &numbered->items[i];
        if (name->number < 0 || number->number < 0 || name->number == number->number)
            continue;
        uf_fail(err, UNFLIP_ERROR_FORMAT,
                "the label %s is named \"%s\" here, but the model's is \"%s\"; and the names cannot be used, "
                "since "
                "\"%s\" is not one of the model's",
                number->label, name->label, model->labels[number->number], first_unmatched(named)->label);
        return uf_fail_at_example(numbered, number, err);
    }
    return true;
}

#define NAME_COLUMN "label_text|label_name"
#define LAYOUTS(label) UF_HEAD_PAIR_LAYOUTS("," label), UF_TEXT_COLUMN "," label

/* A data set may number its classes otherwise than the model does, so where it names them too, the names
 * count. The numbers are used only if the model does not know those names. */
static bool load_classes(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                         unflip_error *err) {
    static const char *const by_name[] = {LAYOUTS(NAME_COLUMN "|" UF_LABEL_COLUMN), NULL};
    static const char *const by_number[] = {LAYOUTS(UF_LABEL_COLUMN "|" NAME_COLUMN), NULL};
    uf_examples *examples = &task->state->loaded;
    if (!uf_task_load(task, options, model, by_name, true, err) || !match_labels(examples, model, err))
        return false;
    if (first_unmatched(examples) && !options->columns && !model->takes_images &&
        !examples->items->input.array_count && uf_is_file(examples->name)) {
        uf_examples named = *examples;
        const bool ok = uf_task_load(task, options, model, by_number, true, err) &&
                        match_labels(examples, model, err) && check_agreement(&named, examples, model, err);
        uf_examples_free(&named);
        if (!ok)
            return false;
    }
    const uf_example *unmatched = first_unmatched(examples);
    if (unmatched)
        fail_label(model, unmatched, unmatched->number, err);
    return !unmatched || uf_fail_at_example(examples, unmatched, err);
}

static bool open_head(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                      unflip_error *err) {
    if (uf_head_reads_tokens(model->head))
        return uf_fail(
            err, UNFLIP_ERROR_USAGE,
            "accuracy needs one class for each input, and this head %s; the task fidelity judges that",
            model->head == UNFLIP_HEAD_TOKENS ? "labels each token" : "finds an answer");
    if (model->head == UNFLIP_HEAD_BOXES)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "this head finds objects; its task is detection");
    if (model->head == UNFLIP_HEAD_ARRAYS && model->label_count < 2)
        return uf_fail(err, UNFLIP_ERROR_USAGE,
                       "accuracy needs a graph whose first output is declared as [batch, classes]");
    if (model->label_count < 2 || model->head == UNFLIP_HEAD_VALUES)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "accuracy needs a head with two classes or more");
    uf_examples *examples = &task->state->loaded;
    if (!load_classes(task, options, model, err))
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
    .metric = "accuracy", .arrays = true, .mode = UNFLIP_CLASSIFY, .open = open_head, .observe = observe,    \
    .score = uf_score_mean

const uf_task_kind uf_images_task = {.name = "images", .images = true, OWN_HEAD};
const uf_task_kind uf_text_head_task = {.name = "classification", .texts = true, OWN_HEAD};
