/* A graph has fixed numbers of rows, apart from a text's tokens. So an input of another shape, such as a
 * larger image, runs on a variant of the model, which is built when the first such input comes. */
#ifndef UF_MODELS_VARIANTS_H
#define UF_MODELS_VARIANTS_H

#include "models/model.h"

/* It lasts as long as the model. Threads may call this together. Sizes past each rank must be 0.
 *
 * A variant usually has the model's own sites, in their order, and reads the model's weights. If the shape
 * changes more than that, it `stands_alone`, with weights of its own. */
const uf_model *uf_model_variant(const uf_model *model, const unflip_shape *shapes, size_t count,
                                 unflip_error *err);

/* A variant's shapes and wiring are always there. Its row maps and listed attributes, which may be large, are
 * there only while it is held, as it must be to run. They are built again if they were released. */
bool uf_variant_hold(const uf_model *model, const uf_model *variant, unflip_error *err);
void uf_variant_release(const uf_model *model, const uf_model *variant);

struct uf_variants *uf_variants_new(unflip_error *err);
void uf_variants_free(struct uf_variants *variants); /* NULL is allowed */

/* Tells where a param's `count` values come from, without them. Packs store it, so it must not change. */
uint64_t uf_source_signature(const uf_source *source, size_t count);

/* Whether two models have the same params, with the same values. */
bool uf_same_params(const uf_model *a, const uf_model *b);

#endif
