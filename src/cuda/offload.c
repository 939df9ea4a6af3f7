/* A device's memory, what goes to it and comes back, and the loop over batches that fit. */
#include "graph/offload.h"

#include <string.h>

enum {
    OUTBOX_SIZE = 4 << 20,
    LEAST_COPIES = 4096,
    SCRATCH_FLOATS = 16 << 20, /* for attention, unless that leaves too few blocks to fill a GPU */
    LEAST_BLOCKS = 128,
    MOST_BLOCKS = 2048,
    ALIGNMENT = 256
};

uf_offload *uf_offload_new(const uf_device *device, unflip_error *err) {
    uf_offload *o = UF_NEW(uf_offload, 1, err);
    if (o) {
        *o = (uf_offload){device, device->calls, .most_rows = SIZE_MAX};
        o->outbox.pinned = o->seen.pinned = o->guest_rows.pinned = o->outputs.pinned = o->redo_rows.pinned =
            true;
    }
    return o;
}

void uf_offload_free(uf_offload *o) {
    if (!o)
        return;
    const uf_buffer buffers[] = {o->memory, o->outbox, o->seen, o->guest_rows, o->outputs, o->redo_rows};
    for (size_t i = 0; i < UF_COUNT(buffers); i++)
        uf_device_free(o->device, buffers[i].memory, buffers[i].pinned);
    void *arrays[] = {o->rows.items,     o->copies.items, o->groups.items,  o->keys.items,
                      o->visitors.items, o->guests.items, o->suspect.items, o->first_outputs.items};
    for (size_t i = 0; i < UF_COUNT(arrays); i++)
        free(arrays[i]);
    free(o);
}

bool uf_offload_wait(uf_offload *o) {
    o->outbox_used = 0;
    return uf_device_wait(o->device, o->error.code ? NULL : &o->error) && !o->error.code;
}

/* The old contents are lost. */
bool uf_offload_grow(uf_offload *o, uf_buffer *buffer, size_t size) {
    if (size <= buffer->size)
        return !o->error.code;
    if (!uf_offload_wait(o))
        return false;
    uf_device_free(o->device, buffer->memory, buffer->pinned);
    if (!(buffer->memory = uf_device_alloc(o->device, buffer->size = size + size / 4, buffer->pinned, NULL)))
        buffer->memory = uf_device_alloc(o->device, buffer->size = size, buffer->pinned, &o->error);
    buffer->size = buffer->memory ? buffer->size : 0;
    return buffer->memory != NULL;
}

void uf_offload_send(uf_offload *o, void *to, const void *from, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = UF_MIN(size - done, OUTBOX_SIZE);
        if (o->outbox_used + piece > OUTBOX_SIZE)
            uf_offload_wait(o);
        o->calls->transfer((char *)to + done,
                           memcpy(o->outbox.memory + o->outbox_used, (const char *)from + done, piece),
                           piece);
        o->outbox_used += piece;
    }
}

void uf_offload_flush(uf_offload *o) {
    uf_offload_send(o, o->copies_there, o->copies.items, o->copies.count * sizeof *o->copies.items);
    o->calls->copy(o->copies_there, o->copies.count);
    o->copies.count = 0;
}

void uf_offload_copy(uf_offload *o, float *to, const float *from, size_t floats) {
    if (o->copies.count == o->most_copies)
        uf_offload_flush(o);
    o->copies.items[o->copies.count++] = (uf_device_row){{from}, to, (uint32_t)floats};
}

