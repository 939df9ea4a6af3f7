/* CSV and TSV, through libcsv. The header settles the delimiter.
 *
 * Many files, TSV above all, quote nothing, and their quotation marks are text. Most rows can be read in only
 * one way. For a row that can be read in both, such as `"Yes."<tab>1`, the file's other rows decide. */
#include <csv.h>
#include <string.h>

#include "base/file.h"
#include "formats/json.h"
#include "formats/table_parts.h"

enum { HEADER_LINES = 20, MAX_CELLS = 1 << 16, PARSER_STEP = 64 << 10 };

/* Counts of the rows that show whether the file quotes its cells. */
typedef struct {
    size_t need_quoting;  /* a quoted cell holds a delimiter or a line end */
    size_t look_quoted;   /* marks are doubled, or every cell is enclosed */
    size_t break_quoting; /* the row can be read only with its marks as text */
} quoting_evidence;

struct uf_csv {
    struct csv_parser parser;
    uf_bytes first_line; /* of the current row */
    json_t *header;      /* its names, if whole rows are wanted */
    char delimiter;      /* NUL in a table of one column */
    size_t least, most;  /* cells in a row: unnamed columns at the end may be left out */
    enum { OPEN, CLOSED, MISQUOTED } row;
    bool out_of_memory;
    quoting_evidence evidence; /* of the rows so far */
    enum { NOT_SURVEYED, SURVEYING, SURVEYED } survey;
    uf_quoting surveyed_quoting;
    size_t assumed_quoted; /* in a pipe, the first line of two readings that was taken as quoted, or 0 */
};

void uf_csv_free(struct uf_csv *csv) {
    if (!csv)
        return;
    csv_free(&csv->parser);
    json_decref(csv->header);
    free(csv->first_line.items);
    free(csv);
}

static void end_cell(void *text, size_t length, void *context) {
    uf_table *table = context;
    if (table->starts.count <= MAX_CELLS && !uf_add_cell(table, text, length, NULL))
        table->csv->out_of_memory = true;
}

static void end_row(int c, void *context) {
    (void)c;
    ((uf_table *)context)->csv->row = CLOSED;
}

static int is_line_feed(unsigned char c) {
    return c == '\n';
}

static int is_space(unsigned char c) {
    return c == ' ';
}

static int is_nothing(unsigned char c) {
    (void)c;
    return false;
}

static bool feed(uf_table *table, const char *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    size_t length = strlen(line);
    if (csv_parse(&csv->parser, line, length, end_cell, end_row, table) != length ||
        csv_parse(&csv->parser, "\n", 1, end_cell, end_row, table) != 1) {
        csv->row = MISQUOTED;
        csv->out_of_memory |= csv_error(&csv->parser) != CSV_EPARSE;
    }
    if (table->starts.count > MAX_CELLS)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: more columns than the limit of %d", uf_table_name(table),
                       MAX_CELLS);
    return !csv->out_of_memory || uf_fail_memory(err);
}

/* With a NUL for `quote`, quotation marks are ordinary text. */
static bool begin_row(uf_table *table, const char *line, char quote, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    csv_fini(&csv->parser, NULL, NULL, NULL);
    csv_set_delim(&csv->parser, csv->delimiter ? csv->delimiter : '\xFF'); /* which UTF-8 never holds */
    csv_set_quote(&csv->parser, quote);
    uf_clear_cells(table);
    csv->row = OPEN;
    return feed(table, line, err);
}

static bool is_blank(const char *text) {
    return !text[strspn(text, " \t")];
}

static size_t count_filled(const uf_table *table, size_t from) {
    size_t filled = 0;
    for (size_t i = from; i < table->starts.count; i++)
        filled += !is_blank(uf_cell(table, i));
    return filled;
}

static size_t count_pieces(const char *line, char delimiter) {
    size_t count = 1;
    for (; *line; line++)
        count += *line == delimiter;
    return count;
}

static bool fits(const uf_table *table) {
    const struct uf_csv *csv = table->csv;
    return csv->row == CLOSED && table->starts.count >= csv->least && !count_filled(table, csv->most);
}

/* Reads on to the end of a quoted cell. But many TSV files quote nothing, so where the first line and a later
 * one are both whole rows, the quotation mark was a stray one. */
