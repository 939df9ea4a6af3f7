/* A result's vector as named arrays, and what can be read from their shapes where no task says what they are.
 */
#ifndef UF_MODELS_OUTPUTS_H
#define UF_MODELS_OUTPUTS_H

#include "models/input.h"

typedef UF_ARRAY(unflip_array) uf_output_list;

/* How many outputs the mode has, and the floats in all of them for an input of so many tokens. Both are 0 in
 * the modes that give no vector. */
size_t uf_output_count(const uf_model *model, unflip_mode mode);
size_t uf_output_width(const uf_model *model, unflip_mode mode, size_t tokens);

/* Lists the names and shapes of the input's outputs, and gives the floats in all of them. */
bool uf_list_outputs(const uf_model *model, unflip_mode mode, const uf_encoded *input, uf_output_list *list,
                     size_t *width, unflip_error *err);

/* The same for a language model that keeps its logits: [1, tokens, vocabulary]. */
bool uf_list_logits(const uf_model *model, const uf_encoded *input, uf_output_list *list, size_t *width,
                    unflip_error *err);

/* The same for an input with choices. */
bool uf_list_choice_outputs(const uf_encoded *input, uf_output_list *list, size_t *width, unflip_error *err);
/* Sets the result's label, margin and probability from those outputs. */
void uf_pick_choice(unflip_result *result);

/* Points outputs that lie end to end at their values. */
void uf_place_outputs(unflip_array *outputs, size_t count, const float *vector);

/* What an output's values are. */
typedef enum { UF_LOGITS, UF_PROBABILITIES, UF_CLASS_NUMBERS } uf_score_kind;

/* An output as [outer, classes, inner]: a choice of class at each of outer * inner places. With one score a
 * place, the classes are no and yes. */
typedef struct {
    const float *scores;
    size_t outer, classes, inner;
    uf_score_kind kind;
} uf_choices;

/* The output that an imported graph's class, labels or embedding are read from: "logits", or else the first.
 */
size_t uf_main_output(const uf_model *model);
uf_score_kind uf_kind_of_output(const uf_model *model, size_t output);

/* The classes run along `axis`. An axis past the last means one score a place. */
uf_choices uf_choices_along(const unflip_array *output, uf_score_kind kind, size_t axis);

/* Along the last axis that is longer than 1, as in [1, classes] or [1, classes, 1, 1], but never the first of
 * several, which counts inputs. */
uf_choices uf_class_choices(const unflip_array *output, uf_score_kind kind);

/* The first greatest score at a place, a NaN counting as greatest. */
int uf_chosen_class(const uf_choices *choices, size_t place);

#endif
