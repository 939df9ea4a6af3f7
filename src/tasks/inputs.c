/* Reads examples one at a time, and on top of that, whole data sets. */
#include "tasks/inputs.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "formats/table.h"
#include "tasks/array_set.h"
#include "tasks/image_set.h"
#include "tasks/paths.h"

struct uf_inputs {
    const char *name;
    bool images, labelled;
    uf_table *table; /* of texts, or of images' paths */
    uf_image_set *set;
    uf_array_set *arrays;
    uf_arena arena;
};

/* A folder of arrays is read whole, unless it holds a test set. */
static const char *find_test(uf_arena *arena, const char *path, const uf_data_source *source,
                             unflip_error *err) {
    if (!uf_names_arrays(path) && !source->only_arrays)
        return uf_find_test(arena, path, source->images, err);
    const char *test = uf_find_test(arena, path, false, NULL);
    return test ? test : path;
}

static bool start(uf_inputs *inputs, const uf_data_source *source, unflip_error *err) {
    static const char *const listed[] = {"image|img|path|file|filename", NULL};
    static const char *const listed_with_labels[] = {"image|img|path|file|filename," UF_LABEL_COLUMN, NULL};
    const char *path = uf_arena_text(&inputs->arena, source->path, strlen(source->path), err);
    if (!path || !(path = find_test(&inputs->arena, path, source, err)) ||
        (source->train && !(path = uf_find_train(&inputs->arena, path, err))))
        return false;
    inputs->name = path;
    if (uf_names_arrays(path) || (source->only_arrays && uf_is_folder(path)))
        return (inputs->arrays = uf_array_set_open(path, source, err)) != NULL;
    if (source->only_arrays)
        return uf_fail(
            err, UNFLIP_ERROR_USAGE,
            "%s: the model has no tokenizer or image processor, so it takes only .npy and .npz files",
            strcmp(path, "-") ? path : "standard input");
    if (uf_names_images(path) && !source->images)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: these are images, and the model takes texts", path);
    if (uf_names_images(path))
        return (inputs->set = uf_image_set_open(path, source, err)) != NULL;
    uf_columns columns = {.given = source->columns,
                          .usual = source->usual,
                          .plain = !source->labelled,
                          .quoting = source->quoting};
    if (source->images)
        columns.usual = source->labelled ? listed_with_labels : listed;
    inputs->table = uf_table_open(path, &columns, err);
    if (!inputs->table)
        return false;
    inputs->name = uf_table_name(inputs->table);
    return true;
}

static uf_inputs *open_source(const uf_data_source *source, unflip_error *err) {
    uf_inputs *inputs = UF_NEW(uf_inputs, 1, err);
    if (!inputs)
        return NULL;
    *inputs = (uf_inputs){.images = source->images, .labelled = source->labelled};
    if (start(inputs, source, err))
        return inputs;
    uf_inputs_close(inputs);
    return NULL;
}

const char *const *uf_layouts_for_head(unflip_head head) {
    static const char *const texts[] = {UF_TEXT_COLUMN, NULL};
    static const char *const classes[] = {UF_HEAD_PAIR_LAYOUTS(""), UF_TEXT_COLUMN, NULL};
    /* A column of texts beside a query may be anything to a classifier, but is the document to these. */
    static const char *const scores[] = {
        UF_HEAD_PAIR_LAYOUTS(""), UF_QUERY_COLUMNS "|text|sentence|answer|positive", UF_TEXT_COLUMN, NULL};
    static const char *const answers[] = {UF_QUERY_COLUMNS "|text|paragraph", UF_HEAD_PAIR_LAYOUTS(""), NULL};
    static const char *const tokens[] = {"text,text_pair", UF_TEXT_COLUMN, UF_PAIR_COLUMNS, NULL};
    switch (head) {
    case UNFLIP_HEAD_CLASS:
    case UNFLIP_HEAD_LABELS: return classes;
    case UNFLIP_HEAD_VALUES: return scores;
    case UNFLIP_HEAD_ANSWER: return answers;
    case UNFLIP_HEAD_TOKENS: return tokens;
    default: return texts;
    }
}

uf_inputs *uf_inputs_open_for(const unflip_model_info *model, const char *path, const char *columns,
                              const char *quoting, unflip_error *err) {
    static const char *const texts_or_pairs[] = {UF_TEXT_COLUMN, UF_PAIR_COLUMNS, NULL};
    const uf_data_source source = {.path = path,
                                   .columns = columns,
                                   .quoting = quoting,
                                   .usual = columns ? texts_or_pairs : uf_layouts_for_head(model->head),
                                   .ports = model->inputs,
                                   .port_count = model->input_count,
                                   .only_arrays =
                                       model->input_count && !model->takes_images && !model->takes_texts,
                                   .images = model->takes_images};
    return open_source(&source, err);
}

void uf_inputs_close(uf_inputs *inputs) {
    if (!inputs)
        return;
    uf_table_close(inputs->table);
    uf_image_set_close(inputs->set);
    uf_array_set_close(inputs->arrays);
    uf_arena_free(&inputs->arena);
    free(inputs);
}

bool uf_inputs_ready(const uf_inputs *inputs) {
    return !inputs->table || uf_table_ready(inputs->table);
}

