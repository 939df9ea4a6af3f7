/* What the CUDA module offers: kernels that take one op over many rows. They compute and check, and raise
 * flags. What to do about a flag is the host's to decide. */
#ifndef UF_GRAPH_LAUNCH_H
#define UF_GRAPH_LAUNCH_H

#include "graph/watch.h"

enum {
    UF_FLAG_FAILED = 1, /* a check failed, or a comparison found a difference */
    UF_FLAG_LOOK = 2    /* a value is outside its calm range */
};

typedef struct {
    const float *in[2];
    float *out;
    uint32_t index; /* its row of the op's table; in attention, its position; in a copy, how many floats */
    uint32_t flag;  /* which of the flags, and of the errors, is its own */
} uf_device_row;

/* Every pointer is one that the device can follow. */
typedef struct {
    uf_op op;
    uf_param weights, bias; /* with no data where the op has none */
    uf_watch watch;
    float low, high; /* the calm range, if the watch screens */
    const uf_device_row *rows;
    size_t count;
    size_t first, end; /* the columns of a product; `out` points at the first */
    float *again;      /* [count][stride], for second computations */
    bool second;       /* compute into `again` */
    uint32_t *flags;
    float *errors; /* under UF_CHECK_INPUT */
} uf_launch;

enum { UF_DEVICE_QUERIES = 16 };

/* Some neighbouring rows of one sequence. */
typedef struct {
    uint32_t first, count, keys;
    const float *const *key_rows, *const *value_rows;
} uf_queries;

typedef struct {
    uf_launch context; /* a row's in[0] is its query */
    const uf_queries *groups;
    size_t group_count;
    int key_heads;
    bool causal;
    bool wary; /* flag values so large that the host's checksums could overflow */
    uf_type score_type, softmax_type;
    float scale, low, high;
    bool screen;     /* the softmax */
    uf_param biases; /* [bucket, head], or no data */
    uint8_t buckets[2 * UF_MAX_DISTANCE + 1];
    float *scratch; /* [blocks][UF_DEVICE_QUERIES][2][most_keys] */
    size_t blocks, most_keys;
} uf_attention_launch;

/* Each thread has a queue of its own. Calls that return text return NULL when all is well; the others only
 * add to the queue, and `wait` tells of their failures. */
typedef struct uf_device_calls {
    const char *version; /* UNFLIP_VERSION */
    size_t launch_size;  /* sizeof(uf_attention_launch) */

    const char *(*find)(int *number, char name[256]);
    void (*use)(int number); /* on this thread */
    void *(*allocate)(size_t bytes, bool pinned);
    void (*release)(void *memory, bool pinned);
    void (*transfer)(void *to, const void *from, size_t bytes);
    void (*clear)(void *memory, size_t bytes);
    const char *(*wait)(void);

    void (*compute)(const uf_launch *launch);
    void (*attend)(const uf_attention_launch *launch);
    void (*check)(const uf_launch *launch);                /* against checksums, `again` or the calm range */
    void (*check_weights)(const uf_launch *launch);        /* against their signatures */
    void (*seal)(const uf_launch *launch);                 /* rounds to the stored type, and signs */
    void (*verify)(const uf_launch *launch);               /* `out` against its signatures */
    void (*compare)(const uf_launch *launch);              /* `out` against in[0] */
    void (*copy)(const uf_device_row *rows, size_t count); /* in[0] to `out` */
} uf_device_calls;

#define UF_DEVICE_MODULE "libunflip_cuda.so"
#define UF_DEVICE_CALLS "unflip_cuda_calls"

/* mirror.c */
bool uf_device_wait(const uf_device *device, unflip_error *err);

/* device_trial.c */
bool uf_device_agrees(const uf_device *device, const uf_kernels *kernels, unflip_error *err);

#endif
