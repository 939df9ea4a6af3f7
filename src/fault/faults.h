/* What strikes a run: a fault model over a set of places, or a list. */
#ifndef UF_FAULT_FAULTS_H
#define UF_FAULT_FAULTS_H

#include "base/random.h"
#include "exec/tap.h"
#include "unflip_fault_model.h"

enum { UF_WORD_BITS = 32, UF_MAX_AXIS_VALUES = 64 };

typedef enum { UF_TARGET_ACTIVATIONS, UF_TARGET_WEIGHTS, UF_TARGET_CACHE, UF_TARGETS } uf_target;

/* Campaign files hold the numbers of shapes and kinds. */
typedef enum {
    UF_SHAPE_VALUE,
    UF_SHAPE_ROW,
    UF_SHAPE_BURST,
    UF_SHAPE_COLUMN,
    UF_SHAPE_TILE,
    UF_SHAPE_LANE
} uf_fault_shape;
typedef enum { UF_FLIP, UF_STUCK0, UF_STUCK1, UF_ZERO, UF_RANDOM } uf_fault_kind;

extern const char *const UF_TARGET_NAMES[], *const UF_SHAPE_NAMES[], *const UF_KIND_NAMES[],
                                                                         *const UF_PHASE_NAMES[];

static inline bool uf_spans_rows(uf_fault_shape shape) {
    return shape >= UF_SHAPE_COLUMN;
}

static inline bool uf_replaces_value(uf_fault_kind kind) {
    return kind >= UF_ZERO;
}

/* Steps of decoding. Step 0 is the prefill, which reads the input and the prompt and chooses the first token.
 * Step k reads the k-th token that was written. All zeros stands for every step. */
typedef struct {
    size_t first, end;
    const bool *listed; /* which of those; NULL for all */
} uf_step_set;

static inline bool uf_has_step(const uf_step_set *steps, size_t step) {
    return !steps->end ||
           (step >= steps->first && step < steps->end && (!steps->listed || steps->listed[step]));
}

/* The step that computes a row of an op, where the decoder's prompt has so many tokens. */
static inline size_t uf_step_of_row(const uf_op *op, size_t row, size_t prompt) {
    return op->stepwise && row >= prompt ? row - prompt + 1 : 0;
}

static inline size_t uf_step_of_tap(const uf_graph *graph, const uf_tap *tap, size_t prompt) {
    return tap->phase == UF_AT_CACHE ? tap->step
                                     : uf_step_of_row(&graph->ops.items[tap->op], tap->row, prompt);
}

/* UF_NONE where the site has no heads. */
int uf_head_of_tap(const uf_graph *graph, const uf_tap *tap);

typedef struct {
    bool weights;
    uint32_t bits[UF_TYPES]; /* that may be struck, in a value of each type */
    size_t count;            /* faults an input or a trial, where rate is 0 */
    double rate;
    bool per_bit; /* the rate is each bit's, and not each value's */
    int flips;
    uf_fault_shape shape;
    int burst, tile_rows, tile_columns, lanes; /* the sizes of shapes */
    uf_fault_kind kind;
    bool permanent;
    uf_phase phase;
    uf_step_set steps;
    uint64_t seed;

    const unflip_fault_model *custom; /* the user's own, or NULL. With one, `count` is 1 */
    size_t custom_sites;              /* how many of the sites it is asked about; 0 for all */
} uf_fault_model;

static inline uf_target uf_target_of(const uf_fault_model *model) {
    return model->weights                ? UF_TARGET_WEIGHTS
           : model->phase == UF_AT_CACHE ? UF_TARGET_CACHE
                                         : UF_TARGET_ACTIVATIONS;
}

/* The count as the user gave it. */
static inline size_t uf_given_count(const uf_fault_model *model) {
    return model->custom ? model->custom_sites : model->count;
}

/* As the option spells it: "row", "tile:4x8". */
typedef struct {
    char text[32];
} uf_shape_name;

uf_shape_name uf_name_fault_shape(const uf_fault_model *model);

/* A site's activations, or one of its params; all of it, or one head's share. */
typedef struct {
    int op, param, head;
    uf_type type; /* as users see it */
    uint64_t key; /* a hash of the names, which draws are made from */
} uf_place;

/* The param in one of an op's slots, and then those that hold its scales. Returns how many they are. */
static inline int uf_slot_params(const uf_graph *graph, const uf_op *op, int slot,
                                 int params[1 + UF_MAX_COMPANIONS]) {
    params[0] = op->params[slot];
    return params[0] == UF_NONE ? 0 : 1 + uf_param_companions(&graph->params.items[params[0]], params + 1);
}

typedef struct uf_fault_list uf_fault_list;

typedef struct {
    const uf_graph *graph;
    uf_fault_model model;
    UF_ARRAY(uf_place) places;
    uint64_t key;              /* of all the places */
    const uf_fault_list *list; /* replaces the model and the places */
} uf_faults;

