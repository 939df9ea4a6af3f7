#include "formats/table.h"

#include <locale.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/words.h"
#include "formats/table_parts.h"

static bool names_json(const char *path) {
    return uf_has_suffix(path, ".jsonl") || uf_has_suffix(path, ".json") || uf_has_suffix(path, ".ndjson");
}

bool uf_names_table(const char *path) {
    return names_json(path) || uf_has_suffix(path, ".csv") || uf_has_suffix(path, ".tsv");
}

bool uf_table_line(uf_table *table, uf_line *line, unflip_error *err) {
    *line = table->ahead;
    table->ahead.text = NULL;
    return line->text || uf_lines_next(table->lines, line, err);
}

void uf_clear_cells(uf_table *table) {
    table->text.count = table->starts.count = 0;
}

bool uf_add_cell(uf_table *table, const char *text, size_t length, unflip_error *err) {
    if (!UF_PUSH(&table->starts, table->text.count, err) || !uf_append(&table->text, text, length, err))
        return false;
    table->text.count++;
    return true;
}

static size_t count_columns(const char *layout) {
    size_t count = 1;
    for (; *layout; layout++)
        count += *layout == ',';
    return count;
}

static bool check_column_count(const uf_columns *columns, unflip_error *err) {
    size_t least = UF_MAX_COLUMNS, most = 0, given = count_columns(columns->given);
    for (const char *const *layout = columns->usual; *layout; layout++) {
        least = UF_MIN(least, count_columns(*layout));
        most = UF_MAX(most, count_columns(*layout));
    }
    if (given >= least && given <= most)
        return true;
    return uf_fail(err, UNFLIP_ERROR_USAGE, "`columns` %s: %s %zu must be named here", columns->given,
                   least == most  ? "exactly"
                   : given > most ? "at most"
                                  : "at least",
                   given > most ? most : least);
}

static bool start_reader(uf_table *table, const char *path, unflip_error *err) {
    const char *first = "";
    while (!*first) {
        if (!uf_lines_next(table->lines, &table->ahead, err))
            return false;
        if (!table->ahead.text)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: the table is empty", uf_table_name(table));
        first = table->ahead.text + strspn(table->ahead.text, " \t");
    }
    bool json = uf_names_table(path) ? names_json(path) : *first == '{' || *first == '[';
    return json ? uf_json_rows_start(table, err) : uf_csv_start(table, err);
}

uf_table *uf_table_open(const char *path, const uf_columns *columns, unflip_error *err) {
    static const char *const quotings[] = {
        [UF_QUOTING_AUTO] = "auto", [UF_QUOTING_CSV] = "csv", [UF_QUOTING_NONE] = "none", NULL};
    const int quoting = uf_choice("`quoting`", columns->quoting ? columns->quoting : "auto", quotings, err);
    if (quoting < 0 || (columns->given && !check_column_count(columns, err)))
        return NULL;
    uf_table *table = UF_NEW(uf_table, 1, err);
    if (!table)
        return NULL;
    table->wanted = *columns;
    table->quoting = (uf_quoting)quoting;
    table->rereadable = strcmp(path, "-") != 0 && uf_is_file(path);
    table->lines = uf_lines_open(path, err);
    bool plain = columns->plain && !columns->given && !uf_names_table(path);
    if (table->lines && (plain || start_reader(table, path, err)))
        return table;
    uf_table_close(table);
    return NULL;
}

void uf_table_close(uf_table *table) {
    if (!table)
        return;
    uf_lines_close(table->lines);
    uf_csv_free(table->csv);
    uf_json_rows_free(table->json);
    free(table->chosen_names.items);
    free(table->text.items);
    free(table->starts.items);
    free(table);
}

bool uf_table_next(uf_table *table, uf_cells *row, unflip_error *err) {
    *row = (uf_cells){0};
    if (table->csv)
        return uf_csv_next(table, row, err);
    if (table->json)
        return uf_json_rows_next(table, row, err);
    uf_line line;
    if (!uf_lines_next(table->lines, &line, err))
        return false;
    *row = (uf_cells){.cells = {line.text}, .count = line.text != NULL, .line = line.number};
    return true;
}

bool uf_table_next_object(uf_table *table, json_t **row, size_t *line, unflip_error *err) {
    *row = NULL;
    return (table->csv ? uf_csv_next_object : uf_json_rows_next_object)(table, row, line, err);
}

bool uf_table_ready(uf_table *table) {
    return table->ahead.text || (table->json && uf_json_rows_waiting(table->json)) ||
           uf_lines_ready(table->lines);
}

const char *uf_table_name(const uf_table *table) {
    return uf_lines_name(table->lines);
}

const char *uf_table_chosen(const uf_table *table) {
    return table->chosen_names.items ? table->chosen_names.items : "";
}

bool uf_cell_number(const char *cell, double *number) {
    char digits[64], *end;
    cell += strspn(cell, " ");
    size_t length = strspn(cell, "0123456789+-.,eE");
    if (!length || length >= sizeof digits || cell[length + strspn(cell + length, " ")])
        return false;
    for (size_t i = 0; i < length; i++)
        digits[i] = cell[i] == ',' ? '.' : cell[i];
    digits[length] = '\0';
    /* The program that calls us may have set any locale. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    *number = strtod_l(digits, &end, plain);
    freelocale(plain);
    return !*end && isfinite(*number);
}
