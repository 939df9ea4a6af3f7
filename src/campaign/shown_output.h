/* A result as a reader would name it: a label, a text or a number. */
#ifndef UF_CAMPAIGN_SHOWN_OUTPUT_H
#define UF_CAMPAIGN_SHOWN_OUTPUT_H

#include "campaign/judge.h"
#include "store/details.h"

/* A vector has no such name, nor has a result that is bad or not finite. The output's text is kept in `text`.
 */
bool uf_show_output(const unflip_model *model, const uf_judge *judge, const unflip_result *result,
                    uf_bytes *text, uf_stored_output *output, unflip_error *err);

/* The same as JSON, where a vector is its first values, and a result that is not finite is null. NULL if
 * memory is short. */
json_t *uf_output_json(const unflip_model *model, const uf_judge *judge, const unflip_result *result);

#endif
