/* A node's settings. */
#include "models/onnx/operator.h"

static const int64_t GREATEST_SETTING = (int64_t)1 << 40; /* beyond any size, and safe to add */

const UfProto__Attribute *uf_attribute(uf_call *call, const char *name) {
    for (size_t i = 0; name && i < call->node->n_attribute; i++)
        if (!strcmp(uf_or_empty(call->node->attribute[i]->name), name)) {
            call->was_read[i] = true;
            return call->node->attribute[i];
        }
    return NULL;
}

static int64_t limited(double value) {
    return value > (double)-GREATEST_SETTING ? (int64_t)UF_MIN(value, (double)GREATEST_SETTING)
                                             : -GREATEST_SETTING;
}

int64_t uf_int_attribute(uf_call *call, const char *name, int64_t fallback) {
    const UfProto__Attribute *attribute = uf_attribute(call, name);
    return attribute ? limited((double)attribute->i) : fallback;
}

double uf_float_attribute(uf_call *call, const char *name, double fallback) {
    const UfProto__Attribute *attribute = uf_attribute(call, name);
    return attribute ? attribute->f : fallback;
}

int uf_choice_attribute(uf_call *call, const char *name, const char *const *choices) {
    const UfProto__Attribute *attribute = uf_attribute(call, name);
    for (int i = 0; choices[i]; i++)
        if (!attribute || !strcmp(uf_or_empty(attribute->s), choices[i]))
            return i;
    uf_reject(call->importer, UNFLIP_ERROR_UNSUPPORTED, "%s \"%s\" is not implemented", name,
              attribute ? uf_or_empty(attribute->s) : "");
}

uf_onnx_type_number uf_type_attribute(uf_call *call, const char *name, int64_t fallback) {
    const int64_t given = uf_int_attribute(call, name, 0), number = given ? given : fallback;
    if (!uf_onnx_type_of(number))
        uf_reject(call->importer, UNFLIP_ERROR_UNSUPPORTED, "ONNX's data type %lld is not implemented",
                  (long long)number);
    return (uf_onnx_type_number)number;
}

int uf_axis_attribute(uf_call *call, const char *name, int64_t fallback, int rank) {
    return uf_axis(call, uf_int_attribute(call, name, fallback), rank);
}

void uf_only_int(uf_call *call, const char *name, int64_t value) {
    const int64_t given = uf_int_attribute(call, name, value);
    if (given != value)
        uf_reject(call->importer, UNFLIP_ERROR_UNSUPPORTED, "%s %lld is not implemented", name,
                  (long long)given);
}

uf_dims uf_list(uf_call *call, const char *attribute, int input) {
    const UfProto__Attribute *listed = uf_attribute(call, attribute);
    uf_expr *tensor = listed || input == UF_NONE ? NULL : call->in[input];
    uf_dims list = {listed || tensor ? 0 : UF_NONE};
    for (size_t i = 0; listed && i < listed->n_ints; i++)
        uf_append_dim(call->importer, &list, limited((double)listed->ints[i]));
    for (int64_t i = 0; tensor && i < tensor->count; i++)
        uf_append_dim(call->importer, &list, limited(uf_values(tensor)[i]));
    return list;
}

int uf_axis(const uf_call *call, int64_t axis, int rank) {
    uf_expect(call->importer, axis >= -rank && axis < rank, "there is no axis %lld among %d", (long long)axis,
              rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

uf_axes uf_axis_set(const uf_call *call, const uf_dims *list, int rank) {
    uf_axes axes = 0;
    for (int i = 0; i < list->count; i++)
        axes |= 1U << uf_axis(call, list->at[i], rank);
    return axes;
}

double uf_scalar(uf_expr *x) {
    uf_expect(x->importer, x->count == 1, "a setting has %lld values, and not one", (long long)x->count);
    return uf_values(x)[0];
}
