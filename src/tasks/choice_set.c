#include "tasks/choice_set.h"

#include <string.h>

#include "base/file.h"
#include "formats/lines.h"
#include "formats/table.h"
#include "models/input.h"
#include "tasks/paths.h"

#define LIST_COLUMN "choices|options|endings|candidates"
#define INDEX_COLUMN "gold|label|answer_index|answer_idx"
#define ANSWER_COLUMN "answerKey|" INDEX_COLUMN "|answer|correct_answer|correct|target"

typedef struct {
    const uf_questions *questions;
    uf_choice_row *rows;
    UF_ARRAY(const char *) columns; /* one with a list, or one for each choice */
    const char *answer;             /* its column, or NULL */
    const char *labels;             /* the file that has the answers, or NULL */
} reader;

/* The columns */

/* As "sol1", "sol2"; "ending0", "ending1"; "answerA", "answerB"; or "A", "B". */
static bool find_numbered_columns(reader *r, const json_t *row, unflip_error *err) {
    static const char *const stems[] = {"choice", "option", "sol", "ending", "answer", ""};
    for (size_t i = 0; i < 3 * UF_COUNT(stems) && r->columns.count < 2; i++) {
        const size_t way = i % 3; /* by letter, from 0, or from 1 */
        r->columns.count = 0;
        for (size_t n = 0; n < (way ? UF_MAX_CHOICES : 26) && (!way || *stems[i / 3]); n++) {
            char name[32];
            if (way)
                snprintf(name, sizeof name, "%s%zu", stems[i / 3], n + way - 1);
            else
                snprintf(name, sizeof name, "%s%c", stems[i / 3], (char)('A' + n));
            bool found = false;
            for (size_t q = 0; q < (n < 2 ? 1 : r->questions->rows.count) && !found; q++) {
                const char *key = uf_find_column(q ? r->questions->rows.items[q].columns : row, name);
                if ((found = key != NULL) && !UF_PUSH(&r->columns, key, err))
                    return false;
            }
            if (!found)
                break;
        }
    }
    return r->columns.count >= 2 || uf_fail_question_columns(r->questions, "choices", err);
}

/* PIQA and its kin keep the answers of valid.jsonl in valid-labels.lst. */
static bool find_labels_file(reader *r, unflip_error *err) {
    const uf_questions *q = r->questions;
    const char *dot = strrchr(uf_last_name(q->path), '.');
    const char *stem = uf_arena_text(q->arena, q->path, dot ? (size_t)(dot - q->path) : strlen(q->path), err);
    const char *path = stem ? uf_concatenate(q->arena, stem, "-labels.lst", err) : NULL;
    r->labels = path && uf_is_file(path) ? path : NULL;
    return path != NULL;
}

static bool find_columns(reader *r, unflip_error *err) {
    const uf_questions *q = r->questions;
    const json_t *first = q->rows.items->columns;
    if (!find_labels_file(r, err))
        return false;
    if (q->given.count) {
        const size_t end = q->given.count - !r->labels;
        r->answer = r->labels ? NULL : uf_find_column(first, q->given.items[end]);
        for (size_t i = 1; i < end; i++)
            if (!UF_PUSH(&r->columns, q->given.items[i], err))
                return false;
        return r->columns.count ||
               uf_fail(err, UNFLIP_ERROR_USAGE, "`columns`: name the question, the choices and the answer");
    }
    const char *list = uf_find_column(first, LIST_COLUMN);
    r->answer = uf_find_column(first, ANSWER_COLUMN);
    return (list ? UF_PUSH(&r->columns, list, err) : find_numbered_columns(r, first, err)) &&
           (r->answer || r->labels || uf_fail_question_columns(q, "answer", err));
}

/* The choices */

static bool make_room(uf_arena *arena, uf_choice_row *row, size_t count, unflip_error *err) {
    if (count < 2 || count > UF_MAX_CHOICES)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "a question needs 2 to %d choices, and this one has %zu",
                       UF_MAX_CHOICES, count);
    row->count = count;
    return (row->texts = uf_arena_alloc(arena, count * sizeof *row->texts, err)) != NULL;
}

