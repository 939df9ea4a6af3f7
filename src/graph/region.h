/* What an op sees when it computes: some rows and columns of its result, and the rows of its inputs. */
#ifndef UF_GRAPH_REGION_H
#define UF_GRAPH_REGION_H

#include "graph/graph.h"

enum {
    UF_REGION_ROWS = UF_MAX_PRODUCT_ROWS,
    UF_QUERY_ROWS = 24 /* the most in a region of attention */
};

/* The data of one input, or of the tokens that one step adds to a beam. */
typedef struct {
    size_t tokens;
    size_t past;              /* tokens before these, in earlier steps */
    const int32_t *ids;       /* [tokens] */
    const int32_t *positions; /* [tokens], or NULL to count from `past` */
    const float *arrays;      /* the values of the graph's input ops, end to end */
    size_t second_start;      /* tokens from here on have type 1 */
    size_t pool_first;        /* tokens before this one are left out of pooling */
} uf_feed;

/* A sequence's place in its batch. */
typedef struct {
    const uf_feed *feed;
    struct uf_findings *findings; /* of the checks; ops leave it alone */
    size_t number;
    size_t first_token; /* the tokens of the sequences before it */
} uf_member;

struct uf_row {
    uf_member *of;
    size_t index; /* among the sequence's rows; tokens are counted from its `past` */
};

/* Where each row of each value lies, for a whole batch. Rows may lie anywhere, in a clean run for instance.
 */
typedef struct {
    void **rows;
    size_t *starts; /* for each op, where its rows begin among those */
} uf_row_table;

struct uf_region {
    const uf_graph *graph;
    const uf_op *op;
    const uf_row *rows;
    size_t count;
    size_t first, width; /* its columns */

    /* For each input that is read a row at a time, that row, in its stored type. It starts at column `first`
     * if the op is columnwise. */
    const void *const *in[UF_MAX_INPUTS];
    const uf_row_table *table; /* for the other inputs */
    float *const *out;         /* from column `first`, as floats whatever the type */
    void *const *stored;       /* the same in the value's own type; `out` itself for f32 */
    uint32_t *const
        *signatures; /* for each row, from its first block here; NULL unless the site is checked */

    void *copy, *scratch; /* as the op's descriptor needs them */
    float *lines;         /* a line of floats for each input, into which narrow rows are widened */
    size_t line_size;

    /* In attention. */
    uint32_t head;
    size_t group;                /* which window */
    size_t keys;                 /* how many it has */
    const void *const *key_rows; /* the rows of the op's second input that belong to them */
};

/* A row's place among all the batch's rows of one value. */
static inline size_t uf_batch_row(const uf_value *value, const uf_member *of, size_t index) {
    return (value->rows == UF_TOKENS ? of->first_token : of->number * value->rows) + index;
}

/* All the rows that one sequence has of an op's result. */
static inline void **uf_rows_of(const uf_row_table *table, const uf_graph *graph, int op,
                                const uf_member *of) {
    return table->rows + table->starts[op] + uf_batch_row(&graph->ops.items[op].value, of, 0);
}

static inline void *const *uf_input_rows(const uf_region *region, int input, const uf_member *of) {
    return uf_rows_of(region->table, region->graph, region->op->in[input], of);
}

/* Counted from the start of the text. */
static inline size_t uf_position(uf_row row) {
    return row.of->feed->past + row.index;
}

/* The same as a model numbers it. */
static inline size_t uf_position_id(uf_row row) {
    return row.of->feed->positions ? (size_t)row.of->feed->positions[row.index] : uf_position(row);
}

/* The columns of row r: a row of scores ends with the last key that its query sees. */
static inline size_t uf_region_width(const uf_region *region, size_t r) {
    if (!region->op->value.by_head || !uf_op_masks_keys(region->op))
        return region->width;
    return UF_MIN(region->width,
                  uf_end_of_keys(region->op, uf_position(region->rows[r]), region->keys) - region->first);
}

/* How many of those come before the first key that it sees. They hold zeros, which nothing reads. */
static inline size_t uf_region_masked(const uf_region *region, size_t r) {
    const size_t first =
        region->op->value.by_head ? uf_first_key(region->op, uf_position(region->rows[r])) : 0;
    return UF_MIN(region->width, first - UF_MIN(first, region->first));
}

/* `count` values of an input, as floats. Those of a narrow input last until the next call for that input. */
static inline const float *uf_as_floats(const uf_region *region, int input, const void *stored,
                                        size_t count) {
    const uf_type type = uf_input_value(region->graph, region->op, input)->type;
    if (uf_storage_of(type) == UF_F32)
        return stored;
    float *line = region->lines + (size_t)input * region->line_size;
    region->graph->kernels->widen(line, stored, type, count);
    return line;
}

/* The region's columns in row r of an input that is read a row at a time; NULL if the op has no such input.
 */
static inline const float *uf_input(const uf_region *region, int input, size_t r) {
    return input < region->op->inputs ? uf_as_floats(region, input, region->in[input][r], region->width)
                                      : NULL;
}

#endif
