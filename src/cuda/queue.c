#include "cuda/queue.h"

enum { OUTBOX_SIZE = 4 << 20, MOST_COPIES = 4096 };

bool uf_queue_open(uf_device_queue *q, uf_mirrors *mirrors, unflip_error *err) {
    *q = (uf_device_queue){
        .device = mirrors->device, .mirrors = mirrors, .outbox = {.size = OUTBOX_SIZE, .pinned = true}};
    return (q->outbox.memory = uf_device_alloc(q->device, OUTBOX_SIZE, true, err)) &&
           UF_RESERVE(&q->copies, MOST_COPIES, err);
}

void uf_queue_close(uf_device_queue *q) {
    uf_queue_release(q, &q->outbox);
    free(q->copies.items);
}

bool uf_queue_wait(uf_device_queue *q) {
    q->outbox_used = 0;
    return uf_device_wait(q->device, q->error.code ? NULL : &q->error) && !q->error.code;
}

void uf_queue_release(const uf_device_queue *q, uf_device_buffer *buffer) {
    uf_device_free(q->device, buffer->memory, buffer->pinned);
    buffer->memory = NULL, buffer->size = 0;
}

bool uf_queue_grow(uf_device_queue *q, uf_device_buffer *buffer, size_t size) {
    if (buffer->memory && size <= buffer->size)
        return !q->error.code;
    if (!uf_queue_wait(q))
        return false;
    uf_queue_release(q, buffer);
    size_t taken = size + size / 4;
    if (!(buffer->memory = uf_device_alloc(q->device, taken, buffer->pinned, NULL)))
        buffer->memory = uf_device_alloc(q->device, taken = size, buffer->pinned, &q->error);
    buffer->size = buffer->memory ? taken : 0;
    return buffer->memory != NULL;
}

/* The bytes stay in the outbox until the next wait. */
static void *put_in_outbox(uf_device_queue *q, const void *bytes, size_t size) {
    if (q->outbox_used + size > OUTBOX_SIZE)
        uf_queue_wait(q);
    void *place = memcpy(q->outbox.memory + q->outbox_used, bytes, size);
    q->outbox_used += UF_ROUND_UP(size, 64);
    return place;
}

void uf_queue_send(uf_device_queue *q, void *to, const void *from, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = UF_MIN(size - done, OUTBOX_SIZE);
        q->device->calls->transfer((char *)to + done, put_in_outbox(q, (const char *)from + done, piece),
                                   piece);
    }
}

void uf_queue_copy(uf_device_queue *q, void *to, const void *from, size_t size) {
    if (q->copies.count == MOST_COPIES)
        uf_queue_flush(q);
    q->copies.items[q->copies.count++] =
        (uf_device_copy){.to = to, .from = from, .words = UF_CEIL_DIV(size, sizeof(uint32_t))};
}

void uf_queue_flush(uf_device_queue *q) {
    if (q->copies.count && !q->error.code)
        q->device->calls->copy(put_in_outbox(q, q->copies.items, q->copies.count * sizeof *q->copies.items),
                               q->copies.count);
    q->copies.count = 0;
}
