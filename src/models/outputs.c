#include "models/outputs.h"

#include <string.h>

#include "formats/array.h"
#include "kernels/scalar.h"

static const uf_ports *ports_of(const uf_model *model, unflip_mode mode) {
    return mode <= UNFLIP_CLASSIFY && uf_model_can(model, mode)
               ? &uf_graph_entry(&model->graph, mode, false)->outputs
               : NULL;
}

size_t uf_output_count(const uf_model *model, unflip_mode mode) {
    const uf_ports *ports = ports_of(model, mode);
    return ports ? ports->count : 0;
}

/* With a batch axis in front. Unless a head reads every token, one row stands for them all. */
static unflip_shape shape_of(const uf_model *model, unflip_mode mode, const uf_port *port, size_t tokens) {
    const uf_value *value = &model->graph.ops.items[port->op].value;
    const bool by_token = mode == UNFLIP_CLASSIFY && uf_head_reads_tokens(model->head.kind);
    if (value->rows == 1 || (value->rows == UF_TOKENS && !by_token))
        return (unflip_shape){2, {1, value->width}};
    unflip_shape shape = {1, {1}};
    for (int axis = 0; axis < value->shape.rank && shape.rank < UF_MAX_ARRAY_RANK; axis++)
        shape.sizes[shape.rank++] = value->shape.sizes[axis] == UF_TOKENS ? tokens : value->shape.sizes[axis];
    return shape;
}

size_t uf_output_width(const uf_model *model, unflip_mode mode, size_t tokens) {
    const uf_ports *ports = ports_of(model, mode);
    size_t width = 0;
    for (size_t i = 0; ports && i < ports->count; i++) {
        const unflip_shape shape = shape_of(model, mode, &ports->items[i], tokens);
        width += uf_element_count(&shape);
    }
    return width;
}

bool uf_list_outputs(const uf_model *model, unflip_mode mode, const uf_encoded *input, uf_output_list *list,
                     size_t *width, unflip_error *err) {
    model = input->variant ? input->variant : model;
    const uf_ports *ports = ports_of(model, mode);
    const size_t count = !ports ? 0 : input->outputs ? input->output_count : ports->count;
    if (!UF_RESERVE(list, count, err))
        return false;
    *width = 0;
    for (list->count = 0; list->count < count; list->count++) {
        unflip_array *output = &list->items[list->count];
        if (input->outputs)
            *output = (unflip_array){.name = input->outputs[list->count].name,
                                     .shape = input->outputs[list->count].shape};
        else
            *output =
                (unflip_array){.name = ports->items[list->count].name,
                               .shape = shape_of(model, mode, &ports->items[list->count], input->tokens)};
        *width += uf_element_count(&output->shape);
    }
    return true;
}

bool uf_list_logits(const uf_model *model, const uf_encoded *input, uf_output_list *list, size_t *width,
                    unflip_error *err) {
    const unflip_array logits = {.name = "logits", .shape = {3, {1, input->tokens, model->vocabulary}}};
    *width = uf_element_count(&logits.shape);
    list->count = 0;
    return UF_PUSH(list, logits, err);
}

bool uf_list_choice_outputs(const uf_encoded *input, uf_output_list *list, size_t *width, unflip_error *err) {
    const unflip_shape shape = {2, {1, input->choice_tokens.count}};
    *width = 2 * input->choice_tokens.count;
    list->count = 0;
    return UF_PUSH(list, ((unflip_array){.name = "log_likelihoods", .shape = shape}), err) &&
           UF_PUSH(list, ((unflip_array){.name = "greedy", .shape = shape}), err);
}

void uf_pick_choice(unflip_result *result) {
    const float *scores = result->vector;
    const uf_choices choices = {.scores = scores, .outer = 1, .classes = result->width / 2, .inner = 1};
    const size_t best = choices.classes > 1 ? (size_t)uf_chosen_class(&choices, 0) : 0;
    double sum = 0;
    float margin = INFINITY;
    for (size_t i = 0; result->finite && i < choices.classes; i++) {
        sum += uf_exp(fmax(-80, (double)scores[i] - scores[best]));
        margin = i == best ? margin : fminf(margin, scores[best] - scores[i]);
    }
    result->label = (int)best;
    result->margin = result->finite ? margin : NAN;
    result->probability = result->finite ? 1 / sum : NAN;
}

void uf_place_outputs(unflip_array *outputs, size_t count, const float *vector) {
    for (size_t i = 0; vector && i < count; vector += uf_element_count(&outputs[i++].shape))
        outputs[i].data = vector;
}

size_t uf_main_output(const uf_model *model) {
    for (size_t i = 0; model->head.kind == UNFLIP_HEAD_ARRAYS && i < model->outputs.count; i++)
        if (!strcmp(model->outputs.items[i].name, "logits"))
            return i;
    return 0;
}

uf_score_kind uf_kind_of_output(const uf_model *model, size_t output) {
    if (model->head.kind != UNFLIP_HEAD_ARRAYS || output >= model->outputs.count)
        return UF_LOGITS;
    const unflip_port *port = &model->outputs.items[output];
    return !strstr(port->dtype, "float") ? UF_CLASS_NUMBERS
           : port->probabilities         ? UF_PROBABILITIES
                                         : UF_LOGITS;
}

uf_choices uf_choices_along(const unflip_array *output, uf_score_kind kind, size_t axis) {
    uf_choices choices = {.scores = output->data, .outer = 1, .classes = 1, .inner = 1, .kind = kind};
    for (size_t i = 0; i < output->shape.rank; i++)
        *(i < axis || kind == UF_CLASS_NUMBERS ? &choices.outer
          : i == axis                          ? &choices.classes
                                               : &choices.inner) *= output->shape.sizes[i];
    return choices;
}

uf_choices uf_class_choices(const unflip_array *output, uf_score_kind kind) {
    size_t axis = output->shape.rank ? output->shape.rank - 1 : 0;
    while (axis > 1 && output->shape.sizes[axis] == 1)
        axis--;
    return uf_choices_along(output, kind, axis);
}

int uf_chosen_class(const uf_choices *choices, size_t place) {
    const size_t step = choices->inner;
    const float *scores = choices->scores + place / step * step * choices->classes + place % step;
    if (choices->kind == UF_CLASS_NUMBERS)
        return fabsf(*scores) < 0x1p31F ? (int)*scores : INT32_MIN;
    if (choices->classes == 1)
        return !(*scores <= (choices->kind == UF_PROBABILITIES ? 0.5F : 0));
    size_t best = 0;
    for (size_t i = 1; i < choices->classes && !isnan(scores[best * step]); i++)
        best = scores[i * step] <= scores[best * step] ? best : i;
    return (int)best;
}