static bool read_quoted(uf_table *table, bool *joined, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    bool may_be_stray = table->quoting == UF_QUOTING_AUTO && csv->delimiter == '\t' &&
                        count_pieces(csv->first_line.items, '\t') >= csv->least;
    for (size_t size = 0; csv->row == OPEN && size <= UF_MAX_LINE_BYTES;) {
        uf_line line;
        if (!uf_table_line(table, &line, err))
            return false;
        if (!line.text || (may_be_stray && count_pieces(line.text, '\t') >= csv->least)) {
            table->ahead = line;
            break;
        }
        *joined |= !is_blank(line.text);
        size += line.length + 1;
        if (!feed(table, line.text, err))
            return false;
    }
    return true;
}

static bool fail_row(const uf_table *table, size_t line, bool closed, size_t cells, unflip_error *err) {
    if (closed)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "%s:%zu: the row has %zu cells, but the table has %zu columns", uf_table_name(table),
                       line, cells, table->csv->least);
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s:%zu: a quotation mark is not closed, or is not doubled inside a quoted cell; if the "
                   "file's quotation marks are text, give `quoting` none",
                   uf_table_name(table), line);
}

static bool fail_ambiguous(const uf_table *table, size_t line, unflip_error *err) {
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s:%zu: cannot tell whether the quotation marks around a cell belong to its text; give "
                   "`quoting` none to keep them, or `quoting` csv to remove them",
                   uf_table_name(table), line);
}

static bool fits_or_is_empty(const uf_table *table) {
    return fits(table) || (table->csv->row == CLOSED && !count_filled(table, 0));
}

static bool is_enclosed(const char *cell) {
    const size_t length = strlen(cell);
    return length > 1 && cell[0] == '"' && cell[length - 1] == '"';
}

/* This and the next look at a row that was split with its marks as text. */
static bool has_enclosed_choice(const uf_table *table) {
    const bool all = table->wanted.whole_rows;
    for (size_t i = 0; i < (all ? table->starts.count : table->count); i++)
        if (is_enclosed(uf_cell(table, all ? i : table->chosen[i])))
            return true;
    return false;
}

static bool looks_quoted(const uf_table *table) {
    const char *line = table->csv->first_line.items;
    if (!table->csv->delimiter && strchr(line, ','))
        return true; /* a CSV of one column */
    size_t enclosed = 0;
    for (size_t i = 0; i < table->starts.count; i++)
        enclosed += is_enclosed(uf_cell(table, i));
    return strstr(line, "\"\"") || (enclosed > 1 && enclosed == table->starts.count);
}

/* UF_QUOTING_AUTO if the evidence does not tell. RFC 4180 gives CSV a default, which TSV lacks. */
static uf_quoting weigh_evidence(const struct uf_csv *csv) {
    const quoting_evidence *rows = &csv->evidence;
    const size_t quoted = rows->need_quoting + rows->look_quoted;
    if (csv->delimiter != '\t')
        return rows->break_quoting && !quoted ? UF_QUOTING_NONE : UF_QUOTING_CSV;
    if (!rows->need_quoting && rows->break_quoting > rows->look_quoted)
        return UF_QUOTING_NONE;
    return quoted && !rows->break_quoting ? UF_QUOTING_CSV : UF_QUOTING_AUTO;
}

/* Weighs the evidence of the whole file with a second reader. A bad row ends the survey, and is reported
 * when the first reader gets there. */
static bool survey_file(uf_table *table, unflip_error *err) {
    uf_table *second = uf_table_open(uf_table_name(table), &table->wanted, err);
    if (!second)
        return false;
    unflip_error problem = {0};
    if (second->csv) {
        second->csv->survey = SURVEYING;
        for (uf_cells row; uf_table_next(second, &row, &problem) && row.count;)
            continue;
        table->csv->surveyed_quoting = weigh_evidence(second->csv);
    }
    table->csv->survey = SURVEYED;
    uf_table_close(second);
    return problem.code != UNFLIP_ERROR_MEMORY || uf_fail_memory(err);
}

