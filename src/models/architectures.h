/* The table of architectures. Each has a file of its own, which defines a uf_architecture. */
#ifndef UF_MODELS_ARCHITECTURES_H
#define UF_MODELS_ARCHITECTURES_H

#include "models/builder.h"

/* A key that transformers takes in place of another. */
typedef struct {
    const char *alias, *key;
} uf_key_alias;

/* Part of a module's name in transformers, which adapters use, and what the checkpoint's file has instead.
 * With `parts`, the module is one of several that the file packs into one matrix. */
typedef struct {
    const char *in_module, *in_file;
    size_t part, parts;
} uf_rename;

/* Every list ends with an entry of zeros, and may be NULL. */
typedef struct uf_architecture {
    void (*build)(uf_builder *builder);
    const char *prefix, *old_prefix;      /* that tensor names may have, as "bert." */
    const uf_fixed_option *fixed_options; /* config.json's options that `build` does not implement */
    void (*check)(uf_settings config);    /* refuses what that list cannot express, or is NULL */
    const uf_key_alias *aliases;
    /* Shell patterns for the tensors that may stay unread. Any other unread tensor is refused. */
    const char *const *inert_tensors;
    const uf_rename *renames;
    const char *tied_table;         /* the word table that lm_head may share */
    const char *transposed_tensors; /* a shell pattern for the matrices that are stored as [in, out] */
    bool has_remote_code;           /* its first checkpoints name code of their own, which `build` follows */
} uf_architecture;

/* A row gives config.json's model_type and the descriptor, which the row also declares. */
#define UF_ARCHITECTURES(ROW)                                                                                \
    ROW("bert", uf_bert)                                                                                     \
    ROW("roberta", uf_roberta)                                                                               \
    ROW("xlm-roberta", uf_roberta)                                                                           \
    ROW("mpnet", uf_mpnet)                                                                                   \
    ROW("distilbert", uf_distilbert)                                                                         \
    ROW("new", uf_gte)                                                                                       \
    ROW("gte", uf_gte)                                                                                       \
    ROW("vit", uf_vit)                                                                                       \
    ROW("swin", uf_swin)                                                                                     \
    ROW("resnet", uf_resnet)                                                                                 \
    ROW("timm", uf_timm_resnet)                                                                              \
    ROW("modernbert", uf_modernbert)                                                                         \
    ROW("deit", uf_deit)                                                                                     \
    ROW("detr", uf_detr)                                                                                     \
    ROW("dinov2", uf_dinov2)                                                                                 \
    ROW("marian", uf_marian)                                                                                 \
    ROW("t5", uf_t5)                                                                                         \
    ROW("gpt2", uf_gpt2)                                                                                     \
    ROW("mistral", uf_mistral)                                                                               \
    ROW("qwen2", uf_qwen2)                                                                                   \
    ROW("qwen3", uf_qwen3)                                                                                   \
    ROW("llama", uf_llama)

#define UF_DECLARE_ARCHITECTURE(model_type, descriptor) extern const uf_architecture descriptor;
UF_ARCHITECTURES(UF_DECLARE_ARCHITECTURE)

/* Fails if folder/config.json names an architecture, or an option of it, that is not implemented. Other
 * faults of the file are left for the build to report. */
bool uf_check_config(const char *folder, unflip_error *err);

/* timm's config.json has no model_type. It holds the preprocessing too, so no other file does. */
bool uf_is_timm_config(const json_t *config);

/* Builds the graph that the config describes, and refuses every tensor and module that it leaves out. */
void uf_build_architecture(uf_builder *builder);

/* adapter.c: makes the builder's checkpoint read as if the folder's LoRA adapter had been merged into it. */
void uf_merge_adapter(uf_builder *builder, const uf_architecture *architecture);

/* unread.c: refuses the first tensor of the builder's checkpoint that no param reads and no pattern matches.
 */
void uf_refuse_unread_tensors(uf_builder *builder, const uf_checkpoint *checkpoint, const char *const *inert);

#endif
