#include "campaign/judge.h"

#include <float.h>

#include "base/words.h"
#include "campaign/box_distance.h"
#include "formats/array.h"
#include "kernels/scalar.h"
#include "models/detections.h"
#include "runtime/engine.h"

static const double USUAL_COSINE = 0.999, USUAL_CHANGE = 0.01;

/* Distances. Both results are finite, and they differ. */

typedef struct {
    const uf_judge *judge;
    const unflip_result *clean, *result;
} comparison;

/* One output's values in both results. */
typedef struct {
    const float *clean, *faulty;
    size_t count;
} value_pair;

static value_pair values_of(const comparison *c, size_t output) {
    return (value_pair){.clean = c->clean->outputs[output].data,
                        .faulty = c->result->outputs[output].data,
                        .count = uf_element_count(&c->clean->outputs[output].shape)};
}

/* Classes run along the last axis, or in a map along the one after the batch's. A mask has no such axis. */
static uf_choices choices_of(const uf_judge *judge, const unflip_result *result) {
    const unflip_array *output = &result->outputs[judge->output];
    const size_t rank = output->shape.rank;
    switch (judge->measure) {
    case UF_MEASURE_PIXELS: return uf_choices_along(output, judge->scores, rank > 3 ? 1 : rank);
    case UF_MEASURE_LABELS: return uf_choices_along(output, judge->scores, rank);
    case UF_MEASURE_TOKEN_LABELS: return uf_choices_along(output, judge->scores, rank - 1);
    default: return uf_class_choices(output, judge->scores);
    }
}

/* The share of the places at which another class is chosen. */
static double choice_distance(const comparison *c) {
    const uf_choices clean = choices_of(c->judge, c->clean), faulty = choices_of(c->judge, c->result);
    const size_t places = clean.classes ? clean.outer * clean.inner : 0;
    size_t changed = 0;
    for (size_t i = 0; i < places; i++)
        changed += uf_chosen_class(&clean, i) != uf_chosen_class(&faulty, i);
    return changed ? (double)changed / (double)places : 0;
}

static double any_choice_distance(const comparison *c) {
    return choice_distance(c) > 0;
}

static double box_distance(const comparison *c) {
    return uf_box_distance(c->clean, c->result);
}

/* The share of the predictions that differ in label or place. */
static double prediction_distance(const comparison *c) {
    const unflip_result *clean = c->clean, *result = c->result;
    if (clean->prediction_count != result->prediction_count)
        return 1;
    size_t changed = 0;
    for (size_t i = 0; i < clean->prediction_count; i++) {
        const unflip_prediction *a = &clean->predictions[i], *b = &result->predictions[i];
        changed += a->label != b->label || a->start != b->start || a->end != b->end;
    }
    return changed ? (double)changed / (double)clean->prediction_count : 0;
}

/* A checkpoint's head labels only the text's own tokens; a graph without a task, all of them. */
static double token_distance(const comparison *c) {
    return c->clean->tokens ? prediction_distance(c) : choice_distance(c);
}

static double cosine_distance(const comparison *c) {
    const value_pair pair = values_of(c, c->judge->output);
    const float *a = pair.clean, *b = pair.faulty;
    double dot = 0, aa = 0, bb = 0;
    if (!memcmp(a, b, pair.count * sizeof *a)) /* only another output differs */
        return 0;
    for (size_t i = 0; i < pair.count; i++) {
        dot += (double)a[i] * b[i];
        aa += (double)a[i] * a[i];
        bb += (double)b[i] * b[i];
    }
    return aa > 0 && bb > 0 ? fmax(0, 1 - dot / sqrt(aa) / sqrt(bb)) : 1;
}

/* That of the output that moves most, so that a large output cannot hide a small one. */
static double relative_move(const comparison *c) {
    double most = 0;
    for (size_t output = 0; output < c->clean->output_count; output++) {
        const value_pair pair = values_of(c, output);
        double moved = 0, size = 0;
        for (size_t i = 0; i < pair.count; i++) {
            const double value = pair.clean[i], change = pair.faulty[i] - value;
            moved += change * change;
            size += value * value;
        }
        most = fmax(most, moved > 0 ? sqrt(moved / size) : 0);
    }
    return most;
}

/* A vector that turns without changing its length moves by sqrt(2 (1 - cosine)) of that length. Putting any
 * move on the cosine's scale lets one tolerance serve every similarity. */
