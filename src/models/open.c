/* Opening a checkpoint or an ONNX file. A model that comes from a pack needs none of this. */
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

static size_t count_weights(const uf_model *m) {
    size_t count = 0;
    for (size_t i = 0; i < m->graph.params.count; i++)
        if (m->sources.items[i].tensor || (m->sources.items[i].table && !m->graph.params.items[i].derived))
            count += m->graph.params.items[i].rows * m->graph.params.items[i].columns;
    return count;
}

bool uf_model_finish(uf_model *m, uf_dtype dtype, unflip_error *err) {
    m->graph.most_tokens = m->tokenizer ? m->encoding.limit : m->positions;
    m->graph.most_steps = m->positions;
    m->graph.sizes_vary |= m->build_variant && !m->onnx; /* an imported graph has said so itself */
    m->graph.pure = dtype.pure;
    m->weight_count = count_weights(m);
    return (dtype.type == m->graph.type || uf_model_narrow(m, dtype.type, err)) &&
           uf_graph_finish(&m->graph, err) && (!m->build_variant || (m->variants = uf_variants_new(err)));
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

void uf_model_close_files(uf_model *m) {
    for (size_t i = 0; i < m->checkpoints.count; i++)
        uf_checkpoint_close(m->checkpoints.items[i]);
    uf_variants_free(m->variants);
    json_decref(m->config);
    json_decref(m->sentence_config);
    uf_onnx_close(m->onnx);
}
