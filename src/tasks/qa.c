/* Question answering, by a model that writes or by a head that finds the answer in a passage. A row scores
 * the best of its accepted answers. */
#include <math.h>

#include "tasks/answer_match.h"
#include "tasks/paths.h"
#include "tasks/questions.h"

#define ANSWER_COLUMN "answers|answer|answer_text|target|reference|output"

enum { EXACT, F1, OBSERVED };

typedef struct {
    const char **answers; /* normalized */
    size_t count;
} answer_key;

typedef UF_ARRAY(const char *) text_list;

static bool add_answer(uf_task *task, const json_t *value, const char *name, text_list *answers,
                       unflip_error *err) {
    const char *text = uf_cell_text(&task->state->loaded.arena, value, name, err), *kept;
    uf_bytes words = {0};
    const bool ok =
        text && uf_normalize_answer(uf_span_of(text), &words, err) &&
        (!words.count || (uf_task_keep_text(task, words.items, &kept, err) && UF_PUSH(answers, kept, err)));
    free(words.items);
    return ok;
}

/* A text, a list of answers, or an object that has them under "text" as SQuAD does, or "value" and "aliases"
 * as TriviaQA does. */
static bool add_answers(uf_task *task, const json_t *value, const char *name, text_list *answers,
                        unflip_error *err) {
    static const char *const keys[] = {"text", "value", "aliases"};
    if (!json_is_array(value) && !json_is_object(value))
        return add_answer(task, value, name, answers, err);
    bool ok = true, known = json_is_array(value);
    for (size_t i = 0; ok && i < json_array_size(value); i++)
        ok = add_answers(task, json_array_get(value, i), name, answers, err);
    for (size_t i = 0; ok && i < UF_COUNT(keys); i++) {
        const json_t *inner = json_object_get(value, keys[i]);
        known |= inner != NULL;
        ok = !inner || add_answers(task, inner, name, answers, err);
    }
    return ok && (known || uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" is an object without \"text\"", name));
}

static bool add_column(uf_task *task, const json_t *row, const char *name, text_list *answers,
                       unflip_error *err) {
    const char *key = uf_find_column(row, name);
    const json_t *value = key ? json_object_get(row, key) : NULL;
    json_t *parsed = json_is_string(value) ? uf_parse_list_cell(json_string_value(value)) : NULL;
    const bool ok = add_answers(task, parsed ? parsed : value, name, answers, err);
    json_decref(parsed);
    return ok;
}

/* A question without an answer wants the empty one. */
static bool read_key(uf_task *task, const json_t *row, const char *column, answer_key *key,
                     unflip_error *err) {
    text_list answers = {0};
    const bool ok = add_column(task, row, column, &answers, err) &&
                    (!uf_find_column(row, "aliases") || add_column(task, row, "aliases", &answers, err)) &&
                    (answers.count || UF_PUSH(&answers, "", err)) &&
                    (key->answers = UF_TASK_NEW(task, const char *, answers.count, err));
    for (; ok && key->count < answers.count; key->count++)
        key->answers[key->count] = answers.items[key->count];
    uf_task_hash(task, &(uint32_t){(uint32_t)key->count}, sizeof(uint32_t));
    free(answers.items);
    return ok;
}

static bool read_pair(const uf_questions *q, const json_t *row, unflip_input *input, unflip_error *err) {
    return (input->text = uf_column_text(q->arena, row, q->question, err)) &&
           (input->second_text = uf_column_text(q->arena, row, q->passage, err));
}

/* As T5 was trained on SQuAD. */
static bool write_translator_prompt(const uf_questions *q, const json_t *row, unflip_input *input,
                                    unflip_error *err) {
    unflip_input pair = {0};
    return read_pair(q, row, &pair, err) &&
           (input->text = uf_concatenate(q->arena, "question: ", pair.text, err)) &&
           (input->text = uf_concatenate(q->arena, input->text, " context: ", err)) &&
           (input->text = uf_concatenate(q->arena, input->text, pair.second_text, err));
}