static double as_cosine_distance(double move) {
    return fmin(2, move * move / 2);
}

static double euclidean_distance(const comparison *c) {
    return as_cosine_distance(relative_move(c));
}

static double manhattan_distance(const comparison *c) {
    const value_pair pair = values_of(c, c->judge->output);
    double moved = 0, size = 0;
    for (size_t i = 0; i < pair.count; i++) {
        moved += fabs((double)pair.faulty[i] - pair.clean[i]);
        size += fabsf(pair.clean[i]);
    }
    return moved > 0 ? as_cosine_distance(moved / size) : 0;
}

static double text_distance(const comparison *c) {
    return strcmp(c->clean->text, c->result->text) != 0;
}

static double first_line_distance(const comparison *c) {
    size_t clean_length, length;
    const char *clean = uf_first_line(c->clean->text, &clean_length),
               *line = uf_first_line(c->result->text, &length);
    return length != clean_length || memcmp(clean, line, length) != 0;
}

static double label_distance(const comparison *c) {
    return c->clean->label != c->result->label;
}

static double probability_distance(const comparison *c) {
    return fabs(c->result->probability - c->clean->probability);
}

static double perplexity_distance(const comparison *c) {
    return fabs(uf_exp(fmax(-80, fmin(80, (c->result->loss - c->clean->loss) / (double)c->clean->tokens))) -
                1);
}

/* What a tolerance is. */
typedef enum { NO_TOLERANCE, LEAST_COSINE, MOST_CHANGE, MOST_RELATIVE_CHANGE } tolerance_kind;

static const struct {
    const char *judge, *name; /* both are stored */
    double (*distance)(const comparison *c);
    tolerance_kind tolerance;
    const char *harm; /* the tolerance follows it */
} MEASURES[UF_MEASURES] = {
    [UF_MEASURE_CLASS] = {"class", "class", any_choice_distance, NO_TOLERANCE, "its class changes"},
    [UF_MEASURE_LABELS] = {"labels", "labels", any_choice_distance, NO_TOLERANCE,
                           "its set of labels changes"},
    [UF_MEASURE_TOKEN_LABELS] = {"tokens", "token_labels", token_distance, NO_TOLERANCE,
                                 "a token's label changes"},
    [UF_MEASURE_ANSWER] = {"tokens", "answer", prediction_distance, NO_TOLERANCE,
                           "its answer's span changes"},
    [UF_MEASURE_COSINE] = {"embedding", "cosine", cosine_distance, LEAST_COSINE,
                           "its cosine to the clean embedding is below"},
    [UF_MEASURE_EUCLIDEAN] =
        {"embedding", "euclidean", euclidean_distance, LEAST_COSINE,
         "its embedding moves, in length or direction, further than a turn to a cosine of"},
    [UF_MEASURE_MANHATTAN] =
        {"embedding", "manhattan", manhattan_distance, LEAST_COSINE,
         "its embedding moves, by Manhattan distance, further than a turn to a cosine of"},
    [UF_MEASURE_TEXT] = {"text", "text", text_distance, NO_TOLERANCE, "its text changes"},
    [UF_MEASURE_VALUES] = {"values", "values", relative_move, MOST_RELATIVE_CHANGE,
                           "its values move by more than"},
    [UF_MEASURE_PROBABILITY] = {"values", "probability", probability_distance, MOST_CHANGE,
                                "its probability moves by more than"},
    [UF_MEASURE_PERPLEXITY] = {"values", "perplexity", perplexity_distance, MOST_RELATIVE_CHANGE,
                               "its perplexity moves by more than"},
    [UF_MEASURE_ARRAYS] = {"values", "arrays", relative_move, MOST_RELATIVE_CHANGE,
                           "one of its arrays moves by more than"},
    [UF_MEASURE_PIXELS] = {"pixels", "pixels", choice_distance, MOST_RELATIVE_CHANGE,
                           "the share of its pixels that change class is over"},
    [UF_MEASURE_BOXES] =
        {"boxes", "boxes", box_distance, NO_TOLERANCE,
         "a box with a probability over 0.5 appears, vanishes or changes class, at an overlap of 0.5"},
    [UF_MEASURE_CHOICE] = {"class", "choice", label_distance, NO_TOLERANCE, "its likeliest choice changes"},
    [UF_MEASURE_FIRST_LINE] = {"text", "first_line", first_line_distance, NO_TOLERANCE,
                               "the first line of its text changes"},
};

