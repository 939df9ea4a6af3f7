/* A user's own guards, as `protect` and plans name them. */
#ifndef UF_GUARD_CUSTOM_H
#define UF_GUARD_CUSTOM_H

#include "guard/plan.h"

/* Each must have a function, and a name of its own that can stand in a list. */
bool uf_check_guards(const unflip_guard *guards, size_t count, unflip_error *err);

/* NULL if none has that name. */
const unflip_guard *uf_find_guard(const unflip_guard *guards, size_t count, const char *name);

/* Marks, as uf_select_sites does, the guard's sites that `guard_sites` selects too. That may be NULL. */
uint8_t *uf_select_guard_sites(const uf_graph *graph, const unflip_guard *guard, const char *guard_sites,
                               unflip_error *err);

/* The guard on the marked sites. */
uf_plan *uf_custom_plan(const uf_graph *graph, const unflip_guard *guard, const uint8_t *marks,
                        unflip_error *err);

/* A plan's file holds only its guard's name and version. This finds the function, if the plan needs one. */
bool uf_bind_guard(uf_plan *plan, const unflip_guard *guards, size_t count, unflip_error *err);

#endif
