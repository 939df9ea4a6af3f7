/* A model, loaded: its graph and weights, and how inputs are prepared for it. */
#ifndef UF_MODELS_MODEL_H
#define UF_MODELS_MODEL_H

#include "base/threads.h"
#include "decode/search.h"
#include "graph/graph.h"
#include "models/heads.h"
#include "models/vision.h"
#include "text/tokenizer.h"

typedef struct json_t json_t;
typedef struct uf_checkpoint uf_checkpoint;
typedef struct uf_tensor uf_tensor;

enum { UF_MAX_TOKENS = 32768 };

/* The encoder runs once an input; the decoder runs once a step, on its new tokens. */
typedef enum { UF_ENCODER, UF_DECODER, UF_PARTS } uf_part;

/* Where a param's values come from: a checkpoint's tensor, or a table computed at load. */
typedef struct {
    const uf_tensor *tensor;
    size_t first;  /* element */
    size_t stride; /* if the param is some columns of the tensor, transposed: a row's length there; else 0 */
    float *table;
    uint64_t signature; /* all that a pack keeps of it: see uf_source_signature */
} uf_source;

typedef struct {
    const char *name, *text;
} uf_prompt;

typedef struct uf_model {
    uf_graph graph;
    const char *architecture;
    unflip_mode usual_mode;
    bool pools_prompt;
    bool has_outliers;                  /* int8 is to keep them apart, although no op is marked causal */
    bool stands_alone, borrows_weights; /* see variants.h */

    uf_tokenizer *tokenizer;
    uf_encoding encoding;
    size_t vocabulary, positions; /* what the tables have room for */
    int padding_id;               /* where positions count from it, as RoBERTa's do; else UF_NONE */
    uf_vision vision;

    /* An imported graph's, as its file declares them. Empty for a checkpoint. */
    UF_ARRAY(unflip_port) inputs, outputs;
    struct uf_onnx *onnx;
    struct uf_imported *imported;
    bool graph_for_each_length; /* of a text */
    unflip_error arrays_only;   /* why it takes no texts or images, although it has their files */

    /* Adds the f32 ops, params and outputs for inputs of these shapes to an empty model. NULL if the one
     * graph serves every input. */
    bool (*build_variant)(struct uf_model *variant, const struct uf_model *base, const unflip_shape *shapes,
                          unflip_error *err);
    struct uf_variants *variants;
    /* Set where the model comes from a pack, which whoever opened it closes after the model. The function
     * writes the pack's weights over all that differs from them. */
    struct uf_pack *pack;
    bool (*restore_weights)(const struct uf_pack *pack, float *weights, unflip_error *err);

    json_t *config, *sentence_config; /* these, or the pack, own the strings below */
    const char *default_prompt;
    UF_ARRAY(uf_prompt) prompts;
    UF_ARRAY(const char *) labels;
    uf_head head;
    uf_generation generation;
    unflip_error cannot_write; /* a generation option that is refused only when text is to be written */

    UF_ARRAY(uf_checkpoint *) checkpoints;
    size_t weight_count;
    uint64_t weights_hash;        /* of the first load */
    UF_ARRAY(uf_source) sources;  /* one for each param */
    UF_ARRAY(float) load_buffers; /* kept, so that a reload allocates nothing */
} uf_model;

/* Builds the graph; the weights are zeros until uf_model_load. */
uf_model *uf_model_open(const char *folder, const uf_kernels *kernels, uf_dtype dtype, unflip_error *err);
void uf_model_close(uf_model *model); /* NULL is allowed */

/* The steps of opening one: an empty model; and once its f32 graph is built, the rest. */
uf_model *uf_model_new(const uf_kernels *kernels, unflip_error *err);
bool uf_model_finish(uf_model *model, uf_dtype dtype, unflip_error *err);
void uf_model_clear_graph(uf_model *model); /* to build it again */

void uf_model_close_files(uf_model *model); /* open.c, for uf_model_close */

/* narrow.c, for uf_model_open */
bool uf_model_narrow(uf_model *model, uf_type type, unflip_error *err);

/* Reads every param from its source, and hashes what it reads. */
bool uf_model_load(uf_model *model, uf_pool *pool, uint64_t *hash, unflip_error *err);
bool uf_model_hash(uf_model *model, uf_pool *pool, uint64_t *hash,
                   unflip_error *err); /* and stores nothing */
bool uf_model_reserve_load(uf_model *model, const uf_pool *pool, unflip_error *err);

static inline bool uf_model_can(const uf_model *model, unflip_mode mode) {
    return uf_graph_output(&model->graph, mode) != UF_NONE;
}

static inline bool uf_takes_images(const uf_model *model) {
    return model->vision.width > 0;
}

/* 0 in the modes that give no vector. */
static inline size_t uf_model_vector_width(const uf_model *model, unflip_mode mode) {
    return mode <= UNFLIP_CLASSIFY && uf_model_can(model, mode)
               ? model->graph.ops.items[uf_graph_output(&model->graph, mode)].value.width
               : 0;
}

/* The prompt of this name in config_sentence_transformers.json, or NULL. */
const char *uf_model_prompt(const uf_model *model, const char *name);

/* fingerprint.c: a hash of the ops, their wiring and the weights, the same on every machine. Plans and
 * campaigns are stored with it, so it must not change. Release 0.1.0 stored the second, which leaves out
 * kinds and wiring. */
uint64_t uf_model_fingerprint(const uf_model *model);
uint64_t uf_model_first_fingerprint(const uf_model *model);

#endif
