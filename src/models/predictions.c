#include "models/predictions.h"

#include "kernels/scalar.h"
#include "models/detections.h"

const char *const UF_SIMILARITY_NAMES[] = {"cosine", "dot", "euclidean", "manhattan", NULL};

enum { START_LOGIT, END_LOGIT, ANSWER_LOGITS };
enum { MOST_ANSWER_TOKENS = 30 };    /* as in BERT's and transformers' scripts for SQuAD */
static const double CONFIDENT = 0.5; /* as in transformers' pipeline for object detection */

/* The library's own exp, so that a probability is the same on every machine. */
static double bounded_exp(double x) {
    return isnan(x) ? x : uf_exp(fmax(-699, fmin(699, x)));
}

static double sigmoid(double logit) {
    return 1 / (1 + bounded_exp(-logit));
}

typedef struct {
    int label;
    float margin; /* over the runner-up */
} choice;

/* The first greatest logit, a NaN counting as greatest, as in PyTorch's argmax. */
static choice choose(const float *logits, size_t count) {
    float best = -INFINITY, second = -INFINITY;
    int label = 0;
    for (size_t i = 0; i < count && !isnan(best); i++) {
        if (logits[i] > best || isnan(logits[i]))
            second = best, best = logits[i], label = (int)i;
        else if (logits[i] > second)
            second = logits[i];
    }
    return (choice){label, uf_canonical(best - second)};
}

static double score_of(uf_label_scores scores, const float *logits, size_t count, int label) {
    if (scores != UF_SOFTMAX_SCORES)
        return scores == UF_RAW_SCORES ? logits[label] : sigmoid(logits[label]);
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += bounded_exp((double)logits[i] - logits[label]);
    return 1 / total;
}

static void predict_class(const uf_head *head, unflip_result *result) {
    const choice best = choose(result->vector, result->width);
    result->label = best.label;
    result->margin = best.margin;
    result->probability = score_of(head->label_scores, result->vector, result->width, best.label);
}

static void predict_labels(unflip_result *result) {
    result->margin = INFINITY;
    for (size_t i = 0; i < result->width; i++) {
        result->margin = fminf(result->margin, fabsf(result->vector[i]));
        if (result->vector[i] > 0)
            result->predictions[result->prediction_count++] =
                (unflip_prediction){.label = (int)i, .probability = sigmoid(result->vector[i])};
    }
}

static void predict_tokens(const uf_encoded *input, size_t labels, unflip_result *result) {
    result->margin = INFINITY;
    for (size_t i = 0; i < input->places.count; i++) {
        unflip_prediction prediction = input->places.items[i];
        const float *logits = result->vector + prediction.token * labels;
        const choice best = choose(logits, labels);
        prediction.label = best.label;
        prediction.probability = score_of(UF_SOFTMAX_SCORES, logits, labels, best.label);
        result->margin = fminf(result->margin, best.margin);
        result->predictions[result->prediction_count++] = prediction;
    }
}

/* A softmax over the passage and the first token, which stands for "no answer". */
static double boundary_probability(const uf_encoded *input, const float *logits, size_t token) {
    const double own = logits[ANSWER_LOGITS * token];
    double total = input->places.items[0].token ? bounded_exp(logits[0] - own) : 0;
    for (size_t i = 0; i < input->places.count; i++)
        total += bounded_exp(logits[ANSWER_LOGITS * input->places.items[i].token] - own);
    return 1 / total;
}

/* The stretch of the passage with the greatest sum of a start logit and an end logit. */
static void predict_answer(const uf_encoded *input, unflip_result *result) {
    const unflip_prediction *places = input->places.items, *first = places, *last = places;
    const float *starts = result->vector + START_LOGIT, *ends = result->vector + END_LOGIT;
    double best = -INFINITY, second = -INFINITY;
    result->margin = 0;
    if (!input->places.count)
        return;
    for (size_t i = 0; i < input->places.count; i++)
        for (size_t k = i; k < UF_MIN(input->places.count, i + MOST_ANSWER_TOKENS); k++) {
            const double sum =
                (double)starts[ANSWER_LOGITS * places[i].token] + ends[ANSWER_LOGITS * places[k].token];
            second = fmax(second, fmin(sum, best));
            if (sum > best)
                best = sum, first = &places[i], last = &places[k];
        }
    result->margin = (float)(best - second);
    result->probability =
        boundary_probability(input, starts, first->token) * boundary_probability(input, ends, last->token);
    unflip_prediction *answer = &result->predictions[result->prediction_count++];
    *answer = *first;
    while (first < last && first->start == first->end) /* tokens of spaces alone */
        first++;
    answer->start = first->start;
    answer->end = last->end;
    answer->probability = result->probability;
}

