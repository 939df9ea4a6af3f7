/* The blocks that architectures share. */
#ifndef UF_MODELS_BLOCKS_H
#define UF_MODELS_BLOCKS_H

#include "models/architectures.h"

/* Tensor names. Projections with the same name are parts of one packed matrix, in the order given here. */
typedef struct {
    const char *q, *k, *v, *out, *norm;
    const char *q_norm, *k_norm; /* of each head's queries and keys; NULL for none */
    const char *scale;           /* of each channel of the block's result; NULL for none */
} uf_attention_names;

typedef struct {
    const char *up, *gate /* NULL unless gated */, *down, *norm;
    const char *scale;
    bool gate_first; /* in a packed matrix */
} uf_ffn_names;

/* The angle by which each pair of a head's channels turns from one position to the next. */
typedef struct {
    float angles[UF_MAX_HEAD_WIDTH / 2];
} uf_rotary;

/* A stack of transformer layers. */
typedef struct {
    uf_part part;
    const char *name;    /* of its sites, where that is not the usual name of `part` */
    const char *tensors; /* a layer's prefix, as "encoder.layer.%d." */
    uf_attention_names attn, cross;
    uf_ffn_names ffn;

    size_t layers, width, inner, heads;
    size_t key_heads, head_width; /* 0: `heads`, and width / heads */
    uf_activation activation;
    uf_norm_kind norm;
    double epsilon;
    bool pre_norm;
    bool skips_first_norm; /* the embeddings' norm serves the first block */
    bool causal;           /* a decoder is, whatever this says */
    bool transposed;       /* its matrices are stored as [in, out] */
    bool unscaled;         /* no 1/sqrt(d) on the scores */
    struct {
        bool qkv, out, up, down, norm;
    } unbiased;

    struct {
        const char *tensor; /* NULL for none */
        size_t buckets, distance;
    } relative; /* T5's position bias */
    /* Swin's attention within windows of a map, which every other layer shifts by half a side. */
    struct {
        size_t side, map_height, map_width; /* 0 for none */
        bool shifts;
        const char *table; /* the position bias, within a layer */
    } window;
    int first_layer; /* the number of its first layer, if it continues another stack */
    bool rotary;
    uf_rotary rotations;
    /* Layers whose queries see only nearby keys. */
    struct {
        size_t key_window;
        const bool *layers;         /* for each layer, whether it is one; NULL if all are */
        const uf_rotary *rotations; /* NULL if they are the other layers' */
    } local;
    /* DETR's positions, which every block adds to what its queries and keys are made from. */
    struct {
        bool added;
        uf_node own, memory;
    } positions;
} uf_stack;

/* `memory` is the encoder's output, for a decoder with cross-attention; else UF_NONE. */
uf_node uf_layers(uf_builder *builder, const uf_stack *stack, uf_node x, uf_node memory);

/* Reads the sizes under the names that most configs give them. */
void uf_read_sizes(uf_builder *builder, uf_stack *stack, const char *activation);
size_t uf_head_width(const uf_stack *stack);
/* A norm of the stack's kind. */
uf_node uf_stack_norm(uf_scope scope, const uf_stack *stack, const char *role, const char *tensor, uf_node x);
/* Reads layer_types into stack->local. If the config has none, returns the flags for the caller to set; else
 * NULL. */
bool *uf_read_layer_types(uf_builder *builder, uf_stack *stack);

/* positions.c */
void uf_read_rotary(uf_builder *builder, uf_stack *stack, double theta);
/* From one set of parameters, such as the config's rope_parameters. */
uf_rotary uf_rotations_of(uf_settings parameters, const uf_stack *stack, double theta);
void uf_read_relative(uf_builder *builder, uf_stack *stack, const char *tensor);
void uf_fill_rotary(const uf_rotary *rotations, size_t head_width, size_t positions, float *table);
void uf_fill_sinusoids(size_t positions, size_t width, float *table);
void uf_fill_buckets(const uf_stack *stack, uint8_t *buckets);

/* windows.c, for a layer of a stack that has them: the map's rows window by window; the same back in the
 * map's order; and the bias of a softmax between the two. */
uf_node uf_enter_windows(uf_scope scope, const uf_stack *stack, uf_node x);
uf_node uf_leave_windows(uf_scope scope, const uf_stack *stack, uf_node x);
void uf_bias_windows(uf_scope scope, const uf_stack *stack, uf_node softmax);
/* Each two by two rows of a map become one, as Swin merges patches. */
uf_node uf_merge_patches(uf_scope scope, size_t height, size_t width, uf_node x);

