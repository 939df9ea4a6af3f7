#include "runtime/digests.h"

#include <string.h>
#include <xxhash.h>

static uint64_t add(uint64_t digest, const void *bytes, size_t size) {
    return size ? XXH3_64bits_withSeed(bytes, size, digest) : digest;
}

static uint64_t add_text(uint64_t digest, const char *text) {
    return text ? add(digest, text, strlen(text) + 1) : digest;
}

/* Field by field, since padding may differ between copies. */
static uint64_t add_predictions(uint64_t digest, const unflip_prediction *predictions, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const unflip_prediction *p = &predictions[i];
        const double fields[] = {p->label,         p->probability, (double)p->token,
                                 (double)p->start, (double)p->end, p->in_second_text};
        digest = add(add(digest, fields, sizeof fields), p->box, sizeof p->box);
    }
    return digest;
}

uint64_t uf_input_digest(const uf_encoded *input) {
    const size_t fields[] = {input->tokens,
                             input->second_start,
                             input->pool_first,
                             input->context_tokens,
                             input->truncated,
                             input->one_line,
                             (size_t)input->image_width,
                             (size_t)input->image_height,
                             input->output_count,
                             (uintptr_t)input->outputs,
                             (uintptr_t)input->variant,
                             (uintptr_t)input->passage};
    uint64_t digest = add(0, fields, sizeof fields);
    digest = add(digest, input->ids.items, input->ids.count * sizeof *input->ids.items);
    digest = add(digest, input->positions.items, input->positions.count * sizeof *input->positions.items);
    digest = add(digest, input->arrays.items, input->arrays.capacity * sizeof *input->arrays.items);
    digest = add(digest, input->choice_tokens.items, input->choice_tokens.count * sizeof(uint32_t));
    return add_predictions(digest, input->places.items, input->places.count);
}

uint64_t uf_decoding_digest(const uf_decoding *state, const uf_choice_node *nodes) {
    const uint64_t digest =
        add(add(0, &state->loss, sizeof state->loss), &state->search, sizeof state->search);
    return add(digest, nodes, state->search.nodes * sizeof *nodes);
}

uint64_t uf_floats_digest(const float *values, size_t count) {
    return add(0, values, count * sizeof *values);
}

uint64_t uf_answer_digest(const unflip_result *result) {
    if (result->vector)
        return add(result->finite, result->vector, result->width * sizeof(float));
    return add(add_text(result->finite, result->text), &result->loss, sizeof result->loss);
}

uint64_t uf_output_digest(const unflip_result *result) {
    const double fields[] = {result->loss, (double)result->tokens, result->margin, result->reached_limit};
    return add(uf_answer_digest(result), fields, sizeof fields);
}

/* Where each lies counts from the start of the vector, so that a copy has the same digest. */
static uint64_t add_outputs(uint64_t digest, const unflip_result *result) {
    for (size_t i = 0; i < result->output_count; i++) {
        const unflip_array *output = &result->outputs[i];
        const uintptr_t fields[] = {output->type,
                                    result->vector ? (uintptr_t)output->data - (uintptr_t)result->vector : 0};
        digest = add(add(digest, fields, sizeof fields), &output->shape, sizeof output->shape);
        digest = add_text(digest, output->name);
    }
    return digest;
}

uint64_t uf_result_digest(const unflip_result *result) {
    const double fields[] = {result->label,     result->probability, (double)result->width,
                             result->truncated, result->bad,         result->rejected};
    const uint64_t digest = add_text(add(uf_output_digest(result), fields, sizeof fields), result->text);
    return add_outputs(add_predictions(digest, result->predictions, result->prediction_count), result);
}
