#include "cuda/host_fallback.h"

#include "base/map.h"
#include "base/pages.h"
#include "check/signatures.h"
#include "cuda/op_kernels.h"
#include "exec/attention.h"
#include "exec/stage.h"

enum { CACHE_LINE = 64 };

/* Bytes of the device's that have a place in the staging buffer. */
typedef struct {
    const void *source; /* NULL for a result */
    size_t at, size;
} staged_bytes;

/* A pointer to set once the buffer has its address: `before` bytes before those staged bytes. */
typedef struct {
    void **pointer;
    size_t staged, before;
} staged_pointer;

/* The records that attention reads, as the sequence had them. */
typedef struct {
    char *const **member, *const *on_device;
} swapped_records;

struct uf_host_fallback {
    /* The device's executor, but with rows, slots and chosen rows of its own. Of the slots it touches only
     * the signatures. */
    uf_executor host;
    UF_ARRAY(uf_sequence_state) states;
    uf_rows chosen;
    UF_ARRAY(void *) table;
    char *slots;
    size_t slots_size;

    uf_device_queue *queue;
    uf_device_buffer staging;
    size_t staging_used;
    UF_ARRAY(staged_bytes) staged;
    UF_ARRAY(staged_pointer) pointers;
    uf_map known; /* what is staged, by its address: faulty runs share the rows of a clean run */
    UF_ARRAY(void *) records;
    UF_ARRAY(swapped_records) swapped;

    pthread_mutex_t multiplying;
    uf_device_buffer product; /* for one region at a time */
};

uf_host_fallback *uf_host_fallback_new(uf_device_queue *queue, unflip_error *err) {
    uf_host_fallback *f = UF_NEW(uf_host_fallback, 1, err);
    if (f)
        *f = (uf_host_fallback){.queue = queue,
                                .staging.pinned = true,
                                .multiplying = PTHREAD_MUTEX_INITIALIZER,
                                .product.pinned = true};
    return f;
}