/* maps.c: what networks of feature maps are made of. The input is the image that model->vision describes. */
uf_node uf_image_input(uf_scope scope);
uf_node uf_convolution(uf_scope scope, const char *name, uf_matrix matrix, uf_sliding window, bool bias,
                       uf_node x);
uf_node uf_batch_norm(uf_scope scope, const char *name, const char *tensor, double epsilon, uf_node x);
uf_node uf_sliding_pool(uf_scope scope, const char *name, uf_pooling pooling, uf_sliding window, uf_node x);

/* heads.c */
bool uf_is_classifier(uf_builder *builder, const char *class_suffix);
/* The last layer of a classifier, with config.json's labels. */
void uf_classify(uf_scope scope, const char *tensor, uf_node x);
/* A classifier of each token, or of where an answer starts and ends, if the checkpoint is one. */
bool uf_has_token_head(uf_builder *builder);
void uf_token_head(uf_scope scope, const char *answer_tensor, uf_node x);
/* Refuses the classifiers of other kinds, and makes any other checkpoint an embedder. */
void uf_embed_unless_classifier(uf_builder *builder, uf_node x);
/* Fills in the model's labels from config.json. */
size_t uf_count_labels(uf_builder *builder);
void uf_read_labels(uf_builder *builder, size_t count);
/* Makes the node the logits of a classifier of inputs. */
void uf_serve_classes(uf_scope scope, uf_node logits);
/* The part that a language model's layers are. They run once an input if it is used as an embedder. */
uf_part uf_language_model_part(uf_builder *builder, bool tied);
/* What follows a language model's last norm: its logits, or the embedder's modules. */
void uf_language_model_head(uf_scope scope, const char *tied, uf_node x);
/* The logits of a language model or a translator, with its generation settings. They come from lm_head, or
 * from `tied`, the word table's full name, where the config ties the two; else that is NULL. */
uf_node uf_predict_tokens(uf_scope scope, const char *tied, uf_node x);

/* sentence.c: pooling and what follows it in modules.json; mean pooling without that file. */
void uf_embed_sentences(uf_builder *builder, uf_node tokens);

/* sentence_settings.c: prompts, similarity and the Transformer module's options; opens the tokenizer. */
void uf_read_sentence_settings(uf_builder *builder);
extern const char *const uf_transformer_module_files[]; /* best first, then NULL */

/* image_processors.c: each fills in the model's uf_vision, except for its patch. `usual_class` applies if no
 * file names one. Unless they are 0, the processor must give images of this width and height. */
void uf_read_image_processor(uf_builder *builder, const char *usual_class, int width, int height);
void uf_read_timm_preprocessing(uf_builder *builder);

/* ties.c: the full names of a translator's word table, and of the one that the scope's stack reads. */
const char *uf_shared_table(uf_scope scope);
const char *uf_stack_table(uf_scope scope);

/* generation.c */
void uf_read_generation(uf_builder *builder);

/* llama.c: what Llama's relatives share. They change the stack between the two calls. */
uf_stack uf_llama_stack(uf_builder *builder);
void uf_llama_model(uf_builder *builder, uf_stack *stack, size_t usual_positions);
extern const uf_fixed_option uf_llama_fixed_options[];
extern const char *const uf_llama_inert_tensors[];

/* vit.c: what ViT's relatives share. */
uf_stack uf_vit_stack(uf_builder *builder);
/* A row for each patch of the model's images, after `leading` rows, of which the first is the class token. */
uf_node uf_embed_patches(uf_builder *builder, size_t width, size_t leading, size_t usual_patch);
uf_node uf_add_patch_positions(uf_builder *builder, uf_node x);
/* The layers, the last norm and the embedding. Returns the tokens' last states. */
uf_node uf_vit_encoder(uf_builder *builder, const uf_stack *stack, uf_node x);
extern const uf_fixed_option uf_vit_fixed_options[];
extern const char *const uf_vit_inert_tensors[];
extern const uf_rename uf_vit_renames[];

/* bert.c: what BERT's relatives share. `types` is the number of token types. */
uf_node uf_bert_embeddings(uf_builder *builder, const uf_stack *stack, size_t types);
uf_node uf_bert_encoder(uf_builder *builder);
extern const uf_fixed_option uf_bert_fixed_options[];
extern const char *const uf_bert_inert_tensors[];
/* A classifier on the first token through one hidden layer, if the checkpoint is one; else an embedder. */
void uf_bert_head(uf_builder *builder, const char *hidden, uf_activation activation, const char *last,
                  uf_node x);

#endif