/* The row fits the table when it is read as quoted. Checks the other reading, and leaves the right one. */
static bool choose_reading(uf_table *table, size_t line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    const size_t quoted_cells = table->starts.count;
    if (!begin_row(table, csv->first_line.items, '\0', err))
        return false;
    if (!fits(table)) {
        csv->evidence.need_quoting++;
        return begin_row(table, csv->first_line.items, '"', err);
    }
    csv->evidence.look_quoted += looks_quoted(table);
    if (csv->survey == SURVEYING || (table->starts.count == quoted_cells && !has_enclosed_choice(table)))
        return true;
    if (csv->survey == NOT_SURVEYED && table->rereadable && !survey_file(table, err))
        return false;
    const uf_quoting quoting = table->rereadable ? csv->surveyed_quoting : weigh_evidence(csv);
    if (quoting == UF_QUOTING_AUTO)
        return fail_ambiguous(table, line, err);
    if (quoting == UF_QUOTING_CSV && !table->rereadable && !csv->assumed_quoted)
        csv->assumed_quoted = line;
    return quoting == UF_QUOTING_NONE || begin_row(table, csv->first_line.items, '"', err);
}

/* The row fits the table only with its marks as text, and has been split so. */
static bool accept_stray_marks(uf_table *table, size_t line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    if (table->quoting == UF_QUOTING_CSV)
        return !has_enclosed_choice(table) || fail_row(table, line, false, 0, err);
    csv->evidence.break_quoting++;
    return !csv->assumed_quoted || weigh_evidence(csv) == UF_QUOTING_CSV ||
           fail_ambiguous(table, csv->assumed_quoted, err);
}

static bool read_row(uf_table *table, const uf_line *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    if (table->quoting == UF_QUOTING_NONE || !strchr(line->text, '"'))
        return begin_row(table, line->text, '\0', err) &&
               (fits_or_is_empty(table) || fail_row(table, line->number, true, table->starts.count, err));
    bool joined = false;
    csv->first_line.count = 0;
    if (!uf_append(&csv->first_line, line->text, line->length, err) ||
        !begin_row(table, line->text, '"', err) || !read_quoted(table, &joined, err))
        return false;
    if (fits_or_is_empty(table)) {
        csv->evidence.need_quoting += joined;
        return joined || table->quoting == UF_QUOTING_CSV || choose_reading(table, line->number, err);
    }
    const bool closed = csv->row == CLOSED;
    const size_t cells = table->starts.count;
    if (!joined && (!closed || csv->delimiter == '\t')) {
        if (!begin_row(table, csv->first_line.items, '\0', err))
            return false;
        if (fits(table))
            return accept_stray_marks(table, line->number, err);
    }
    return fail_row(table, line->number, closed, cells, err);
}

bool uf_csv_next(uf_table *table, uf_cells *row, unflip_error *err) {
    uf_line line;
    do {
        if (!uf_table_line(table, &line, err) || (line.text && !read_row(table, &line, err)))
            return false;
        if (!line.text)
            return true;
    } while (table->csv->most > 1 && !count_filled(table, 0));
    *row = (uf_cells){.count = table->count, .line = line.number};
    for (size_t i = 0; i < table->count; i++)
        row->cells[i] = table->starts.count ? uf_cell(table, table->chosen[i]) : "";
    return true;
}

bool uf_csv_next_object(uf_table *table, json_t **row, size_t *line, unflip_error *err) {
    uf_cells cells = {0};
    if (!uf_csv_next(table, &cells, err))
        return false;
    if (!cells.count)
        return true;
    *row = json_object(), *line = cells.line;
    for (size_t i = 0; i < UF_MIN(table->starts.count, table->csv->most); i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i + 1);
        const char *name = json_string_value(json_array_get(table->csv->header, i));
        if (name && *name && json_object_get(*row, name))
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: two columns are named \"%s\"; rename one",
                           uf_table_name(table), name);
        uf_json_set(row, name && *name ? name : number, uf_json_string(uf_cell(table, i)));
    }
    return uf_json_checked(*row, err) != NULL;
}

static bool keep_header(uf_table *table, unflip_error *err) {
    table->csv->header = json_array();
    for (size_t i = 0; i < table->starts.count; i++)
        uf_json_append(&table->csv->header, uf_json_string(uf_cell(table, i)));
    return uf_json_checked(table->csv->header, err) != NULL;
}

