/* ONNX's operators. Each is a function from a node's inputs and attributes to expressions, and a row in the
 * table of its file. */
#ifndef UF_MODELS_ONNX_OPERATOR_H
#define UF_MODELS_ONNX_OPERATOR_H

#include "models/onnx/expr.h"

enum { UF_LISTED_INPUTS = 8 };

typedef struct {
    uf_importer *importer;
    const UfProto__Node *node;
    int64_t opset;
    int variant;   /* from the operator's row */
    uf_expr **in;  /* NULL where one is left out, up to UF_LISTED_INPUTS at least */
    uf_expr **out; /* for those after the first, with as much room */
    int inputs, outputs;
    bool *was_read; /* for each attribute. One that is never read is refused */
} uf_call;

typedef struct {
    const char *name;
    uf_expr *(*run)(uf_call *call); /* returns the first output */
    int required_inputs;
    int variant;
} uf_operator;

/* Each table ends with zeros. */
extern const uf_operator uf_layout_operators[], uf_math_operators[], uf_layer_operators[],
    uf_window_operators[], uf_resize_operators[], uf_sequence_operators[];

/* walk.c */

/* Refuses all unknown operators at once. */
bool uf_check_operators(const uf_onnx_file *file, unflip_error *err);

/* Gives every tensor of the graph an expression. The inputs must have been named. */
void uf_walk_nodes(uf_importer *importer);
void uf_blame_node(const UfProto__Node *node, unflip_error *err); /* names it before the message */
void uf_name_tensor(uf_importer *importer, const char *name, uf_expr *x);
uf_expr *uf_named_tensor(uf_importer *importer, const char *name);

/* attributes.c */

const UfProto__Attribute *uf_attribute(uf_call *call, const char *name); /* or NULL */
int64_t uf_int_attribute(uf_call *call, const char *name, int64_t fallback);
double uf_float_attribute(uf_call *call, const char *name, double fallback);
/* The place of a string among `choices`, which end with NULL; 0 if it is absent. */
int uf_choice_attribute(uf_call *call, const char *name, const char *const *choices);
uf_onnx_type_number uf_type_attribute(uf_call *call, const char *name, int64_t fallback);
int uf_axis_attribute(uf_call *call, const char *name, int64_t fallback, int rank);
/* Refuses any other value. */
void uf_only_int(uf_call *call, const char *name, int64_t value);

/* A list that old opsets give as an attribute, and new ones as an input. Either may be NULL or UF_NONE. Its
 * count is UF_NONE if the node has neither. Huge numbers, which stand for "to the end", are made smaller. */
uf_dims uf_list(uf_call *call, const char *attribute, int input);
int uf_axis(const uf_call *call, int64_t axis, int rank); /* from 0 */
uf_axes uf_axis_set(const uf_call *call, const uf_dims *list, int rank);
double uf_scalar(uf_expr *x);

/* Shared between the tables. */

/* A vector, shaped to broadcast along one axis of `like`. One value stays as it is. */
uf_expr *uf_along_axis(uf_expr *vector, const uf_expr *like, int axis);
uf_expr *uf_counting(uf_importer *importer, uf_dims dims, int axis); /* each element's index on that axis */
uf_expr *uf_rectify(uf_expr *x);
/* As int32. A vector of zero points lies along `axis`. */
uf_expr *uf_without_zero_point(uf_expr *x, uf_expr *zero_point /* or NULL */, int64_t axis);

#endif
