/* Finds the choices of each question in a table, and which of them is right. */
#ifndef UF_TASKS_CHOICE_SET_H
#define UF_TASKS_CHOICE_SET_H

#include "tasks/questions.h"

typedef struct {
    const char **texts, **labels; /* the labels, as "A", are NULL unless the file has them */
    size_t count;
    const char *answer; /* as it is written */
    size_t right;
} uf_choice_row;

/* A row for each question, in the questions' arena. *answer_column is empty if a file of labels was read. */
uf_choice_row *uf_read_choices(const uf_questions *questions, const char **answer_column, unflip_error *err);

#endif
