#include "tasks/questions.h"

#include <string.h>

#include "formats/table.h"
#include "tasks/paths.h"

#define QUESTION_COLUMN "question|question_stem|goal"
#define PROMPT_COLUMN "query|prompt|ctx|context|input|text"
#define PASSAGE_COLUMN "context|passage|article|paragraph|premise"

const char *uf_find_column(const json_t *row, const char *names) {
    if (json_object_get(row, names) && !json_is_null(json_object_get(row, names)))
        return json_object_iter_key(json_object_iter_at((json_t *)row, names));
    for (const char *name = names;; name++) {
        const size_t length = strcspn(name, "|");
        const char *key;
        json_t *value;
        json_object_foreach ((json_t *)row, key, value) {
            if (uf_same_name(key, strlen(key), name, length) && !json_is_null(value))
                return key;
        }
        if (!*(name += length))
            return NULL;
    }
}

bool uf_fail_question_columns(const uf_questions *questions, const char *wanted, unflip_error *err) {
    char list[400] = "";
    const char *key;
    json_t *value;
    json_object_foreach (questions->rows.items->columns, key, value) {
        if (json_is_null(value) && uf_same_name(key, strlen(key), wanted, strlen(wanted)))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: \"%s\" is missing", questions->name,
                           questions->rows.items->line, key);
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s%s", *list ? ", " : "", key,
                 json_is_null(value) ? " (null in the first row)" : "");
    }
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s: cannot find %s among the columns (%s); name them with `columns`", questions->name,
                   wanted, list);
}

const char *uf_cell_text(uf_arena *arena, const json_t *value, const char *name, unflip_error *err) {
    const char *text = json_string_value(value);
    char number[64];
    if (text && strlen(text) == json_string_length(value))
        return uf_arena_text(arena, text, strlen(text), err);
    if (json_is_number(value) || json_is_boolean(value))
        return uf_arena_text(
            arena, number,
            json_dumpb(value, number, sizeof number, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)), err);
    uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" %s", name,
            text                            ? "holds a NUL character (\\u0000)"
            : !value || json_is_null(value) ? "is missing"
                                            : "is neither a text nor a number");
    return NULL;
}

const char *uf_column_text(uf_arena *arena, const json_t *row, const char *name, unflip_error *err) {
    const char *key = uf_find_column(row, name);
    return uf_cell_text(arena, key ? json_object_get(row, key) : NULL, name, err);
}

/* Reading */

/* Takes the reference. */
static bool add_row(uf_questions *questions, json_t *row, size_t line, unflip_error *err) {
    if (row && questions->rows.count < UF_MAX_ROWS &&
        UF_PUSH(&questions->rows, ((uf_question){row, line}), err))
        return true;
    json_decref(row);
    return questions->rows.count < UF_MAX_ROWS
               ? uf_fail_memory(err)
               : uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: more rows than the limit of %d", questions->name,
                         UF_MAX_ROWS);
}

/* SQuAD's own file is one object of articles, whose paragraphs have questions. */
static bool add_squad(uf_questions *questions, const json_t *articles, size_t line, unflip_error *err) {
    for (size_t a = 0; a < json_array_size(articles); a++) {
        const json_t *paragraphs = json_object_get(json_array_get(articles, a), "paragraphs");
        for (size_t p = 0; p < json_array_size(paragraphs); p++) {
            const json_t *paragraph = json_array_get(paragraphs, p),
                         *asked = json_object_get(paragraph, "qas");
            for (size_t q = 0; q < json_array_size(asked); q++) {
                json_t *row = json_array_get(asked, q), *passage = json_object_get(paragraph, "context");
                if (!json_is_object(row) || !passage)
                    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                                   "%s: paragraph %zu of article %zu lacks SQuAD's \"context\" or \"qas\"",
                                   questions->name, p, a);
                if (!add_row(questions, json_object_set(row, "context", passage) ? NULL : json_incref(row),
                             line, err))
                    return false;
            }
        }
    }
    return true;
}

/* AI2's files keep the stem and the choices in one object. */
static bool flatten(json_t *row, unflip_error *err) {
    json_t *question = json_incref(json_object_get(row, "question")),
           *stem = json_object_get(question, "stem");
    const bool failed =
        stem && (json_object_update_missing(row, question) || json_object_set(row, "question", stem));
    json_decref(question);
    return !failed || uf_fail_memory(err);
}

static bool read_rows(uf_questions *questions, uf_table *table, unflip_error *err) {
    for (;;) {
        json_t *row;
        size_t line = 0;
        if (!uf_table_next_object(table, &row, &line, err)) {
            json_decref(row);
            return false;
        }
        if (!row)
            return questions->rows.count ||
                   uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: there are no rows", questions->name);
        const json_t *articles = json_object_get(row, "data");
        const bool ok = json_object_get(json_array_get(articles, 0), "paragraphs")
                            ? add_squad(questions, articles, line, err)
                            : flatten(row, err) && add_row(questions, json_incref(row), line, err);
        json_decref(row);
        if (!ok)
            return false;
    }
}

static bool split_given(uf_questions *questions, const char *columns, unflip_error *err) {
    for (const char *at = columns; at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL) {
        const char *name = uf_arena_text(questions->arena, at, strcspn(at, ","), err);
        if (!name || !UF_PUSH(&questions->given, name, err))
            return false;
    }
    return true;
}

static const char *first_placeholder(uf_arena *arena, const char *at) {
    while (at && (at = strchr(at, '{')) && at[1] == '{')
        at += 2;
    return at ? uf_arena_text(arena, at + 1, strcspn(at + 1, "},"), NULL) : NULL;
}

