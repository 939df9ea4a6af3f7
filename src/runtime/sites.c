/* Describes a model's sites, and reads their values. */
#include "graph/sites.h"

#include "runtime/session.h"

static void describe_params(const uf_graph *graph, const uf_op *op, unflip_site *site) {
    const uf_param *weights = uf_op_param(graph, op, 0);
    if (weights && !weights->derived) {
        site->weight_type = UF_TYPE_NAMES[weights->type];
        site->weight_rows = weights->rows;
        site->weight_columns = weights->columns;
        site->tied = strcmp(weights->name, op->name) != 0;
        const uf_shape shape = weights->shape.rank ? weights->shape
                               : weights->rows == 1 && !weights->packed
                                   ? (uf_shape){1, {weights->columns}}
                                   : (uf_shape){2, {weights->rows, weights->columns}};
        site->weight_shape.rank = (size_t)shape.rank;
        memcpy(site->weight_shape.sizes, shape.sizes, sizeof shape.sizes);
    }
    site->bias = op->bias == UF_NONE ? 0 : op->value.width;
    for (int slot = 2; slot < UF_MAX_PARAMS; slot++) {
        const uf_param *param = uf_op_param(graph, op, slot);
        site->statistics += param && !param->derived ? param->rows * param->columns : 0;
    }
}

unflip_site unflip_model_site(const unflip_model *model, size_t index, double tokens) {
    const uf_graph *graph = &model->loaded->graph;
    if (index >= graph->ops.count)
        return (unflip_site){0};
    const uf_op *op = &graph->ops.items[index];
    const double rows = uf_op_rows(op, tokens), keys = op->attributes.causal ? (tokens + 1) / 2 : tokens;
    const size_t most_keys = op->attributes.group ? op->attributes.group : (size_t)tokens;
    unflip_site site = {.name = op->name,
                        .role = op->role,
                        .stack = op->stack,
                        .type = UF_TYPE_NAMES[op->value.type],
                        .layer = op->layer,
                        .heads = op->value.heads,
                        .width = op->value.width,
                        .single = op->value.rows == 1,
                        .values = rows * uf_op_row_values(op, keys),
                        .operations = rows * uf_op_work(graph, op, keys),
                        .op = op->kind->name,
                        .shape.rank = (size_t)op->value.shape.rank,
                        .copy_bytes = op->kind->needs ? op->kind->needs(graph, op, most_keys).copy : 0};
    memcpy(site.shape.sizes, op->value.shape.sizes, sizeof op->value.shape.sizes);
    describe_params(graph, op, &site);
    return site;
}

/* A site is read with taps that change nothing: each one that lands tells what it found. */

static bool is_first_look(const uf_tap *tap) {
    return !tap->beam && !tap->pass;
}

static void index_of(const uf_value *value, const uf_tap *tap, size_t *index) {
    uf_value_index(value, (uf_element){.head = tap->head, .row = tap->row, .column = tap->column}, index);
}

/* An axis of tokens is as long as the run made it. */
static unflip_tensor measure(const uf_value *value, const uf_taps *log) {
    const int rank = value->shape.rank;
    unflip_tensor tensor = {.heads = 1, .shape.rank = (size_t)rank};
    size_t *sizes = tensor.shape.sizes, index[UF_MAX_RANK];
    for (const uf_tap *tap = log->items; tap < log->items + log->count; tap++) {
        index_of(value, tap, index);
        for (int axis = 0; is_first_look(tap) && axis < rank; axis++)
            sizes[axis] = UF_MAX(sizes[axis], index[axis] + 1);
    }
    for (int axis = 0; axis < rank - 2; axis++)
        tensor.heads *= sizes[axis];
    tensor.rows = rank > 1 ? sizes[rank - 2] : 1;
    tensor.columns = sizes[rank - 1];
    return tensor;
}

static bool gather(unflip_session *session, const uf_value *value, const uf_taps *log, unflip_tensor *tensor,
                   unflip_error *err) {
    *tensor = measure(value, log);
    if (!uf_results_reset(&session->results, 0, 0, err) ||
        !UF_EXTEND(&session->results.vectors, tensor->heads * tensor->rows * tensor->columns, err))
        return false;
    float *values = session->results.vectors.items;
    for (const uf_tap *tap = log->items; tap < log->items + log->count; tap++) {
        size_t index[UF_MAX_RANK], place = 0;
        index_of(value, tap, index);
        for (int axis = 0; axis < value->shape.rank; axis++)
            place = place * tensor->shape.sizes[axis] + index[axis];
        if (is_first_look(tap))
            values[place] = uf_stored_value(value->type, tap->before);
    }
    tensor->values = values;
    return true;
}

bool unflip_read_site(unflip_session *session, unflip_mode mode, const unflip_input *input, const char *site,
                      unflip_tensor *tensor, unflip_error *err) {
    const uf_model *model = session->model->loaded;
    uf_scheduler *scheduler = uf_session_scheduler(session, mode, err);
    uf_place place = {.op = scheduler ? uf_find_site(&model->graph, site, err) : UF_NONE,
                      .param = UF_NONE,
                      .head = UF_NONE};
    if (place.op == UF_NONE || !uf_batch_fill(&session->batch, model, scheduler, input, 1, 0, NULL, err))
        return false;
    const uf_faults everywhere = {
        .graph = &model->graph, .model = {.rate = 1, .phase = UF_AT_MEMORY}, .places = {&place, 1}};
    uf_job *job = session->batch.jobs.items;
    job->strike.logging = true;
    bool ok =
        uf_strike_begin(&job->strike, &everywhere, 0, 0, &job->extent, err) &&
        uf_scheduler_run(scheduler, job, 1, NULL, err) &&
        gather(session, &job->strike.faults->graph->ops.items[place.op].value, &job->strike.log, tensor, err);
    job->strike.faults = NULL;
    return ok;
}
