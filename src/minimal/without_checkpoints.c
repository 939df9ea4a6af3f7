/* In place of everything that reads another kind of file than a pack, or builds a graph. */
#include <string.h>

#include "base/file.h"
#include "fault/csv_file.h"
#include "formats/image.h"
#include "guard/plan.h"
#include "models/imported.h"
#include "models/variants.h"
#include "pack/pack.h"

static void *refuse(const char *path, const char *reason, unflip_error *err) {
    uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "%s: the minimal run-time %s", path, reason);
    return NULL;
}

uf_model *uf_model_open(const char *path, const uf_kernels *kernels, uf_dtype dtype, unflip_error *err) {
    if (!uf_is_file(path) && !uf_is_folder(path)) {
        uf_fail(err, UNFLIP_ERROR_IO, "%s: no such file", path);
        return NULL;
    }
    return refuse(path, "opens only packs, and this is none; `unflip pack` makes one", err);
}

void uf_model_close_files(uf_model *model) {}

bool uf_model_load(uf_model *model, uf_pool *pool, uint64_t *hash, unflip_error *err) {
    return refuse("a checkpoint", "opens only packs", err);
}

bool uf_model_hash(uf_model *model, uf_pool *pool, uint64_t *hash, unflip_error *err) {
    return uf_model_load(model, pool, hash, err);
}

bool uf_model_reserve_load(uf_model *model, const uf_pool *pool, unflip_error *err) {
    return true;
}

bool uf_pack_write(const uf_model *model, const char *protect, const uf_plan *plan, uf_pool *pool,
                   uf_pack_image *image, unflip_error *err) {
    return refuse("unflip_pack", "verifies and mends packs, but makes none", err);
}

bool uf_pack_allow_variants(uf_model *model, unflip_error *err) {
    return true;
}

const uf_model *uf_model_variant(const uf_model *model, const unflip_shape *shapes, size_t count,
                                 unflip_error *err) {
    if (model->graph_for_each_length)
        return refuse("the pack", "builds no graphs, and this model needs one for each length of text", err);
    if (model->imported && model->head.kind != UNFLIP_HEAD_ARRAYS)
        return refuse("the input", "gives a model with this task only texts or pixels", err);
    char text[UF_SHAPE_TEXT_SIZE];
    const unflip_shape image = {3, {3, (size_t)model->vision.height, (size_t)model->vision.width}};
    size_t port = 0;
    while (model->imported && port + 1 < count &&
           !memcmp(&shapes[port], &model->imported->shapes[port], sizeof *shapes))
        port++;
    uf_fail(err, UNFLIP_ERROR_UNSUPPORTED,
            "the minimal run-time runs only the packed shape, which is %s for \"%s\"",
            uf_shape_text(model->imported ? &model->imported->shapes[port] : &image, "0", text),
            model->imported ? model->inputs.items[port].name : "the resized image");
    return NULL;
}

bool uf_variant_hold(const uf_model *model, const uf_model *variant, unflip_error *err) {
    return refuse("the input", "builds no graphs", err);
}

void uf_variant_release(const uf_model *model, const uf_model *variant) {}

uf_plan *uf_plan_read(const char *path, const uf_graph *graph, const uint64_t fingerprints[2],
                      unflip_error *err) {
    return refuse(path, "reads no plan from a file; pack the model with it", err);
}

uf_fault_list *uf_fault_list_read(const char *path, const uf_graph *graph, const uf_fault_model *defaults,
                                  unflip_error *err) {
    return refuse(path, "draws faults, but reads no list of them", err);
}

bool uf_read_csv_list(uf_fault_list *list, const char *path, const uf_graph *graph,
                      const uf_param_origin *origins, const uf_fault_model *defaults, unflip_error *err) {
    return uf_fault_list_read(path, graph, defaults, err);
}

bool uf_write_csv_list(FILE *log, FILE *csv, char separator, const uf_graph *graph,
                       const uf_param_origin *origins, unflip_error *err) {
    return refuse("`log`", "writes faults only as JSON Lines", err);
}

bool uf_image_load(const char *path, uf_image *image, unflip_error *err) {
    *image = (uf_image){0};
    return refuse(path, "decodes no images; give `pixels`", err);
}
