/* An executor's work on a GPU. Its rows lie in the device's memory, and the device computes, checks and signs
 * them. A row that a tap or a flag singles out visits the host, where the CPU's own loop deals with it. */
#ifndef UF_GRAPH_OFFLOAD_H
#define UF_GRAPH_OFFLOAD_H

#include "graph/launch.h"
#include "graph/run.h"

enum { UF_FLAG_TAPPED = 4 }; /* the host's own, beside the device's flags */

typedef struct {
    char *memory;
    size_t size;
    bool pinned;
} uf_buffer;

/* A row on a visit. `where` points to it: to `row` at home, and to `at` in the guests' buffer meanwhile. */
typedef struct {
    float **where, *row;
    size_t at, size;
    bool fetched, returned;
} uf_guest;

struct uf_offload {
    const uf_device *device;
    const uf_device_calls *calls;
    unflip_error error; /* the batch's first */
    size_t most_rows;   /* of a batch that fits */
    bool injected;      /* the batch has taps or struck weights */
    bool careful;       /* flags are read after each op, and not only at the end */

    uf_buffer memory; /* on the device; the executor's slots and the pointers below lie in it */
    float *again, *scratch, *errors;
    uint32_t *flags; /* [row of the batch] */
    uf_device_row *rows_there, *copies_there;
    uf_queries *groups_there;
    float **keys_there;
    size_t scratch_blocks, most_copies;

    uf_buffer outbox; /* what is on its way there */
    size_t outbox_used;
    uf_buffer seen; /* the flags, then the errors, as last read */
    uf_buffer guest_rows, outputs, redo_rows;

    UF_ARRAY(uf_device_row) rows, copies;
    UF_ARRAY(uf_queries) groups;
    UF_ARRAY(float *) keys;
    uf_rows visitors;
    UF_ARRAY(uf_guest) guests;
    UF_ARRAY(bool) suspect;         /* [sequence]: a check failed on the device */
    UF_ARRAY(size_t) first_outputs; /* [sequence of the whole batch]: in `outputs`, in rows */
    const uf_sequence *sequences;   /* of the whole batch */
};

static inline uint32_t uf_batch_row(uf_row row) {
    return (uint32_t)(row.of->row + row.token);
}

static inline uint32_t *uf_seen_flag(const uf_offload *o, uf_row row) {
    return (uint32_t *)o->seen.memory + uf_batch_row(row);
}

/* offload.c: memory, transfers and whole batches. A failure is kept in `error`, and ends the batch's work. */
uf_offload *uf_offload_new(const uf_device *device, unflip_error *err);
void uf_offload_free(uf_offload *o); /* NULL is allowed */
bool uf_offload_reserve(uf_executor *e, unflip_error *err);
bool uf_offload_execute(uf_executor *e, const uf_batch *batch, unflip_error *err);
const float *uf_offload_output(const uf_executor *e, size_t sequence, size_t token);
bool uf_offload_grow(uf_offload *o, uf_buffer *buffer, size_t size);
bool uf_offload_wait(uf_offload *o);
void uf_offload_send(uf_offload *o, void *to, const void *from, size_t size);
void uf_offload_copy(uf_offload *o, float *to, const float *from, size_t floats);
void uf_offload_flush(uf_offload *o);                                                  /* the copies */
bool uf_offload_fetch(uf_offload *o, float *const *rows, size_t count, size_t floats); /* to guest_rows */
bool uf_offload_read_flags(const uf_executor *e); /* and clears them on the device */

/* offload_stage.c */
void uf_offload_stage(uf_executor *e, size_t stage);
void uf_offload_compare(uf_executor *e,
                        const uf_op *op);     /* flags the chosen rows that are not the clean run's */
void uf_offload_redo(const uf_region *block); /* of a product, during a visit; from any thread */

/* visit.c: runs a stage's ops on the host, for the visitors. */
void uf_visit(uf_executor *e, const uf_stage *ops);

#endif
