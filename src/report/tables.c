#include "report/tables.h"

#include <csv.h>

#include "report/columns.h"
#include "report/fields.h"
#include "report/terminal.h"

const char *const UF_TABLE_NAMES[] = {"cells",     "runs",   "coverage", "mission",
                                      "placement", "stress", "trace",    NULL};

/* Each points to a row's struct, and so to its coordinates. */
typedef UF_LIST(const void *) table_rows;

/* A column that is written: an axis, or else a member of the row. */
typedef struct {
    const char *name;
    unsigned axis;
    const uf_report_column *column;
    int width;
} field;

typedef struct {
    FILE *file;
    uf_report_format format;
    UF_LIST(field) fields;
    size_t written;
    uf_trial_details clean; /* for the table of runs */
    const uf_report_source *clean_of;
} writer;

static uf_datum value_of(const field *f, const void *row) {
    return f->axis ? uf_axis_value(row, f->axis) : uf_column_value(f->column, row);
}

static uf_phrase brief(uf_datum value) {
    switch (value.kind) {
    case UF_DATUM_TEXT: return uf_say("%s", value.text);
    case UF_DATUM_FLAG: return uf_say("%s", value.number ? "yes" : "no");
    case UF_DATUM_WHOLE: return uf_say("%.0f", value.number);
    case UF_DATUM_REAL: return uf_say("%.5g", value.number);
    default: return uf_say("-");
    }
}

/* Choosing the columns */

/* Adds the field unless no row has as much as `least` in it. */
static void add_field(writer *w, field f, table_rows rows, uf_datum_kind least) {
    bool wanted = least == UF_DATUM_ABSENT;
    f.width = (int)strlen(f.name);
    for (size_t i = 0; i < rows.count; i++) {
        const uf_datum value = value_of(&f, rows.items[i]);
        const int width = w->format == UF_AS_TEXT ? (int)strlen(brief(value).text) : 0;
        wanted |= value.kind >= least;
        f.width = UF_MAX(f.width, width);
    }
    if (wanted)
        w->fields.items[w->fields.count++] = f;
}

/* On a terminal, a line above the table gives the axes that never change. Returns the others. */
static unsigned put_constant_axes(const writer *w, table_rows rows) {
    if (w->format != UF_AS_TEXT || !rows.count)
        return UF_ALL_AXES;
    unsigned varying = 0;
    for (size_t i = 1; i < rows.count; i++)
        varying |= uf_differing_axes(rows.items[0], rows.items[i], UF_ALL_AXES & ~varying);
    uf_put_line(w->file, "", uf_axes_text(rows.items[0], UF_ALL_AXES & ~varying & ~UF_AXIS_METRIC).text);
    return varying;
}

/* Axes come first, in one order, whichever file has them. Runs are not in memory, so their columns cannot be
 * measured. */
static bool choose_fields(writer *w, uf_report_workspace *workspace, table_rows rows,
                          const uf_report_column *columns) {
    size_t count = 0;
    while (columns[count].name)
        count++;
    if (!(w->fields.items = uf_take(workspace, UF_NUMBER_OF_AXES + count, sizeof(field))))
        return false;
    for (unsigned axes = put_constant_axes(w, rows); axes; axes &= axes - 1)
        add_field(w, (field){.name = uf_axis_name(axes), .axis = axes & -axes}, rows, UF_DATUM_NULL);
    for (const uf_report_column *c = columns; c->name; c++) {
        add_field(w, (field){.name = c->name, .column = c},
                  columns == UF_RUN_COLUMNS ? (table_rows){0} : rows,
                  c->optional ? UF_DATUM_WHOLE : UF_DATUM_ABSENT);
        if (columns == UF_RUN_COLUMNS && c->kind != UF_DATUM_WHOLE && c->kind != UF_DATUM_FLAG)
            w->fields.items[w->fields.count - 1].width =
                (int)strlen(strcmp(c->name, "site") ? "-1.23456e-06" : "decoder.11.cross.softmax");
    }
    return true;
}

/* Writing */

/* As a run's output may be. */
static bool is_negative_number(const char *text) {
    char *end;
    return *text == '-' && !text[strspn(text, "0123456789.e+-")] && isfinite(strtod(text, &end)) && !*end;
}

/* A spreadsheet takes a field that starts with one of = + - @ for a formula, and in some countries starts a
 * field at each semicolon. An apostrophe keeps it text. */
static bool put_csv_text(FILE *file, const char *text, unflip_error *err) {
    uf_bytes safe = {0};
    FILE *memory = open_memstream(&safe.items, &safe.count);
    if (!memory)
        return uf_fail_memory(err);
    uf_put_text(memory, text);
    uf_bytes guarded = {0};
    const bool is_number = is_negative_number(text);
    bool ok = (!fclose(memory) && safe.items) || uf_fail_memory(err);
    for (const char *c = safe.items; ok && *c; c++) {
        const char first = c[strspn(c, " \"")];
        const bool guard = !is_number && (c == safe.items || c[-1] == ';') && first && strchr("=+-@", first);
        ok = uf_append(&guarded, "'", guard, err) && uf_append(&guarded, c, 1, err);
    }
    if (ok && guarded.items && strpbrk(guarded.items, ",;\" "))
        csv_fwrite(file, guarded.items, guarded.count);
    else if (ok && guarded.items)
        fputs(guarded.items, file);
    free(safe.items);
    free(guarded.items);
    return ok;
}

