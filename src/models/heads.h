/* What a model's output means to its user. */
#ifndef UF_MODELS_HEADS_H
#define UF_MODELS_HEADS_H

#include "unflip.h"

/* What turns a classifier's logits into scores, as in transformers' pipelines. */
typedef enum { UF_SOFTMAX_SCORES, UF_SIGMOID_SCORES, UF_RAW_SCORES } uf_label_scores;

/* How embeddings are compared: sentence-transformers' similarity_fn_name. */
typedef enum { UF_BY_COSINE, UF_BY_DOT, UF_BY_EUCLIDEAN, UF_BY_MANHATTAN } uf_similarity;
extern const char *const UF_SIMILARITY_NAMES[]; /* ended by NULL */

typedef struct {
    unflip_head kind;
    uf_label_scores label_scores;
    uf_similarity similarity;
} uf_head;

/* Whether the head gives a row of logits for each token, and not one for the input. */
static inline bool uf_head_reads_tokens(unflip_head kind) {
    return kind == UNFLIP_HEAD_TOKENS || kind == UNFLIP_HEAD_ANSWER;
}

#endif