/* The delimiter is a tab if the line has one, and otherwise the mark that cuts it into most cells. */
static bool split_header(uf_table *table, const char *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    char best = uf_has_suffix(uf_table_name(table), ".tsv") ? '\t' : '\0';
    const char quote = table->quoting == UF_QUOTING_NONE ? '\0' : '"';
    size_t most = 1;
    csv_set_space_func(&csv->parser, is_space);
    for (const char *mark = ";,|"; *mark; mark++) {
        csv->delimiter = *mark;
        if (!begin_row(table, line, quote, err))
            return false;
        if (table->starts.count > most && csv->row == CLOSED) {
            most = table->starts.count;
            best = *mark;
        }
    }
    csv->delimiter = strchr(line, '\t') ? '\t' : best;
    return begin_row(table, line, quote, err) && (csv->row == CLOSED || begin_row(table, line, '\0', err));
}

static bool adopt_header(uf_table *table, const char *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    bool marks_removed = strchr(line, '"');
    for (size_t i = 0; i < table->starts.count; i++)
        marks_removed &= !strchr(uf_cell(table, i), '"');
    if (marks_removed)
        table->quoting = UF_QUOTING_CSV; /* a quoted header settles it */
    csv->least = csv->most = table->starts.count;
    while (csv->least > 1 && is_blank(uf_cell(table, csv->least - 1)))
        csv->least--;
    /* Spaces around cells belong to the text, unless the header is typed with them too. */
    if (!csv->delimiter || !strstr(line, (char[]){csv->delimiter, ' ', '\0'}))
        csv_set_space_func(&csv->parser, is_nothing);
    for (size_t i = 0; i < table->count; i++) {
        csv->least = UF_MAX(csv->least, table->chosen[i] + 1);
        if (!uf_name_column(table, uf_cell(table, table->chosen[i]), err))
            return false;
    }
    return !table->wanted.whole_rows || keep_header(table, err);
}

/* What stands above the header is a title only if it is narrower, or an empty row sets it off. */
static bool find_header(uf_table *table, uf_bytes *list, unflip_error *err) {
    size_t widest = 0, above = 0;
    for (int i = 0; i < HEADER_LINES; i++) {
        uf_line line;
        if (!uf_table_line(table, &line, err) || (line.text && !split_header(table, line.text, err)))
            return false;
        if (!line.text)
            break;
        size_t filled = count_filled(table, 0);
        if ((filled > widest || !above) && !uf_choose_columns(table, err))
            return false;
        if (table->count)
            return adopt_header(table, line.text, err);
        if (filled > widest && !uf_list_cells(table, list, err))
            return false;
        widest = UF_MAX(widest, filled);
        above = filled;
    }
    return uf_fail_columns(table, list->items ? list->items : "", err);
}

/* Without a header, the first row stands in for one. It may have optional columns that others lack. */
static bool number_columns(uf_table *table, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    if (!split_header(table, table->ahead.text, err))
        return false;
    csv_set_space_func(&csv->parser, is_nothing);
    csv->most = table->starts.count;
    char *end;
    for (const char *at = table->wanted.given;; at = end + 1) {
        size_t number = strtoul(at, &end, 10);
        if (!number || number > csv->most || (*end && *end != ','))
            return uf_fail(err, UNFLIP_ERROR_USAGE, "`columns` %s: the columns of %s are numbered 1 to %zu",
                           table->wanted.given, uf_table_name(table), csv->most);
        table->chosen[table->count++] = number - 1;
        csv->least = UF_MAX(csv->least, number);
        if (!*end)
            break;
    }
    if (csv->delimiter == '\t' && csv->most > 1)
        csv->most = MAX_CELLS;
    return uf_name_column(table, table->wanted.given, err);
}

bool uf_csv_start(uf_table *table, unflip_error *err) {
    struct uf_csv *csv = table->csv = UF_NEW(struct uf_csv, 1, err);
    if (!csv)
        return false;
    csv_init(&csv->parser, CSV_STRICT | CSV_REPALL_NL);
    csv_set_blk_size(&csv->parser, PARSER_STEP);
    csv_set_term_func(&csv->parser, is_line_feed);
    const char *given = table->wanted.given;
    if (given && !given[strspn(given, "0123456789, ")])
        return number_columns(table, err);
    uf_bytes list = {0};
    bool ok = find_header(table, &list, err);
    free(list.items);
    return ok;
}
