/* Judges another engine's outputs by the rule that campaigns use. */
#include "campaign/judge.h"
#include "models/predictions.h"
#include "runtime/engine.h"
#include "unflip_study.h"

enum { CLEAN, FAULTY, SIDES };

static bool check_output(const uf_model *model, unflip_mode mode, size_t tokens, const unflip_result *output,
                         unflip_error *err) {
    const size_t width = uf_output_width(model, mode, tokens);
    if (mode == UNFLIP_WRITE)
        return output->text || uf_fail(err, UNFLIP_ERROR_USAGE, "the output has no text");
    return mode == UNFLIP_SCORE || (output->vector && output->width == width) ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "the output has %zu values, and the model gives %zu for this input",
                   output->vector ? output->width : 0, width);
}

/* Only the fields that the caller was asked for. */
static unflip_result raw_output(unflip_mode mode, const unflip_result *given) {
    return (unflip_result){.vector = mode == UNFLIP_EMBED || mode == UNFLIP_CLASSIFY ? given->vector : NULL,
                           .width = given->width,
                           .text = mode == UNFLIP_WRITE ? given->text : NULL,
                           .loss = given->loss,
                           .tokens = given->tokens,
                           .finite = given->finite};
}

bool unflip_judge_output(const unflip_model *model, unflip_mode mode, const unflip_campaign *campaign,
                         const unflip_input *input, const unflip_result *clean, const unflip_result *faulty,
                         unflip_harm *harm, unflip_error *err) {
    const uf_model *loaded = model->loaded;
    unflip_result outputs[SIDES] = {raw_output(mode, clean), raw_output(mode, faulty)};
    uf_prediction_memory memory[SIDES] = {0};
    uf_encoder encoder = {0};
    uf_encoded encoded = {0};
    uf_judge judge;
    bool ok = uf_judge_of_mode(&judge, model, mode, campaign, err);
    if (ok && mode == UNFLIP_CLASSIFY && uf_head_reads_tokens(loaded->head.kind))
        ok = uf_encode(loaded, input, &encoder, &encoded, err);
    for (int side = 0; ok && side < SIDES && clean->finite && faulty->finite; side++)
        ok = check_output(loaded, mode, encoded.tokens, &outputs[side], err) &&
             (mode != UNFLIP_CLASSIFY || uf_predict(loaded, &encoded, &memory[side], &outputs[side], err));
    if (ok) {
        const uf_run run = uf_judge_run(&judge, &outputs[CLEAN], &outputs[FAULTY]);
        *harm =
            (unflip_harm){.distance = run.distance, .harmful = uf_is_harmful(&run, uf_judge_limit(&judge))};
    }
    for (int side = 0; side < SIDES; side++)
        uf_predictions_free(&memory[side]);
    uf_encoded_free(&encoded);
    uf_encoder_free(&encoder);
    return ok;
}
