/* What table.c shares with the readers of each format. */
#ifndef UF_FORMATS_TABLE_PARTS_H
#define UF_FORMATS_TABLE_PARTS_H

#include "base/memory.h"
#include "formats/lines.h"
#include "formats/table.h"

typedef enum { UF_QUOTING_AUTO, UF_QUOTING_CSV, UF_QUOTING_NONE } uf_quoting;

struct uf_table {
    uf_lines *lines;
    uf_line ahead; /* read and not yet used, unless its text is NULL */
    uf_columns wanted;
    uf_quoting quoting;                   /* as the user gave it, or as the file has shown */
    bool rereadable;                      /* a regular file, and not a pipe */
    size_t chosen[UF_MAX_COLUMNS], count; /* where the wanted columns are in a row */
    uf_bytes chosen_names;
    uf_bytes text; /* the current row's cells, each ended by a NUL */
    UF_ARRAY(size_t) starts;
    struct uf_csv *csv;
    struct uf_json_rows *json;
};

/* The line that was read ahead, or else the next. */
bool uf_table_line(uf_table *table, uf_line *line, unflip_error *err);

void uf_clear_cells(uf_table *table);
bool uf_add_cell(uf_table *table, const char *text, size_t length, unflip_error *err);
static inline const char *uf_cell(const uf_table *table, size_t i) {
    return table->text.items + table->starts.items[i];
}

/* Reads the current row as a header. Leaves `count` 0 if it lacks the wanted columns. */
bool uf_choose_columns(uf_table *table, unflip_error *err);
bool uf_name_column(uf_table *table, const char *name, unflip_error *err); /* adds to chosen_names */
bool uf_list_cells(const uf_table *table, uf_bytes *list, unflip_error *err);
bool uf_fail_columns(const uf_table *table, const char *list, unflip_error *err);

bool uf_csv_start(uf_table *table, unflip_error *err);
bool uf_csv_next(uf_table *table, uf_cells *row, unflip_error *err);
bool uf_csv_next_object(uf_table *table, json_t **row, size_t *line, unflip_error *err);
void uf_csv_free(struct uf_csv *csv);

bool uf_json_rows_start(uf_table *table, unflip_error *err);
bool uf_json_rows_next(uf_table *table, uf_cells *row, unflip_error *err);
bool uf_json_rows_next_object(uf_table *table, json_t **row, size_t *line, unflip_error *err);
bool uf_json_rows_waiting(const struct uf_json_rows *json); /* a row can be had without reading */
void uf_json_rows_free(struct uf_json_rows *json);

#endif
