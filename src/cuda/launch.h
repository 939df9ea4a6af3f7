/* What the CUDA module offers: kernels that take one op over many rows. They compute and check, and raise
 * flags. What to do about a flag is the host's to decide. */
#ifndef UF_CUDA_LAUNCH_H
#define UF_CUDA_LAUNCH_H

#include "check/site_checks.h"

enum {
    UF_FLAG_FAILED = 1,      /* a check failed, or a comparison found a difference */
    UF_FLAG_OUT_OF_RANGE = 2 /* the host must look at the row's values */
};

typedef enum {
    UF_NO_DEVICE_KERNEL,
    UF_DEVICE_PRODUCT,
    UF_DEVICE_GROUPED_PRODUCT,
    UF_DEVICE_LOOKUP,
    UF_DEVICE_CLASS_TOKEN,
    UF_DEVICE_ADD,
    UF_DEVICE_MULTIPLY,
    UF_DEVICE_ACTIVATE,
    UF_DEVICE_ROTATE,
    UF_DEVICE_NORM,
    UF_DEVICE_BATCH_NORM,
    UF_DEVICE_MAX_POOL,
    UF_DEVICE_MEAN_POOL,
    UF_DEVICE_SEQUENCE_MEAN,
    UF_DEVICE_GATHER,
    UF_DEVICE_ATTENTION
} uf_device_kernel;

enum { UF_DEVICE_INPUTS = 2, UF_DEVICE_PARAMS = 4 };

/* A block of attention takes 16, 32 or 64 queries. The rest is what its shared memory can hold. */
enum {
    UF_LEAST_DEVICE_QUERIES = 16,
    UF_MOST_DEVICE_QUERIES = 64,
    UF_SHARED_QUERY_VALUES = 8192,
    UF_SHARED_KEYS = 224
};

typedef struct {
    const void *in[UF_DEVICE_INPUTS]; /* the inputs that are read a row at a time, in their stored types */
    float *out;                       /* the result as floats */
    void *stored;                     /* and in its own type; `out` itself for f32 */
    uint32_t *signatures;
} uf_device_row;

typedef struct {
    const float *data; /* NULL where the op has no such param */
    size_t rows, columns;
    uf_type type;
    bool packed;
    const uint32_t *signatures; /* or NULL */
} uf_device_param;

/* Every pointer is one that the device can follow. */
typedef struct {
    uf_device_kernel kernel;
    uf_type type, input_types[UF_DEVICE_INPUTS];
    size_t width, block, input_width;
    float scale, epsilon;
    uf_activation activation;
    uf_norm_kind norm;
    size_t groups; /* of a grouped product's channels */
    uf_device_param params[UF_DEVICE_PARAMS];
    bool reads_table; /* each row reads one row of the first param */

    uf_check check;
    const float *checksums;
    bool sign, screen;
    float low, high; /* the safe range, if it screens */

    /* A product may also compute the sum or the activation that follows it. `type`, the rows' results and
     * their second input are then that op's. */
    uf_device_kernel fused;
    uf_type sums_type;
    bool narrows; /* nothing needs the result as floats, so computing it also stores it */

    const uf_device_row *rows;   /* NULL where the rows lie evenly */
    uf_device_row first_rows[2]; /* from which the others then follow */
    size_t count;
    /* For each row, its row of the op's table; in a pool's mean, the divisor; otherwise its position. */
    const uint32_t *indexes;
    /* [count][segments]: the rows of the first input that a convolution, pool or gather reads. Padding is a
     * row of zeros in a convolution, and NULL elsewhere. */
    const void *const *windows;
    size_t segments;
    size_t first, end; /* the columns of a product; `out` points at the first */

    size_t stride;
    float *again;                     /* [count][stride], for second computations */
    float *widened[UF_DEVICE_INPUTS]; /* [count][stride], for narrow inputs */
    float *unpacked; /* uf_unpacked_size floats for each row of a packed param that is signed */
    bool second;     /* compute into `again` */
    uint32_t *flags; /* [count] */
    float *errors;   /* [count], under UF_CHECK_ROW_SUMS */
} uf_launch;

UF_SHARED size_t uf_unpacked_size(size_t columns) {
    return uf_padded(UF_MIN(columns, (size_t)UF_SIGNED_PIECE));
}

/* Some rows of one sequence that attend to the same keys. */
typedef struct {
    uint32_t first, count, keys;
    const void *const *key_rows, *const *value_rows;
    const float *masks; /* [query][padded keys] of a shifted window, or NULL */
} uf_queries;

typedef struct {
    uf_launch context; /* a row's in[0] is its query */
    const uf_queries *groups;
    size_t group_count;
    size_t heads, key_heads;
    uf_type key_type, value_type;
    bool causal;
    bool flags_large_values; /* those at which the host's checksums could overflow */
    float scale, low, high;
    bool screen; /* the softmax */

    uf_device_param biases; /* [entry, head] */
    const uint8_t *buckets; /* the entry for each distance, from -farthest on */
    ptrdiff_t farthest;
    size_t side; /* of a square window, whose entries go by offset; or 0 */

    size_t queries; /* the most in a group */
    size_t blocks, most_keys;
    float *weights;   /* [blocks][queries][most_keys]; NULL where they fit in shared memory */
    float *bias_rows; /* [blocks][UF_LEAST_DEVICE_QUERIES][most_keys] */
} uf_attention_launch;

typedef struct {
    uint32_t *to;
    const uint32_t *from;
    size_t words;
} uf_device_copy;

/* Each thread has a queue of its own. Calls that return text return NULL when all is well; the others only
 * add to the queue, and `wait` tells of their failures. */
typedef struct {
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
    void (*check)(const uf_launch *launch);        /* against checksums, `again` or the safe range */
    void (*check_params)(const uf_launch *launch); /* against their signatures */
    void (*store)(const uf_launch *launch);        /* signs, and rounds to the stored type */
    void (*verify)(const uf_launch *launch);       /* `stored` against its signatures */
    void (*compare)(const uf_launch *launch); /* `stored` against in[0], and its signatures against in[1] */
    void (*copy)(const uf_device_copy *copies, size_t count);
} uf_device_calls;

#define UF_DEVICE_MODULE "libunflip_cuda.so"
#define UF_DEVICE_CALLS "unflip_cuda_calls"

#endif
