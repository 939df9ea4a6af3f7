/* What a graph asks of its params, of the inputs that it is fed, and of those who read its outputs. */
#include "models/imported.h"
#include "ops/general.h"
#include "pack/rules.h"

static bool has_elements(const uf_shape *shape, size_t count) {
    double product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        product *= (double)shape->sizes[axis];
    return product == (double)count;
}

static bool layout_fits(const uf_param *param) {
    const uf_layout *layout = &param->layout;
    const size_t count = param->rows * param->columns;
    double last = 0;
    for (int axis = 0; axis < layout->axes.rank; axis++) {
        if (!layout->strides[axis])
            return false;
        last += (double)layout->strides[axis] * ((double)layout->axes.sizes[axis] - 1);
    }
    return has_elements(&param->shape, count) && has_elements(&layout->axes, count) && last < (double)count;
}

static bool is_like(const uf_graph *graph, int number, uf_param wanted) {
    const uf_param *p = &graph->params.items[number];
    return number && p->type == wanted.type && p->packed == wanted.packed && p->rows == wanted.rows &&
           p->columns == wanted.columns && strchr(p->name, '.');
}

/* int4's scales of groups are whole numbers without scales of their own. */
static bool companions_fit(const uf_graph *graph, const uf_param *p) {
    const uf_param groups = {
        .type = UF_INT8, .packed = true, .rows = p->rows, .columns = UF_CEIL_DIV(p->columns, UF_GROUP)};
    return (!p->scales || is_like(graph, p->scales, (uf_param){.rows = 1, .columns = p->rows})) &&
           (p->type == UF_INT4 ? is_like(graph, p->groups, groups) : !p->groups) &&
           (!(p->precise | p->precise_steps) ||
            (p->columns >= UF_LANES &&
             is_like(graph, p->precise,
                     (uf_param){.packed = true, .rows = p->rows, .columns = UF_PRECISE_STEPS}) &&
             is_like(graph, p->precise_steps, (uf_param){.rows = 1, .columns = UF_PRECISE_STEPS})));
}

bool uf_check_params(const uf_graph *graph, unflip_error *err) {
    size_t words = 0;
    for (const uf_param *p = graph->params.items; p < graph->params.items + graph->params.count; p++) {
        if (!uf_require(p->packed || uf_storage_of(p->type) == UF_F32, "only a packed matrix may be narrow",
                        err) ||
            !uf_require(!p->shape.rank || layout_fits(p), "its axes do not make its matrix", err) ||
            !uf_require(companions_fit(graph, p), "its scales do not suit it", err) ||
            !uf_require(!__builtin_add_overflow(words, uf_param_size(p), &words) && words < SIZE_MAX / 8,
                        "it is too large", err))
            return uf_fail_at(err, "the param %s", p->name);
    }
    return true;
}

uf_feed_limits uf_limits_of(const uf_model *m) {
    const uf_vision *v = &m->vision;
    uf_feed_limits limits = {.most_tokens = m->graph.most_tokens, .model = m};
    if (m->head.kind == UNFLIP_HEAD_ARRAYS || m->graph_for_each_length)
        limits.floats = m->imported ? m->imported->floats : 0;
    else if (uf_takes_images(m))
        limits.floats = 3 * (v->patch ? m->positions * (size_t)v->patch * (size_t)v->patch
                                      : (size_t)v->width * (size_t)v->height);
    /* Where each length has a graph, the model's own only lists the sites, and never runs. */
    if (!uf_takes_images(m) && m->head.kind != UNFLIP_HEAD_ARRAYS)
        limits.least_ids = m->graph_for_each_length ? UF_MAX_VALUE_ROWS : 1;
    return limits;
}

