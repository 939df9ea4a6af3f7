/* CSV and TSV, through libcsv. The header settles the delimiter. */
#include <csv.h>
#include <string.h>

#include "base/file.h"
#include "formats/table_parts.h"

enum { HEADER_LINES = 20, MAX_CELLS = 1 << 16, PARSER_STEP = 64 << 10 };

struct uf_csv {
    struct csv_parser parser;
    uf_bytes first_line; /* of the row in hand */
    char delimiter;      /* NUL in a table of one column */
    size_t least, most;  /* cells in a row: unnamed columns at the end may be left out */
    enum { OPEN, CLOSED, MISQUOTED } row;
    bool out_of_memory;
};

void uf_csv_free(struct uf_csv *csv) {
    if (!csv)
        return;
    csv_free(&csv->parser);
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
    bool may_be_stray = csv->delimiter == '\t' && count_pieces(csv->first_line.items, '\t') >= csv->least;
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

static bool read_row(uf_table *table, const uf_line *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    bool joined = false;
    csv->first_line.count = 0;
    if (!uf_append(&csv->first_line, line->text, line->length, err) ||
        !begin_row(table, line->text, '"', err) || !read_quoted(table, &joined, err))
        return false;
    bool closed = csv->row == CLOSED;
    size_t cells = table->starts.count;
    if (fits(table) || (closed && !count_filled(table, 0)))
        return true;
    if (!joined && (!closed || csv->delimiter == '\t')) {
        if (!begin_row(table, csv->first_line.items, '\0', err))
            return false;
        if (fits(table))
            return true;
    }
    if (!closed)
        return uf_fail(err, UNFLIP_ERROR_FORMAT,
                       "%s:%zu: a quotation mark is not closed, or is not doubled inside a quoted cell",
                       uf_table_name(table), line->number);
    return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: the row has %zu cells, but the table has %zu columns",
                   uf_table_name(table), line->number, cells, csv->least);
}

bool uf_csv_next(uf_table *table, uf_row *row, unflip_error *err) {
    uf_line line;
    do {
        if (!uf_table_line(table, &line, err) || (line.text && !read_row(table, &line, err)))
            return false;
        if (!line.text)
            return true;
    } while (table->csv->most > 1 && !count_filled(table, 0));
    *row = (uf_row){.count = table->count, .line = line.number};
    for (size_t i = 0; i < table->count; i++)
        row->cells[i] = table->starts.count ? uf_cell(table, table->chosen[i]) : "";
    return true;
}

/* A tab wins. Otherwise it is the mark that cuts the line into most cells. */
static bool split_header(uf_table *table, const char *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
    char best = uf_has_suffix(uf_table_name(table), ".tsv") ? '\t' : '\0';
    size_t most = 1;
    csv_set_space_func(&csv->parser, is_space);
    for (const char *mark = ";,|"; *mark; mark++) {
        csv->delimiter = *mark;
        if (!begin_row(table, line, '"', err))
            return false;
        if (table->starts.count > most && csv->row == CLOSED) {
            most = table->starts.count;
            best = *mark;
        }
    }
    csv->delimiter = strchr(line, '\t') ? '\t' : best;
    return begin_row(table, line, '"', err) && (csv->row == CLOSED || begin_row(table, line, '\0', err));
}

static bool adopt_header(uf_table *table, const char *line, unflip_error *err) {
    struct uf_csv *csv = table->csv;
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
    return true;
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
            return uf_fail(err, UNFLIP_ERROR_USAGE, "--columns %s: the columns of %s are numbered 1 to %zu",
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