bool uf_inputs_stacked(const uf_inputs *inputs) {
    return inputs->arrays && uf_array_set_stacked(inputs->arrays);
}

bool uf_read_yes_or_no(const uf_example *example, bool *yes) {
    static const char *const words[] = {"false", "true", "no", "yes"};
    *yes = example->number == 1;
    for (size_t i = 0; i < UF_COUNT(words); i++)
        if (!strcasecmp(example->label, words[i])) {
            *yes = i % 2;
            return true;
        }
    return example->number == 0 || example->number == 1;
}

bool uf_set_label(uf_arena *arena, const char *label, uf_example *example, unflip_error *err) {
    label += strspn(label, " ");
    size_t length = strlen(label);
    while (length && label[length - 1] == ' ')
        length--;
    double number;
    bool whole =
        uf_cell_number(label, &number) && number == floor(number) && number >= 0 && number <= INT32_MAX;
    example->number = whole ? (int)number : -1;
    return (example->label = uf_arena_text(arena, label, length, err)) != NULL;
}

static bool fill_input(const uf_inputs *inputs, uf_arena *arena, const uf_cells *row, unflip_input *input,
                       unflip_error *err) {
    const char *first = row->cells[0];
    if (inputs->images && !first[strspn(first, " \t")])
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: the image's path is empty", inputs->name,
                       row->line);
    if (inputs->images) {
        bool relative = *first != '/' && uf_is_file(inputs->name) && strncmp(inputs->name, "/dev/", 5) != 0;
        return (input->image_path = uf_beside(arena, relative ? inputs->name : "", first, err)) != NULL;
    }
    return (input->text = uf_arena_text(arena, first, strlen(first), err)) &&
           (row->count - inputs->labelled < 2 ||
            (input->second_text = uf_arena_text(arena, row->cells[1], strlen(row->cells[1]), err)));
}

static bool next_example(uf_inputs *inputs, uf_arena *arena, uf_example *example, bool *found,
                         unflip_error *err) {
    *example = (uf_example){.number = -1};
    if (inputs->arrays)
        return uf_array_set_next(inputs->arrays, arena, example, found, err);
    if (inputs->set)
        return uf_image_set_next(inputs->set, arena, example, found, err);
    uf_cells row;
    if (!uf_table_next(inputs->table, &row, err))
        return false;
    *found = row.count > 0;
    if (!*found)
        return true;
    example->line = row.line;
    example->is_index = true;
    if (!fill_input(inputs, arena, &row, &example->input, err))
        return false;
    if (!inputs->labelled)
        return true;
    return uf_set_label(arena, row.cells[row.count - 1], example, err);
}

bool uf_inputs_next(uf_inputs *inputs, uf_arena *arena, unflip_input *input, bool *found, unflip_error *err) {
    uf_example example;
    bool ok = next_example(inputs, arena, &example, found, err);
    *input = example.input;
    return ok;
}

/* Such a column was chosen by mistake, or lost in an export, and would still give a score. */
static bool check_filled(const uf_examples *examples, unflip_error *err) {
    bool first = false, second = false;
    for (size_t i = 0; i < examples->count && !(first && second); i++) {
        const unflip_input *input = &examples->items[i].input;
        first |= !input->text || *input->text;
        second |= !input->second_text || *input->second_text;
    }
    return (first && second) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s: every text in the %s of the columns %s is empty; choose others with `columns`",
                   examples->name, first ? "second" : "first", examples->columns);
}

static bool load(uf_inputs *inputs, size_t most, uf_examples *examples, unflip_error *err) {
    const char *columns = inputs->table ? uf_table_chosen(inputs->table) : "";
    if (!(examples->name = uf_arena_text(&examples->arena, inputs->name, strlen(inputs->name), err)) ||
        !(examples->columns = uf_arena_text(&examples->arena, columns, strlen(columns), err)))
        return false;
    for (bool found = true; found && (!most || examples->count < most);) {
        uf_example example;
        if (!next_example(inputs, &examples->arena, &example, &found, err) ||
            (found && !UF_PUSH(examples, example, err)))
            return false;
        if (examples->count > UF_MAX_ROWS)
            return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: more rows than the limit of %d", inputs->name,
                           UF_MAX_ROWS);
    }
    if (!examples->count)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: there are no rows", inputs->name);
    return !*columns || examples->count == most || check_filled(examples, err);
}

bool uf_examples_load(const uf_data_source *source, size_t most, uf_examples *examples, unflip_error *err) {
    *examples = (uf_examples){0};
    uf_inputs *inputs = open_source(source, err);
    bool ok = inputs && load(inputs, most, examples, err);
    uf_inputs_close(inputs);
    return ok;
}

void uf_examples_free(uf_examples *examples) {
    free(examples->items);
    uf_arena_free(&examples->arena);
    *examples = (uf_examples){0};
}

bool uf_fail_at_example(const uf_examples *examples, const uf_example *example, unflip_error *err) {
    if (example->line)
        return uf_fail_at(err, "%s:%zu", examples->name, example->line);
    return uf_fail_at(err, "%s", example->input.image_path ? example->input.image_path : examples->name);
}
