/* Opening a model, and saying what it is. */
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/words.h"
#include "graph/sites.h"
#include "pack/pack.h"
#include "runtime/backends.h"
#include "runtime/protect.h"
#include "text/tables.h"

uf_method uf_method_named(const char *protect) {
    const int method = uf_choice("", protect, UF_METHOD_NAMES, NULL);
    return method < 0 ? UF_UNGUARDED : (uf_method)method;
}

uf_plan *uf_packed_plan(const uf_model *model, unflip_error *err) {
    const uf_pack_extras *packed = &model->pack->extras;
    if (packed->plan.size)
        return uf_pack_read_plan(model->pack, &model->graph, err);
    return uf_plan_make(&model->graph, uf_method_named(packed->protect), NULL, NULL, err);
}

/* A method that needs bounds finds them in a pack that was made with it. */
static bool names_packed_plan(const uf_model *model, const char *protect, const uf_plan *observed) {
    return model->pack && !model->stands_alone &&
           (!strcasecmp(protect, UF_PACKED_PROTECTION) ||
            (!observed && uf_method_needs_bounds(uf_method_named(protect)) &&
             !strcasecmp(protect, model->pack->extras.protect)));
}

static uf_plan *plan_named(const uf_model *model, const char *protect, const char *guard_sites,
                           const uf_plan *observed, unflip_error *err) {
    const uf_graph *graph = &model->graph;
    const bool packed = names_packed_plan(model, protect, observed);
    const int method = packed ? -1 : uf_choice("`protect`", protect, UF_METHOD_NAMES, err);
    if (method < 0) {
        if (!packed && !uf_is_file(protect) && !strpbrk(protect, "./"))
            return NULL;
        if (guard_sites) {
            uf_fail(err, UNFLIP_ERROR_USAGE,
                    "`guard_sites` narrows a method; the plan %s names its own sites",
                    packed ? "in the pack" : protect);
            return NULL;
        }
        return packed ? uf_packed_plan(model, err)
                      : uf_plan_read(protect, graph,
                                     (const uint64_t[]){uf_model_fingerprint(model),
                                                        uf_model_first_fingerprint(model)},
                                     err);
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
    return plan;
}

uf_protection *uf_protect(const uf_model *model, const char *protect, const char *guard_sites,
                          const uf_plan *observed, uf_pool *pool, unflip_error *err) {
    uf_stored_code code;
    return uf_protection_with_code(plan_named(model, protect, guard_sites, observed, err),
                                   uf_pack_code(model->pack, &code) ? &code : NULL, pool, err);
}

typedef struct {
    const unflip_model_options *options;
    const uf_kernels *kernels;
    uf_dtype dtype;
    uf_pool *pool;
} opening;

static bool load_checkpoint(unflip_model *model, const char *path, const opening *o, unflip_error *err) {
    if (o->options->sha256)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`sha256` pins a pack, and %s is none", path);
    return (model->backend = uf_backend_open(o->options->device, o->dtype, o->kernels, err)) &&
           (model->loaded = uf_model_open(path, o->kernels, o->dtype, err)) &&
           uf_model_load(model->loaded, o->pool, &model->loaded->weights_hash, err);
}

/* Takes the source. */
static bool load_pack(unflip_model *model, uf_pack_source source, const opening *o, unflip_error *err) {
    if (!(model->pack = uf_pack_open(source, o->options->sha256, o->pool, err)) ||
        !(model->loaded = uf_pack_model(model->pack, o->kernels, err)))
        return false;
    const uf_dtype dtype = uf_graph_dtype(&model->loaded->graph);
    if (o->options->dtype && (o->dtype.type != dtype.type || o->dtype.pure != dtype.pure))
        return uf_fail(
            err, UNFLIP_ERROR_USAGE, "`dtype`: %s holds weights in %s; pack the checkpoint again for %s",
            uf_pack_source_name(&model->pack->source), uf_dtype_name(dtype), uf_dtype_name(o->dtype));
    model->counts[UNFLIP_EVENT_RESTORE] = model->pack->image.was_damaged;
    return (model->backend = uf_backend_open(o->options->device, dtype, o->kernels, err)) != NULL;
}

static bool load_path(unflip_model *model, const char *path, const opening *o, unflip_error *err) {
    uf_pack_source source = {0};
    if (!uf_is_pack(path))
        return load_checkpoint(model, path, o, err);
    if (uf_pack_source_open(&source, path, err))
        return load_pack(model, source, o, err);
    uf_pack_source_close(&source);
    return false;
}

/* A pack needs its guard to be given again, which must not move the guard from the sites that were packed. */
static bool names_packed_guard(const unflip_model *model, const unflip_model_options *options) {
    if (!model->pack->extras.plan.size || !options->guard_count || options->guard_sites)
        return false;
    uf_plan *plan = uf_packed_plan(model->loaded, &(unflip_error){0});
    const bool names = plan && plan->custom.name && !strcmp(plan->custom.name, options->protect);
    uf_plan_free(plan);
    return names;
}

static bool protect(unflip_model *model, const opening *o, unflip_error *err) {
    const uf_graph *graph = &model->loaded->graph;
    const char *given = o->options->protect;
    const char *usual = model->pack ? model->pack->extras.protect : "repair";
    const bool packed = model->pack && (given ? !strcasecmp(given, UF_PACKED_PROTECTION) ||
                                                    names_packed_guard(model, o->options)
                                              : model->pack->extras.plan.size > 0);
    if (!(model->protect = uf_format(err, "%s", given && !packed ? given : usual)) ||
        !uf_backend_share(model->backend, graph->weights, graph->weights_size * sizeof(float), err) ||
        !(model->protection = uf_protect_with_guards(
              model->loaded, packed ? UF_PACKED_PROTECTION : model->protect, o->options, NULL, o->pool, err)))
        return false;
    if (model->pack)
        uf_pack_drop_code(model->pack);
    if (model->loaded->tokenizer)
        uf_tokenizer_seal(model->loaded->tokenizer);
    return !model->protection->code || uf_guard_constants(model, err);
}

/* From the path, or else from the memory. */
static unflip_model *open_model(const char *path, uf_pack_source memory, const unflip_model_options *options,
                                unflip_error *err) {
    opening o = {
        .options = options, .kernels = uf_kernels_choose(options->isa, err), .dtype = {.type = UF_F32}};
    if (!o.kernels || (options->dtype && !uf_dtype_named(options->dtype, &o.dtype, err)))
        return NULL;
    /* Beside a GPU, the host must add up attention's scores in the device's order, which bf16's dots do not.
     */
    if (options->device && strcasecmp(options->device, "cpu") != 0 && !strcmp(o.kernels->name, "avx512bf16"))
        o.kernels = uf_kernels_choose("avx512vnni", err);
    unflip_model *model = UF_NEW(unflip_model, 1, err);
    if (!model)
        return NULL;
    /* Busy readers must not keep a repair waiting for ever. */
    model->weights_lock = uf_rwlock_new();
    const bool ok = (o.pool = uf_pool_new(options->threads, err)) &&
                    (path ? load_path(model, path, &o, err) : load_pack(model, memory, &o, err)) &&
                    protect(model, &o, err);
    uf_pool_free(o.pool);
    if (ok)
        return model;
    unflip_model_close(model);
    return NULL;
}

unflip_model *unflip_model_open(const char *folder, const unflip_model_options *options, unflip_error *err) {
    return open_model(folder, (uf_pack_source){0}, options ? options : &(unflip_model_options){0}, err);
}

unflip_model *unflip_model_open_memory(const void *bytes, size_t size, const unflip_model_options *options,
                                       unflip_error *err) {
    const uf_pack_source memory = {.bytes = bytes, .size = size, .in_place = options && options->in_place};
    if (bytes && !(memory.in_place && (uintptr_t)bytes % UF_PACK_ALIGNMENT))
        return open_model(NULL, memory, options ? options : &(unflip_model_options){0}, err);
    uf_set_error(err, UNFLIP_ERROR_USAGE,
                 bytes ? "`in_place` needs a pack at an address that is a multiple of 64"
                       : "the pack's bytes are NULL");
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
    uf_pack_close(model->pack);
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
