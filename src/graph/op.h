/* An op is one step of a model, and its result is a site. All that the rest of unflip knows about a kind of
 * op is in its descriptor; ops/ has a file for each. */
#ifndef UF_GRAPH_OP_H
#define UF_GRAPH_OP_H

#include "graph/param.h"

enum { UF_MAX_INPUTS = 4, UF_MAX_PARAMS = 4, UF_MAX_POOLINGS = 6, UF_MAX_HEAD_WIDTH = 256 };

typedef struct uf_graph uf_graph;
typedef struct uf_op uf_op;
typedef struct uf_region uf_region;
typedef struct uf_row uf_row;

/* Which rows of an input each row of the result reads. */
typedef enum {
    UF_SAME_ROW,    /* its own token or position */
    UF_FIRST_ROW,   /* row 0: a class token, or the only row of a value that is broadcast */
    UF_LISTED_ROWS, /* a neighbourhood, from a table */
    UF_GROUP_ROWS,  /* its group of neighbouring rows: a window of attention */
    UF_ALL_ROWS
} uf_reach;

enum { UF_PADDING = -1, UF_PAST_PADDING = -2 }; /* in a table, in place of a row */

typedef struct {
    uf_reach reach;
    size_t count;         /* rows in a neighbourhood or a group */
    const int32_t *table; /* [rows][count] */
} uf_row_map;

/* A window that slides over a map of [channel, y, x], or of [channel, x]: then its y settings are unused. */
typedef struct {
    size_t size[2], stride[2], dilation[2]; /* along y, then x */
    size_t before[2], after[2];             /* padding */
    size_t extra[2];                        /* a transposed convolution's output padding */
    size_t groups;                          /* of a convolution's channels */
    bool transposed;
    bool round_up;       /* PyTorch's ceil_mode */
    bool counts_padding; /* in an average */
} uf_sliding;

/* What picks a table's row. UF_BY_FIRST gives the one row to token 0, and leaves the others: a class token.
 * UF_BY_SECOND gives it to token 1. */
typedef enum { UF_BY_TOKEN, UF_BY_POSITION, UF_BY_TYPE, UF_BY_FIRST, UF_BY_SECOND } uf_index;

typedef enum {
    UF_POOL_FIRST,
    UF_POOL_MAX,
    UF_POOL_MEAN,
    UF_POOL_ROOT,
    UF_POOL_WEIGHTED,
    UF_POOL_LAST,
    UF_POOL_AFTER_PROMPT /* the first token, where the prompt is left out */
} uf_pooling;

/* Each kind of op reads the attributes that its entry in ops/ops.h names. */
typedef struct {
    float scale, epsilon;
    uf_index index;
    uf_activation activation;
    uf_norm_kind norm;
    bool causal;
    size_t group;      /* rows in a window of attention; 0 for all */
    size_t key_window; /* a query sees only keys less than this far from it; 0 for any distance */
    int pooling_count;
    uf_pooling poolings[UF_MAX_POOLINGS];
    uf_sliding sliding;
    const void *more; /* whatever else one kind needs, as plain data from uf_graph_alloc */
    size_t more_size;
} uf_attributes;

/* What `clamp`, `drop` and `range` may assume of a site's values. */
typedef enum {
    UF_UNBOUNDED,
    UF_CHANNEL_BOUNDS, /* each channel has a range of its own */
    UF_ACTIVATION_BOUNDS,
    UF_UNIT_BOUNDS /* from 0 to 1 */
} uf_bounds_kind;

/* The steps of a product's epilogue, in their order. */
typedef enum { UF_NO_STEP, UF_SCALE_STEP, UF_ADD_STEP, UF_ACTIVATE_STEP } uf_epilogue_step;

/* One thread's memory for an op, in bytes. */
typedef struct {
    size_t copy;    /* a second form of its operands, such as packed keys. A flip there can do harm */
    size_t scratch; /* pointers and other working values */
} uf_needs;

