/* A file's inputs, all at once, for callers of the library. */
#include "tasks/array_split.h"
#include "tasks/inputs.h"
#include "unflip_study.h"

typedef struct {
    unflip_inputs shown; /* first, so that the caller's pointer is this one's too */
    UF_ARRAY(unflip_input) read;
    uf_arena arena;
    uf_split split;
} input_list;

static unflip_inputs *read_all(const unflip_model_info *model, const unflip_campaign *options,
                               unflip_error *err) {
    const size_t limit = options->limit;
    if (!options->data) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "`data` is needed: a file or a folder of inputs");
        return NULL;
    }
    input_list *list = UF_NEW(input_list, 1, err);
    if (!list)
        return NULL;
    uf_inputs *inputs = uf_inputs_open_for(model, options->data, options->columns, options->quoting, err);
    bool ok = inputs != NULL;
    for (bool found = true; ok && found && (!limit || list->read.count < limit);) {
        unflip_input input;
        ok = uf_inputs_next(inputs, &list->arena, &input, &found, err) &&
             (!found || UF_PUSH(&list->read, input, err));
    }
    list->shown = (unflip_inputs){list->read.items, list->read.count, ok && uf_inputs_stacked(inputs)};
    uf_inputs_close(inputs);
    if (ok)
        return &list->shown;
    unflip_inputs_free(&list->shown);
    return NULL;
}

unflip_inputs *unflip_inputs_read(const char *path, const char *columns, bool images, size_t limit,
                                  unflip_error *err) {
    return read_all(&(unflip_model_info){.takes_images = images},
                    &(unflip_campaign){.data = path, .columns = columns, .limit = limit}, err);
}

unflip_inputs *unflip_inputs_read_for(const unflip_model *model, const unflip_campaign *campaign,
                                      unflip_error *err) {
    const unflip_model_info info = unflip_model_describe(model);
    return read_all(&info, campaign, err);
}

unflip_inputs *unflip_inputs_from_arrays(const unflip_model *model, const unflip_array *arrays, size_t count,
                                         unflip_error *err) {
    const unflip_model_info info = unflip_model_describe(model);
    input_list *list = UF_NEW(input_list, 1, err);
    if (!list || !uf_split_arrays(info.inputs, info.input_count, arrays, count, false, &list->split, err)) {
        unflip_inputs_free((unflip_inputs *)list);
        return NULL;
    }
    list->shown = (unflip_inputs){list->split.inputs.items, list->split.inputs.count, list->split.stacked};
    return &list->shown;
}

void unflip_inputs_free(unflip_inputs *inputs) {
    input_list *list = (input_list *)inputs;
    if (!list)
        return;
    free(list->read.items);
    uf_split_free(&list->split);
    uf_arena_free(&list->arena);
    free(list);
}
