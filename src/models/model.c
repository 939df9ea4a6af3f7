#include "models/model.h"

#include <string.h>

#include "models/blocks.h"

static bool read_checkpoint(uf_model *m, const char *folder, unflip_error *err) {
    uf_builder b = {.model = m, .err = err};
    b.failed = !uf_folders_open(&b.folders, folder, err);
    if (!b.failed) {
        b.folder = uf_folder_of(&b.folders, "config.json");
        b.failed =
            !(m->config = uf_json_load(b.folder, "config.json", err)) ||
            !(m->sentence_config = uf_json_load_optional(folder, "config_sentence_transformers.json", err));
    }
    if (!b.failed)
        uf_build_architecture(&b);
    if (!b.failed)
        uf_read_sentence_settings(&b);
    uf_folders_close(&b.folders);
    return !b.failed;
}

uf_model *uf_model_open(const char *folder, const uf_kernels *kernels, uf_type type, unflip_error *err) {
    uf_model *m = UF_NEW(uf_model, 1, err);
    if (!m)
        return NULL;
    *m = (uf_model){.graph = {.kernels = kernels}, .padding_id = UF_NONE, .pools_prompt = true};
    const bool built = read_checkpoint(m, folder, err);
    m->graph.most_tokens = m->tokenizer ? m->encoding.limit : m->positions;
    m->graph.most_steps = m->positions;
    if (built && (type == UF_F32 || uf_model_narrow(m, type, err)) && uf_graph_finish(&m->graph, err))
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
    free(m->inputs.items);
    free(m->outputs.items);
    json_decref(m->config);
    json_decref(m->sentence_config);
    uf_tokenizer_close(m->tokenizer);
    uf_graph_free(&m->graph);
    free(m);
}

const char *uf_model_prompt(const uf_model *m, const char *name) {
    return uf_json_text(json_object_get(m->sentence_config, "prompts"), name, NULL);
}
