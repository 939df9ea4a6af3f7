/* Fault lists. docs/faults.md has their formats. */
#ifndef UF_FAULT_LIST_H
#define UF_FAULT_LIST_H

#include <stdio.h>

#include "base/file.h"
#include "fault/indices.h"
#include "fault/weights.h"

enum { UF_FAULT_LIST_VERSION = 1, UF_MAX_LISTED_TRIALS = (1 << 24) - 1 };

typedef struct {
    uint64_t trial, input;
    size_t line;
    union {
        uf_tap tap;
        uf_weight_fault weight;
    };
    uint32_t index[UF_MAX_RANK]; /* a tap's, which finds its row once its input's shape is known */
} uf_listed;

struct uf_fault_list {
    UF_ARRAY(uf_listed) taps, weights; /* by trial, input and line */
    size_t trials;
    uint64_t hash;
};

/* Reads JSON Lines. `defaults` gives the kind, the strike and the permanence of rows that name none. */
uf_fault_list *uf_fault_list_read(const char *path, const uf_graph *graph, const uf_fault_model *defaults,
                                  unflip_error *err);

static inline bool uf_names_csv_list(const char *path) {
    return uf_has_suffix(path, ".csv") || uf_has_suffix(path, ".tsv");
}

void uf_fault_list_sort(uf_fault_list *list); /* once it has been read */
void uf_fault_list_free(uf_fault_list *list); /* NULL is allowed */

bool uf_fault_list_taps(const uf_fault_list *list, const uf_graph *graph, uint64_t trial, uint64_t input,
                        uf_taps *taps, unflip_error *err);
const uf_listed *uf_fault_list_weights(const uf_fault_list *list, uint64_t trial, size_t *count);

/* The activation faults that are listed for inputs from this one on. */
size_t uf_fault_list_beyond(const uf_fault_list *list, uint64_t input);

typedef struct {
    size_t faults, permanent, stuck_weights;
} uf_list_counts;

uf_list_counts uf_count_listed(const uf_fault_list *list);

/* Shows every fault, trial by trial, until `visit` fails. */
bool uf_fault_list_visit(const uf_fault_list *list,
                         bool (*visit)(void *context, const uf_listed *fault, bool in_weights,
                                       unflip_error *err),
                         void *context, unflip_error *err);

/* Where a listed fault lies. A number is UF_NONE where the fault has none, or has several. */
typedef struct {
    int site, head, step, bit;
    uf_type type;
} uf_listed_facts;

/* All but the step, which depends on the input. */
uf_listed_facts uf_facts_of_listed(const uf_graph *graph, const uf_listed *fault, bool in_weights);

/* Some of a list's faults, as a list of their own. Its trials are those that have any, numbered from 0. */
typedef struct {
    uf_fault_list list;    /* first, so that uf_fault_list_free takes it */
    uint64_t latest_trial; /* as the whole list numbers it */
} uf_list_part;

/* Faults must come in the order of uf_fault_list_visit. */
bool uf_list_part_add(uf_list_part *part, const uf_listed *fault, bool in_weights, unflip_error *err);

/* One line each. `cell` is a JSON object that says which cell of a scan the fault was in, or NULL. */
void uf_log_tap(FILE *file, const uf_graph *graph, const char *cell, uint64_t trial, uint64_t input,
                const uf_tap *tap);
void uf_log_weight(FILE *file, const uf_graph *graph, const char *cell, uint64_t trial,
                   const uf_weight_fault *fault);

#endif
