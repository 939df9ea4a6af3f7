/* The parts of a pack's description. Each function writes or reads, as its stream does, and together they are
 * the definition of the format. They store what a thing means, and not how it lies in memory: kinds and
 * choices go by name, and what can be derived is derived again.
 *
 * To add a field, raise UF_PACK_VERSION and read the field only from packs of that version on. */
#ifndef UF_PACK_DESCRIPTION_H
#define UF_PACK_DESCRIPTION_H

#include "guard/plan.h"
#include "models/model.h"
#include "pack/stream.h"

/* graph.c: params, ops and entry points. What is read is checked op by op, but not yet finished. */
void uf_pack_graph(uf_stream *s, uf_model *model);

/* attributes.c */
void uf_pack_attributes(uf_stream *s, uf_graph *graph, uf_op *op);

/* settings.c: how inputs are prepared, and what outputs mean. */
void uf_pack_settings(uf_stream *s, uf_model *model);

/* tokenizer.c. It has a stream to itself, which a build without text leaves unread. */
void uf_pack_tokenizer(uf_stream *s, uf_model *model);

/* plan.c. A plan that is read comes from uf_plan_new. */
void uf_pack_plan(uf_stream *s, uf_plan *plan);

#endif