/* Only `name` and `compute` are required. The default of each other member is in brackets. */
typedef struct {
    const char *name;
    const char *param_suffixes[UF_MAX_PARAMS]; /* after the site's name [weights have none; then ".bias"] */

    /* Sets the result's shape, or says why the inputs do not suit [the first input's]. */
    bool (*shape)(const uf_graph *graph, uf_op *op, unflip_error *err);
    /* Sets the row map of each input [UF_SAME_ROW, or UF_FIRST_ROW to broadcast]. */
    bool (*map_rows)(uf_graph *graph, uf_op *op, unflip_error *err);

    void (*compute)(const uf_region *region);
    bool whole_rows;        /* it cannot compute some columns of a row without the others */
    bool head_blocks;       /* a head's columns are the least that it computes */
    bool writes_no_padding; /* so its rows may lie closer than a vector apart */
    bool needs_f32_inputs;  /* so they are never stored in a narrow type */
    uf_needs (*needs)(const uf_graph *graph, const uf_op *op, size_t keys); /* [nothing] */
    /* In attention: makes the op's copy for one head of one group of keys. */
    void (*begin_head)(const uf_region *region);
    /* What the kernel `total` must make of that copy, worked out from its source [it is made again]. */
    uint32_t (*copy_total)(const uf_region *region);

    /* The region as a matrix product, which checksums then check [it is checked by computing it twice]. */
    void (*product)(const uf_region *region, uf_product *product);
    /* The one row of its weights that a row reads [every row reads all of them]. */
    size_t (*table_row)(const uf_graph *graph, const uf_op *op, uf_row row);
    uf_bounds_kind bounds;
    bool erases_nan; /* it may give numbers where its input is all NaN */

    /* The same as `compute`, followed by the steps of an epilogue [no op is fused into it]. */
    void (*compute_fused)(const uf_region *region, const uf_epilogue *epilogue);
    /* Which step of an epilogue can stand for the op [none], and how to ask for that step. `input` is the one
     * that the product feeds. */
    uf_epilogue_step (*epilogue_step)(const uf_op *op);
    void (*join_epilogue)(const uf_region *region, int input, uf_epilogue *epilogue);

    /* Multiply-adds, or element-wise steps, for one row that sees `keys` tokens [its width]. */
    double (*cost)(const uf_graph *graph, const uf_op *op, double keys);
} uf_op_descriptor;

struct uf_op {
    const uf_op_descriptor *kind;
    char name[UF_NAME_SIZE], role[UF_NAME_SIZE];
    const char *stack; /* "encoder" or "decoder", as the site is named */
    int layer;         /* or UF_NONE */
    bool in_branch;    /* a residual connection passes it by */
    bool stepwise;     /* computed at each step of decoding. An op inherits this from its first input */

    int inputs, in[UF_MAX_INPUTS];
    union {
        int params[UF_MAX_PARAMS]; /* each may be UF_NONE */
        struct {
            int weights, bias;
        };
    };
    uf_attributes attributes;
    uf_value value;
    uf_row_map maps[UF_MAX_INPUTS];

    /* Set by uf_graph_finish. */
    unsigned entries;                   /* a bit for each entry point that computes it */
    unsigned modes;                     /* a bit for each unflip_mode that needs it */
    bool output_only;                   /* needed only at the tokens whose output is wanted */
    bool cached;                        /* keys or values that later steps of decoding read */
    size_t cache_row, cache_signatures; /* where they lie in a token's record, in bytes */
};

/* A product with the model's weights: a fully connected layer or a convolution. */
static inline bool uf_op_multiplies_weights(const uf_op *op) {
    return op->kind->product && op->weights != UF_NONE;
}

/* Scores, softmax and context, which run together, one head at a time. */
static inline bool uf_op_is_attention(const uf_op *op) {
    return op->value.by_head || op->kind->begin_head;
}

/* Whether an op of attention hides some keys from some queries. */
static inline bool uf_op_masks_keys(const uf_op *op) {
    return op->attributes.causal || op->attributes.key_window;
}

/* Whether checksums check an op of attention over so many keys. For fewer, they would cost more than a second
 * computation. It depends on the op and the input alone, never on the batch, so that results do not either.
 */
static inline bool uf_op_suits_checksums(const uf_op *op, size_t keys) {
    enum { KEYS_WORTH_SUMMING = 48 };
    return !op->stepwise && !uf_op_masks_keys(op) && keys >= KEYS_WORTH_SUMMING &&
           op->value.block <= UF_MAX_BLOCK;
}

/* The query at this position sees the keys from uf_first_key on, and before uf_end_of_keys. */
static inline size_t uf_first_key(const uf_op *op, size_t query) {
    const size_t window = op->attributes.key_window;
    return window && query >= window ? query + 1 - window : 0;
}

static inline size_t uf_end_of_keys(const uf_op *op, size_t query, size_t keys) {
    const size_t window = op->attributes.key_window;
    return op->attributes.causal ? query + 1 : window ? UF_MIN(query + window, keys) : keys;
}

/* True if each column of its result reads the same column of its inputs, and no other. */
static inline bool uf_op_is_columnwise(const uf_op *op) {
    return !op->kind->product && !op->kind->whole_rows;
}

#endif
