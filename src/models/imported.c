#include "models/imported.h"

#include <string.h>

#include "models/variants.h"

/* Whole numbers are computed in f32, which holds them exactly up to 2^24. */
static bool check_whole_numbers(const unflip_array *array, const unflip_port *port, size_t table_rows,
                                unflip_error *err) {
    const int64_t limit = table_rows ? (int64_t)table_rows : (int64_t)1 << 24, *values = array->data;
    for (size_t i = 0, count = array->type == UNFLIP_INT64 && !strstr(port->dtype, "float")
                                   ? uf_element_count(&array->shape)
                                   : 0;
         i < count; i++)
        if (values[i] < -limit || values[i] >= limit)
            return uf_fail(
                err, UNFLIP_ERROR_USAGE, "\"%s\" holds %lld, but %s %lld", port->name, (long long)values[i],
                table_rows ? "the number of rows in its table is" : "whole numbers must be smaller than",
                (long long)limit);
    return !table_rows || array->type == UNFLIP_INT64 ||
           uf_fail(err, UNFLIP_ERROR_USAGE, "\"%s\" indexes a table, and must hold whole numbers",
                   port->name);
}

bool uf_feed_graph(const uf_model *m, const unflip_array *ordered, uf_encoded *encoded, unflip_error *err) {
    unflip_shape shapes[UF_MAX_PORTS] = {0};
    for (size_t i = 0; i < m->inputs.count; i++)
        for (size_t axis = 0; axis < ordered[i].shape.rank; axis++)
            shapes[i].sizes[shapes[i].rank++] = ordered[i].shape.sizes[axis];
    const bool is_planned = m->head.kind == UNFLIP_HEAD_ARRAYS &&
                            !memcmp(shapes, m->imported->shapes, m->inputs.count * sizeof *shapes);
    if (!is_planned && !(encoded->variant = uf_model_variant(m, shapes, m->inputs.count, err)))
        return false;
    const uf_imported *imported = (is_planned ? m : encoded->variant)->imported;
    if (!UF_RESERVE(&encoded->arrays, imported->floats + 1, err))
        return false;
    for (size_t i = 0; i < m->inputs.count; i++) {
        if (!check_whole_numbers(&ordered[i], &m->inputs.items[i], imported->ports[i].table_rows, err))
            return false;
        if (uf_element_count(&shapes[i]))
            uf_array_to_floats(&ordered[i], encoded->arrays.items + imported->ports[i].first);
    }
    encoded->tokens = 1;
    encoded->outputs = imported->outputs, encoded->output_count = imported->output_count;
    return true;
}

bool uf_feed_text(const uf_model *m, uf_encoded *encoded, unflip_error *err) {
    if (!m->graph_for_each_length)
        return true;
    if (!(encoded->variant = uf_model_variant(m, &(unflip_shape){1, {encoded->tokens}}, 1, err)) ||
        !UF_RESERVE(&encoded->arrays, encoded->variant->imported->floats, err))
        return false;
    for (size_t i = 0; i < m->inputs.count; i++)
        for (size_t t = 0; t < encoded->tokens; t++)
            encoded->arrays.items[encoded->variant->imported->ports[i].first + t] =
                m->imported->ports[i].role == UF_TOKEN_IDS ? (float)encoded->ids.items[t]
                                                           : (float)(t >= encoded->second_start);
    return true;
}