/* Each index in an input that a table is read by is checked against that input's `table_rows`. */
static bool indices_are_checked(const uf_model *m, const uf_op *op, const uf_feed_limits *limits) {
    const size_t first = ((const uf_input_place *)op->attributes.more)->first;
    for (size_t i = 0; m->head.kind == UNFLIP_HEAD_ARRAYS && i < m->imported->input_count; i++) {
        const uf_fed_port *port = &m->imported->ports[i];
        if (port->first == first && op->value.rows <= uf_element_count(&m->imported->shapes[i]) &&
            port->table_rows &&
            port->table_rows <= UF_MIN(uf_op_param(&m->graph, op, 0)->rows, UF_MAX_VALUE_ROWS) &&
            !strstr(limits->model->inputs.items[i].dtype, "float"))
            return true;
    }
    return false;
}

static bool mask_covers(const uf_op *op, size_t tokens) {
    const uf_attention_mask *mask = op->attributes.more;
    const size_t queries = op->attributes.group ? op->attributes.group : uf_value_rows(&op->value, tokens);
    return !mask->planes || ((mask->queries == 1 || mask->queries >= queries) &&
                             mask->keys >= uf_value_keys(&op->value, tokens));
}

/* Whether all that the op reads of an input, and all that an input picks from its tables, is there. */
static bool is_fed(const uf_model *m, const uf_op *op, const uf_feed_limits *limits) {
    const uf_model *owner = limits->model;
    const size_t tokens = op->stepwise ? owner->positions : limits->most_tokens,
                 rows = uf_value_rows(&op->value, tokens);
    const uf_param *table = uf_op_param(&m->graph, op, 0);
    const bool by_token = op->value.rows == UF_TOKENS, looks_up = op->kind == &uf_op_lookup;
    if (op->kind == &uf_op_input) {
        const size_t first = op->attributes.more ? ((const uf_input_place *)op->attributes.more)->first : 0;
        return !op->stepwise && first <= limits->floats && rows * op->value.width <= limits->floats - first;
    }
    if (looks_up && op->attributes.index == UF_BY_TOKEN)
        return limits->least_ids && op->value.rows <= limits->least_ids && table->rows >= owner->vocabulary;
    if (op->kind == &uf_op_rotate || (looks_up && op->attributes.index == UF_BY_POSITION))
        return owner->padding_id == UF_NONE ? table->rows >= rows
                                            : by_token && table->rows >= (size_t)owner->padding_id + 1 + rows;
    if (op->kind == &uf_op_constant)
        return table ? table->rows >= rows
                     : op->attributes.more_size / sizeof(float) >= rows * op->value.width;
    if (op->kind == &uf_op_embedding)
        return indices_are_checked(m, op, limits);
    return op->kind != &uf_op_masked_softmax || mask_covers(op, tokens);
}

static bool inputs_agree(const uf_model *m) {
    const uf_vision *v = &m->vision;
    const size_t patches = v->patch ? (size_t)(v->width / v->patch) * (size_t)(v->height / v->patch) : 0;
    if (m->graph_for_each_length &&
        (!m->inputs.count || uf_takes_images(m) || m->head.kind == UNFLIP_HEAD_ARRAYS))
        return false;
    if (m->head.kind == UNFLIP_HEAD_ARRAYS) /* without inputs of its own, it would be given token ids */
        return m->imported && !uf_takes_images(m) && m->positions == 1 && (m->inputs.count || !m->vocabulary);
    if (!uf_takes_images(m))
        return m->vocabulary > 0;
    return m->positions >= UF_MAX(patches, 1) &&
           (!v->resized.longer_side || (v->resized.shorter_side && !v->patch));
}

static const uf_op *first_output(const uf_model *m, const uf_entry_point *entry) {
    return &m->graph.ops.items[entry->outputs.items->op];
}

