/* Which rows MTEB's ten classification experiments train on. */
#ifndef UF_TASKS_FEW_SHOT_H
#define UF_TASKS_FEW_SHOT_H

#include "tasks/examples.h"

enum { UF_EXPERIMENTS = 10, UF_USUAL_SHOTS = 8, UF_MAX_CLASSES = 10000 };

/* Replaces each example's number with its class: its label's place among the training set's, in
 * scikit-learn's order. A test label that the training set lacks gets -1. */
bool uf_number_classes(uf_examples *train, uf_examples *test, size_t *classes, unflip_error *err);

/* Gives [UF_EXPERIMENTS, *count] rows of `train`, with at most `shots` of a class in each experiment. The
 * caller frees them. */
uint32_t *uf_draw_shots(const uf_examples *train, size_t classes, size_t shots, size_t *count,
                        unflip_error *err);

#endif