void uf_host_fallback_free(uf_host_fallback *f) {
    if (!f)
        return;
    uf_queue_release(f->queue, &f->staging);
    uf_queue_release(f->queue, &f->product);
    uf_pages_free(f->slots, f->slots_size);
    void *arrays[] = {f->states.items,   f->chosen.items,  f->table.items,  f->staged.items,
                      f->pointers.items, f->records.items, f->swapped.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
    free(f);
}

static bool copy_executor(uf_host_fallback *f, const uf_executor *e, const uint32_t *marks) {
    unflip_error *err = &f->queue->error;
    if (!f->slots || f->slots_size < e->slots_size) {
        uf_pages_free(f->slots, f->slots_size);
        f->slots = uf_pages_new(f->slots_size = e->slots_size, err);
    }
    if (!f->slots || !UF_RESERVE(&f->states, e->states.count, err) ||
        !UF_RESERVE(&f->chosen, e->chosen.count, err) ||
        !UF_RESERVE(&f->table, e->row_pointers.capacity, err))
        return false;
    f->chosen.count = 0;
    for (size_t i = 0; i < e->states.count; i++) {
        const uf_sequence_state *original = &e->states.items[i];
        uf_sequence_state *state = memcpy(&f->states.items[i], original, sizeof *state);
        state->first_chosen = f->chosen.count;
        for (size_t r = original->first_chosen; r < original->first_chosen + original->chosen; r++)
            if (marks[r])
                f->chosen.items[f->chosen.count++] = (uf_row){&state->member, e->chosen.items[r].index};
        state->chosen = f->chosen.count - state->first_chosen;
    }
    f->host = *e;
    f->host.landing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    f->host.states.items = f->states.items, f->host.chosen = f->chosen;
    f->host.table.rows = f->table.items, f->host.slots = f->slots;
    return true;
}

static bool stage(uf_host_fallback *f, void **pointer, const void *source, size_t size, size_t before) {
    unflip_error *err = &f->queue->error;
    const int32_t next = (int32_t)f->staged.count;
    const uintptr_t key[] = {(uintptr_t)source, size};
    const int32_t *number = source ? uf_map_insert(&f->known, key, sizeof key, next, err) : &next;
    if (!number)
        return false;
    if (*number == next) {
        if (!UF_PUSH(&f->staged, ((staged_bytes){.source = source, .at = f->staging_used, .size = size}),
                     err))
            return false;
        f->staging_used += UF_ROUND_UP(size, CACHE_LINE) + CACHE_LINE; /* kernels read past a row's end */
    }
    return UF_PUSH(&f->pointers,
                   ((staged_pointer){.pointer = pointer, .staged = (size_t)*number, .before = before}), err);
}

static bool stage_rows(uf_host_fallback *f, const uf_executor *e, int op, uf_row row, size_t count) {
    const uf_value *value = &uf_op_at(e, op)->value;
    for (size_t place = uf_table_place(e, op, row), end = place + count; place < end; place++)
        if (!stage(f, &f->table.items[place], e->table.rows[place], value->width * uf_type_size(value->type),
                   0))
            return false;
    return true;
}

/* The rows of one input that a chosen row reads, but for those that the row before it has staged. */
static bool stage_input(uf_host_fallback *f, const uf_executor *e, const uf_op *op, int input,
                        const uf_row *row) {
    const uf_row_map *map = &op->maps[input];
    const int source = op->in[input];
    const bool follows = row > f->chosen.items && row[-1].of == row->of;
    switch (map->reach) {
    case UF_SAME_ROW: return stage_rows(f, e, source, *row, 1);
    case UF_FIRST_ROW: return follows || stage_rows(f, e, source, (uf_row){row->of, 0}, 1);
    case UF_LISTED_ROWS:
        for (const int32_t *listed = map->table + row->index * map->count, *end = listed + map->count;
             listed < end; listed++)
            if (*listed >= 0 && !stage_rows(f, e, source, (uf_row){row->of, (size_t)*listed}, 1))
                return false;
        return true;
    case UF_GROUP_ROWS:
        return (follows && row[-1].index / map->count == row->index / map->count) ||
               stage_rows(f, e, source, (uf_row){row->of, row->index / map->count * map->count}, map->count);
    default:
        return follows || stage_rows(f, e, source, (uf_row){row->of, 0},
                                     uf_sequence_rows(uf_op_at(e, source), uf_state_of(*row)->sequence));
    }
}

static bool stage_inputs(uf_host_fallback *f, const uf_executor *e, const uf_op *op) {
    for (int i = 0; i < op->inputs; i++) {
        const uf_op *input = uf_op_at(e, op->in[i]);
        if (input->value.by_head || input->stepwise != op->stepwise)
            continue;
        /* An op that read more than its row maps say would otherwise find rows of an earlier run. */
        memset(f->table.items + e->table.starts[op->in[i]], 0,
               uf_batch_rows(e, &input->value) * sizeof(void *));
        for (size_t r = 0; r < f->chosen.count; r++)
            if (!stage_input(f, e, op, i, &f->chosen.items[r]))
                return false;
    }
    return true;
}

/* The stretch of each record that holds the cached inputs of these ops: those of the entry point that ran
 * before, or those of earlier steps. */
static bool stage_records(uf_host_fallback *f, uf_op_list ops, bool from_source) {
    size_t first = SIZE_MAX, end = 0;
    for (size_t i = 0; i < ops.count; i++) {
        const uf_op *op = uf_op_at(&f->host, ops.numbers[i]);
        for (int input = 0; op->stepwise && input < op->inputs; input++) {
            const uf_op *cached = uf_op_at(&f->host, op->in[input]);
            if (!cached->cached || cached->stepwise == from_source)
                continue;
            first = UF_MIN(first, cached->cache_row);
            end = UF_MAX(end, cached->cache_row + uf_row_size(cached->value.type, cached->value.width));
        }
    }
    for (size_t i = 0; end && i < f->host.states.count; i++) {
        uf_sequence *sequence = f->states.items[i].sequence;
        if (!f->states.items[i].chosen)
            continue;
        char *const **member = from_source ? &sequence->source : &sequence->history;
        const swapped_records swapped = {.member = member, .on_device = *member};
        if (!UF_PUSH(&f->swapped, swapped, &f->queue->error))
            return false;
        *member = (char *const *)f->records.items + f->records.count;
        for (size_t t = 0; t < (from_source ? sequence->source_tokens : sequence->feed.past); t++)
            if (!stage(f, &f->records.items[f->records.count++], swapped.on_device[t] + first, end - first,
                       first))
                return false;
    }
    return true;
}

static size_t signatures_size(const uf_executor *e, int op) {
    return e->schedule->checks[op].sign ? uf_value_blocks(&uf_op_at(e, op)->value) * sizeof(uint32_t) : 0;
}

static bool stage_all(uf_host_fallback *f, const uf_executor *e, uf_op_list ops) {
    size_t records = 0;
    for (size_t i = 0; i < e->states.count; i++)
        records += e->states.items[i].sequence->source_tokens + e->states.items[i].sequence->feed.past;
    f->staged.count = f->pointers.count = f->records.count = f->staging_used = 0;
    bool ok = UF_RESERVE(&f->records, records + 1, &f->queue->error) && stage_records(f, ops, false) &&
              stage_records(f, ops, true);
    for (const int *op = ops.numbers; ok && op < ops.numbers + ops.count; op++) {
        ok = stage_inputs(f, e, uf_op_at(e, *op));
        for (size_t r = 0; ok && !uf_op_at(e, *op)->value.by_head && r < f->chosen.count; r++)
            ok = stage(f, &f->table.items[uf_table_place(e, *op, f->chosen.items[r])], NULL,
                       e->schedule->placements[*op].row_size + signatures_size(e, *op), 0);
    }
    uf_map_free(&f->known);
    f->known = (uf_map){0};
    return ok;
}

static bool fetch(uf_host_fallback *f) {
    if (!uf_queue_grow(f->queue, &f->staging, f->staging_used))
        return false;
    for (const staged_bytes *s = f->staged.items; s < f->staged.items + f->staged.count; s++)
        if (s->source)
            uf_queue_copy(f->queue, f->staging.memory + s->at, s->source, s->size);
    for (const staged_pointer *p = f->pointers.items; p < f->pointers.items + f->pointers.count; p++)
        *p->pointer = f->staging.memory + f->staged.items[p->staged].at - p->before;
    uf_queue_flush(f->queue);
    return uf_queue_wait(f->queue);
}

static void send_back(uf_host_fallback *f, const uf_executor *e, int op) {
    const uf_value *value = &uf_op_at(e, op)->value;
    const size_t size = signatures_size(e, op);
    for (const uf_row *row = f->chosen.items; row < f->chosen.items + f->chosen.count; row++) {
        const size_t place = uf_table_place(e, op, *row);
        char *result = f->table.items[place];
        uf_queue_copy(f->queue, e->table.rows[place], result, value->width * uf_type_size(value->type));
        if (size)
            uf_queue_copy(f->queue, uf_row_signatures(e, op, *row),
                          memcpy(result + e->schedule->placements[op].row_size,
                                 uf_row_signatures(&f->host, op, *row), size),
                          size);
    }
    uf_queue_flush(f->queue);
}

void uf_run_on_host(uf_host_fallback *f, const uf_executor *e, uf_op_list ops, const uint32_t *marks) {
    if (copy_executor(f, e, marks) && stage_all(f, e, ops) && fetch(f)) {
        const uf_stage stage = {.ops = ops, .strip_rows = UF_LEAST_STRIP_ROWS};
        (uf_op_is_attention(uf_op_at(e, ops.numbers[0])) ? uf_run_attention_stage
                                                         : uf_run_row_stage)(&f->host, &stage);
        for (const int *op = ops.numbers; op < ops.numbers + ops.count; op++) {
            uf_verify_params(e->graph, uf_op_at(e, *op), &e->schedule->checks[*op], f->chosen.items,
                             f->chosen.count);
            if (!uf_op_at(e, *op)->value.by_head)
                send_back(f, e, *op);
        }
    }
    for (; f->swapped.count; f->swapped.count--)
        *f->swapped.items[f->swapped.count - 1].member = f->swapped.items[f->swapped.count - 1].on_device;
}

/* The region's inputs are in the staging buffer, which the device can read. */
static void multiply_on_device(uf_host_fallback *f, const uf_region *region, uf_launch l) {
    const uf_device *device = f->queue->device;
    const size_t stride = uf_padded(region->width), sources = region->count * l.segments,
                 floats = l.stride + region->count * stride;
    uf_product product;
    region->op->kind->product(region, &product);
    device->calls->use(device->number);
    if (!uf_queue_grow(f->queue, &f->product,
                       floats * sizeof(float) + region->count * sizeof *l.rows + sources * sizeof(void *)))
        return;
    float *zeros = memset(f->product.memory, 0, l.stride * sizeof(float));
    uf_device_row *rows = (uf_device_row *)(zeros + floats);
    const void **windows = (const void **)(rows + region->count);
    for (size_t r = 0; r < region->count; r++)
        rows[r] = (uf_device_row){.out = zeros + l.stride + r * stride};
    for (size_t i = 0; i < sources; i++)
        windows[i] = product.x[i] == region->graph->zeros ? zeros : product.x[i];
    l.rows = rows, l.count = region->count, l.windows = windows;
    l.first = region->first, l.end = region->first + region->width;
    device->calls->compute(&l);
    uf_queue_wait(f->queue);
    for (size_t r = 0; r < region->count; r++)
        memcpy(region->out[r], rows[r].out, region->width * sizeof(float));
}

/* The CPU cannot round as tensor cores do, so the device computes bf16 products even here. */
void uf_compute_in_fallback(const uf_region *region) {
    uf_host_fallback *f =
        (uf_host_fallback *)((char *)region->table - offsetof(uf_host_fallback, host.table));
    const int op = uf_op_number(region->graph, region->op);
    if (!uf_op_multiplies_weights(region->op) || uf_op_param(region->graph, region->op, 0)->type == UF_F32 ||
        uf_device_kernel_for(region->graph, f->queue->mirrors, (uf_op_list){&op, 1}) != UF_DEVICE_PRODUCT) {
        region->op->kind->compute(region);
        return;
    }
    pthread_mutex_lock(&f->multiplying);
    multiply_on_device(f, region, uf_launch_of(f->host.schedule, f->queue->mirrors, op, UF_DEVICE_PRODUCT));
    pthread_mutex_unlock(&f->multiplying);
}
