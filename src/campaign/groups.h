/* Sorts a scan's places, or its listed faults, into groups along the axes that `by` names. */
#ifndef UF_CAMPAIGN_GROUPS_H
#define UF_CAMPAIGN_GROUPS_H

#include "campaign/study.h"
#include "fault/list.h"

typedef enum {
    UF_BY_STACK,
    UF_BY_ROLE,
    UF_BY_LAYER,
    UF_BY_HEAD,
    UF_BY_STEP,
    UF_BY_BIT,
    UF_BY_AXES
} uf_by_axis;

/* The sites that share a cell, named by the first of them. A number is UF_NONE where the group has none. */
typedef struct {
    uf_site_facts site;
    int head, step;
    uf_type type; /* a bit means something else in each, so the bit axis keeps them apart */
    int bit;      /* of listed faults. Drawn ones share their places between the cells of all bits */
    uf_faults faults;
    uf_list_part *listed; /* or NULL */
} uf_fault_group;

typedef UF_ARRAY(uf_fault_group) uf_fault_groups;

typedef struct {
    const uf_study *study;
    const uf_fault_options *options;
    bool by[UF_BY_AXES];
    uf_fault_groups drawn[UF_TARGETS];
    uf_fault_groups listed; /* none if the list is one cell */
} uf_grouping;

/* Free it after a failure too. */
bool uf_group_faults(uf_grouping *grouping, const uf_study *study, const uf_fault_options *options,
                     unflip_error *err);
void uf_grouping_free(uf_grouping *grouping);

#endif
