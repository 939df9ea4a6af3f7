/* Fault lists, in JSON Lines. docs/faults.md has the format. */
#ifndef UF_FAULT_LIST_H
#define UF_FAULT_LIST_H

#include <stdio.h>

#include "fault/weights.h"

enum { UF_FAULT_LIST_VERSION = 1 };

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

/* `defaults` gives the kind and the strike of rows that name none. */
uf_fault_list *uf_fault_list_read(const char *path, const uf_graph *graph, const uf_fault_model *defaults,
                                  unflip_error *err);
void uf_fault_list_free(uf_fault_list *list); /* NULL is allowed */

bool uf_fault_list_taps(const uf_fault_list *list, const uf_graph *graph, uint64_t trial, uint64_t input,
                        uf_taps *taps, unflip_error *err);
const uf_listed *uf_fault_list_weights(const uf_fault_list *list, uint64_t trial, size_t *count);

/* The activation faults that are listed for inputs from this one on. */
size_t uf_fault_list_beyond(const uf_fault_list *list, uint64_t input);

/* A weight's index along the axes of the model's own tensor. Returns how many those are. */
int uf_weight_index(const uf_param *param, size_t in_memory, size_t *index);

/* One line each. `cell` is a JSON object that says which cell of a scan the fault was in, or NULL. */
void uf_log_tap(FILE *file, const uf_graph *graph, const char *cell, uint64_t trial, uint64_t input,
                const uf_tap *tap);
void uf_log_weight(FILE *file, const uf_graph *graph, const char *cell, uint64_t trial,
                   const uf_weight_fault *fault);

#endif
