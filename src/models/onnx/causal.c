/* Finds out whether an imported graph hides later tokens from earlier ones, as a language model does. An
 * exporter says so only with a triangular constant, which it may then combine with the input's padding. */
#include "models/onnx/lowering.h"

enum { LEAST_TOKENS = 3 }; /* fewer make a triangle by chance */

static uf_run element_run(uf_expr *x, int64_t index) {
    return uf_trace((uf_run){x, index, 1, 1});
}

/* A broadcast constant is not written out for this. */
static double element(uf_expr *x, int64_t index) {
    const uf_run run = element_run(x, index);
    return uf_values(run.of)[run.first];
}

/* A pack keeps a second copy of each tensor whose values the importer reads, so learned maps are left alone.
 */
static bool may_be_mask(uf_expr *x) {
    if (!x || x->live || !x->count || x->dims.count < 2 || uf_size_at(x, -1) < LEAST_TOKENS ||
        uf_size_at(x, -1) != uf_size_at(x, -2))
        return false;
    const uf_expr *source = element_run(x, 0).of;
    return !source->stored ||
           (source->dims.count >= 2 && source->count == uf_size_at(source, -1) * uf_size_at(source, -2));
}

/* It looks along the triangle's edges. Keys far behind may be hidden too, as in a sliding window. */
static bool hides_later_keys(uf_expr *mask) {
    const int64_t keys = uf_size_at(mask, -1);
    const double hidden = element(mask, 1);
    for (int64_t q = 1; q < keys; q++) {
        const int64_t own = q * keys + q;
        if (element(mask, own) == hidden || element(mask, own - 1) == hidden ||
            element(mask, own - keys) != hidden || element(mask, q) != hidden)
            return false;
    }
    return true;
}

bool uf_has_causal_mask(const uf_importer *importer) {
    for (size_t i = 0; i < importer->exprs.count; i++) {
        const uf_expr *x = importer->exprs.items[i];
        if (!x->needed || !x->live || (x->kind != UF_EXPR_ELEMENTWISE && x->kind != UF_EXPR_ATTENTION))
            continue;
        for (int input = 0; input < x->inputs; input++)
            if (may_be_mask(x->in[input]) && hides_later_keys(x->in[input]))
                return true;
    }
    return false;
}
