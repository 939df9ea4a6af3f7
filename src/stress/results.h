/* A stress test's counts as JSON. docs/stress.md has the keys. */
#ifndef UF_STRESS_RESULTS_H
#define UF_STRESS_RESULTS_H

#include "stress/tester.h"

/* The settings, and no rows yet. NULL if memory runs out. */
json_t *uf_stress_document(const unflip_model *model, const unflip_campaign *options,
                           const uf_stress_plan *plan);

/* Appends a row for each place, from what the plan's testers counted. */
void uf_add_stress_rows(json_t **rows, const char *protect, const uf_stress_plan *plan,
                        uf_tester *const *testers);

#endif