static bool copy_answer(const uf_encoded *input, uf_bytes *text, unflip_result *result, unflip_error *err) {
    const unflip_prediction answer = result->prediction_count ? *result->predictions : (unflip_prediction){0};
    text->count = 0;
    const bool ok = input->passage
                        ? uf_append(text, input->passage + answer.start, answer.end - answer.start, err)
                        : uf_append(text, "", 0, err);
    result->text = text->items;
    return ok;
}

static void predict_objects(const uf_encoded *input, const uf_detector_output *detector,
                            unflip_result *result) {
    result->margin = INFINITY;
    for (size_t query = 0; query < detector->queries; query++) {
        const unflip_prediction object =
            uf_detection(detector, query, (float)input->image_width, (float)input->image_height);
        result->margin = fminf(result->margin, (float)fabs(object.probability - CONFIDENT));
        if (object.probability > CONFIDENT)
            result->predictions[result->prediction_count++] = object;
    }
}

/* A graph without a task has a class if its main output holds one choice. */
static void predict_from_arrays(const uf_model *model, unflip_result *result) {
    const size_t main = uf_main_output(model);
    const uf_choices choices = uf_class_choices(&result->outputs[main], uf_kind_of_output(model, main));
    result->label = UF_NO_CLASS;
    if (choices.outer * choices.inner != 1 || !choices.classes)
        return;
    result->label = uf_chosen_class(&choices, 0);
    if (choices.classes > 1)
        result->margin = choose(choices.scores, choices.classes).margin;
    if (choices.kind == UF_PROBABILITIES)
        result->probability = choices.scores[choices.classes > 1 ? result->label : 0];
}

size_t uf_query_count(const uf_model *model) {
    return model->graph.ops.items[uf_graph_output(&model->graph, UNFLIP_CLASSIFY)].value.rows;
}

static size_t most_predictions(const uf_model *model, size_t tokens) {
    switch (model->head.kind) {
    case UNFLIP_HEAD_LABELS: return model->labels.count;
    case UNFLIP_HEAD_TOKENS: return tokens;
    case UNFLIP_HEAD_BOXES: return uf_query_count(model);
    default: return model->head.kind == UNFLIP_HEAD_ANSWER;
    }
}

bool uf_predict(const uf_model *model, const uf_encoded *input, uf_prediction_memory *memory,
                unflip_result *result, unflip_error *err) {
    const unflip_head kind = model->head.kind;
    uf_detector_output detector;
    const bool detects = (kind == UNFLIP_HEAD_BOXES || kind == UNFLIP_HEAD_ARRAYS) &&
                         uf_as_detector_output(result->outputs, result->output_count, &detector);
    if (!UF_RESERVE(&memory->predictions, detects ? detector.queries : most_predictions(model, input->tokens),
                    err))
        return false;
    result->predictions = memory->predictions.items;
    result->prediction_count = 0;
    result->probability = 0;
    result->margin = NAN;
    if (uf_head_reads_tokens(kind))
        result->tokens = input->tokens;
    else if (kind == UNFLIP_HEAD_ARRAYS)
        predict_from_arrays(model, result);
    else if (kind != UNFLIP_HEAD_BOXES)
        predict_class(&model->head, result);
    const bool usable = result->finite && !result->bad;
    if (usable && kind == UNFLIP_HEAD_LABELS)
        predict_labels(result);
    if (usable && kind == UNFLIP_HEAD_TOKENS)
        predict_tokens(input, model->labels.count, result);
    if (usable && kind == UNFLIP_HEAD_ANSWER)
        predict_answer(input, result);
    if (usable && detects)
        predict_objects(input, &detector, result);
    return kind != UNFLIP_HEAD_ANSWER || copy_answer(input, &memory->answer, result, err);
}

bool uf_predictions_reserve(const uf_model *model, unflip_mode mode, const unflip_limits *limits,
                            uf_prediction_memory *memory, unflip_error *err) {
    return UF_RESERVE(&memory->predictions, most_predictions(model, limits->tokens), err) &&
           UF_RESERVE(&memory->outputs, uf_output_count(model, mode), err) &&
           (model->head.kind != UNFLIP_HEAD_ANSWER ||
            UF_RESERVE(&memory->answer, limits->text_bytes + 1, err));
}

void uf_predictions_free(uf_prediction_memory *memory) {
    free(memory->predictions.items);
    free(memory->answer.items);
    free(memory->outputs.items);
}
