/* RoBERTa and XLM-R: BERT with positions that start after the padding id. */
#include "models/blocks.h"

static void build(uf_builder *b) {
    b->model->padding_id = (int)uf_whole(uf_config(b), "pad_token_id", 1);
    uf_bert_head(b, "classifier.dense", UF_TANH, "classifier.out_proj", uf_bert_encoder(b));
}

const uf_architecture uf_roberta = {
    .build = build,
    .prefix = "roberta.",
    .fixed_options = uf_bert_fixed_options,
    .inert_tensors = uf_bert_inert_tensors,
};
