/* An input made ready for a model: token ids, an image's levels, or a graph's arrays. */
#ifndef UF_MODELS_INPUT_H
#define UF_MODELS_INPUT_H

#include "models/model.h"
#include "text/offsets.h"

/* All zeros to start; reusing one avoids allocation. */
typedef struct {
    size_t tokens;
    UF_ARRAY(int32_t) ids, positions; /* positions stay empty where they simply count */
    UF_ARRAY(float)
    arrays; /* an image: [channel, y, x], or a ViT's [token, patch] with zeros for the class token */
    size_t second_start, pool_first;
    bool truncated, one_line;
    /* With choices, `ids` are the context's and then each choice's in turn. */
    size_t context_tokens;
    UF_ARRAY(uint32_t) choice_tokens;
    /* For heads that read tokens: those that can get a label or be part of an answer, as yet unlabelled. */
    UF_ARRAY(unflip_prediction) places;
    const char *passage;           /* the caller's text, in which an answer lies */
    int image_width, image_height; /* before resizing; a detector's boxes are scaled to them */
    /* The names and shapes of an imported graph's outputs for this input, without data. They belong to the
     * model. NULL where they follow from the graph's ports. */
    const unflip_array *outputs;
    size_t output_count;
    const uf_model *variant; /* whose graph it runs on; NULL for the model's own */
} uf_encoded;

/* Its graph if that is not the model's own, and has the same sites; else NULL. */
static inline const uf_graph *uf_variant_graph(const uf_encoded *input) {
    return input->variant && !input->variant->stands_alone ? &input->variant->graph : NULL;
}

/* One thread's working memory; all zeros to start. */
typedef struct {
    uf_tokens tokens;
    uf_alignment alignment;
    uf_bytes text;
    UF_ARRAY(uint8_t) image;
    uf_bytes resizing;
} uf_encoder;

bool uf_encode(const uf_model *model, const unflip_input *input, uf_encoder *encoder, uf_encoded *encoded,
               unflip_error *err);

/* input_arrays.c: the arrays that a model takes; and, for a checkpoint, its input from one for each of them.
 */
const unflip_port *uf_model_inputs(const uf_model *model, size_t *count);
bool uf_encode_arrays(const uf_model *model, const unflip_array *ordered, uf_encoded *encoded,
                      unflip_error *err);

/* input_choices.c: a context with continuations to score. */
enum { UF_MAX_CHOICES = 256 /* as many beams as a tap can name */ };
bool uf_encode_choices(const uf_model *model, const unflip_input *input, uf_encoder *encoder,
                       uf_encoded *encoded, unflip_error *err);

/* Sets all but the levels, for an image that the model sees at this size. */
bool uf_encode_image_size(const uf_model *model, size_t width, size_t height, uf_encoded *encoded,
                          unflip_error *err);

/* Room for any input within the limits, whose defaults have been filled in. */
bool uf_encoded_reserve(const uf_model *model, const unflip_limits *limits, uf_encoded *encoded,
                        unflip_error *err);
bool uf_encoder_reserve(const uf_model *model, const unflip_limits *limits, uf_encoder *encoder,
                        unflip_error *err);

void uf_encoded_free(uf_encoded *encoded);
void uf_encoder_free(uf_encoder *encoder);

#endif