/* Its outputs lie end to end in a result, which has room for the shapes that are declared. */
static bool arrays_are_declared(const uf_model *m, const uf_entry_point *entry, const uf_model *owner) {
    size_t computed = 0, declared = 0;
    for (size_t i = 0; i < entry->outputs.count; i++) {
        const uf_value *value = &m->graph.ops.items[entry->outputs.items[i].op].value;
        computed += UF_MAX(1, value->rows) * value->width;
    }
    for (size_t i = 0; i < m->imported->output_count; i++)
        declared += UF_MIN(uf_element_count(&m->imported->outputs[i].shape), 2 * UF_MAX_ARRAY_ELEMENTS);
    return m->imported->output_count == owner->outputs.count && (declared == computed || !declared) &&
           declared <= UF_MAX_ARRAY_ELEMENTS;
}

/* Logits and a box for each query. */
static bool gives_boxes(const uf_model *m, const uf_entry_point *entry) {
    if (entry->outputs.count != 2)
        return false;
    const uf_value *logits = &first_output(m, entry)->value,
                   *boxes = &m->graph.ops.items[entry->outputs.items[1].op].value;
    return logits->rows != UF_TOKENS && logits->rows == boxes->rows && logits->width >= 2 &&
           boxes->width == 4 && logits->shape.rank == 2 && boxes->shape.rank == 2 &&
           logits->channel_axis == 1 && boxes->channel_axis == 1;
}

static bool head_fits(const uf_model *m, const uf_entry_point *entry, const uf_feed_limits *limits) {
    const uf_value *logits = &first_output(m, entry)->value;
    const size_t labels = limits->model->labels.count;
    const unflip_head kind = m->head.kind;
    if (kind == UNFLIP_HEAD_ARRAYS)
        return arrays_are_declared(m, entry, limits->model);
    if (kind == UNFLIP_HEAD_BOXES)
        return gives_boxes(m, entry) && labels + 1 >= logits->width;
    const bool row_for_each_token =
        limits->least_ids && logits->shape.rank == 2 && logits->channel_axis == 1 &&
        (logits->rows == UF_TOKENS || m->graph_for_each_length || logits->rows >= limits->most_tokens);
    return kind != UNFLIP_HEAD_NONE && entry->outputs.count == 1 && labels == logits->width &&
           (kind != UNFLIP_HEAD_ANSWER || labels == 2) &&
           (uf_head_reads_tokens(kind) ? row_for_each_token : logits->rows <= 1);
}

static bool outputs_are_readable(const uf_model *m, const uf_entry_point *entry) {
    const bool only_cached = !entry->stepwise && entry->modes & 1U << UNFLIP_WRITE;
    for (size_t i = 0; i < entry->outputs.count; i++) {
        const uf_op *op = &m->graph.ops.items[entry->outputs.items[i].op];
        if (op->stepwise != entry->stepwise || op->value.by_head || !uf_channel_step(&op->value) ||
            (!only_cached && uf_storage_of(op->value.type) != UF_F32) ||
            (m->head.kind != UNFLIP_HEAD_ARRAYS && op->value.shape.rank >= UF_MAX_ARRAY_RANK))
            return false;
    }
    return entry->outputs.count > 0;
}

static bool entry_fits(const uf_model *m, const uf_entry_point *entry, const uf_feed_limits *limits) {
    const unsigned of_vectors = 1U << UNFLIP_EMBED | 1U << UNFLIP_CLASSIFY;
    for (unflip_mode mode = UNFLIP_EMBED; mode <= UNFLIP_SCORE; mode++)
        if (entry->modes & 1U << mode && uf_graph_entry(&m->graph, mode, entry->stepwise) != entry)
            return false;
    if (!outputs_are_readable(m, entry))
        return false;
    if (entry->modes == 1U << UNFLIP_EMBED && !entry->stepwise)
        return m->head.kind != UNFLIP_HEAD_ARRAYS && entry->outputs.count == 1 &&
               first_output(m, entry)->value.rows <= 1;
    if (entry->modes == 1U << UNFLIP_CLASSIFY && !entry->stepwise)
        return head_fits(m, entry, limits);
    if (entry->modes & of_vectors || !limits->least_ids || m->imported)
        return false;
    if (entry->stepwise)
        return first_output(m, entry)->value.width == m->vocabulary && m->positions > 0;
    return entry->modes == 1U << UNFLIP_WRITE && uf_graph_entry(&m->graph, UNFLIP_WRITE, true) &&
           !uf_graph_entry(&m->graph, UNFLIP_SCORE, true) && m->generation.start != UF_NONE;
}

