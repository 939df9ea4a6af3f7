#include "models/variants.h"

#include <string.h>
#include <xxhash.h>

#include "base/map.h"
#include "base/pages.h"
#include "formats/checkpoint.h"

static const size_t MOST_IDLE_BYTES = (size_t)128 << 20; /* of the tables of variants that nothing runs */

typedef struct {
    uf_model *model;
    unflip_shape *shapes;
    size_t table_bytes; /* 0 while its tables are released */
    size_t holders;
    uint64_t last_use;
    uint64_t ops_hash, tables_hash; /* no guard watches a variant that is idle */
} entry;

struct uf_variants {
    uf_mutex lock;
    uf_map by_shapes; /* to places in the list */
    UF_ARRAY(entry) list;
    uint64_t uses;
};

struct uf_variants *uf_variants_new(unflip_error *err) {
    struct uf_variants *variants = UF_NEW(struct uf_variants, 1, err);
    if (variants)
        variants->lock = uf_mutex_new();
    return variants;
}

static void close_variant(uf_model *variant) {
    if (variant && variant->borrows_weights)
        variant->graph.weights = NULL, variant->graph.weights_size = 0;
    uf_model_close(variant);
}

void uf_variants_free(struct uf_variants *variants) {
    if (!variants)
        return;
    for (size_t i = 0; i < variants->list.count; i++) {
        close_variant(variants->list.items[i].model);
        free(variants->list.items[i].shapes);
    }
    free(variants->list.items);
    uf_map_free(&variants->by_shapes);
    free(variants);
}

uint64_t uf_source_signature(const uf_source *source, size_t count) {
    if (source->tensor)
        return XXH3_64bits_withSeed((const uint64_t[]){source->first, source->stride}, 2 * sizeof(uint64_t),
                                    XXH3_64bits(source->tensor->name, strlen(source->tensor->name)));
    return source->table ? XXH3_64bits(source->table, count * sizeof(float)) : source->signature;
}

static bool same_source(const uf_source *a, const uf_source *b, size_t count) {
    if (a->signature || b->signature)
        return uf_source_signature(a, count) == uf_source_signature(b, count);
    if (a->tensor && b->tensor)
        return !strcmp(a->tensor->name, b->tensor->name) && a->first == b->first && a->stride == b->stride;
    return !a->tensor && !b->tensor &&
           (a->table && b->table ? !memcmp(a->table, b->table, count * sizeof(float)) : a->table == b->table);
}

bool uf_same_params(const uf_model *a, const uf_model *b) {
    bool same = a->graph.params.count == b->graph.params.count;
    for (size_t i = 0; same && i < a->graph.params.count; i++) {
        const uf_param *x = &a->graph.params.items[i], *y = &b->graph.params.items[i];
        same = x->rows == y->rows && x->columns == y->columns && x->type == y->type &&
               x->packed == y->packed &&
               same_source(&a->sources.items[i], &b->sources.items[i], x->rows * x->columns);
    }
    return same;
}

/* What faults, checks and bounds take from the model's own graph must hold for the variant's too. */
static bool same_sites(const uf_graph *a, const uf_graph *b) {
    bool same = a->ops.count == b->ops.count && a->entries.items->modes == b->entries.items->modes;
    for (size_t i = 0; same && i < a->ops.count; i++) {
        const uf_op *x = &a->ops.items[i], *y = &b->ops.items[i];
        same = !strcmp(x->name, y->name) && x->kind->product == y->kind->product &&
               x->kind->bounds == y->kind->bounds && x->kind->head_blocks == y->kind->head_blocks &&
               !memcmp(x->params, y->params, sizeof x->params) && x->value.type == y->value.type &&
               x->value.heads == y->value.heads &&
               (x->kind->bounds != UF_CHANNEL_BOUNDS || x->value.width == y->value.width);
    }
    return same;
}

static void borrow_weights(uf_model *variant, const uf_model *owner) {
    uf_graph *graph = &variant->graph;
    uf_pages_free(graph->weights, graph->weights_size * sizeof(float));
    graph->weights = owner->graph.weights;
    variant->borrows_weights = true, variant->weights_hash = owner->weights_hash;
    for (size_t i = 0; i < graph->params.count; i++)
        graph->params.items[i] = owner->graph.params.items[i];
}

