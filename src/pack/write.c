/* Making a pack of a model. */
#include <string.h>

#include "base/file.h"
#include "formats/checkpoint.h"
#include "formats/json.h"
#include "models/onnx/onnx.h"
#include "models/variants.h"
#include "ops/ops.h"
#include "pack/origins.h"
#include "pack/pack.h"

enum { MOST_FILE_BYTES = 64 << 20 };

/* What a chat is rendered with. The library reads none of them from a pack. */
static const char *const CHAT_FILES[] = {"tokenizer_config.json", "special_tokens_map.json",
                                         "chat_template.jinja"};

static bool add_file(uf_pack_extras *extras, uf_arena *memory, const char *name, const uf_bytes *bytes,
                     unflip_error *err) {
    const char *copy = uf_arena_text(memory, bytes->count ? bytes->items : "", bytes->count, err);
    return copy && UF_PUSH(&extras->files, ((uf_packed_file){name, {copy, bytes->count}}), err);
}

static bool add_chat_files(const uf_model *model, uf_pack_extras *extras, uf_arena *memory,
                           unflip_error *err) {
    const char *folder = uf_model_can(model, UNFLIP_WRITE) ? uf_tokenizer_folder(model->tokenizer) : NULL;
    uf_bytes bytes = {0};
    bool ok = true;
    for (size_t i = 0; ok && folder && i < UF_COUNT(CHAT_FILES); i++) {
        if (!uf_folder_lists(folder, CHAT_FILES[i]))
            continue;
        char *path = uf_format(err, "%s/%s", folder, CHAT_FILES[i]);
        ok = path && uf_read_regular_file(path, MOST_FILE_BYTES, &bytes, err) &&
             add_file(extras, memory, CHAT_FILES[i], &bytes, err);
        free(path);
    }
    free(bytes.items);
    return ok;
}

/* Bindings list a model's prompts from it. */
static bool add_sentence_config(const uf_model *model, uf_pack_extras *extras, uf_arena *memory,
                                unflip_error *err) {
    if (!model->prompts.count)
        return true;
    char *text = uf_json_dump(model->sentence_config, err);
    const bool ok = text && add_file(extras, memory, "config_sentence_transformers.json",
                                     &(uf_bytes){.items = text, .count = strlen(text)}, err);
    free(text);
    return ok;
}

static bool add_origins(const uf_model *model, uf_pack_extras *extras, uf_arena *memory, unflip_error *err) {
    uf_bytes file = {0};
    const bool ok =
        uf_write_origins(model, &file, err) && add_file(extras, memory, UF_PACKED_ORIGINS, &file, err);
    free(file.items);
    return ok;
}

/* The ops after the imported output. Its number is from before whole numbers got ops of their own. */
static size_t count_head_ops(const uf_model *model) {
    size_t count = 0;
    for (const uf_op *op = model->graph.ops.items; op < model->graph.ops.items + model->graph.ops.count; op++)
        count += op->kind != &uf_op_row_scale && op->kind != &uf_op_map_scale && op->kind != &uf_op_quantize;
    return count - (size_t)model->imported->output_ops[0] - 1;
}

static bool has_free_size(const uf_model *model) {
    for (const unflip_port *port = model->inputs.items; port < model->inputs.items + model->inputs.count;
         port++)
        for (size_t axis = 0; axis < port->shape.rank; axis++)
            if (!port->shape.sizes[axis])
                return true;
    return false;
}

/* A graph with a task has another one for arrays, which gives all the outputs. */
static bool add_imported_graph(const uf_model *model, uf_pack_extras *extras, uf_arena *memory,
                               unflip_error *err) {
    if (model->head.kind == UNFLIP_HEAD_ARRAYS && !has_free_size(model))
        return true;
    uf_bytes stripped = {0};
    extras->variants = UF_IMPORTED_VARIANTS;
    extras->head_ops = model->graph_for_each_length ? count_head_ops(model) : 0;
    const bool ok =
        uf_strip_onnx(model, &stripped, err) && add_file(extras, memory, UF_PACKED_GRAPH, &stripped, err);
    free(stripped.items);
    return ok;
}

static bool take_extras_of_pack(const uf_pack *pack, uf_pack_extras *extras, unflip_error *err) {
    extras->variants = pack->extras.variants, extras->head_ops = pack->extras.head_ops;
    for (size_t i = 0; i < pack->extras.files.count; i++)
        if (!UF_PUSH(&extras->files, pack->extras.files.items[i], err))
            return false;
    return uf_pack_verify_extras(pack, err);
}

static bool gather_extras(const uf_model *model, uf_pack_extras *extras, uf_arena *memory,
                          unflip_error *err) {
    const uf_graph *graph = &model->graph;
    uint64_t *signatures = uf_arena_alloc(memory, (graph->params.count + 1) * sizeof *signatures, err);
    if (!(extras->signatures = signatures))
        return false;
    for (size_t i = 0; i < graph->params.count; i++)
        signatures[i] = uf_source_signature(&model->sources.items[i],
                                            graph->params.items[i].rows * graph->params.items[i].columns);
    if (model->pack)
        return take_extras_of_pack(model->pack, extras, err);
    if (!add_sentence_config(model, extras, memory, err))
        return false;
    if (model->onnx)
        return add_imported_graph(model, extras, memory, err);
    extras->variants = model->build_variant ? UF_RESIZED_VARIANTS : UF_NO_VARIANTS;
    return add_origins(model, extras, memory, err) && add_chat_files(model, extras, memory, err);
}

/* No pack leaves that its reader would refuse, or would take for another model. */
static bool read_back(const uf_model *model, const uf_pack_image *image, unflip_error *err) {
    uf_pack pack = {.image = *image, .source.path = (char *)"the model cannot be packed"};
    uf_model *again = uf_pack_model(&pack, model->graph.kernels, err);
    uf_plan *plan = again && pack.extras.plan.size ? uf_pack_read_plan(&pack, &again->graph, err) : NULL;
    const bool ok = again && (plan || !pack.extras.plan.size) &&
                    (uf_model_fingerprint(again) == uf_model_fingerprint(model) ||
                     uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
                             "the model cannot be packed: its graph does not read back the same"));
    uf_plan_free(plan);
    uf_model_close(again);
    uf_arena_free(&pack.texts);
    free(pack.extras.files.items);
    return ok;
}

bool uf_pack_write(const uf_model *model, const char *protect, const uf_plan *plan, uf_pool *pool,
                   uf_pack_image *image, unflip_error *err) {
    const size_t weights_size = model->graph.weights_size * sizeof(float);
    uf_stream of_plan = {.err = err}, s = {.err = err};
    uf_arena memory = {0};
    if (plan)
        uf_pack_plan(&of_plan, (uf_plan *)plan);
    uf_pack_extras extras = {.protect = protect, .plan = {of_plan.written.items, of_plan.written.count}};
    if (uf_stream_step(&s, !of_plan.failed && gather_extras(model, &extras, &memory, err)))
        uf_pack_contents(&s, (uf_model *)model, &extras);
    const bool described = !s.failed && uf_pack_image_new(image, weights_size, s.written.count, err);
    if (described) {
        memcpy(uf_pack_weights(image), model->graph.weights, weights_size);
        memcpy(uf_pack_description(image), s.written.items, s.written.count);
    }
    free(s.written.items);
    free(of_plan.written.items);
    free(extras.files.items);
    uf_arena_free(&memory);
    return described && read_back(model, image, err) && uf_pack_image_seal(image, pool, err);
}
