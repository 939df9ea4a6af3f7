/* Opening a model, and saying what it is. */
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "graph/sites.h"
#include "runtime/backends.h"
#include "runtime/protect.h"
#include "text/tables.h"

uf_method uf_method_named(const char *protect) {
    const int method = uf_choice("", protect, UF_METHOD_NAMES, NULL);
    return method < 0 ? UF_UNGUARDED : (uf_method)method;
}

uf_protection *uf_protect(const uf_model *model, const char *protect, const char *guard_sites,
                          const uf_plan *observed, uf_pool *pool, unflip_error *err) {
    const uf_graph *graph = &model->graph;
    const int method = uf_choice("`protect`", protect, UF_METHOD_NAMES, err);
    if (method < 0) {
        if (!uf_is_file(protect) && !strpbrk(protect, "./"))
            return NULL;
        if (guard_sites) {
            uf_fail(err, UNFLIP_ERROR_USAGE,
                    "`guard_sites` narrows a method; the plan %s names its own sites", protect);
            return NULL;
        }
        return uf_protection_new(
            uf_plan_read(protect, graph,
                         (const uint64_t[]){uf_model_fingerprint(model), uf_model_first_fingerprint(model)},
                         err),
            pool, err);
    }
    if (uf_method_needs_bounds((uf_method)method) && !observed) {
        uf_fail(err, UNFLIP_ERROR_USAGE,
                "`protect` %s needs bounds: give `calibrate` DATA, or a plan from `unflip harden`", protect);
        return NULL;
    }
    uint8_t *marks = guard_sites ? uf_select_sites(graph, guard_sites, err) : NULL;
    uf_plan *plan =
        marks || !guard_sites ? uf_plan_make(graph, (uf_method)method, marks, observed, err) : NULL;
    free(marks);
    return uf_protection_new(plan, pool, err);
}

static bool load(unflip_model *model, const char *folder, const unflip_model_options *o, unflip_error *err) {
    uf_dtype dtype = {.type = UF_F32};
    const uf_kernels *kernels = uf_kernels_choose(o->isa, err);
    if (!kernels || (o->dtype && !uf_dtype_named(o->dtype, &dtype, err)) ||
        !(model->backend = uf_backend_open(o->device, dtype, kernels, err)) ||
        !(model->protect = uf_format(err, "%s", o->protect ? o->protect : "repair")) ||
        !(model->loaded = uf_model_open(folder, kernels, dtype, err)))
        return false;
    const uf_graph *graph = &model->loaded->graph;
    uf_pool *pool = uf_pool_new(o->threads, err);
    bool ok = pool && uf_model_load(model->loaded, pool, &model->loaded->weights_hash, err) &&
              uf_backend_share(model->backend, graph->weights, graph->weights_size * sizeof(float), err) &&
              (model->protection = uf_protect_with_guards(model->loaded, model->protect, o, NULL, pool, err));
    uf_pool_free(pool);
    if (ok && model->loaded->tokenizer)
        uf_tokenizer_seal(model->loaded->tokenizer);
    return ok && (!model->protection->code || uf_guard_constants(model, err));
}

unflip_model *unflip_model_open(const char *folder, const unflip_model_options *options, unflip_error *err) {
    unflip_model *model = UF_NEW(unflip_model, 1, err);
    if (!model)
        return NULL;
    /* Busy readers must not keep a repair waiting for ever. */
    model->weights_lock = uf_rwlock_new();
    if (load(model, folder, options ? options : &(unflip_model_options){0}, err))
        return model;
    unflip_model_close(model);
    return NULL;
}

void unflip_model_close(unflip_model *model) {
    if (!model)
        return;
    unflip_model_stop_scrubbing(model);
    uf_free_constants(model);
    if (model->backend)
        model->backend->close(model->backend);
    uf_protection_free(model->protection);
    uf_model_close(model->loaded);
    free(model->protect);
    free(model);
}

unflip_model *uf_model_borrow(uf_model *loaded, uf_backend *backend, const char *protect, uf_pool *pool,
                              unflip_error *err) {
    unflip_model *model = UF_NEW(unflip_model, 1, err);
    if (!model ||
        !uf_backend_share(backend, loaded->graph.weights, loaded->graph.weights_size * sizeof(float), err)) {
        free(model);
        return NULL;
    }
    model->loaded = loaded, model->backend = backend;
    model->weights_lock = uf_rwlock_new();
    if ((model->protection = uf_protect(loaded, protect, NULL, NULL, pool, err)))
        return model;
    uf_model_give_back(model, model);
    return NULL;
}

void uf_model_give_back(unflip_model *model, unflip_model *owner) {
    if (!model)
        return;
    for (size_t i = 0; i < UF_COUNT(model->counts); i++)
        owner->counts[i] += model->counts[i];
    uf_backend_unshare(model->backend, model->loaded->graph.weights);
    model->loaded = NULL, model->backend = NULL;
    unflip_model_close(model);
}

unflip_model_info unflip_model_describe(const unflip_model *model) {
    const uf_model *m = model->loaded;
    const uf_graph *graph = &m->graph;
    unflip_model_info info = {.architecture = m->architecture,
                              .isa = model->backend->name,
                              .dtype = uf_dtype_name(uf_graph_dtype(graph)),
                              .protect = model->protect,
                              .takes_images = uf_takes_images(m),
                              .takes_texts = m->tokenizer != NULL,
                              .outputs = m->outputs.items,
                              .output_count = m->outputs.count,
                              .usual_mode = m->usual_mode,
                              .max_tokens = graph->most_tokens,
                              .weight_count = m->weight_count,
                              .site_count = graph->ops.count,
                              .weight_bytes = graph->weights_size * sizeof(float),
                              .labels = m->labels.items,
                              .label_count = m->labels.count,
                              .head = m->head.kind,
                              .similarity = UF_SIMILARITY_NAMES[m->head.similarity]};
    for (size_t mode = 0; mode < UF_COUNT(info.can); mode++)
        info.can[mode] = uf_model_can(m, (unflip_mode)mode);
    info.inputs = uf_model_inputs(m, &info.input_count);
    info.embedding_width = uf_model_vector_width(m, UNFLIP_EMBED);
    void *starts[UF_MAX_GUARD_SPANS];
    size_t sizes[UF_MAX_GUARD_SPANS];
    for (size_t i = uf_protection_memory(model->protection, starts, sizes); i-- > 0;)
        info.guard_bytes += sizes[i];
    info.guard_bytes += model->protection->data_code ? model->protection->data_code->parity.size : 0;
    info.guard_bytes +=
        uf_constants_overhead(model->constants) + uf_constants_overhead(model->protection->constants);
    return info;
}

const char *unflip_model_prompt(const unflip_model *model, const char *name) {
    return uf_model_prompt(model->loaded, name);
}

bool uf_check_mode(const uf_model *model, unflip_mode mode, unflip_error *err) {
    static const char *const abilities[] = {"give embeddings", "classify", "write text", "score text"};
    if ((unsigned)mode >= UF_COUNT(abilities))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "there is no mode %d", (int)mode);
    return uf_model_can(model, mode) ||
           uf_fail(err, UNFLIP_ERROR_UNSUPPORTED, "this %s checkpoint cannot %s; it can %s",
                   model->architecture, abilities[mode], abilities[model->usual_mode]);
}
