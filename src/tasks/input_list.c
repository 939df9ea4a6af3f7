/* A file's inputs, all at once, for callers of the library. */
#include "tasks/inputs.h"
#include "unflip_study.h"

typedef struct {
    unflip_inputs shown; /* first, so that the caller's pointer is this one's too */
    UF_ARRAY(unflip_input) read;
    uf_arena arena;
} input_list;

unflip_inputs *unflip_inputs_read(const char *path, const char *columns, bool images, size_t limit,
                                  unflip_error *err) {
    input_list *list = UF_NEW(input_list, 1, err);
    if (!list)
        return NULL;
    uf_inputs *inputs = uf_inputs_open(path, columns, images, err);
    bool ok = inputs != NULL;
    for (bool found = true; ok && found && (!limit || list->read.count < limit);) {
        unflip_input input;
        ok = uf_inputs_next(inputs, &list->arena, &input, &found, err) &&
             (!found || UF_PUSH(&list->read, input, err));
    }
    uf_inputs_close(inputs);
    list->shown = (unflip_inputs){list->read.items, list->read.count};
    if (ok)
        return &list->shown;
    unflip_inputs_free(&list->shown);
    return NULL;
}

void unflip_inputs_free(unflip_inputs *inputs) {
    input_list *list = (input_list *)inputs;
    if (!list)
        return;
    free(list->read.items);
    uf_arena_free(&list->arena);
    free(list);
}
