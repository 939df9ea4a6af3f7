/* Hashes of inputs and results, to tell whether two computations agree, or whether one has changed at rest.
 */
#ifndef UF_RUNTIME_DIGESTS_H
#define UF_RUNTIME_DIGESTS_H

#include "decode/cache.h"
#include "models/input.h"

uint64_t uf_input_digest(const uf_encoded *input);

/* Of the search and the loss so far, with the tokens that were chosen. */
uint64_t uf_decoding_digest(const uf_decoding *state, const uf_choice_node *nodes);

uint64_t uf_floats_digest(const float *values, size_t count);

/* Of what `twice` compares: the vector, or else the text or loss. */
uint64_t uf_answer_digest(const unflip_result *result);

/* Of all that a pass of the model fills in. */
uint64_t uf_output_digest(const unflip_result *result);

/* Of that and all that follows from it, but not of `alarm`. A copy has the same digest. */
uint64_t uf_result_digest(const unflip_result *result);

#endif
