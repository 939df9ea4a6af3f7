#include "pack/pack.h"

#include <string.h>
#include <xxhash.h>

#include "base/words.h"
#include "pack/rules.h"

enum { MOST_FILES = 64 };

static const char *const VARIANT_METHODS[] = {
    [UF_NO_VARIANTS] = "none", [UF_RESIZED_VARIANTS] = "resize", [UF_IMPORTED_VARIANTS] = "import"};

static void extras_fields(uf_stream *s, uf_model *model, uf_pack_extras *extras) {
    UF_CHOICE(s, extras->variants, VARIANT_METHODS);
    if (s->reads && model->graph.params.count)
        uf_stream_step(s, UF_EXTEND(&model->sources, model->graph.params.count, s->err));
    for (size_t i = 0;
         extras->variants == UF_IMPORTED_VARIANTS && i < model->graph.params.count && !s->failed; i++) {
        uint64_t signature = s->reads ? 0 : extras->signatures[i];
        UF_BITS(s, signature);
        if (s->reads)
            model->sources.items[i].signature = signature;
    }
    UF_INT32(s, extras->head_ops, 0, model->graph.ops.count);
    UF_WORD(s, extras->protect);
    extras->plan = uf_stream_blob(s, extras->plan);
    UF_LIST(s, &extras->files, MOST_FILES);
    for (size_t i = 0; i < extras->files.count; i++) {
        UF_TEXT(s, extras->files.items[i].name);
        extras->files.items[i].bytes = uf_stream_blob(s, extras->files.items[i].bytes);
    }
}

void uf_pack_contents(uf_stream *s, uf_model *model, uf_pack_extras *extras) {
    uf_pack_graph(s, model);
    uf_pack_settings(s, model);
    extras_fields(s, model, extras);
}

uf_pack *uf_pack_open(uf_pack_source source, const char *sha256, uf_pool *pool, unflip_error *err) {
    uf_pack *pack = UF_NEW(uf_pack, 1, err);
    if (!pack) {
        uf_pack_source_close(&source);
        return NULL;
    }
    pack->source = source;
    const uf_pack_image *image = &pack->image;
    if (!uf_pack_image_load(&pack->image, &source, pool, err) ||
        !uf_pack_image_check_pin(image, sha256, err)) {
        uf_prefix_error(err, "%s", uf_pack_source_name(&source));
        uf_pack_close(pack);
        return NULL;
    }
    const size_t rest = image->weights_size % UF_CHUNK;
    pack->weights_offset = image->parts[UF_PACK_FRONT].size;
    pack->last_crc = uf_crc(UF_CRC_START, uf_pack_description(image) - rest, rest);
    return pack;
}

void uf_pack_close(uf_pack *pack) {
    if (!pack)
        return;
    uf_pack_image_free(&pack->image);
    uf_pack_source_close(&pack->source);
    uf_arena_free(&pack->texts);
    free(pack->extras.files.items);
    free(pack);
}

static bool check_weights_size(const uf_graph *graph, size_t stored, unflip_error *err) {
    size_t needed = 0;
    for (size_t i = 0; i < graph->params.count; i++)
        needed += uf_param_size(&graph->params.items[i]) * sizeof(float);
    return needed == stored ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "its params need %zu bytes, and it has %zu", needed, stored);
}

static bool names_protection(const uf_pack_extras *extras) {
    const int method = uf_choice("", extras->protect, UF_METHOD_NAMES, NULL);
    return extras->plan.size ? !strchr(extras->protect, '/')
                             : method >= 0 && !uf_method_needs_bounds((uf_method)method);
}

static bool read_model(uf_pack *pack, uf_model *model, unflip_error *err) {
    const uint8_t *start = uf_pack_description(&pack->image);
    uf_stream s = {.reads = true,
                   .at = start,
                   .end = start + pack->image.description_size,
                   .texts = &pack->texts,
                   .err = err};
    uf_pack_contents(&s, model, &pack->extras);
    if (s.failed || !uf_require(s.at == s.end, "its description goes on after its end", err) ||
        !uf_require(names_protection(&pack->extras), "its protection has no plan, or no proper name", err))
        return false;
    pack->extra_bytes =
        (uf_blob){pack->extras.plan.start, (size_t)(s.end - (const uint8_t *)pack->extras.plan.start)};
    pack->extra_hash = XXH3_64bits(pack->extra_bytes.start, pack->extra_bytes.size);
    model->pack = pack, model->restore_weights = uf_pack_restore_weights;
    model->graph.weights = (float *)uf_pack_weights(&pack->image), model->graph.weights_lent = true;
    const uf_feed_limits limits = uf_limits_of(model);
    return check_weights_size(&model->graph, pack->image.weights_size, err) &&
           uf_check_ends(model, &limits, err) && uf_graph_finish(&model->graph, err) &&
           uf_check_caches(model, err) && uf_pack_allow_variants(model, err);
}

uf_model *uf_pack_model(uf_pack *pack, const uf_kernels *kernels, unflip_error *err) {
    uf_model *model = uf_model_new(kernels, err);
    if (!model || read_model(pack, model, err))
        return model;
    uf_prefix_error(err, "%s", uf_pack_source_name(&pack->source));
    uf_model_close(model);
    return NULL;
}

bool uf_pack_code(const uf_pack *pack, uf_stored_code *code) {
    if (!pack || !pack->image.parts[UF_PACK_BACK].start)
        return false;
    *code = uf_pack_image_code(&pack->image);
    return true;
}

void uf_pack_drop_code(uf_pack *pack) {
    uf_pack_image_trim(&pack->image);
}

bool uf_pack_verify_extras(const uf_pack *pack, unflip_error *err) {
    return XXH3_64bits(pack->extra_bytes.start, pack->extra_bytes.size) == pack->extra_hash ||
           uf_fail(err, UNFLIP_ERROR_FAULT,
                   "the pack's plan or files were damaged in memory; open the model again");
}

uf_plan *uf_pack_read_plan(const uf_pack *pack, const uf_graph *graph, unflip_error *err) {
    const uint8_t *start = pack->extras.plan.start;
    uf_arena texts = {0};
    uf_stream s = {
        .reads = true, .at = start, .end = start + pack->extras.plan.size, .texts = &texts, .err = err};
    uf_plan *plan = uf_pack_verify_extras(pack, err) ? uf_plan_new(graph, err) : NULL;
    if (plan)
        uf_pack_plan(&s, plan);
    uf_arena_free(&texts);
    if (!s.failed)
        return plan;
    uf_prefix_error(err, "%s", uf_pack_source_name(&pack->source));
    uf_plan_free(plan);
    return NULL;
}

const uf_packed_file *uf_pack_find_file(const uf_pack *pack, const char *name) {
    for (size_t i = 0; i < pack->extras.files.count; i++)
        if (!strcmp(pack->extras.files.items[i].name, name))
            return &pack->extras.files.items[i];
    return NULL;
}

void uf_pack_list_memory(const uf_pack *pack, uf_memory_list *list) {
    uf_list_memory(list, pack, sizeof *pack);
    uf_list_arena(list, &pack->texts);
    UF_LIST_ARRAY(list, &pack->extras.files);
}