/* A list of texts; a list of objects with "text" and "label"; or an object with a list of each. */
static bool read_list(uf_arena *arena, const json_t *value, const char *name, uf_choice_row *row,
                      unflip_error *err) {
    const json_t *texts = json_is_object(value) ? json_object_get(value, "text") : value;
    const json_t *labels = json_object_get(value, "label");
    if (!json_is_array(texts))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "\"%s\" is not a list of choices", name);
    const bool labelled = labels || json_object_get(json_array_get(texts, 0), "label");
    if (!make_room(arena, row, json_array_size(texts), err) ||
        (labelled && !(row->labels = uf_arena_alloc(arena, row->count * sizeof *row->labels, err))))
        return false;
    for (size_t i = 0; i < row->count; i++) {
        const json_t *item = json_array_get(texts, i);
        const json_t *label = labels ? json_array_get(labels, i) : json_object_get(item, "label");
        if (!(row->texts[i] = uf_cell_text(arena, json_is_object(item) ? json_object_get(item, "text") : item,
                                           name, err)) ||
            (labelled && !(row->labels[i] = uf_cell_text(arena, label, "label", err))))
            return false;
    }
    return true;
}

static bool is_blank(const json_t *columns, const char *name) {
    const char *key = uf_find_column(columns, name), *text = key ? uf_json_text(columns, key, "0") : "";
    return !text[strspn(text, " ")];
}

static bool read_choices(const reader *r, const json_t *columns, uf_choice_row *row, unflip_error *err) {
    uf_arena *arena = r->questions->arena;
    if (r->columns.count == 1) {
        const char *key = uf_find_column(columns, r->columns.items[0]);
        const json_t *value = key ? json_object_get(columns, key) : NULL;
        json_t *parsed = json_is_string(value) ? uf_parse_list_cell(json_string_value(value)) : NULL;
        const bool ok = read_list(arena, parsed ? parsed : value, r->columns.items[0], row, err);
        json_decref(parsed);
        return ok;
    }
    size_t count = r->columns.count;
    while (count && is_blank(columns, r->columns.items[count - 1]))
        count--;
    bool ok = make_room(arena, row, count, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = (row->texts[i] = uf_column_text(arena, columns, r->columns.items[i], err)) != NULL;
    return ok;
}

static bool read_row(const reader *r, const json_t *columns, uf_choice_row *row, unflip_error *err) {
    *row = (uf_choice_row){0};
    if (!read_choices(r, columns, row, err))
        return false;
    for (size_t i = 0; i < row->count; i++)
        if (!row->texts[i][strspn(row->texts[i], " ")])
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "choice %zu of %zu is empty", i + 1, row->count);
    return !r->answer || (row->answer = uf_column_text(r->questions->arena, columns, r->answer, err));
}

static bool read_labels(const reader *r, unflip_error *err) {
    const uf_questions *q = r->questions;
    uf_lines *lines = uf_lines_open(r->labels, err);
    uf_line line;
    size_t count = 0;
    bool ok = lines != NULL;
    while (ok && (ok = uf_lines_next(lines, &line, err)) && line.text)
        if (line.text[strspn(line.text, " \t")] && count++ < q->rows.count)
            ok = (r->rows[count - 1].answer = uf_arena_text(q->arena, line.text, line.length, err)) != NULL;
    uf_lines_close(lines);
    return ok && (count == q->rows.count ||
                  uf_fail(err, UNFLIP_ERROR_FORMAT, "%s has %zu rows, but %s has %zu labels", q->name,
                          q->rows.count, r->labels, count));
}

/* The answers. One way of reading them must fit the whole file. */

typedef enum { BY_LABEL, FROM_0, FROM_1, BY_LETTER, BY_TEXT, READINGS } reading;

static bool same_but_for_spaces(const char *a, const char *b) {
    a += strspn(a, " "), b += strspn(b, " ");
    while (*a && *a == *b)
        a++, b++;
    return !a[strspn(a, " ")] && !b[strspn(b, " ")];
}

