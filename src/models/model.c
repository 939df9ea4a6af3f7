#include "models/model.h"

#include <string.h>

#include "models/blocks.h"
#include "models/onnx/onnx.h"
#include "models/variants.h"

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

uf_model *uf_model_new(const uf_kernels *kernels, unflip_error *err) {
    uf_model *m = UF_NEW(uf_model, 1, err);
    if (m)
        *m = (uf_model){.graph = {.kernels = kernels}, .padding_id = UF_NONE, .pools_prompt = true};
    return m;
}

bool uf_model_finish(uf_model *m, uf_dtype dtype, unflip_error *err) {
    m->graph.most_tokens = m->tokenizer ? m->encoding.limit : m->positions;
    m->graph.most_steps = m->positions;
    m->graph.sizes_vary |= m->build_variant && !m->onnx; /* an imported graph has said so itself */
    m->graph.pure = dtype.pure;
    return (dtype.type == UF_F32 || uf_model_narrow(m, dtype.type, err)) && uf_graph_finish(&m->graph, err) &&
           (!m->build_variant || (m->variants = uf_variants_new(err)));
}

uf_model *uf_model_open(const char *path, const uf_kernels *kernels, uf_dtype dtype, unflip_error *err) {
    uf_model *m = uf_model_new(kernels, err);
    char *onnx = NULL;
    const bool ok = m && uf_find_onnx(path, &onnx, err) &&
                    (onnx ? uf_read_onnx(m, onnx, err) : read_checkpoint(m, path, err)) &&
                    uf_model_finish(m, dtype, err);
    free(onnx);
    if (ok)
        return m;
    uf_model_close(m);
    return NULL;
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
    for (size_t i = 0; i < m->checkpoints.count; i++)
        uf_checkpoint_close(m->checkpoints.items[i]);
    uf_variants_free(m->variants);
    uf_model_clear_graph(m);
    free(m->checkpoints.items);
    free(m->sources.items);
    free(m->load_buffers.items);
    free(m->labels.items);
    free(m->inputs.items);
    free(m->outputs.items);
    json_decref(m->config);
    json_decref(m->sentence_config);
    uf_tokenizer_close(m->tokenizer);
    uf_onnx_close(m->onnx);
    free(m);
}

const char *uf_model_prompt(const uf_model *m, const char *name) {
    return uf_json_text(json_object_get(m->sentence_config, "prompts"), name, NULL);
}
