/* Which of a checkpoint's tensors each param comes from. A pack keeps this, so that fault lists that name
 * PyTorch's modules work on it as on its checkpoint. */
#ifndef UF_PACK_ORIGINS_H
#define UF_PACK_ORIGINS_H

#include "graph/origin.h"
#include "models/model.h"

#define UF_PACKED_ORIGINS "origins"

/* One for each param, of a checkpoint or a pack. They last as long as both the model and `memory`. */
uf_param_origin *uf_list_origins(const uf_model *model, uf_arena *memory, unflip_error *err);

/* The file that a pack keeps them in. Free it even if this fails. */
bool uf_write_origins(const uf_model *model, uf_bytes *file, unflip_error *err);

#endif