static bool is_identical(const unflip_result *clean, const unflip_result *result) {
    if (clean->vector)
        return !memcmp(clean->vector, result->vector, clean->width * sizeof(float));
    return clean->text ? !strcmp(clean->text, result->text) : clean->loss == result->loss;
}

uf_run uf_judge_run(const uf_judge *judge, const unflip_result *clean, const unflip_result *result) {
    const bool finite = clean->finite && result->finite, identical = finite && is_identical(clean, result);
    const double distance = identical ? 0
                            : finite  ? MEASURES[judge->measure].distance(&(comparison){judge, clean, result})
                                      : 1;
    return (uf_run){.distance = (float)fmin(distance, FLT_MAX),
                    .margin = result->finite ? result->margin : 0,
                    .flags = (result->alarm ? UF_RUN_ALARM : 0) | (result->bad ? UF_RUN_BAD : 0) |
                             (result->finite ? 0 : UF_RUN_NOT_FINITE) | (identical ? UF_RUN_IDENTICAL : 0),
                    .bit = UF_NO_BIT};
}

/* Choosing */

/* The measures that suit a mode's output, the default first, ended by UF_MEASURES. */
typedef struct {
    uf_measure items[8];
} measure_list;

static measure_list measures_of_head(const uf_model *model) {
    const bool one_value = model->labels.count == 1;
    if (model->head.kind == UNFLIP_HEAD_BOXES)
        return (measure_list){{UF_MEASURE_BOXES, UF_MEASURE_VALUES, UF_MEASURES}};
    if (model->head.kind == UNFLIP_HEAD_TOKENS)
        return (measure_list){{UF_MEASURE_TOKEN_LABELS, UF_MEASURE_VALUES, UF_MEASURES}};
    if (model->head.kind == UNFLIP_HEAD_ANSWER)
        return (measure_list){{UF_MEASURE_ANSWER, UF_MEASURE_VALUES, UF_MEASURES}};
    if (one_value && model->head.label_scores == UF_SIGMOID_SCORES)
        return (measure_list){{UF_MEASURE_PROBABILITY, UF_MEASURE_LABELS, UF_MEASURES}};
    if (one_value)
        return (measure_list){{UF_MEASURE_VALUES, UF_MEASURE_LABELS, UF_MEASURES}};
    if (model->head.kind == UNFLIP_HEAD_VALUES)
        return (measure_list){{UF_MEASURE_VALUES, UF_MEASURE_CLASS, UF_MEASURE_LABELS, UF_MEASURES}};
    if (model->head.kind == UNFLIP_HEAD_LABELS)
        return (measure_list){{UF_MEASURE_LABELS, UF_MEASURE_CLASS, UF_MEASURE_VALUES, UF_MEASURES}};
    return (measure_list){{UF_MEASURE_CLASS, UF_MEASURE_LABELS, UF_MEASURE_VALUES, UF_MEASURES}};
}

/* By the shape of the main output. */
static measure_list measures_of_arrays(const uf_judge *judge, const uf_output_list *outputs, size_t width) {
    const unflip_array *main = &outputs->items[judge->output];
    const uf_choices choices = uf_class_choices(main, judge->scores);
    const size_t rank = main->shape.rank, count = uf_element_count(&main->shape);
    const bool numbers = judge->scores == UF_CLASS_NUMBERS;
    uf_detector_output detector;
    measure_list list = {
        {width == 1 && judge->scores == UF_PROBABILITIES ? UF_MEASURE_PROBABILITY : UF_MEASURE_ARRAYS}};
    uf_measure *next = list.items + 1;
    if (choices.outer * choices.inner == 1 || rank <= 2)
        *next++ = UF_MEASURE_CLASS;
    *next++ = UF_MEASURE_LABELS;
    if (rank == (numbers ? 2 : 3))
        *next++ = UF_MEASURE_TOKEN_LABELS;
    if (!numbers && count > 1)
        *next++ = UF_MEASURE_COSINE;
    if (rank >= 3)
        *next++ = UF_MEASURE_PIXELS;
    if (uf_as_detector_output(outputs->items, outputs->count, &detector))
        *next++ = UF_MEASURE_BOXES;
    *next = UF_MEASURES;
    return list;
}