/* A language model may be given no tokens, which a step of decoding allows and no other entry point does. */
static bool modes_agree(const uf_model *m) {
    const bool classifies = uf_model_can(m, UNFLIP_CLASSIFY);
    return uf_model_can(m, m->usual_mode) && classifies == (m->head.kind != UNFLIP_HEAD_NONE) &&
           !(uf_model_can(m, UNFLIP_SCORE) && (classifies || uf_model_can(m, UNFLIP_EMBED)));
}

/* A back end is chosen by the graph's dtype, and knows only the types that come with it. */
static bool comes_with_dtype(const uf_graph *graph, uf_type type) {
    if (uf_is_wide(type))
        return graph->pure && uf_format_of(type) == graph->type;
    return type == UF_F32 || type == graph->type || (type == UF_INT8 && graph->type == UF_INT4);
}

static bool types_agree(const uf_graph *graph) {
    bool agree = !uf_is_wide(graph->type) && (!graph->pure || uf_type_bits(graph->type) == 16);
    for (size_t i = 0; i < graph->params.count; i++)
        agree &= comes_with_dtype(graph, graph->params.items[i].type);
    for (size_t i = 0; i < graph->ops.count; i++)
        agree &= comes_with_dtype(graph, graph->ops.items[i].value.type);
    return agree;
}

static bool check_settings(const uf_model *m, unflip_error *err) {
    return uf_require(inputs_agree(m), "its settings for inputs contradict each other", err) &&
           uf_require(types_agree(&m->graph), "it has types that its dtype does not", err);
}

bool uf_check_ends(const uf_model *m, const uf_feed_limits *limits, unflip_error *err) {
    const uf_graph *graph = &m->graph;
    if ((m == limits->model && !check_settings(m, err)) ||
        !uf_require(graph->ops.count && !graph->ops.items[graph->ops.count - 1].value.by_head,
                    "its graph is unfinished", err))
        return false;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++)
        if (!is_fed(m, op, limits))
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "%s: some inputs would make it read past a table or an array", op->name);
    for (const uf_entry_point *entry = graph->entries.items;
         entry < graph->entries.items + graph->entries.count; entry++)
        if (!entry_fits(m, entry, limits))
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "the outputs of \"%s\" do not suit its modes and the model's head", entry->name);
    return uf_require(m != limits->model || modes_agree(m),
                      "it does not serve its usual mode, or its modes conflict", err);
}

/* A cached value has one place, in the records of one entry point, and a step finds it only there. */
bool uf_check_caches(const uf_model *m, unflip_error *err) {
    const uf_graph *graph = &m->graph;
    const uf_entry_point *encoder = uf_graph_entry(graph, UNFLIP_WRITE, false);
    const unsigned of_encoder = encoder ? 1U << (encoder - graph->entries.items) : 0;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++)
        if (op->cached &&
            (op->stepwise ? op->entries & (op->entries - 1) : !encoder || op->entries != of_encoder))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: no one entry point caches it", op->name);
    for (size_t i = 0; i < graph->entries.count; i++)
        if (graph->entries.items[i].stepwise && !graph->entries.items[i].cache_size)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" caches nothing", graph->entries.items[i].name);
    for (size_t i = 0; encoder && i < encoder->outputs.count; i++)
        if (!graph->ops.items[encoder->outputs.items[i].op].cached)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "the decoder does not read %s",
                           encoder->outputs.items[i].name);
    return true;
}
