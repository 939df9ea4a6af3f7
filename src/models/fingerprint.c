#include <xxhash.h>

#include "models/model.h"
#include "ops/ops.h"

static uint64_t add_text(uint64_t hash, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

/* Numbers are hashed as doubles, whose bytes are the same wherever unflip runs. */
#define ADD_NUMBERS(hash, ...)                                                                               \
    XXH3_64bits_withSeed((const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}), hash)

/* A scale counts as one value. Whether it lists outliers belongs to the arithmetic, and not to the model. */
static double channels_of(const uf_op *op) {
    return op->kind == &uf_op_row_scale ? 1 : (double)op->value.width;
}

uint64_t uf_model_first_fingerprint(const uf_model *m) {
    uint64_t hash = m->weights_hash;
    if (m->graph.type == UF_F16 ||
        m->graph.type == UF_INT4) /* their values are as wide as bf16's and int8's */
        hash = add_text(hash, UF_TYPE_NAMES[m->graph.type]);
    for (const uf_op *op = m->graph.ops.items; op < m->graph.ops.items + m->graph.ops.count; op++) {
        const uf_attributes *a = &op->attributes;
        /* Attention's context had its softmax's scale. */
        const float scale =
            op->kind == &uf_op_context ? m->graph.ops.items[op->in[0]].attributes.scale : a->scale;
        hash = ADD_NUMBERS(add_text(hash, op->name), channels_of(op), op->value.heads, scale, a->epsilon,
                           uf_type_bits(op->value.type), a->activation, a->poolings[0]);
    }
    return hash;
}

static uint64_t add_attributes(uint64_t hash, const uf_attributes *a) {
    const uf_sliding *s = &a->sliding;
    hash = ADD_NUMBERS(hash, a->index, a->norm, a->causal, (double)a->group, (double)s->groups, s->transposed,
                       s->round_up, s->counts_padding);
    for (int axis = 0; axis < 2; axis++)
        hash = ADD_NUMBERS(hash, (double)s->size[axis], (double)s->stride[axis], (double)s->dilation[axis],
                           (double)s->before[axis], (double)s->after[axis], (double)s->extra[axis]);
    for (int i = 0; i < a->pooling_count; i++)
        hash = ADD_NUMBERS(hash, a->poolings[i]);
    if (a->key_window)
        hash = ADD_NUMBERS(hash, (double)a->key_window);
    return a->more ? XXH3_64bits_withSeed(a->more, a->more_size, hash) : hash;
}

static uint64_t add_wiring(uint64_t hash, const uf_op *op) {
    for (int axis = 0; axis < op->value.shape.rank; axis++) {
        const bool channels = axis == op->value.channel_axis;
        hash = ADD_NUMBERS(
            hash, channels && !op->value.by_head ? channels_of(op) : (double)op->value.shape.sizes[axis],
            channels);
    }
    for (int slot = 0; slot < UF_MAX_PARAMS; slot++)
        hash = ADD_NUMBERS(hash, op->params[slot]);
    for (int i = 0; i < op->inputs; i++) {
        const uf_row_map *map = &op->maps[i];
        hash = ADD_NUMBERS(hash, op->in[i], map->reach, (double)map->count);
        if (map->table)
            hash = XXH3_64bits_withSeed(map->table, op->value.rows * map->count * sizeof *map->table, hash);
    }
    return hash;
}

/* The same weights give other results if the image is prepared in another way. */
static uint64_t add_vision(uint64_t hash, const uf_vision *v) {
    hash = ADD_NUMBERS(hash, v->width, v->height, v->resized.width, v->resized.height,
                       v->resized.shorter_side, v->filter, v->crop_rounds_to_even);
    return XXH3_64bits_withSeed(v->levels, sizeof v->levels, hash);
}

uint64_t uf_model_fingerprint(const uf_model *m) {
    uint64_t hash = uf_model_first_fingerprint(m);
    hash = uf_takes_images(m) ? add_vision(hash, &m->vision) : hash;
    for (const uf_op *op = m->graph.ops.items; op < m->graph.ops.items + m->graph.ops.count; op++)
        hash = add_wiring(add_attributes(add_text(hash, op->kind->name), &op->attributes), op);
    return hash;
}
