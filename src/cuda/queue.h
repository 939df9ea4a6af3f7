/* One executor's traffic with the device. The first failure is kept in `error`, and ends the batch's work. */
#ifndef UF_CUDA_QUEUE_H
#define UF_CUDA_QUEUE_H

#include "cuda/mirrors.h"

typedef struct {
    char *memory;
    size_t size;
    bool pinned;
} uf_device_buffer;

typedef struct {
    const uf_device *device;
    uf_mirrors *mirrors;
    unflip_error error;

    uf_device_buffer outbox; /* pinned: what is on its way to the device */
    size_t outbox_used;
    UF_ARRAY(uf_device_copy) copies; /* that wait for uf_queue_flush */
} uf_device_queue;

bool uf_queue_open(uf_device_queue *queue, uf_mirrors *mirrors, unflip_error *err);
void uf_queue_close(uf_device_queue *queue);

/* Waits for the device, and says whether all has gone well so far. */
bool uf_queue_wait(uf_device_queue *queue);

/* Makes the buffer at least this large. If it has to grow, its contents are lost. */
bool uf_queue_grow(uf_device_queue *queue, uf_device_buffer *buffer, size_t size);
void uf_queue_release(const uf_device_queue *queue, uf_device_buffer *buffer);

/* From ordinary memory, which the caller may use again at once. */
void uf_queue_send(uf_device_queue *queue, void *to, const void *from, size_t size);

/* Copies whole words between any memory that the device can reach. One launch makes many such copies, in no
 * fixed order; uf_queue_flush starts it. */
void uf_queue_copy(uf_device_queue *queue, void *to, const void *from, size_t size);
void uf_queue_flush(uf_device_queue *queue);

#endif
