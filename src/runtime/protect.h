/* Makes the protection that a caller names, who may have guards of its own. */
#ifndef UF_RUNTIME_PROTECT_H
#define UF_RUNTIME_PROTECT_H

#include "runtime/engine.h"

/* As uf_protect, with the options' `guard_sites` and guards. */
uf_protection *uf_protect_with_guards(const uf_model *model, const char *protect,
                                      const unflip_model_options *options, const uf_plan *observed,
                                      uf_pool *pool, unflip_error *err);

#endif