/* The fault options, parsed. Target, rate, count, shape, kind and flips may each be a list. */
typedef struct {
    const uf_graph *graph;
    unflip_mode mode;
    uf_fault_model model; /* with the first value of each list */
    bool targets[UF_TARGETS];
    uf_phase strike; /* of activations */
    double rates[UF_MAX_AXIS_VALUES], counts[UF_MAX_AXIS_VALUES], flips[UF_MAX_AXIS_VALUES];
    uf_fault_kind kinds[UF_RANDOM + 1];
    uf_fault_model *shapes; /* of each, only the shape and its sizes */
    size_t rate_count, count_count, flips_count, kind_count, shape_count;
    size_t trials; /* 0 for the default */
    uint8_t *sites;
    bool *layers, *heads, *steps; /* NULL for all */
    uf_fault_list *list;
} uf_fault_options;

/* The sites that were asked for, or NULL for all. */
static inline const char *uf_sites_option(const unflip_faults *flags) {
    return flags->sites || !flags->model ? flags->sites : flags->model->sites;
}

/* A list in CSV names the model's own modules, so this leaves it empty; uf_read_fault_options reads it. */
bool uf_fault_options_parse(uf_fault_options *options, const unflip_faults *flags, const uf_graph *graph,
                            unflip_mode mode, unflip_error *err);
void uf_fault_options_free(uf_fault_options *options);
bool uf_is_one_fault_model(const uf_fault_options *options, unflip_error *err);

/* The lists' combinations are numbered, with the target changing slowest and the flips fastest. Returns false
 * for a number that stands for no fault model. */
size_t uf_fault_model_numbers(const uf_fault_options *options);
bool uf_fault_model_at(const uf_fault_options *options, size_t number, uf_fault_model *model);

/* The fault model whose places all those of a target share: it flips as many bits as any. */
uf_fault_model uf_placing_model(const uf_fault_options *options, uf_target target);

/* Appends the op's places that the options select. `head` picks one head; UF_NONE takes those selected. A
 * place is left out if the faults' model leaves its type too few bits. */
bool uf_faults_add(uf_faults *faults, const uf_fault_options *options, int op, int head, unflip_error *err);

/* The options' first fault model, over every selected place. It is an error if there is none. */
bool uf_faults_all(uf_faults *faults, const uf_fault_options *options, unflip_error *err);
bool uf_no_places(const uf_fault_options *options, uf_target target, unflip_error *err);

/* Whether the two strike the same values of an input, whatever they do to them. */
bool uf_draw_same_values(const uf_faults *a, const uf_faults *b);

static inline uint32_t uf_all_bits(uf_type type) {
    return (uint32_t)((1ULL << uf_type_bits(type)) - 1);
}

/* The bits of one fault, among those allowed. Where the value is replaced, the seed of the new values. */
uint32_t uf_draw_bits(const uf_fault_model *model, uf_type type, uf_random *random);

/* after = (before & ~clear) ^ flip */
typedef struct {
    uint32_t clear, flip;
} uf_masks;

/* What a fault with these drawn bits does to one of its values. `which` tells those apart. */
uf_masks uf_masks_of(uf_fault_kind kind, uf_type type, uint32_t bits, uint64_t which);

/* Sets a value. An integer type takes only the whole numbers that it can hold. */
bool uf_masks_of_value(uf_type type, float value, uf_masks *masks, unflip_error *err);

/* Some columns of some rows. */
typedef struct {
    size_t first_row, end_row, first_column, end_column, column_step;
} uf_area;

/* The values of `whole` that a column, a tile or a lane through this one covers. */
uf_area uf_area_around(const uf_fault_model *model, size_t row, size_t column, uf_area whole);

/* The area's first column from `least` on, which may lie past its end. */
size_t uf_first_column_from(const uf_area *area, size_t least);

/* The probability that the rate strikes a value of this type. */
double uf_value_rate(const uf_fault_model *model, uf_type type);

/* A burst's share of the i-th value from the one that holds its first bit; 0 past its end. */
uint32_t uf_burst_bits(const uf_fault_model *model, uf_type type, uint32_t first_bit, size_t i);

/* How many values a rate passes over before its next fault, so that cost follows faults and not values. */
uint64_t uf_draw_gap(double rate, uf_random *random);

typedef UF_ARRAY(uint64_t) uf_picks;

/* Replaces `picks` with min(count, total) distinct numbers below `total`. */
bool uf_draw_distinct(size_t count, uint64_t total, uf_random *random, uf_picks *picks, unflip_error *err);

/* Keeps the streams of draws apart. Places and bits have their own, so that cells which differ in bits alone
 * strike the same places. */
enum { UF_DRAW_PLACES = 1, UF_DRAW_BITS, UF_DRAW_CHECKS, UF_DRAW_SECONDS, UF_DRAW_CUSTOM };

uint64_t uf_mix(uint64_t key, uint64_t more);

#endif
