/* A stress test's counts as JSON. docs/stress.md has the keys. */
#ifndef UF_STRESS_RESULTS_H
#define UF_STRESS_RESULTS_H

#include "stress/tester.h"

/* The settings, and no rows yet. NULL if memory runs out. */
json_t *uf_stress_document(const unflip_model *model, const unflip_campaign *options,
                           const uf_stress_plan *plan);

size_t uf_stress_runs_counted(const uf_stress_plan *plan, uf_tester *const *testers);

/* Appends a row for each place in which the plan's testers have counted a run. */
void uf_add_stress_rows(json_t **rows, const char *protect, const uf_stress_plan *plan,
                        uf_tester *const *testers);

#endif
