/* Chosen columns of a table, a row at a time: CSV, TSV, JSON Lines or a JSON array of objects. */
#ifndef UF_FORMATS_TABLE_H
#define UF_FORMATS_TABLE_H

#include "base/error.h"

enum { UF_MAX_COLUMNS = 4 };

typedef struct json_t json_t;
typedef struct uf_table uf_table;

typedef struct {
    const char *given; /* the `columns` option: names, or numbers from 1 if there is no header; may be NULL */
    /* The layouts to look for otherwise, best first and ended by NULL, such as "text|sentence,label". */
    const char *const *usual;
    bool plain; /* if none are given and the path does not name a table, each line is a row of one cell */
    const char *optional; /* in JSON, the key of one more cell, which is empty in the rows that lack it */
    /* In CSV and TSV: "csv" if quotation marks enclose cells, "none" if they are text, or "auto" or NULL to
     * let the file show which. */
    const char *quoting;
    bool whole_rows; /* for uf_table_next_object. The wanted columns only show which line is the header */
} uf_columns;

typedef struct {
    const char *cells[UF_MAX_COLUMNS]; /* they last until the next row is read */
    size_t count;                      /* 0 at the end of the table */
    size_t line;
} uf_cells;

bool uf_names_table(const char *path); /* by its suffix */

uf_table *uf_table_open(const char *path, const uf_columns *columns, unflip_error *err); /* or "-" */
void uf_table_close(uf_table *table);                                                    /* NULL is allowed */

bool uf_table_next(uf_table *table, uf_cells *row, unflip_error *err);
/* All of a row's columns, by name or by number from 1. *row is the caller's, and NULL at the end. */
bool uf_table_next_object(uf_table *table, json_t **row, size_t *line, unflip_error *err);
bool uf_table_ready(uf_table *table); /* as uf_lines_ready */

const char *uf_table_name(const uf_table *table);
const char *uf_table_chosen(const uf_table *table); /* the columns being read, as "en,fr" */

/* Names are equal whatever their ASCII letter case, spaces, underscores and hyphens. */
bool uf_same_name(const char *a, size_t a_length, const char *b, size_t b_length);

/* A finite number with a decimal point or a decimal comma, and perhaps spaces around it. */
bool uf_cell_number(const char *cell, double *number);

#endif