static json_t *json_of(uf_datum value) {
    switch (value.kind) {
    case UF_DATUM_TEXT: return uf_json_string(value.text);
    case UF_DATUM_FLAG: return json_boolean(value.number);
    case UF_DATUM_WHOLE: return uf_json_whole_number(value.number);
    case UF_DATUM_REAL: return uf_json_number(value.number);
    default: return json_null();
    }
}

static bool put_value(const writer *w, uf_datum value, int width, unflip_error *err) {
    if (w->format == UF_AS_JSON)
        return uf_put_json(w->file, json_of(value), err);
    if (w->format == UF_AS_TEXT) {
        const uf_phrase text = brief(value);
        fprintf(w->file, "%*s", UF_MAX(0, width - (int)strlen(text.text)), "");
        uf_put_text(w->file, text.text);
    } else if (value.kind == UF_DATUM_TEXT) {
        return put_csv_text(w->file, value.text, err);
    } else if (value.kind == UF_DATUM_FLAG) {
        fputs(value.number ? "true" : "false", w->file);
    } else if (value.kind > UF_DATUM_NULL) {
        fprintf(w->file, value.kind == UF_DATUM_REAL ? "%.10g" : "%.0f",
                isnan(value.number) ? NAN : value.number);
    }
    return true;
}

static const char *gap_before(const writer *w, size_t field_number) {
    return !field_number ? "" : w->format == UF_AS_CSV ? "," : w->format == UF_AS_JSON ? ", " : "  ";
}

static void put_header(const writer *w) {
    for (size_t i = 0; i < w->fields.count; i++)
        fprintf(w->file, "%s%*s", gap_before(w, i), w->format == UF_AS_TEXT ? w->fields.items[i].width : 0,
                w->fields.items[i].name);
    fputc('\n', w->file);
}

static bool put_row(writer *w, const void *row, unflip_error *err) {
    if (w->format == UF_AS_JSON)
        fputs(w->written ? ",\n{" : "{", w->file);
    else if (!w->written)
        put_header(w);
    w->written++;
    for (size_t i = 0; i < w->fields.count; i++) {
        const field *f = &w->fields.items[i];
        fputs(gap_before(w, i), w->file);
        if (w->format == UF_AS_JSON)
            fprintf(w->file, "\"%s\": ", f->name);
        if (!put_value(w, value_of(f, row), f->width, err))
            return false;
    }
    fputc(w->format == UF_AS_JSON ? '}' : '\n', w->file);
    return true;
}

static bool put_run(void *context, const uf_run_row *run, unflip_error *err) {
    return put_row(context, run, err);
}

static bool put_runs(writer *w, const uf_report_row *cell, unflip_error *err) {
    if (!cell->source->store)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "%s: only a campaign's file holds the runs",
                       cell->source->file);
    if (w->clean_of != cell->source && !uf_read_trial_details(&w->clean, cell->source, 0, 0, err))
        return false;
    w->clean_of = cell->source;
    return uf_visit_runs(cell, &w->clean, put_run, w, err);
}

/* The rows of each table */

static table_rows pointers_to(uf_report_workspace *workspace, uf_report_rows rows) {
    table_rows all;
    UF_TAKE_LIST(workspace, &all, rows.count);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = rows.items[i];
    return all;
}

static table_rows with_intervals(uf_report_workspace *workspace, uf_report_rows rows) {
    for (UF_EACH_ROW(row, rows))
        uf_set_silent_interval(row, UF_ALL_SILENT);
    return pointers_to(workspace, rows);
}

static table_rows trace_rows(uf_review *review) {
    size_t count = 0;
    for (size_t i = 0; i < review->traced.count; i++)
        count += review->traced.items[i]->trace.count;
    table_rows all = {.items = uf_take(&review->workspace, count, sizeof *all.items)};
    for (size_t i = 0; all.items && i < review->traced.count; i++)
        for (size_t site = 0; site < review->traced.items[i]->trace.count; site++)
            all.items[all.count++] = &review->traced.items[i]->trace.items[site];
    return all;
}

static table_rows mission_rows(uf_review *review) {
    table_rows all;
    UF_TAKE_LIST(&review->workspace, &all, review->missions.count);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = &review->missions.items[i];
    return all;
}