/* The count of choices or more, if the answer is none of them in this reading. */
static size_t read_answer(const uf_choice_row *row, reading way) {
    const char *answer = row->answer + strspn(row->answer, " (");
    double number;
    if (way == FROM_0 || way == FROM_1)
        return uf_cell_number(row->answer, &number) && (number -= way == FROM_1) >= 0 &&
                       number < (double)row->count && number == (double)(size_t)number
                   ? (size_t)number
                   : SIZE_MAX;
    if (way == BY_LETTER) {
        const unsigned letter = (unsigned)((*answer | 32) - 'a');
        return letter < 26 && !answer[1 + strspn(answer + 1, ") .")] ? letter : SIZE_MAX;
    }
    const char *const *names = way == BY_LABEL ? row->labels : row->texts;
    for (size_t i = 0; names && i < row->count; i++)
        if (same_but_for_spaces(names[i], row->answer))
            return i;
    return SIZE_MAX;
}

static size_t rows_that_fit(const reader *r, reading way) {
    size_t count = 0;
    while (count < r->questions->rows.count && read_answer(&r->rows[count], way) < r->rows[count].count)
        count++;
    return count;
}

/* In the columns that data sets use for an index, a number counts from 0 wherever it can. */
static bool holds_indices(const reader *r) {
    return !r->answer || r->answer == uf_find_column(r->questions->rows.items->columns, INDEX_COLUMN);
}

static bool check_agreement(const reader *r, reading way, reading other, unflip_error *err) {
    static const char *const meanings[] = {[FROM_0] = "a number from 0",
                                           [FROM_1] = "a number from 1",
                                           [BY_LETTER] = "a letter",
                                           [BY_TEXT] = "a choice's text"};
    for (size_t i = 0; i < r->questions->rows.count; i++)
        if (read_answer(&r->rows[i], way) != read_answer(&r->rows[i], other))
            return uf_fail(err, UNFLIP_ERROR_FORMAT,
                           "%s:%zu: cannot tell whether the answer \"%s\" is %s or %s; give the answers as "
                           "numbers from 0, in a column named gold",
                           r->questions->name, r->questions->rows.items[i].line, r->rows[i].answer,
                           meanings[way], meanings[other]);
    return true;
}

static bool settle_answers(const reader *r, unflip_error *err) {
    const size_t count = r->questions->rows.count;
    const bool only_from_0 = r->answer && uf_same_name(r->answer, strlen(r->answer), "gold", strlen("gold"));
    reading best = BY_LABEL;
    size_t fit[READINGS];
    for (reading way = BY_LABEL; way < READINGS; way++) {
        fit[way] = way == FROM_1 && only_from_0 ? 0 : rows_that_fit(r, way);
        best = fit[way] > fit[best] ? way : best;
    }
    if (fit[best] < count)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: the answer \"%s\" is none of the row's %zu choices",
                       r->questions->name, r->questions->rows.items[fit[best]].line,
                       r->rows[fit[best]].answer, r->rows[fit[best]].count);
    const bool certain = best == BY_LABEL || (best == FROM_0 && holds_indices(r));
    for (reading other = best + 1; !certain && other < READINGS; other++)
        if (fit[other] == count && !check_agreement(r, best, other, err))
            return false;
    for (size_t i = 0; i < count; i++)
        r->rows[i].right = read_answer(&r->rows[i], best);
    return true;
}

uf_choice_row *uf_read_choices(const uf_questions *questions, const char **answer_column, unflip_error *err) {
    reader r = {.questions = questions,
                .rows = uf_arena_alloc(questions->arena, questions->rows.count * sizeof *r.rows, err)};
    bool ok = r.rows && find_columns(&r, err);
    for (size_t i = 0; ok && i < questions->rows.count; i++)
        ok = read_row(&r, questions->rows.items[i].columns, &r.rows[i], err) ||
             uf_fail_at(err, "%s:%zu", questions->name, questions->rows.items[i].line);
    ok = ok && (r.answer || read_labels(&r, err)) && settle_answers(&r, err);
    *answer_column = r.answer ? r.answer : "";
    free(r.columns.items);
    return ok ? r.rows : NULL;
}
