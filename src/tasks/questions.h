/* A table of questions, whose cells may hold lists, and the prompts that are made of its rows. */
#ifndef UF_TASKS_QUESTIONS_H
#define UF_TASKS_QUESTIONS_H

#include "formats/json.h"
#include "tasks/kind.h"

typedef struct {
    json_t *columns;
    size_t line;
} uf_question;

typedef struct {
    const char *path, *name; /* the second is for messages */
    UF_ARRAY(uf_question) rows;
    UF_ARRAY(const char *) given; /* the names in the option `columns` */
    /* The first row's columns of these kinds; each may be NULL. */
    const char *question, *passage;
    bool is_prompt;  /* the question's column holds whole prompts */
    uf_arena *arena; /* of the task's examples */
} uf_questions;

/* Reads every row, whatever `limit` says. Free them after a failure too. */
bool uf_questions_read(uf_questions *questions, uf_task *task, const uf_task_options *options,
                       unflip_error *err);
void uf_questions_free(uf_questions *questions);

/* The row's own spelling of the first of "a|b|c" that it has a value for; or NULL. */
const char *uf_find_column(const json_t *row, const char *names);
/* Says that the first row lacks a column, and is false. */
bool uf_fail_question_columns(const uf_questions *questions, const char *wanted, unflip_error *err);

/* A text or a number, as text in the arena. `name` is for messages. */
const char *uf_cell_text(uf_arena *arena, const json_t *value, const char *name, unflip_error *err);
const char *uf_column_text(uf_arena *arena, const json_t *row, const char *name, unflip_error *err);

/* The row's prompt, by `prompt_template` or else by its columns' names. */
const char *uf_question_prompt(const uf_questions *questions, const json_t *row, const char *prompt_template,
                               unflip_error *err);

/* Notes the columns that were read, adds an example for each row, and applies `limit` and `sample`. An
 * example's number is its row's. */
bool uf_choose_questions(uf_task *task, const uf_questions *questions, const uf_task_options *options,
                         const char *answer_column, unflip_error *err);

/* list_cells.c: a CSV cell that holds a list or an object, as JSON or as Python prints it. NULL for any other
 * text. Of Python's dictionaries, only the lists "text" and "label" are read. */
json_t *uf_parse_list_cell(const char *cell);

#endif