static uf_placement_row placement_row(const uf_report_plan *plan, size_t round,
                                      const uf_role_candidate *candidate) {
    uf_placement_row row = {.at = plan->at,
                            .round = (double)round + 1,
                            .chosen = !strcmp(candidate->role, plan->rounds.items[round].chosen.role),
                            .score = candidate->score,
                            .cost_percent = candidate->cost_percent,
                            .clean = plan->clean,
                            .unprotected = plan->unprotected};
    uf_set_axis(&row.at, UF_AXIS_METRIC, uf_text_datum(plan->metric));
    uf_set_axis(&row.at, UF_AXIS_PROTECT, uf_text_datum(plan->method));
    uf_set_axis(&row.at, UF_AXIS_ROLE, uf_text_datum(candidate->role));
    return row;
}

static table_rows placement_rows(uf_review *review) {
    const uf_report_plan *first = review->plans.items, *end = first + review->plans.count;
    size_t count = 0;
    for (const uf_report_plan *plan = first; plan < end; plan++)
        for (size_t r = 0; r < plan->rounds.count; r++)
            count += plan->rounds.items[r].candidates.count;
    uf_placement_row *rows = uf_take(&review->workspace, count, sizeof *rows);
    table_rows all = {.items = uf_take(&review->workspace, count, sizeof *all.items)};
    for (const uf_report_plan *plan = first; rows && all.items && plan < end; plan++)
        for (size_t r = 0; r < plan->rounds.count; r++)
            for (size_t i = 0; i < plan->rounds.items[r].candidates.count; i++, all.count++) {
                rows[all.count] = placement_row(plan, r, &plan->rounds.items[r].candidates.items[i]);
                all.items[all.count] = &rows[all.count];
            }
    return all;
}

static table_rows stress_rows(uf_review *review) {
    const uf_report_stress_test *first = review->stress_tests.items,
                                *end = first + review->stress_tests.count;
    size_t count = 0;
    for (const uf_report_stress_test *test = first; test < end; test++)
        count += test->rows.count;
    table_rows all = {.items = uf_take(&review->workspace, count, sizeof *all.items)};
    for (const uf_report_stress_test *test = first; all.items && test < end; test++)
        for (size_t i = 0; i < test->rows.count; i++)
            all.items[all.count++] = &test->rows.items[i];
    return all;
}

/* For the table of runs these are cells, each of which stands for its runs. */
static table_rows rows_of(uf_review *review, uf_table_kind kind) {
    uf_report_workspace *workspace = &review->workspace;
    if (kind == UF_TABLE_TRACE)
        return trace_rows(review);
    if (kind == UF_TABLE_RUNS)
        return pointers_to(workspace, review->cells);
    if (kind == UF_TABLE_STRESS)
        return stress_rows(review);
    if (kind == UF_TABLE_MISSION || kind == UF_TABLE_PLACEMENT)
        return kind == UF_TABLE_MISSION ? mission_rows(review) : placement_rows(review);
    if (kind == UF_TABLE_CELLS && review->over_axes)
        return with_intervals(workspace,
                              uf_pool_cells(workspace, review->cells, UF_ALL_AXES & ~review->over_axes));
    return with_intervals(workspace, kind == UF_TABLE_COVERAGE ? review->settings : review->cells);
}

static const uf_report_column *columns_of(const uf_review *review, uf_table_kind kind) {
    switch (kind) {
    case UF_TABLE_RUNS: return UF_RUN_COLUMNS;
    case UF_TABLE_COVERAGE: return UF_SETTING_COLUMNS;
    case UF_TABLE_MISSION: return UF_MISSION_COLUMNS;
    case UF_TABLE_PLACEMENT: return UF_PLACEMENT_COLUMNS;
    case UF_TABLE_STRESS: return UF_STRESS_COLUMNS;
    case UF_TABLE_TRACE: return UF_TRACE_COLUMNS;
    default: return review->over_axes ? UF_POOL_COLUMNS : UF_CELL_COLUMNS;
    }
}

bool uf_put_table(FILE *file, uf_review *review, uf_table_kind kind, uf_report_format format,
                  unflip_error *err) {
    const table_rows rows = rows_of(review, kind);
    writer w = {.file = file, .format = format};
    for (size_t i = 0; format == UF_AS_TEXT && kind < UF_TABLE_PLACEMENT && i < review->sources.count; i++)
        uf_put_line(file, uf_say("%s: ", uf_shown(review->sources.items[i].file).text).text,
                    uf_unfinished_sentence(&review->sources.items[i]).text);
    bool ok = choose_fields(&w, &review->workspace, rows, columns_of(review, kind)) || uf_fail_memory(err);
    fputs(format == UF_AS_JSON ? "[" : "", file);
    for (size_t i = 0; ok && i < rows.count; i++)
        ok = kind == UF_TABLE_RUNS
                 ? uf_report_progress(&review->options->progress, "writing", i, rows.count, err) &&
                       put_runs(&w, rows.items[i], err)
                 : put_row(&w, rows.items[i], err);
    fputs(format == UF_AS_JSON ? "]" : "", file);
    uf_trial_details_free(&w.clean);
    return ok;
}
