#include "models/model.h"

#include <string.h>
#include <xxhash.h>

#include "models/blocks.h"

#define TABLE_ROW(model_type, prefix, build) {model_type, prefix, build},

static const struct {
    const char *model_type, *prefix;
    void (*build)(uf_builder *);
} ARCHITECTURES[] = {UF_ARCHITECTURES(TABLE_ROW)};

static void build_graph(uf_builder *b) {
    const uf_settings config = uf_config(b);
    const char *type = uf_json_text(config.json, "model_type", "");
    char known[256] = "is not a supported architecture; these are:";
    for (size_t i = 0; i < UF_COUNT(ARCHITECTURES); i++) {
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", ARCHITECTURES[i].model_type);
        if (strcmp(type, ARCHITECTURES[i].model_type) != 0)
            continue;
        uf_only(config, "quantization_config", "null");
        uf_only(config, "pruned_heads", "{}");
        uf_only(config, "add_cross_attention", "false");
        b->model->architecture = ARCHITECTURES[i].model_type;
        b->prefix = ARCHITECTURES[i].prefix;
        if (uf_use_checkpoint(b, b->folder))
            ARCHITECTURES[i].build(b);
        return;
    }
    uf_refuse(config, "model_type", known);
}

/* What sentence-transformers would pass on to transformers, or do before pooling. */
static void refuse_module_options(uf_settings settings) {
    const char *const overrides[] = {"model_args",    "config_args",      "tokenizer_args",   "model_kwargs",
                                     "config_kwargs", "processor_kwargs", "processing_kwargs"};
    for (size_t i = 0; i < UF_COUNT(overrides); i++)
        uf_only(settings, overrides[i], "{}");
    const char *const extras[] = {"query_length", "document_length", "query_expansion"};
    for (size_t i = 0; i < UF_COUNT(extras); i++)
        uf_only(settings, extras[i], "null");
    if (uf_model_can(settings.builder->model, UNFLIP_EMBED)) {
        uf_only(settings, "transformer_task", "\"feature-extraction\"");
        uf_only(settings, "module_output_name", "\"token_embeddings\"");
    }
}

static void open_tokenizer(uf_builder *b) {
    static const char FILE_NAME[] = "sentence_bert_config.json";
    uf_model *m = b->model;
    m->tokenizer = uf_tokenizer_open(b->folder, b->err);
    json_t *json = m->tokenizer ? uf_json_load_optional(b->folder, FILE_NAME, b->err) : NULL;
    b->failed = !json;
    if (!json)
        return;
    const uf_settings settings = {b, FILE_NAME, json};
    refuse_module_options(settings);
    const size_t asked = uf_size(settings, "max_seq_length", 0);
    m->encoding.limit = UF_MIN(asked ? asked : uf_tokenizer_max_length(m->tokenizer), m->positions);
    m->encoding.lowercase = uf_switch(settings, "do_lower_case", false);
    json_decref(json);
}

uf_model *uf_model_open(const char *folder, const uf_kernels *kernels, uf_type type, unflip_error *err) {
    uf_model *m = UF_NEW(uf_model, 1, err);
    if (!m)
        return NULL;
    *m = (uf_model){.graph = {kernels, .outputs = {UF_NONE, UF_NONE, UF_NONE, UF_NONE}},
                    .padding_id = UF_NONE,
                    .pools_prompt = true};
    m->config = uf_json_load(folder, "config.json", err);
    m->sentence_config =
        m->config ? uf_json_load_optional(folder, "config_sentence_transformers.json", err) : NULL;
    uf_builder b = {m, folder, .failed = !m->sentence_config, .err = err};
    if (!b.failed)
        build_graph(&b);
    if (!b.failed && !m->vision.patch)
        open_tokenizer(&b);
    m->graph.most_tokens[UF_ENCODER] = m->tokenizer ? m->encoding.limit : m->positions;
    m->graph.most_tokens[UF_DECODER] = m->positions;
    if (!b.failed && (type == UF_F32 || uf_model_narrow(m, type, err)) && uf_graph_finish(&m->graph, err))
        return m;
    uf_model_close(m);
    return NULL;
}

void uf_model_close(uf_model *m) {
    if (!m)
        return;
    for (size_t i = 0; i < m->checkpoints.count; i++)
        uf_checkpoint_close(m->checkpoints.items[i]);
    for (size_t i = 0; i < m->sources.count; i++)
        free(m->sources.items[i].table);
    free(m->checkpoints.items);
    free(m->sources.items);
    free(m->load_buffers.items);
    free(m->labels.items);
    json_decref(m->config);
    json_decref(m->sentence_config);
    uf_tokenizer_close(m->tokenizer);
    uf_graph_free(&m->graph);
    free(m);
}

const char *uf_model_prompt(const uf_model *m, const char *name) {
    return uf_json_text(json_object_get(m->sentence_config, "prompts"), name, NULL);
}

uint64_t uf_model_fingerprint(const uf_model *m) {
    uint64_t hash = m->weights_hash;
    for (size_t i = 0; i < m->graph.ops.count; i++) {
        const uf_op *op = &m->graph.ops.items[i];
        const double settings[] = {(double)op->width,      op->heads,      op->scale,      op->epsilon,
                                   uf_type_bits(op->type), op->activation, op->poolings[0]};
        hash = XXH3_64bits_withSeed(op->name, strlen(op->name), hash);
        hash = XXH3_64bits_withSeed(settings, sizeof settings, hash);
    }
    return hash;
}
