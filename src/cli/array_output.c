#include "cli/array_output.h"

#include <math.h>
#include <string.h>

#include "base/file.h"

typedef UF_ARRAY(uf_saved_array) saved_list;

bool uf_array_output_add(uf_array_output *gathered, const unflip_result *result, unflip_error *err) {
    if (!result->output_count) /* an isolated run that never answered */
        return uf_fail(err, UNFLIP_ERROR_FAULT, "an input gave no outputs, so none are written");
    if (!UF_EXTEND(&gathered->outputs, result->output_count, err))
        return false;
    for (size_t i = 0; i < result->output_count; i++) {
        const unflip_array *given = &result->outputs[i];
        uf_gathered_output *all = &gathered->outputs.items[i];
        const size_t count = uf_element_count(&given->shape);
        all->name = given->name;
        if (!UF_PUSH(&all->shapes, given->shape, err) ||
            !UF_RESERVE(&all->values, all->values.count + count + 1, err))
            return false;
        for (size_t k = 0; k < count; k++)
            all->values.items[all->values.count++] = result->bad ? NAN : ((const float *)given->data)[k];
    }
    return true;
}

static bool has_one_shape(const uf_gathered_output *all) {
    const unflip_shape *shapes = all->shapes.items;
    for (size_t i = 1; i < all->shapes.count; i++)
        if (shapes[i].rank != shapes->rank ||
            memcmp(shapes[i].sizes, shapes->sizes, shapes->rank * sizeof(size_t)) != 0)
            return false;
    return true;
}

/* So many outputs of one shape, joined along their batch axis if they have one, and else along a new axis. */
static uf_saved_array joined(const unflip_shape *shape, size_t count, bool stacked) {
    const bool has_batch_axis = shape->rank && shape->sizes[0] == 1,
               new_axis = stacked || (count > 1 && !has_batch_axis);
    uf_saved_array saved = {.rank = shape->rank + new_axis};
    memcpy(saved.sizes + new_axis, shape->sizes, shape->rank * sizeof(size_t));
    if (new_axis || has_batch_axis)
        saved.sizes[0] = count;
    return saved;
}

static const char *dtype_of(const unflip_model_info *model, const char *name) {
    for (size_t i = 0; i < model->output_count; i++)
        if (!strcmp(model->outputs[i].name, name))
            return model->outputs[i].dtype;
    return "float32";
}

/* Outputs that differ in shape are saved apart, as 0/NAME, 1/NAME and so on. */
static bool list_output(const uf_gathered_output *all, const char *dtype, bool stacked, saved_list *list,
                        unflip_error *err) {
    const bool together = has_one_shape(all);
    const float *values = all->values.items;
    for (size_t i = 0; i < (together ? 1 : all->shapes.count);
         values += uf_element_count(&all->shapes.items[i++])) {
        uf_saved_array saved =
            joined(&all->shapes.items[i], together ? all->shapes.count : 1, together && stacked);
        saved.dtype = dtype;
        saved.values = values;
        if (!UF_RESERVE(list, list->count + 1, err) ||
            !(saved.name =
                  together ? uf_format(err, "%s", all->name) : uf_format(err, "%zu/%s", i, all->name)))
            return false;
        list->items[list->count++] = saved;
    }
    return true;
}

bool uf_array_output_write(const uf_array_output *gathered, const unflip_model_info *model, const char *path,
                           FILE *file, unflip_error *err) {
    saved_list list = {0};
    bool ok = gathered->outputs.count || uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: there were no inputs", path);
    for (size_t i = 0; ok && i < gathered->outputs.count; i++) {
        const uf_gathered_output *all = &gathered->outputs.items[i];
        ok = list_output(all, dtype_of(model, all->name), gathered->stacked, &list, err);
    }
    if (ok && uf_has_suffix(path, ".npz"))
        ok = uf_write_npz(file, list.items, list.count, err);
    else if (ok && list.count == 1)
        uf_write_npy(file, list.items);
    else if (ok)
        ok = uf_fail(
            err, UNFLIP_ERROR_USAGE, "%s: a .npy file holds one array, and %s; write a .npz file", path,
            gathered->outputs.count > 1 ? "the model has several outputs" : "the outputs differ in shape");
    for (size_t i = 0; i < list.count; i++)
        free((void *)list.items[i].name);
    free(list.items);
    return ok;
}

void uf_array_output_free(uf_array_output *gathered) {
    for (size_t i = 0; i < gathered->outputs.count; i++) {
        free(gathered->outputs.items[i].shapes.items);
        free(gathered->outputs.items[i].values.items);
    }
    free(gathered->outputs.items);
}
