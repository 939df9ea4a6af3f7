/* Reads a site's values or weights, as tensors with the axes that PyTorch gives them. */
#include <string.h>

#include "graph/sites.h"
#include "runtime/single_run.h"
#include "runtime/sites.h"

/* Returns the zeroed values of a tensor of this shape, in the session's memory. */
static float *make_tensor(unflip_session *session, const uf_shape *shape, unflip_tensor *tensor,
                          unflip_error *err) {
    const int rank = shape->rank;
    *tensor = (unflip_tensor){.heads = 1,
                              .rows = rank > 1 ? shape->sizes[rank - 2] : 1,
                              .columns = shape->sizes[rank - 1],
                              .shape.rank = (size_t)rank};
    memcpy(tensor->shape.sizes, shape->sizes, sizeof shape->sizes);
    for (int axis = 0; axis < rank - 2; axis++)
        tensor->heads *= shape->sizes[axis];
    if (!uf_results_reset(&session->results, 0, 0, err) ||
        !UF_EXTEND(&session->results.vectors, tensor->heads * tensor->rows * tensor->columns + 1, err))
        return NULL;
    tensor->values = session->results.vectors.items;
    return session->results.vectors.items;
}

/* Sites */

static void index_of(const uf_value *value, size_t recorded_row, size_t column, size_t *index) {
    const size_t heads = uf_recorded_heads(value);
    uf_value_index(value,
                   (uf_element){.head = recorded_row % heads, .row = recorded_row / heads, .column = column},
                   index);
}

/* An axis of tokens is as long as the run made it. */
static uf_shape recorded_shape(const uf_value *value, uf_recorded_rows rows) {
    uf_shape shape = {.rank = value->shape.rank};
    for (size_t r = 0, index[UF_MAX_RANK]; r < rows.count; r++) {
        if (!rows.items[r].end)
            continue;
        index_of(value, r, rows.items[r].end - 1, index);
        for (int axis = 0; axis < shape.rank; axis++)
            shape.sizes[axis] = UF_MAX(shape.sizes[axis], index[axis] + 1);
    }
    return shape;
}

static bool gather(unflip_session *session, const uf_value *value, uf_recorded_rows rows,
                   unflip_tensor *tensor, unflip_error *err) {
    const uf_shape shape = recorded_shape(value, rows);
    float *values = make_tensor(session, &shape, tensor, err);
    for (size_t r = 0; values && r < rows.count; r++)
        for (size_t column = rows.items[r].first; column < rows.items[r].end; column++) {
            size_t index[UF_MAX_RANK], place = 0;
            index_of(value, r, column, index);
            for (int axis = 0; axis < shape.rank; axis++)
                place = place * shape.sizes[axis] + index[axis];
            values[place] = uf_canonical(rows.items[r].values.items[column]);
        }
    return values != NULL;
}

static bool read_recorded(unflip_session *session, uf_single_run *run, size_t op, unflip_tensor *tensor,
                          unflip_error *err) {
    uf_recording recording = uf_new_recording(run, op, op + 1);
    const bool ok =
        (run->faults ? uf_run_faulty : uf_run_clean)(run, &recording, err) &&
        gather(session, &recording.graph->ops.items[op].value, uf_rows_recorded(&recording, op), tensor, err);
    uf_recording_free(&recording);
    return ok;
}

bool unflip_read_faulty_site(unflip_session *session, unflip_mode mode, const unflip_input *input,
                             const unflip_faults *faults, const char *site, unflip_tensor *tensor,
                             unflip_error *err) {
    const int op = uf_find_site(&session->model->loaded->graph, site, err);
    uf_single_run run = {0};
    const bool ok = op != UF_NONE && uf_single_run_open(&run, session, mode, input, 0, faults, err) &&
                    read_recorded(session, &run, (size_t)op, tensor, err);
    uf_single_run_close(&run);
    return ok;
}

bool unflip_read_site(unflip_session *session, unflip_mode mode, const unflip_input *input, const char *site,
                      unflip_tensor *tensor, unflip_error *err) {
    return unflip_read_faulty_site(session, mode, input, NULL, site, tensor, err);
}

/* Weights */

bool unflip_read_weights(unflip_session *session, const char *name, unflip_tensor *tensor,
                         unflip_error *err) {
    unflip_model *model = session->model;
    const int number = uf_find_param(&model->loaded->graph, name, err);
    if (number == UF_NONE)
        return false;
    const uf_param *param = &model->loaded->graph.params.items[number];
    const uf_shape shape = uf_param_tensor_shape(param);
    float *values = make_tensor(session, &shape, tensor, err);
    float *scratch = values ? UF_NEW(float, uf_padded(param->columns), err) : NULL;
    if (!scratch)
        return false;
    uf_lock_to_read(&model->weights_lock);
    for (size_t r = 0, place = 0; r < param->rows; r++) {
        const float *row = uf_param_row(param, r, 0, param->columns, scratch);
        for (size_t column = 0; column < param->columns; column++, place++)
            values[param->shape.rank ? uf_layout_to_tensor(&param->layout, place) : place] = row[column];
    }
    uf_rwlock_unlock(&model->weights_lock);
    free(scratch);
    return true;
}
