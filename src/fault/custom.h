/* Asks a user's own fault model for its faults, and checks them. */
#ifndef UF_FAULT_CUSTOM_H
#define UF_FAULT_CUSTOM_H

#include "fault/activations.h"

typedef struct {
    const uf_place *place;
    const size_t *index; /* along the axes that users see, and within them */
    uf_masks masks;
    bool replaces; /* the whole value */
} uf_custom_fault;

typedef struct {
    const uf_faults *faults;
    const uf_extent *extent; /* NULL for weights */
    uint64_t trial, input;
    bool (*take)(void *context, const uf_custom_fault *fault, unflip_error *err);
    void *context;
} uf_custom_request;

bool uf_draw_custom(const uf_custom_request *request, unflip_error *err);

#endif
