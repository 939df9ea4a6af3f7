#include "pack/origins.h"

#include <string.h>

#include "formats/checkpoint.h"
#include "pack/pack.h"

static void origin_fields(uf_stream *s, uf_param_origin *origin) {
    const char *tensor = uf_stream_word(s, origin->tensor ? origin->tensor : "");
    if (!*tensor)
        return;
    origin->tensor = tensor;
    UF_INT32(s, origin->shape.rank, 0, UF_MAX_RANK);
    for (int axis = 0; axis < origin->shape.rank; axis++)
        UF_INT32(s, origin->shape.sizes[axis], 1, INT32_MAX);
    UF_INT64(s, origin->first);
    UF_INT64(s, origin->stride);
}

static bool read_from_pack(const uf_model *model, uf_param_origin *origins, uf_arena *memory,
                           unflip_error *err) {
    if (!uf_pack_verify_extras(model->pack, err))
        return false;
    const uf_packed_file *file = uf_pack_find_file(model->pack, UF_PACKED_ORIGINS);
    if (!file)
        return true;
    const uint8_t *start = file->bytes.start;
    uf_stream s = {.reads = true, .at = start, .end = start + file->bytes.size, .texts = memory, .err = err};
    for (size_t i = 0; i < model->graph.params.count && !s.failed; i++)
        origin_fields(&s, &origins[i]);
    return !s.failed || uf_fail_at(err, "%s", uf_pack_source_name(&model->pack->source));
}

uf_param_origin *uf_list_origins(const uf_model *model, uf_arena *memory, unflip_error *err) {
    const size_t size = (model->graph.params.count + 1) * sizeof(uf_param_origin);
    uf_param_origin *origins = uf_arena_alloc(memory, size, err);
    if (!origins)
        return NULL;
    memset(origins, 0, size);
    if (model->pack)
        return read_from_pack(model, origins, memory, err) ? origins : NULL;
    for (size_t i = 0; !model->imported && i < model->sources.count; i++) {
        const uf_source *source = &model->sources.items[i];
        if (!source->tensor || source->tensor->rank > UF_MAX_RANK)
            continue;
        origins[i] = (uf_param_origin){.tensor = source->tensor->name,
                                       .shape.rank = source->tensor->rank,
                                       .first = source->first,
                                       .stride = source->stride};
        memcpy(origins[i].shape.sizes, source->tensor->shape, (size_t)source->tensor->rank * sizeof(size_t));
    }
    return origins;
}

bool uf_write_origins(const uf_model *model, uf_bytes *file, unflip_error *err) {
    uf_arena memory = {0};
    uf_param_origin *origins = uf_list_origins(model, &memory, err);
    uf_stream s = {.failed = !origins, .err = err};
    for (size_t i = 0; origins && i < model->graph.params.count; i++)
        origin_fields(&s, &origins[i]);
    uf_arena_free(&memory);
    *file = s.written;
    return !s.failed;
}