static measure_list measures_of(const uf_model *model, unflip_mode mode, const uf_encoded *input) {
    static const uf_measure by_similarity[] = {[UF_BY_COSINE] = UF_MEASURE_COSINE,
                                               [UF_BY_DOT] = UF_MEASURE_EUCLIDEAN,
                                               [UF_BY_EUCLIDEAN] = UF_MEASURE_EUCLIDEAN,
                                               [UF_BY_MANHATTAN] = UF_MEASURE_MANHATTAN};
    if (input->choice_tokens.count)
        return (measure_list){{UF_MEASURE_CHOICE, UF_MEASURE_PERPLEXITY, UF_MEASURES}};
    switch (mode) {
    case UNFLIP_EMBED:
        return (measure_list){{by_similarity[model->head.similarity], UF_MEASURE_VALUES, UF_MEASURES}};
    case UNFLIP_CLASSIFY: return measures_of_head(model);
    case UNFLIP_WRITE: return (measure_list){{UF_MEASURE_TEXT, UF_MEASURES}};
    default: return (measure_list){{UF_MEASURE_PERPLEXITY, UF_MEASURES}};
    }
}

static bool find_measure(const measure_list *suitable, const char *name, uf_measure *measure,
                         unflip_error *err) {
    static const char *const judges[] = {"class",  "labels", "tokens", "embedding", "text",
                                         "values", "pixels", "boxes",  NULL};
    const char *names[UF_COUNT(suitable->items)] = {0};
    for (size_t i = 0; suitable->items[i] != UF_MEASURES; i++)
        names[i] = MEASURES[suitable->items[i]].judge;
    if (name && uf_choice("`judge`", name, judges, err) < 0)
        return false;
    const int found = name ? uf_choice("`judge` does not suit this output", name, names, err) : 0;
    *measure = suitable->items[UF_MAX(found, 0)];
    return found >= 0;
}

static double usual_tolerance(uf_measure measure) {
    const tolerance_kind kind = MEASURES[measure].tolerance;
    return kind == NO_TOLERANCE ? 0 : kind == LEAST_COSINE ? USUAL_COSINE : USUAL_CHANGE;
}

static bool choose_for_arrays(uf_judge *judge, const uf_model *model, const char *name,
                              const uf_encoded *input, unflip_error *err) {
    uf_output_list outputs = {0};
    char shape[UF_SHAPE_TEXT_SIZE];
    size_t width;
    judge->output = uf_main_output(model);
    judge->scores = uf_kind_of_output(model, judge->output);
    if (!uf_list_outputs(model, UNFLIP_CLASSIFY, input, &outputs, &width, err))
        return false;
    const measure_list suitable = measures_of_arrays(judge, &outputs, width);
    const unflip_array *main = &outputs.items[judge->output];
    const bool ok =
        find_measure(&suitable, name, &judge->measure, err) ||
        uf_fail_at(err, "the output \"%s\" is %s", main->name, uf_shape_text(&main->shape, "0", shape));
    free(outputs.items);
    return ok;
}

bool uf_judge_of_mode(uf_judge *judge, const unflip_model *model, unflip_mode mode,
                      const unflip_campaign *options, const uf_encoded *input, unflip_error *err) {
    const measure_list suitable = measures_of(model->loaded, mode, input);
    const bool arrays = mode == UNFLIP_CLASSIFY && model->loaded->head.kind == UNFLIP_HEAD_ARRAYS;
    *judge = (uf_judge){0};
    if (!uf_check_mode(model->loaded, mode, err) ||
        !(arrays ? choose_for_arrays(judge, model->loaded, options->judge, input, err)
                 : find_measure(&suitable, options->judge, &judge->measure, err)))
        return false;
    if (!(options->tolerance >= 0 && options->tolerance <= 1))
        return uf_fail(err, UNFLIP_ERROR_USAGE, "`tolerance`: %g is no %s from 0 to 1", options->tolerance,
                       MEASURES[judge->measure].tolerance >= MOST_CHANGE ? "change" : "cosine");
    uf_judge_set_tolerance(judge,
                           options->tolerance > 0 ? options->tolerance : usual_tolerance(judge->measure));
    return true;
}

bool uf_judge_choose(uf_judge *judge, const unflip_model *model, const unflip_campaign *options,
                     const uf_task *task, unflip_error *err) {
    uf_encoder encoder = {0};
    uf_encoded first = {0};
    const bool ok = uf_encode(model->loaded, task->inputs, &encoder, &first, err) &&
                    uf_judge_of_mode(judge, model, task->mode, options, &first, err);
    if (ok && task->reads_first_line)
        judge->measure = UF_MEASURE_FIRST_LINE;
    uf_encoded_free(&first);
    uf_encoder_free(&encoder);
    return ok;
}