/* The model repairs the weights, and its checksums are made for its own blocks. */
static void join_model(uf_model *variant, const uf_model *model) {
    uf_graph *graph = &variant->graph;
    borrow_weights(variant, model);
    for (size_t i = 0; i < variant->sources.count; i++) {
        free(variant->sources.items[i].table);
        variant->sources.items[i].table = NULL;
    }
    for (; variant->checkpoints.count; variant->checkpoints.count--)
        uf_checkpoint_close(variant->checkpoints.items[variant->checkpoints.count - 1]);
    graph->block = model->graph.block;
    for (size_t i = 0; i < graph->ops.count; i++)
        graph->ops.items[i].value.block = model->graph.ops.items[i].value.block;
}

/* Variants that stand alone share their weights with each other where they can. */
static bool find_weights(uf_model *variant, const uf_model *model, unflip_error *err) {
    const struct uf_variants *earlier = model->variants;
    if (model->pack && !uf_same_params(variant, model))
        return uf_fail(
            err, UNFLIP_ERROR_UNSUPPORTED,
            "such inputs need other weights than the pack holds; export the model for them, and pack that");
    variant->pack = model->pack, variant->restore_weights = model->restore_weights;
    for (size_t i = 0; i < earlier->list.count; i++)
        if (earlier->list.items[i].model->stands_alone &&
            uf_same_params(variant, earlier->list.items[i].model)) {
            borrow_weights(variant, earlier->list.items[i].model);
            return true;
        }
    return model->pack ? variant->restore_weights(variant->pack, variant->graph.weights, err)
                       : uf_model_load(variant, NULL, &variant->weights_hash, err);
}

static bool keeps_outliers(const uf_graph *graph) {
    for (size_t i = 0; i < graph->params.count; i++)
        if (graph->params.items[i].precise)
            return true;
    return false;
}

static uf_model *build_graph(const uf_model *model, const unflip_shape *shapes, unflip_error *err) {
    uf_model *variant = uf_model_new(model->graph.kernels, err);
    if (!variant)
        return NULL;
    variant->architecture = model->architecture, variant->graph.sizes_vary = true;
    const bool built = model->build_variant(variant, model, shapes, err);
    variant->has_outliers = keeps_outliers(&model->graph); /* one token alone shows no mask */
    if (built && uf_model_finish(variant, uf_graph_dtype(&model->graph), err))
        return variant;
    uf_model_close(variant);
    return NULL;
}

static uf_model *build(const uf_model *model, const unflip_shape *shapes, unflip_error *err) {
    uf_model *variant = build_graph(model, shapes, err);
    if (!variant)
        return NULL;
    variant->stands_alone =
        !same_sites(&variant->graph, &model->graph) || !uf_same_params(variant, model) ||
        (variant->head.kind == UNFLIP_HEAD_ARRAYS) != (model->head.kind == UNFLIP_HEAD_ARRAYS);
    if (!variant->stands_alone)
        join_model(variant, model);
    if (!variant->stands_alone || find_weights(variant, model, err))
        return variant;
    close_variant(variant);
    return NULL;
}

static uint64_t hash_ops(const uf_graph *graph) {
    return XXH3_64bits(graph->ops.items, graph->ops.count * sizeof *graph->ops.items);
}

/* Also adds their size to *bytes. */
static uint64_t hash_tables(const uf_graph *graph, size_t *bytes) {
    uint64_t hash = 0;
    for (const uf_op *op = graph->ops.items; op < graph->ops.items + graph->ops.count; op++)
        for (int i = UF_NONE; i < op->inputs; i++) {
            const void *table = i == UF_NONE ? op->attributes.more : op->maps[i].table;
            const size_t size = i == UF_NONE ? op->attributes.more_size
                                             : op->value.rows * op->maps[i].count * sizeof(int32_t);
            hash = table ? XXH3_64bits_withSeed(table, size, hash) : hash;
            *bytes += table ? size : 0;
        }
    return hash;
}

static void note_tables(entry *e) {
    e->table_bytes = 1;
    e->ops_hash = hash_ops(&e->model->graph), e->tables_hash = hash_tables(&e->model->graph, &e->table_bytes);
}

