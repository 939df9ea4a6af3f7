#include "models/model.h"

#include <string.h>

uf_model *uf_model_new(const uf_kernels *kernels, unflip_error *err) {
    uf_model *m = UF_NEW(uf_model, 1, err);
    if (m)
        *m = (uf_model){.graph = {.kernels = kernels}, .padding_id = UF_NONE, .pools_prompt = true};
    return m;
}

void uf_model_clear_graph(uf_model *m) {
    for (size_t i = 0; i < m->sources.count; i++)
        free(m->sources.items[i].table);
    m->sources.count = 0;
    free(m->imported);
    m->imported = NULL;
    uf_graph_free(&m->graph);
    m->graph = (uf_graph){.kernels = m->graph.kernels};
}

void uf_model_close(uf_model *m) {
    if (!m)
        return;
    uf_model_close_files(m);
    uf_model_clear_graph(m);
    free(m->checkpoints.items);
    free(m->sources.items);
    free(m->load_buffers.items);
    free(m->labels.items);
    free(m->inputs.items);
    free(m->outputs.items);
    free(m->prompts.items);
    uf_tokenizer_close(m->tokenizer);
    free(m);
}

const char *uf_model_prompt(const uf_model *m, const char *name) {
    for (size_t i = 0; name && i < m->prompts.count; i++)
        if (!strcmp(m->prompts.items[i].name, name))
            return m->prompts.items[i].text;
    return NULL;
}
