#include "models/variants.h"

#include <pthread.h>
#include <string.h>

#include "base/map.h"
#include "base/pages.h"

struct uf_variants {
    pthread_mutex_t lock;
    uf_map by_shapes; /* to places in the list */
    UF_ARRAY(uf_model *) list;
};

struct uf_variants *uf_variants_new(unflip_error *err) {
    struct uf_variants *variants = UF_NEW(struct uf_variants, 1, err);
    if (variants)
        variants->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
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
    for (size_t i = 0; i < variants->list.count; i++)
        close_variant(variants->list.items[i]);
    free(variants->list.items);
    uf_map_free(&variants->by_shapes);
    free(variants);
}

static bool same_source(const uf_source *a, const uf_source *b, size_t count) {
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
               x->kind->bounds == y->kind->bounds && !memcmp(x->params, y->params, sizeof x->params) &&
               x->value.type == y->value.type && x->value.heads == y->value.heads &&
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
    graph->block = model->graph.block;
    for (size_t i = 0; i < graph->ops.count; i++)
        graph->ops.items[i].value.block = model->graph.ops.items[i].value.block;
}

/* Variants that stand alone share their weights with each other where they can. */
static bool find_weights(uf_model *variant, const struct uf_variants *earlier, unflip_error *err) {
    for (size_t i = 0; i < earlier->list.count; i++)
        if (earlier->list.items[i]->stands_alone && uf_same_params(variant, earlier->list.items[i])) {
            borrow_weights(variant, earlier->list.items[i]);
            return true;
        }
    return uf_model_load(variant, NULL, &variant->weights_hash, err);
}

static uf_model *build(const uf_model *model, const unflip_shape *shapes, unflip_error *err) {
    uf_model *variant = uf_model_new(model->graph.kernels, err);
    if (!variant)
        return NULL;
    variant->architecture = model->architecture, variant->graph.sizes_vary = true;
    bool ok =
        model->build_variant(variant, model, shapes, err) && uf_model_finish(variant, model->graph.type, err);
    variant->stands_alone =
        !ok || !same_sites(&variant->graph, &model->graph) || !uf_same_params(variant, model) ||
        (variant->head.kind == UNFLIP_HEAD_ARRAYS) != (model->head.kind == UNFLIP_HEAD_ARRAYS);
    if (!variant->stands_alone)
        join_model(variant, model);
    else if (ok)
        ok = find_weights(variant, model->variants, err);
    if (ok)
        return variant;
    close_variant(variant);
    return NULL;
}

const uf_model *uf_model_variant(const uf_model *model, const unflip_shape *shapes, size_t count,
                                 unflip_error *err) {
    struct uf_variants *v = model->variants;
    uf_model *variant = NULL;
    pthread_mutex_lock(&v->lock);
    int32_t *place = uf_map_insert(&v->by_shapes, shapes, count * sizeof *shapes, UF_NONE, err);
    if (place && *place != UF_NONE) {
        variant = v->list.items[*place];
    } else if (place && UF_RESERVE(&v->list, v->list.count + 1, err) &&
               (variant = build(model, shapes, err))) {
        *place = (int32_t)v->list.count;
        v->list.items[v->list.count++] = variant;
    }
    pthread_mutex_unlock(&v->lock);
    return variant;
}
