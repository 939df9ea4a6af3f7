/* The table of architectures. A row gives config.json's model_type, the prefix that tensor names may have,
 * and the function that builds the graph, which the row also declares. */
#ifndef UF_MODELS_ARCHITECTURES_H
#define UF_MODELS_ARCHITECTURES_H

#include "models/builder.h"

#define UF_ARCHITECTURES(ROW)                                                                                \
    ROW("bert", "bert.", uf_build_bert)                                                                      \
    ROW("roberta", "roberta.", uf_build_roberta)                                                             \
    ROW("xlm-roberta", "roberta.", uf_build_roberta)                                                         \
    ROW("mpnet", "mpnet.", uf_build_mpnet)                                                                   \
    ROW("distilbert", "distilbert.", uf_build_distilbert)                                                    \
    ROW("new", "new.", uf_build_gte)                                                                         \
    ROW("gte", "gte.", uf_build_gte)                                                                         \
    ROW("vit", "vit.", uf_build_vit)                                                                         \
    ROW("marian", "model.", uf_build_marian)                                                                 \
    ROW("t5", NULL, uf_build_t5)                                                                             \
    ROW("llama", "model.", uf_build_llama)

#define UF_DECLARE_BUILDER(model_type, prefix, build) void build(uf_builder *builder);
UF_ARCHITECTURES(UF_DECLARE_BUILDER)

#endif