static bool make_input(const uf_task *task, const uf_questions *q, const json_t *row,
                       const uf_task_options *options, const uf_model_traits *model, unflip_input *input,
                       unflip_error *err) {
    if (task->mode == UNFLIP_CLASSIFY)
        return read_pair(q, row, input, err);
    if (q->passage && !options->prompt_template && !model->can[UNFLIP_SCORE])
        return write_translator_prompt(q, row, input, err);
    return (input->text = uf_question_prompt(q, row, options->prompt_template, err)) != NULL;
}

static const char *find_columns(const uf_task *task, uf_questions *q, const uf_task_options *options,
                                unflip_error *err) {
    const bool extracts = task->mode == UNFLIP_CLASSIFY;
    const json_t *first = q->rows.items->columns;
    const char *answer =
        uf_find_column(first, q->given.count ? q->given.items[q->given.count - 1] : ANSWER_COLUMN);
    if (q->given.count == 3)
        q->passage = q->given.items[1];
    if (extracts && !q->given.count && q->is_prompt && q->question && uf_find_column(first, "query"))
        q->passage = uf_find_column(first, "context|passage");
    if (q->given.count == 1 || q->given.count > 3)
        uf_fail(err, UNFLIP_ERROR_USAGE,
                "`columns`: name the question, its passage if it has one, and the answer");
    else if (extracts && options->prompt_template)
        uf_fail(err, UNFLIP_ERROR_USAGE, "`prompt_template` is for a model that writes its answer");
    else if (!answer || (extracts && !q->passage))
        uf_fail_question_columns(q, answer ? "question,context" : "answers", err);
    else
        return answer;
    return NULL;
}

static bool make_rows(uf_task *task, uf_questions *questions, const uf_task_options *options,
                      const uf_model_traits *model, unflip_error *err) {
    uf_examples *examples = &task->state->loaded;
    const char *column = find_columns(task, questions, options, err);
    if (!column || !uf_choose_questions(task, questions, options, column, err))
        return false;
    answer_key *keys = task->state->data = UF_TASK_NEW(task, answer_key, examples->count, err);
    for (size_t i = 0; keys && i < examples->count; i++) {
        uf_example *example = &examples->items[i];
        const json_t *row = questions->rows.items[example->number].columns;
        if (!make_input(task, questions, row, options, model, &example->input, err) ||
            !read_key(task, row, column, &keys[i], err))
            return uf_fail_at_example(examples, example, err);
        example->input.one_line = task->reads_first_line;
    }
    return keys && uf_task_set_rows(task, 1, OBSERVED, err);
}

static bool open_qa(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                    unflip_error *err) {
    uf_questions questions;
    task->reads_first_line = task->mode == UNFLIP_WRITE;
    const bool ok =
        uf_questions_read(&questions, task, options, err) && make_rows(task, &questions, options, model, err);
    uf_questions_free(&questions);
    return ok;
}

const char *uf_first_line(const char *text, size_t *length) {
    text += strspn(text, " \t\r\n");
    *length = strcspn(text, "\n");
    return text;
}

static bool observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err) {
    (void)harmful;
    const answer_key *key = (const answer_key *)task->state->data + row;
    uf_span answer = uf_span_of(results->text ? results->text : "");
    if (task->reads_first_line)
        answer.at = uf_first_line(answer.at, &answer.size);
    answer.size = uf_valid_prefix(answer);
    observation[EXACT] = observation[F1] = 0;
    uf_bytes words = {0};
    bool ok = uf_normalize_answer(answer, &words, err);
    for (size_t i = 0; ok && uf_usable(results) && i < key->count; i++) {
        double f1 = 0;
        ok = uf_answer_f1(words.items, key->answers[i], &f1, err);
        observation[EXACT] = observation[EXACT] != 0 || !strcmp(words.items, key->answers[i]);
        observation[F1] = fmaxf(observation[F1], (float)f1);
    }
    free(words.items);
    return ok;
}

const uf_task_kind uf_qa_task = {
    .name = "qa",
    .metric = "exact_match",
    .mode = UNFLIP_WRITE,
    .texts = true,
    .asks_questions = true,
    .open = open_qa,
    .observe = observe,
    .score = uf_score_mean,
    .other_metric = "f1",
    .other = uf_score_second_mean,
};