/* Gives the graph those of `from`, which was built for the same shapes; or none, if that is NULL. */
static void replace_tables(uf_graph *graph, uf_graph *from) {
    uf_arena_free(&graph->tables);
    graph->zeros = from ? from->zeros : NULL;
    for (size_t number = 0; number < graph->ops.count; number++) {
        uf_op *op = &graph->ops.items[number];
        op->attributes.more = from ? from->ops.items[number].attributes.more : NULL;
        for (int i = 0; i < op->inputs; i++)
            op->maps[i].table = from ? from->ops.items[number].maps[i].table : NULL;
    }
    if (from)
        graph->tables = from->tables, from->tables = (uf_arena){0};
}

/* Damage to the ops stays as a difference from their hash. */
static void release_tables(entry *e) {
    e->ops_hash -= hash_ops(&e->model->graph);
    replace_tables(&e->model->graph, NULL);
    e->ops_hash += hash_ops(&e->model->graph);
    e->table_bytes = 0;
}

/* The least recently used go first. */
static void release_idle_tables(struct uf_variants *v) {
    for (;;) {
        entry *oldest = NULL;
        size_t idle_bytes = 0;
        for (entry *e = v->list.items; e < v->list.items + v->list.count; e++)
            if (e->table_bytes && !e->holders) {
                idle_bytes += e->table_bytes;
                oldest = !oldest || e->last_use < oldest->last_use ? e : oldest;
            }
        if (!oldest || idle_bytes <= MOST_IDLE_BYTES)
            return;
        release_tables(oldest);
    }
}

static bool add_entry(const uf_model *model, const unflip_shape *shapes, size_t count, unflip_error *err) {
    struct uf_variants *v = model->variants;
    entry e = {.shapes = UF_NEW(unflip_shape, count + 1, err), .last_use = ++v->uses};
    if (!e.shapes || !UF_RESERVE(&v->list, v->list.count + 1, err) ||
        !(e.model = build(model, shapes, err))) {
        free(e.shapes);
        return false;
    }
    memcpy(e.shapes, shapes, count * sizeof *shapes);
    note_tables(&e);
    v->list.items[v->list.count++] = e;
    release_idle_tables(v);
    return true;
}

const uf_model *uf_model_variant(const uf_model *model, const unflip_shape *shapes, size_t count,
                                 unflip_error *err) {
    struct uf_variants *v = model->variants;
    uf_lock(&v->lock);
    int32_t *place = uf_map_insert(&v->by_shapes, shapes, count * sizeof *shapes, UF_NONE, err);
    if (place && *place == UF_NONE && add_entry(model, shapes, count, err))
        *place = (int32_t)v->list.count - 1;
    const uf_model *variant = place && *place != UF_NONE ? v->list.items[*place].model : NULL;
    uf_unlock(&v->lock);
    return variant;
}

static entry *entry_of(const struct uf_variants *v, const uf_model *variant) {
    entry *e = v->list.items;
    while (e->model != variant)
        e++;
    return e;
}

/* Makes an idle variant ready to run. Tables that were released or damaged are built again. */
static bool wake(const uf_model *model, entry *e, unflip_error *err) {
    uf_graph *graph = &e->model->graph;
    if (hash_ops(graph) != e->ops_hash)
        return uf_fail(err, UNFLIP_ERROR_FAULT,
                       "the graph for this input's shape is damaged; open the model again");
    if (e->table_bytes && hash_tables(graph, &(size_t){0}) == e->tables_hash)
        return true;
    release_tables(e);
    uf_model *again = build_graph(model, e->shapes, err);
    const bool ok =
        again && (again->graph.ops.count == graph->ops.count ||
                  uf_fail(err, UNFLIP_ERROR_FORMAT, "the model's files have changed since it was opened"));
    if (ok) {
        replace_tables(graph, &again->graph);
        note_tables(e);
    }
    uf_model_close(again);
    return ok;
}

bool uf_variant_hold(const uf_model *model, const uf_model *variant, unflip_error *err) {
    struct uf_variants *v = model->variants;
    uf_lock(&v->lock);
    entry *e = entry_of(v, variant);
    const bool ready = e->holders || wake(model, e, err);
    e->holders += ready;
    uf_unlock(&v->lock);
    return ready;
}

void uf_variant_release(const uf_model *model, const uf_model *variant) {
    struct uf_variants *v = model->variants;
    uf_lock(&v->lock);
    entry *e = entry_of(v, variant);
    e->holders--, e->last_use = ++v->uses;
    release_idle_tables(v);
    uf_unlock(&v->lock);
}
