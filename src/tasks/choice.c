/* Multiple choice by log-likelihood: lm-evaluation-harness's acc, and its acc_norm, which divides each
 * choice's score by its length in characters. */
#include <math.h>
#include <string.h>

#include "tasks/choice_set.h"
#include "tasks/paths.h"
#include "text/unicode.h"

enum { RIGHT, RIGHT_BY_LENGTH, OBSERVED };

typedef struct {
    size_t right;
    uint32_t *characters; /* of each choice */
} answer_key;

static uint32_t count_characters(const char *text) {
    uint32_t count = 0;
    for (; *text; text++)
        count += !uf_is_continuation(*text);
    return count;
}

/* A space goes between the prompt and a choice, unless one of them brings its own. */
static bool make_input(uf_task *task, const char *prompt, uf_choice_row *row, unflip_input *input,
                       answer_key *key, unflip_error *err) {
    const bool spaced = !*prompt || strchr(" \t\n", prompt[strlen(prompt) - 1]);
    *input = (unflip_input){.text = prompt, .choices = row->texts, .choice_count = row->count};
    *key = (answer_key){.right = row->right, .characters = UF_TASK_NEW(task, uint32_t, row->count, err)};
    for (size_t i = 0; key->characters && i < row->count; i++) {
        const char *space = spaced || *row->texts[i] == ' ' ? "" : " ";
        key->characters[i] = count_characters(row->texts[i]);
        if (!(row->texts[i] = uf_concatenate(&task->state->loaded.arena, space, row->texts[i], err)))
            return false;
    }
    uf_task_hash(task, &(uint32_t){(uint32_t)row->right}, sizeof(uint32_t));
    return key->characters != NULL;
}

static bool make_rows(uf_task *task, const uf_questions *questions, const uf_task_options *options,
                      unflip_error *err) {
    uf_examples *examples = &task->state->loaded;
    const char *answer_column;
    uf_choice_row *rows = uf_read_choices(questions, &answer_column, err);
    if (!rows || !uf_choose_questions(task, questions, options, answer_column, err))
        return false;
    answer_key *keys = task->state->data = UF_TASK_NEW(task, answer_key, examples->count, err);
    for (size_t i = 0; keys && i < examples->count; i++) {
        uf_example *example = &examples->items[i];
        const char *prompt = uf_question_prompt(questions, questions->rows.items[example->number].columns,
                                                options->prompt_template, err);
        if (!prompt || !make_input(task, prompt, &rows[example->number], &example->input, &keys[i], err))
            return uf_fail_at_example(examples, example, err);
    }
    return keys && uf_task_set_rows(task, 1, OBSERVED, err);
}

static bool open_choice(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                        unflip_error *err) {
    (void)model;
    uf_questions questions;
    const bool ok =
        uf_questions_read(&questions, task, options, err) && make_rows(task, &questions, options, err);
    uf_questions_free(&questions);
    return ok;
}

/* The first greatest, a NaN counting as greatest. */
static size_t best_by_length(const float *scores, const uint32_t *characters, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count && !isnan(scores[best]); i++)
        best = (double)scores[i] / characters[i] <= (double)scores[best] / characters[best] ? best : i;
    return best;
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)harmful, (void)err;
    const answer_key *key = (const answer_key *)task->state->data + row;
    const bool chose = uf_has_class(task, results);
    observation[RIGHT] = chose && (size_t)results->label == key->right;
    observation[RIGHT_BY_LENGTH] = chose && best_by_length(results->vector, key->characters,
                                                           task->inputs[row].choice_count) == key->right;
    return true;
}

const uf_task_kind uf_choice_task = {
    .name = "choice",
    .metric = "accuracy",
    .mode = UNFLIP_SCORE,
    .texts = true,
    .asks_questions = true,
    .open = open_choice,
    .observe = observe,
    .score = uf_score_mean,
    .other_metric = "accuracy_norm",
    .other = uf_score_second_mean,
};
