#include "campaign/shown_output.h"

#include <string.h>

#include "models/predictions.h"
#include "runtime/engine.h"

enum { VALUES_SHOWN = 6 };

typedef enum { AS_CLASS, AS_LABELS, AS_TEXT, AS_NUMBER, AS_VECTOR } output_form;

static output_form form_of(const uf_model *model, const uf_judge *judge, const unflip_result *result) {
    const bool has_task = model->head.kind != UNFLIP_HEAD_ARRAYS;
    switch (judge->measure) {
    case UF_MEASURE_CLASS: return has_task || result->label != UF_NO_CLASS ? AS_CLASS : AS_VECTOR;
    case UF_MEASURE_LABELS:
    case UF_MEASURE_TOKEN_LABELS: return has_task ? AS_LABELS : AS_VECTOR;
    case UF_MEASURE_BOXES: return AS_LABELS;
    case UF_MEASURE_CHOICE: return AS_CLASS;
    case UF_MEASURE_ANSWER:
    case UF_MEASURE_FIRST_LINE:
    case UF_MEASURE_TEXT: return AS_TEXT;
    case UF_MEASURE_PROBABILITY:
    case UF_MEASURE_PERPLEXITY: return AS_NUMBER;
    default: return result->width == 1 ? AS_NUMBER : AS_VECTOR;
    }
}

static double number_of(const uf_judge *judge, const unflip_result *result) {
    if (judge->measure == UF_MEASURE_PERPLEXITY)
        return result->loss / (double)result->tokens;
    return judge->measure == UF_MEASURE_PROBABILITY ? result->probability : result->vector[0];
}

/* A graph without a task has only numbers for its classes. */
static bool append_label(uf_bytes *text, const uf_model *model, int label, unflip_error *err) {
    char number[16];
    const bool named = (size_t)label < model->labels.count;
    if (!named)
        snprintf(number, sizeof number, "%d", label);
    const char *name = named ? model->labels.items[label] : number;
    return uf_append(text, " ", text->count > 0, err) && uf_append(text, name, strlen(name), err);
}

static bool write_words(uf_bytes *text, const uf_model *model, output_form form, const unflip_result *result,
                        unflip_error *err) {
    const char *written = form == AS_TEXT && result->text ? result->text : "";
    text->count = 0;
    bool ok = uf_append(text, written, strlen(written), err) &&
              (form != AS_CLASS || append_label(text, model, result->label, err));
    for (size_t i = 0; ok && form == AS_LABELS && i < result->prediction_count; i++)
        ok = append_label(text, model, result->predictions[i].label, err);
    return ok;
}

bool uf_show_output(const unflip_model *model, const uf_judge *judge, const unflip_result *result,
                    uf_bytes *text, uf_stored_output *output, unflip_error *err) {
    const output_form form =
        result->finite && !result->bad ? form_of(model->loaded, judge, result) : AS_VECTOR;
    const bool ok = write_words(text, model->loaded, form, result, err);
    *output = (uf_stored_output){.text = text->items,
                                 .number = form == AS_NUMBER ? (float)number_of(judge, result) : NAN};
    return ok;
}

static json_t *first_values(const unflip_result *result) {
    json_t *values = json_array();
    for (size_t i = 0; i < UF_MIN(result->width, VALUES_SHOWN); i++)
        uf_json_append(&values, uf_json_number(result->vector[i]));
    return values;
}

json_t *uf_output_json(const unflip_model *model, const uf_judge *judge, const unflip_result *result) {
    if (!result->finite)
        return json_null();
    const output_form form = form_of(model->loaded, judge, result);
    if (form == AS_NUMBER || form == AS_VECTOR)
        return form == AS_NUMBER ? uf_json_number(number_of(judge, result)) : first_values(result);
    uf_bytes text = {0};
    json_t *json = write_words(&text, model->loaded, form, result, NULL) ? uf_json_string(text.items) : NULL;
    free(text.items);
    return json;
}