static bool find_columns(uf_questions *questions, const uf_task_options *options, unflip_error *err) {
    const json_t *first = questions->rows.items->columns;
    for (size_t i = 0; i < questions->given.count; i++)
        if (!uf_find_column(first, questions->given.items[i]))
            return uf_fail_question_columns(questions, questions->given.items[i], err);
    const char *asked = uf_find_column(first, QUESTION_COLUMN),
               *prompt = uf_find_column(first, PROMPT_COLUMN);
    if (options->columns) {
        questions->question = uf_find_column(first, questions->given.items[0]);
        json_t *alone = json_pack("{sb}", questions->question, true);
        questions->is_prompt = uf_find_column(alone, PROMPT_COLUMN) != NULL;
        json_decref(alone);
    } else {
        questions->question = asked ? asked : prompt;
        questions->is_prompt = !asked;
        questions->passage = asked ? uf_find_column(first, PASSAGE_COLUMN) : NULL;
    }
    questions->is_prompt |= options->bare;
    return questions->question || options->prompt_template ||
           uf_fail_question_columns(questions, "question", err);
}

bool uf_questions_read(uf_questions *questions, uf_task *task, const uf_task_options *options,
                       unflip_error *err) {
    static const char *const usual[] = {QUESTION_COLUMN "|" PROMPT_COLUMN, NULL};
    *questions = (uf_questions){.arena = &task->state->loaded.arena};
    if (!split_given(questions, options->columns, err) ||
        !(questions->path = uf_find_test(questions->arena, options->path, false, err)))
        return false;
    const uf_columns columns = {.given = options->columns
                                             ? questions->given.items[0]
                                             : first_placeholder(questions->arena, options->prompt_template),
                                .usual = usual,
                                .quoting = options->quoting,
                                .whole_rows = true};
    uf_table *table = uf_table_open(questions->path, &columns, err);
    const bool ok = table &&
                    (task->state->loaded.name = questions->name =
                         uf_concatenate(questions->arena, uf_table_name(table), "", err)) &&
                    read_rows(questions, table, err) && find_columns(questions, options, err);
    uf_table_close(table);
    return ok;
}

void uf_questions_free(uf_questions *questions) {
    for (size_t i = 0; i < questions->rows.count; i++)
        json_decref(questions->rows.items[i].columns);
    free(questions->rows.items);
    free(questions->given.items);
}

bool uf_choose_questions(uf_task *task, const uf_questions *questions, const uf_task_options *options,
                         const char *answer_column, unflip_error *err) {
    uf_examples *examples = &task->state->loaded;
    const char *asked = questions->question ? questions->question : "";
    const char *start = uf_concatenate(questions->arena, asked, *asked && *answer_column ? "," : "", err);
    if (!start || !(task->columns = uf_concatenate(&task->state->arena, options->columns ? "" : start,
                                                   options->columns ? options->columns : answer_column, err)))
        return false;
    for (size_t i = 0; i < questions->rows.count; i++)
        if (!UF_PUSH(examples, ((uf_example){.number = (int)i, .line = questions->rows.items[i].line}), err))
            return false;
    uf_choose_rows(examples, options);
    return true;
}

/* Prompts */

static bool append(uf_bytes *prompt, const char *text, unflip_error *err) {
    return text && uf_append(prompt, text, strlen(text), err);
}

/* {name} is a column, {{ and }} are braces, and \n is a line end, which is hard to type in a shell. */
static bool fill_template(uf_arena *arena, const char *at, const json_t *row, uf_bytes *prompt,
                          unflip_error *err) {
    bool ok = append(prompt, "", err);
    while (ok && *at) {
        if (!strncmp(at, "{{", 2) || !strncmp(at, "}}", 2) || !strncmp(at, "\\n", 2)) {
            ok = uf_append(prompt, *at == '\\' ? "\n" : at, 1, err);
            at += 2;
        } else if (*at != '{') {
            ok = uf_append(prompt, at++, 1, err);
        } else if (strchr(at, '}')) {
            const char *name = uf_arena_text(arena, at + 1, strcspn(at + 1, "}"), err);
            ok = name && append(prompt, uf_column_text(arena, row, name, err), err);
            at = strchr(at, '}') + 1;
        } else {
            ok = uf_fail(err, UNFLIP_ERROR_USAGE,
                         "`prompt_template`: a { is not closed; {{ stands for a brace");
        }
    }
    return ok;
}

static bool write_usual_prompt(const uf_questions *questions, const json_t *row, uf_bytes *prompt,
                               unflip_error *err) {
    static const char ASKS[] = "Question:", ANSWERS[] = "Answer:";
    const char *question = uf_column_text(questions->arena, row, questions->question, err);
    const char *passage = questions->passage && uf_find_column(row, questions->passage)
                              ? uf_column_text(questions->arena, row, questions->passage, err)
                              : "";
    if (!question || !passage)
        return false;
    if (!question[strspn(question, " \t\n")])
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" is empty", questions->question);
    const bool begun = !strncmp(question, ASKS, strlen(ASKS)), framed = begun || !questions->is_prompt;
    const bool ended = begun && strstr(question, ANSWERS);
    return append(prompt, passage, err) && append(prompt, *passage ? "\n" : "", err) &&
           append(prompt, framed && !begun ? "Question: " : "", err) && append(prompt, question, err) &&
           append(prompt, framed && !ended ? "\nAnswer:" : "", err);
}

const char *uf_question_prompt(const uf_questions *questions, const json_t *row, const char *prompt_template,
                               unflip_error *err) {
    uf_bytes prompt = {0};
    const bool ok = prompt_template ? fill_template(questions->arena, prompt_template, row, &prompt, err)
                                    : write_usual_prompt(questions, row, &prompt, err);
    const char *kept = ok ? uf_arena_text(questions->arena, prompt.items, prompt.count, err) : NULL;
    free(prompt.items);
    return kept;
}
