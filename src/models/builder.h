/* What an architecture's file is written with. The builder keeps its first error, after which every call is
 * harmless, so only the end is checked. Tensor names are given without ".weight" or ".bias". */
#ifndef UF_MODELS_BUILDER_H
#define UF_MODELS_BUILDER_H

#include "formats/checkpoint.h"
#include "formats/json.h"
#include "models/folders.h"
#include "models/model.h"
#include "ops/ops.h"

typedef int uf_node; /* an op, or UF_NONE */

typedef struct {
    uf_model *model;
    const char *folder; /* the one that holds config.json */
    uf_model_folders folders;
    uf_checkpoint *checkpoint;
    const char *prefix;   /* that tensor names may have, as "bert." */
    bool applied_modules; /* the modules that modules.json lists after the transformer are in the graph */
    bool failed;
    unflip_error *err;
} uf_builder;

/* From now on, tensors come from this folder's weights. */
bool uf_use_checkpoint(uf_builder *builder, const char *folder);
/* Opens the first of the files that the folder has, for as long as the model lasts; or returns NULL. */
uf_checkpoint *uf_keep_checkpoint(uf_builder *builder, const char *folder, const char *const *files);
/* The name itself if it does not start with the prefix, or that is NULL. */
const char *uf_without_prefix(const char *name, const char *prefix);

/* Settings: the keys of one JSON file. A key that is absent or null takes the fallback. */

typedef struct {
    uf_builder *builder;
    const char *file;
    const json_t *json;
    const char *folder;
} uf_settings;

enum { UF_REQUIRED = -1 };

uf_settings uf_config(uf_builder *builder);                     /* config.json */
uf_settings uf_module_entry(uf_builder *builder, size_t index); /* of modules.json */
/* Each gives settings without keys if it fails. */
uf_settings uf_load_settings(uf_builder *builder, const char *folder, const char *file);
uf_settings uf_load_optional_settings(uf_builder *builder, const char *folder, const char *file);
void uf_free_settings(uf_settings loaded);

const json_t *uf_setting(uf_settings settings, const char *key);
size_t uf_size(uf_settings settings, const char *key, long fallback); /* at least 1 */
size_t uf_whole(uf_settings settings, const char *key, long fallback);
/* 0 where the key is null. */
size_t uf_size_unless_null(uf_settings settings, const char *key, long fallback);
/* A list of sizes, such as one for each stage. */
typedef struct {
    size_t count, sizes[8];
} uf_size_list;

uf_size_list uf_sizes(uf_settings settings, const char *key, uf_size_list fallback);
double uf_real(uf_settings settings, const char *key, double fallback);
bool uf_switch(uf_settings settings, const char *key, bool fallback);
const char *uf_text(uf_settings settings, const char *key, const char *fallback);
uf_activation uf_activation_named(uf_settings settings, const char *key, const char *name);

/* Fails, naming the option, unless it is absent, null or equal to `json`: the only value implemented. */
void uf_only(uf_settings settings, const char *key, const char *json);
void uf_refuse(uf_settings settings, const char *key, const char *why);

/* An option, with the one value that is implemented, as JSON. A list of them ends with zeros. */
typedef struct {
    const char *key, *json;
} uf_fixed_option;

void uf_refuse_changed(uf_settings settings, const uf_fixed_option *options); /* NULL is allowed */

/* Ops. Each names its result, so that every tensor is a site. */

typedef struct {
    uf_builder *builder;
    uf_part stack;
    int layer;              /* UF_NONE: named STACK.ROLE; UF_OUTSIDE: named ROLE */
    const char *block;      /* put before the role, as "attn" */
    const char *tensors;    /* put before tensor names, with %d for the layer */
    int first_layer;        /* the layer for which %d is 0 */
    bool in_branch;         /* a residual connection passes its ops by */
    const char *stack_name; /* STACK, where that is not the usual name of `stack` */
} uf_scope;

enum { UF_OUTSIDE = -2 };

/* A stretch of a tensor's rows, for matrices that a checkpoint packs into one. */
typedef struct {
    const char *name;
    size_t rows;
    int part, parts;
    bool transposed; /* the tensor is [in, out], as GPT-2's are */
} uf_matrix;

/* By the full name, with its suffix; or NULL. */
const uf_tensor *uf_find_tensor(uf_scope scope, const char *name);
bool uf_has_tensor(uf_scope scope, const char *name);
/* Whether both exist and differ in any value. */
bool uf_tensors_differ(uf_scope scope, const char *name, const char *other_name);
uf_op *uf_op_of(uf_scope scope, uf_node node); /* NULL once the builder has failed */
size_t uf_width(uf_scope scope, uf_node node);
/* Adds an op on these inputs. Of `op`, only the kind, the attributes, the value and the first row map count.
 */
uf_node uf_emit(uf_scope scope, const char *role, uf_op op, uf_node first, uf_node second);

/* Gives a site a role that is not the end of its name. Returns the node. */
uf_node uf_with_role(uf_scope scope, const char *role, uf_node node);
/* Makes the node what this mode returns. */
void uf_serve(uf_builder *builder, unflip_mode mode, uf_node node);
/* Zeroed memory for an op's table or attributes; NULL once the builder has failed. */
void *uf_builder_alloc(uf_builder *builder, size_t size);

/* The same tensor always gives the same param. A bias is NAME.bias unless `full_name` says otherwise. */
void uf_give_weights(uf_scope scope, uf_node node, uf_matrix matrix, size_t columns);
void uf_give_bias(uf_scope scope, uf_node node, const char *full_name, uf_matrix matrix);
/* Any other param, from the tensor of this full name. */
void uf_give_param(uf_scope scope, uf_node node, int slot, const char *full_name, uf_param param);
/* Returns a zeroed [rows, columns] to fill in, or NULL. */
float *uf_give_table(uf_scope scope, uf_node node, int slot, size_t rows, size_t columns);

uf_node uf_lookup(uf_scope scope, const char *role, uf_matrix table, size_t width, uf_index index,
                  float scale, uf_node addend);
uf_node uf_linear(uf_scope scope, const char *role, uf_matrix matrix, bool bias, uf_node x);
uf_node uf_norm_of(uf_scope scope, const char *role, const char *tensor, uf_norm_kind kind, double epsilon,
                   uf_node x);
uf_node uf_unbiased_norm(uf_scope scope, const char *role, const char *tensor, uf_norm_kind kind,
                         double epsilon, uf_node x);
uf_node uf_activate(uf_scope scope, const char *role, uf_activation activation, uf_node x);
uf_node uf_add(uf_scope scope, const char *role, uf_node a, uf_node b);
uf_node uf_pool_all(uf_scope scope, uf_pooling pooling, uf_node x);
uf_node uf_pool_first(uf_scope scope, uf_node x);

#endif