/* Tolerances */

const char *uf_judge_name(const uf_judge *judge) {
    return MEASURES[judge->measure].judge;
}

bool uf_judge_has_tolerance(const uf_judge *judge) {
    return MEASURES[judge->measure].tolerance != NO_TOLERANCE;
}

void uf_judge_set_tolerance(uf_judge *judge, double tolerance) {
    judge->tolerance = uf_judge_has_tolerance(judge) ? tolerance : 0;
    judge->rounding_noise = 0;
}

double uf_judge_limit(const uf_judge *judge) {
    return MEASURES[judge->measure].tolerance == LEAST_COSINE ? 1 - judge->tolerance : judge->tolerance;
}

/* The result is the double nearest to a short decimal, so it survives being printed and read again. */
void uf_judge_widen(uf_judge *judge, double rounding_noise) {
    const double least = uf_judge_limit(judge), wanted = fmin(least + rounding_noise, 0.5);
    double scale = 100;
    while (wanted * scale < 10)
        scale *= 10;
    const double steps = round(wanted * scale);
    judge->tolerance = (MEASURES[judge->measure].tolerance == LEAST_COSINE ? scale - steps : steps) / scale;
    judge->rounding_noise = (steps - round(least * scale)) / scale;
}

void uf_judge_describe(const uf_judge *judge, char text[UF_HARM_TEXT_SIZE]) {
    const char *harm = MEASURES[judge->measure].harm;
    const bool percent = MEASURES[judge->measure].tolerance == MOST_RELATIVE_CHANGE;
    if (uf_judge_has_tolerance(judge))
        snprintf(text, UF_HARM_TEXT_SIZE, "%s %.10g%s%s%s", harm, (percent ? 100 : 1) * judge->tolerance,
                 percent ? "%" : "",
                 judge->rounding_noise > 0 ? ", a tolerance that allows for this number type's rounding noise"
                                           : "",
                 judge->measure == UF_MEASURE_ARRAYS
                     ? " (the judge \"values\", which a graph without a task gets by default)"
                     : "");
    else
        snprintf(text, UF_HARM_TEXT_SIZE, "%s", harm);
}

/* Settings */

void uf_judge_record(const uf_judge *judge, json_t **settings) {
    uf_json_set(settings, "judge", json_string(uf_judge_name(judge)));
    uf_json_set(settings, "measure", json_string(MEASURES[judge->measure].name));
    uf_json_set(settings, "tolerance", json_real(judge->tolerance));
    uf_json_set(settings, "rounding_noise", json_real(judge->rounding_noise));
}

/* The mode alone decided then, and only an embedding's tolerance counted. */
static bool read_by_mode(const json_t *settings, double tolerance, uf_judge *judge) {
    static const uf_measure by_mode[] = {[UNFLIP_EMBED] = UF_MEASURE_COSINE,
                                         [UNFLIP_CLASSIFY] = UF_MEASURE_CLASS,
                                         [UNFLIP_WRITE] = UF_MEASURE_TEXT,
                                         [UNFLIP_SCORE] = UF_MEASURE_PERPLEXITY};
    int64_t mode;
    if (!uf_json_whole(json_object_get(settings, "mode"), 0, UF_COUNT(by_mode) - 1, &mode))
        return false;
    judge->measure = by_mode[mode];
    uf_judge_set_tolerance(judge, mode == UNFLIP_EMBED ? tolerance : usual_tolerance(judge->measure));
    return true;
}

bool uf_judge_read(const json_t *settings, uf_judge *judge) {
    const json_t *tolerance = json_object_get(settings, "tolerance");
    *judge = (uf_judge){.tolerance = json_number_value(tolerance),
                        .rounding_noise = json_number_value(json_object_get(settings, "rounding_noise"))};
    if (!json_is_number(tolerance) || judge->tolerance < 0 || judge->tolerance > 1)
        return false;
    if (!json_object_get(settings, "judge"))
        return read_by_mode(settings, judge->tolerance, judge);
    for (int measure = 0; measure < UF_MEASURES; measure++)
        if (!strcmp(uf_json_text(settings, "measure", ""), MEASURES[measure].name)) {
            judge->measure = (uf_measure)measure;
            return true;
        }
    return false;
}
