/* What strikes a run: a fault model over a set of places, or a list. */
#ifndef UF_FAULT_FAULTS_H
#define UF_FAULT_FAULTS_H

#include "base/random.h"
#include "exec/tap.h"

enum { UF_WORD_BITS = 32, UF_MAX_AXIS_VALUES = 64 };

typedef enum { UF_SHAPE_VALUE, UF_SHAPE_ROW, UF_SHAPE_BURST } uf_fault_shape;
typedef enum { UF_FLIP, UF_STUCK0, UF_STUCK1 } uf_fault_kind;

extern const char *const UF_TARGET_NAMES[], *const UF_KIND_NAMES[], *const UF_PHASE_NAMES[];

typedef struct {
    bool weights;
    uint32_t bits[UF_TYPES]; /* that may be struck, in a value of each type */
    size_t count;            /* faults an input or a trial, where rate is 0 */
    double rate;
    int flips, burst;
    uf_fault_shape shape;
    uf_fault_kind kind;
    uf_phase phase;
    uint64_t seed;
} uf_fault_model;

/* A site's activations, or one of its params; all of it, or one head's share. */
typedef struct {
    int op, param, head;
    uf_type type;
    uint64_t key; /* a hash of the names, which draws are made from */
} uf_place;

typedef struct uf_fault_list uf_fault_list;

typedef struct {
    const uf_graph *graph;
    uf_fault_model model;
    UF_ARRAY(uf_place) places;
    uint64_t key;              /* of all the places */
    const uf_fault_list *list; /* replaces the model and the places */
} uf_faults;

/* The fault options, parsed. Target, rate and flips may each be a list. */
typedef struct {
    const uf_graph *graph;
    unflip_mode mode;
    uf_fault_model model; /* with the first value of each list */
    bool targets[2];      /* activations, weights */
    double rates[UF_MAX_AXIS_VALUES], flips[UF_MAX_AXIS_VALUES];
    size_t rate_count, flips_count;
    size_t trials; /* 0 for the default */
    uint8_t *sites;
    bool *layers, *heads; /* NULL for all */
    uf_fault_list *list;
} uf_fault_options;

bool uf_fault_options_parse(uf_fault_options *options, const unflip_faults *flags, const uf_graph *graph,
                            unflip_mode mode, unflip_error *err);
void uf_fault_options_free(uf_fault_options *options);
bool uf_is_one_fault_model(const uf_fault_options *options, unflip_error *err);

/* Appends the op's places that the options select. `head` picks one head; UF_NONE takes those selected. A
 * place is left out if the faults' model leaves its type too few bits. */
bool uf_faults_add(uf_faults *faults, const uf_fault_options *options, int op, int head, unflip_error *err);

/* The options' first fault model, over every selected place. It is an error if there is none. */
bool uf_faults_all(uf_faults *faults, const uf_fault_options *options, unflip_error *err);
bool uf_no_places(const uf_fault_options *options, bool weights, unflip_error *err);

/* The bits of one fault: `flips` distinct ones among those allowed. */
uint32_t uf_draw_bits(const uf_fault_model *model, uf_type type, uf_random *random);

static inline void uf_set_masks(uf_fault_kind kind, uint32_t bits, uint32_t *clear, uint32_t *flip) {
    *clear = kind == UF_FLIP ? 0 : bits;
    *flip = kind == UF_STUCK0 ? 0 : bits;
}

/* A burst's share of the i-th value from the one that holds its first bit; 0 past its end. */
uint32_t uf_burst_bits(const uf_fault_model *model, uf_type type, uint32_t first_bit, size_t i);

/* How many values a rate passes over before its next fault, so that cost follows faults and not values. */
uint64_t uf_draw_gap(double rate, uf_random *random);

typedef UF_ARRAY(uint64_t) uf_picks;

/* Replaces `picks` with min(count, total) distinct numbers below `total`. */
bool uf_draw_distinct(size_t count, uint64_t total, uf_random *random, uf_picks *picks, unflip_error *err);

/* Keeps the streams of draws apart. Places and bits have their own, so that cells which differ in bits alone
 * strike the same places. */
enum { UF_DRAW_PLACES = 1, UF_DRAW_BITS, UF_DRAW_CHECKS, UF_DRAW_SECONDS };

uint64_t uf_mix(uint64_t key, uint64_t more);

#endif