bool uf_offload_fetch(uf_offload *o, float *const *rows, size_t count, size_t floats) {
    if (!uf_offload_grow(o, &o->guest_rows, count * floats * sizeof(float)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (rows[i])
            uf_offload_copy(o, (float *)o->guest_rows.memory + i * floats, rows[i], floats);
    uf_offload_flush(o);
    return uf_offload_wait(o);
}

bool uf_offload_read_flags(const uf_executor *e) {
    uf_offload *o = e->offload;
    o->calls->transfer(o->seen.memory, o->flags, 2 * e->rows * sizeof *o->flags);
    o->calls->clear(o->flags, e->rows * sizeof *o->flags);
    return uf_offload_wait(o);
}

/* Hands out the next bytes of the device's memory; while there are too few, only counts them. */
static void *carve(const uf_offload *o, size_t *used, size_t size) {
    const size_t start = *used;
    *used += UF_ROUND_UP(size, ALIGNMENT) + ALIGNMENT;
    return *used <= o->memory.size ? o->memory.memory + start : NULL;
}

static size_t lay_out(uf_executor *e, size_t keys) {
    uf_offload *o = e->offload;
    size_t used = 0, widest = 0, heads = 0;
    for (size_t place = 0; place < e->schedule.order.count; place++) {
        const uf_op *op = uf_stage_op(e, place);
        widest = UF_MAX(widest, e->guard && op->kind != UF_OP_LINEAR ? op->stride : 0);
        heads = UF_MAX(heads, (size_t)op->heads);
    }
    const size_t block_floats = UF_DEVICE_QUERIES * 2 * uf_padded(e->most_keys);
    o->scratch_blocks = UF_MIN(UF_MAX(LEAST_BLOCKS, UF_MIN(MOST_BLOCKS, SCRATCH_FLOATS / block_floats)),
                               heads * (e->rows / UF_DEVICE_QUERIES + e->progress.count));
    e->slots = carve(o, &used, e->schedule.slots_size * e->rows * sizeof(float));
    o->again = carve(o, &used, widest * e->rows * sizeof(float));
    o->scratch = carve(o, &used, o->scratch_blocks * block_floats * sizeof(float));
    o->flags = carve(o, &used, 2 * e->rows * sizeof *o->flags);
    o->errors = o->flags ? (float *)(o->flags + e->rows) : NULL;
    o->rows_there = carve(o, &used, e->rows * sizeof *o->rows_there);
    o->copies_there = carve(o, &used, o->most_copies * sizeof *o->copies_there);
    o->groups_there = carve(o, &used, e->rows * sizeof *o->groups_there);
    o->keys_there = carve(o, &used, keys * sizeof *o->keys_there);
    return used;
}

bool uf_offload_reserve(uf_executor *e, unflip_error *err) {
    uf_offload *o = e->offload;
    size_t keys = 0;
    for (size_t i = 0; i < e->progress.count; i++)
        keys += 2 * uf_most_keys(e->progress.items[i].sequence);
    o->most_copies = UF_MAX(e->rows, LEAST_COPIES);
    if (!uf_offload_grow(o, &o->memory, lay_out(e, keys)) || !uf_offload_grow(o, &o->outbox, OUTBOX_SIZE) ||
        !uf_offload_grow(o, &o->seen, 2 * e->rows * sizeof *o->flags) ||
        !uf_offload_grow(o, &o->redo_rows, uf_pool_size(e->batch.pool) * sizeof(uf_device_row)))
        return false;
    lay_out(e, keys);
    o->calls->clear(o->flags, e->rows * sizeof *o->flags);
    return UF_RESERVE(&o->rows, e->rows, err) && UF_RESERVE(&o->copies, o->most_copies, err) &&
           UF_RESERVE(&o->groups, e->rows, err) && UF_RESERVE(&o->keys, keys, err) &&
           UF_RESERVE(&o->visitors, e->rows, err);
}

static size_t output_rows(const uf_executor *e, const uf_sequence *sequence) {
    return e->graph->ops.items[e->output].part == e->part ? sequence->output_end - sequence->output_first : 0;
}

const float *uf_offload_output(const uf_executor *e, size_t sequence, size_t token) {
    const uf_offload *o = e->offload;
    const size_t row = o->first_outputs.items[sequence] + token - o->sequences[sequence].output_first;
    return (const float *)o->outputs.memory + row * e->graph->ops.items[e->output].stride;
}

static bool place_outputs(uf_executor *e, const uf_batch *batch) {
    uf_offload *o = e->offload;
    size_t rows = 0;
    o->sequences = batch->sequences;
    o->first_outputs.count = 0;
    for (size_t i = 0; i < batch->count; rows += output_rows(e, &batch->sequences[i++]))
        if (!UF_PUSH(&o->first_outputs, rows, &o->error))
            return false;
    return uf_offload_grow(o, &o->outputs, rows * e->graph->ops.items[e->output].stride * sizeof(float));
}

static void fetch_outputs(const uf_executor *e) {
    uf_offload *o = e->offload;
    for (const uf_progress *p = e->progress.items; p < e->progress.items + e->progress.count; p++)
        for (size_t i = 0; p->sequence->verdict == UF_ACCEPT && i < output_rows(e, p->sequence); i++) {
            const size_t token = p->sequence->output_first + i;
            uf_offload_copy(o, (float *)uf_offload_output(e, (size_t)(p->sequence - o->sequences), token),
                            e->row_of.items[uf_cell(e, e->output, p, token)],
                            e->graph->ops.items[e->output].stride);
        }
    uf_offload_flush(o);
}

static void choose_pace(const uf_executor *e) {
    uf_offload *o = e->offload;
    o->injected = e->batch.changed != NULL;
    o->careful = false;
    for (const uf_sequence *s = e->batch.sequences; s < e->batch.sequences + e->batch.count; s++) {
        o->injected |= s->tap_count || s->hooks.redraw;
        o->careful |= s->clean != NULL;
    }
    for (size_t place = 0; place < e->schedule.order.count; place++)
        o->careful |= e->watches[e->schedule.order.items[place]].check == UF_CHECK_INPUT;
    o->careful |= o->injected;
}

static bool any_flag(const uf_executor *e) {
    uf_offload *o = e->offload;
    uint32_t any = 0;
    for (size_t i = 0; i < e->progress.count; i++)
        for (uf_row row = {&e->progress.items[i]}; row.token < row.of->sequence->tokens; row.token++) {
            any |= *uf_seen_flag(o, row);
            o->suspect.items[i] |= *uf_seen_flag(o, row) & UF_FLAG_FAILED;
        }
    return any;
}

/* A batch that expects no flag runs straight through. If one is up at the end, it runs again, with care. */
static bool run_batch(uf_executor *e, const uf_batch *batch) {
    uf_offload *o = e->offload;
    o->suspect.count = 0;
    if (!UF_EXTEND(&o->suspect, batch->count, &o->error))
        return false;
    choose_pace(e);
    uf_run_stages(e);
    if (e->guard && !o->careful && uf_offload_read_flags(e) && any_flag(e)) {
        o->careful = true;
        if (!uf_begin_batch(e, batch, &o->error))
            return false;
        uf_run_stages(e);
    }
    for (size_t i = 0; i < batch->count; i++) /* a fault that only the device met is mended by now */
        if (o->suspect.items[i] && !batch->sequences[i].alarms)
            batch->sequences[i].alarms = batch->sequences[i].repairs = 1;
    if (!o->error.code)
        fetch_outputs(e);
    return uf_offload_wait(o);
}

static size_t sequences_within(const uf_batch *batch, size_t first, size_t rows) {
    size_t end = first + 1;
    for (size_t taken = batch->sequences[first].tokens;
         end < batch->count && (taken += batch->sequences[end].tokens) <= rows;)
        end++;
    return end - first;
}

bool uf_offload_execute(uf_executor *e, const uf_batch *batch, unflip_error *err) {
    uf_offload *o = e->offload;
    o->error.code = UNFLIP_OK;
    o->calls->use(o->device->number);
    bool ok = place_outputs(e, batch);
    for (size_t done = 0; ok && done < batch->count;) {
        const uf_batch part = {batch->sequences + done, sequences_within(batch, done, o->most_rows),
                               batch->pool, batch->changed};
        if (uf_begin_batch(e, &part, &o->error)) {
            ok = run_batch(e, &part);
            done += part.count;
        } else if ((ok = o->error.code == UNFLIP_ERROR_MEMORY && part.count > 1)) {
            o->most_rows = e->rows / 2;
            o->error.code = UNFLIP_OK;
        }
    }
    return ok || uf_fail(err, o->error.code, "%s", o->error.message);
}
