/* The settings that sentence-transformers keeps beside its modules, and the tokenizer that they apply to. */
#include <string.h>

#include "models/blocks.h"

const char *const uf_transformer_module_files[] = {
    "sentence_bert_config.json",       "sentence_roberta_config.json",
    "sentence_distilbert_config.json", "sentence_camembert_config.json",
    "sentence_albert_config.json",     "sentence_xlm-roberta_config.json",
    "sentence_xlnet_config.json",      NULL};

/* What the Transformer module would pass on to transformers, or do before pooling. */
static const uf_fixed_option MODULE_OPTIONS[] = {{"model_args", "{}"},
                                                 {"model_kwargs", "{}"},
                                                 {"config_args", "{}"},
                                                 {"config_kwargs", "{}"},
                                                 {"tokenizer_args", "{}"},
                                                 {"processor_kwargs", "{}"},
                                                 {"processing_kwargs", "{}"},
                                                 {"query_length", "null"},
                                                 {"document_length", "null"},
                                                 {"query_expansion", "null"},
                                                 {"tokenizer_name_or_path", "null"},
                                                 {"backend", "\"torch\""},
                                                 {0}};

static const uf_fixed_option EMBEDDER_OPTIONS[] = {
    {"transformer_task", "\"feature-extraction\""}, {"module_output_name", "\"token_embeddings\""}, {0}};

/* modality_config names the method that each kind of input goes to, and which of its outputs is kept. */
static void check_modalities(uf_settings settings, bool embeds) {
    const char *kind;
    json_t *call;
    json_object_foreach ((json_t *)uf_setting(settings, "modality_config"), kind, call) {
        if (strcmp(kind, settings.builder->model->vision.width ? "image" : "text") != 0 ||
            strcmp(uf_json_text(call, "method", ""), "forward") != 0 ||
            (embeds && strcmp(uf_json_text(call, "method_output_name", ""), "last_hidden_state") != 0))
            uf_refuse(settings, "modality_config", "is not implemented");
    }
}

static uf_settings load_module_settings(uf_builder *b) {
    for (const char *const *file = uf_transformer_module_files; *file; file++)
        if (uf_folder_lists(b->folders.transformer, *file))
            return uf_load_settings(b, b->folders.transformer, *file);
    return (uf_settings){.builder = b};
}

/* A table is padded by a few rows, or up to a round size. More spare rows than that mean lost tokens. */
static bool is_only_padded(size_t rows, size_t tokens) {
    const size_t spare = rows - UF_MIN(rows, tokens), roundness = UF_MIN(rows & -rows, 1024);
    return spare <= UF_MIN(rows / 4, 128) || (roundness >= 8 && (spare < roundness || spare <= rows / 10));
}

static void open_tokenizer(uf_builder *b, uf_settings settings) {
    uf_model *m = b->model;
    const char *folder = uf_folder_of_tokenizer(&b->folders);
    b->failed = !(m->tokenizer = uf_tokenizer_open(folder, b->err));
    if (b->failed)
        return;
    if (!is_only_padded(m->vocabulary, uf_tokenizer_size(m->tokenizer)))
        b->failed =
            !uf_fail(b->err, UNFLIP_ERROR_FORMAT,
                     "%s/%s has %zu tokens, but config.json's vocab_size is %zu: the vocabulary is cut short "
                     "or belongs to another model",
                     folder, uf_tokenizer_file(m->tokenizer), uf_tokenizer_size(m->tokenizer), m->vocabulary);
    const size_t asked = uf_size(settings, "max_seq_length", 0);
    m->encoding.limit = UF_MIN(asked ? asked : uf_tokenizer_max_length(m->tokenizer), m->positions);
    m->encoding.lowercase = uf_switch(settings, "do_lower_case", false);
}

static void read_similarity(uf_settings settings, uf_head *head) {
    static const char *const NAMES[] = {[UF_BY_COSINE] = "cosine",
                                        [UF_BY_DOT] = "dot",
                                        [UF_BY_EUCLIDEAN] = "euclidean",
                                        [UF_BY_MANHATTAN] = "manhattan"};
    const char *name = uf_text(settings, "similarity_fn_name", NAMES[UF_BY_COSINE]);
    for (size_t i = 0; i < UF_COUNT(NAMES); i++)
        if (!strcmp(name, NAMES[i])) {
            head->similarity = (uf_similarity)i;
            return;
        }
    uf_refuse(settings, "similarity_fn_name", "is not implemented");
}

static void read_model_settings(uf_builder *b) {
    uf_model *m = b->model;
    const uf_settings settings = {.builder = b,
                                  .file = "config_sentence_transformers.json",
                                  .json = m->sentence_config,
                                  .folder = b->folders.root};
    const char *kind = uf_text(settings, "model_type", "SentenceTransformer");
    if (strcmp(kind, "SentenceTransformer") != 0 && strcmp(kind, "CrossEncoder") != 0)
        uf_refuse(settings, "model_type", "is not implemented");
    uf_only(settings, "truncate_dim", "null");
    read_similarity(settings, &m->head);
    const char *name;
    json_t *text;
    json_object_foreach (json_object_get(settings.json, "prompts"), name, text)
        if (json_is_string(text))
            b->failed |= !UF_PUSH(&m->prompts, ((uf_prompt){name, json_string_value(text)}), b->err);
    const char *prompt = uf_text(settings, "default_prompt_name", NULL);
    m->default_prompt = prompt ? uf_model_prompt(m, prompt) : NULL;
    if (prompt && !m->default_prompt)
        uf_refuse(settings, "default_prompt_name", "is not among the prompts");
}

void uf_read_sentence_settings(uf_builder *b) {
    const uf_settings settings = load_module_settings(b);
    const bool embeds = b->model->usual_mode == UNFLIP_EMBED;
    uf_refuse_changed(settings, MODULE_OPTIONS);
    uf_refuse_changed(settings, embeds ? EMBEDDER_OPTIONS : NULL);
    check_modalities(settings, embeds);
    read_model_settings(b);
    if (!b->failed && !b->model->vision.width)
        open_tokenizer(b, settings);
    uf_free_settings(settings);
}
