/* What a model's output means to its user. */
#ifndef UF_MODELS_HEADS_H
#define UF_MODELS_HEADS_H

/* What turns a classifier's logits into scores, as in transformers' pipelines. */
typedef enum { UF_SOFTMAX_SCORES, UF_SIGMOID_SCORES, UF_RAW_SCORES } uf_label_scores;

/* How embeddings are compared: sentence-transformers' similarity_fn_name. */
typedef enum { UF_BY_COSINE, UF_BY_DOT, UF_BY_EUCLIDEAN, UF_BY_MANHATTAN } uf_similarity;

typedef struct {
    uf_label_scores label_scores;
    uf_similarity similarity;
} uf_head;

#endif
