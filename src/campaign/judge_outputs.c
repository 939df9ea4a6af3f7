/* Judges another engine's outputs by the rule that campaigns use. */
#include "campaign/judge.h"
#include "models/predictions.h"
#include "runtime/engine.h"
#include "unflip_study.h"

enum { CLEAN, FAULTY, SIDES };

static bool check_output(unflip_mode mode, size_t width, const unflip_result *output, unflip_error *err) {
    if (mode == UNFLIP_WRITE)
        return output->text || uf_fail(err, UNFLIP_ERROR_USAGE, "the output has no text");
    return mode == UNFLIP_SCORE || (output->vector && output->width == width) ||
           uf_fail(err, UNFLIP_ERROR_USAGE,
                   "the output has %zu values, and the model gives %zu for this input",
                   output->vector ? output->width : 0, width);
}

/* Keeps only the fields that the caller was asked for, and works out the rest. */
static bool complete(const uf_model *model, unflip_mode mode, const uf_encoded *input,
                     uf_prediction_memory *memory, unflip_result *output, unflip_error *err) {
    size_t width;
    *output =
        (unflip_result){.vector = mode == UNFLIP_EMBED || mode == UNFLIP_CLASSIFY ? output->vector : NULL,
                        .width = output->width,
                        .text = mode == UNFLIP_WRITE ? output->text : NULL,
                        .loss = output->loss,
                        .tokens = mode == UNFLIP_SCORE ? output->tokens : 0,
                        .finite = output->finite};
    if (!uf_list_outputs(model, mode, input, &memory->outputs, &width, err) ||
        !check_output(mode, width, output, err))
        return false;
    uf_place_outputs(memory->outputs.items, memory->outputs.count, output->vector);
    output->outputs = memory->outputs.items;
    output->output_count = memory->outputs.count;
    return mode != UNFLIP_CLASSIFY || uf_predict(model, input, memory, output, err);
}

bool unflip_judge_output(const unflip_model *model, unflip_mode mode, const unflip_campaign *campaign,
                         const unflip_input *input, const unflip_result *clean, const unflip_result *faulty,
                         unflip_harm *harm, unflip_error *err) {
    const uf_model *loaded = model->loaded;
    unflip_result outputs[SIDES] = {*clean, *faulty};
    uf_prediction_memory memory[SIDES] = {0};
    uf_encoder encoder = {0};
    uf_encoded encoded = {.image_width = 1, .image_height = 1};
    uf_judge judge;
    const bool shaped_by_input = mode == UNFLIP_CLASSIFY && (uf_head_reads_tokens(loaded->head.kind) ||
                                                             loaded->head.kind == UNFLIP_HEAD_ARRAYS);
    bool ok = (!shaped_by_input || uf_encode(loaded, input, &encoder, &encoded, err)) &&
              uf_judge_of_mode(&judge, model, mode, campaign, &encoded, err);
    for (int side = 0; ok && side < SIDES && clean->finite && faulty->finite; side++)
        ok = complete(loaded, mode, &encoded, &memory[side], &outputs[side], err);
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
