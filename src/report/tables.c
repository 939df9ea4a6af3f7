#include "report/tables.h"

#include <csv.h>

#include "campaign/document.h"
#include "report/terminal.h"
#include "report/words.h"

const char *const UF_TABLE_NAMES[] = {"cells", "runs", "coverage", "mission", "placement", NULL};

enum { JSON_STYLE = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10) };

typedef struct {
    FILE *file;
    uf_report_format format;
    json_t *columns; /* the width of each, by name */
    size_t written;
    json_t *said; /* axes that a line above the table gives, since they never change */
} writer;

static uf_phrase brief(const json_t *value) {
    if (json_is_string(value) || json_is_boolean(value))
        return uf_say("%s", json_is_string(value) ? json_string_value(value)
                            : json_is_true(value) ? "yes"
                                                  : "no");
    return json_is_number(value) ? uf_say(json_is_real(value) ? "%.5g" : "%.0f", json_number_value(value))
                                 : uf_say("-");
}

static void add_column(writer *w, const char *key, const json_t *value) {
    const size_t known = (size_t)json_integer_value(json_object_get(w->columns, key)),
                 width = UF_MAX(strlen(key), w->format == UF_AS_TEXT ? strlen(brief(value).text) : 0);
    if (*key != '_' && width > known && !json_object_get(w->said, key))
        uf_json_set(&w->columns, key, uf_json_count(width));
}

static void add_columns(writer *w, const json_t *row) {
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)row, key, value) {
        add_column(w, key, value);
    }
}

/* Axes come first, in one order, whichever file has them. */
static void add_axes(writer *w, const json_t *rows) {
    if (w->format == UF_AS_TEXT && json_array_size(rows)) {
        const unsigned same = UF_ALL_AXES & ~uf_varying_axes(rows);
        w->said = uf_axes_of(uf_first(rows), same);
        uf_put_text(w->file, uf_axes_text(w->said, same & ~UF_AXIS_METRIC).text);
        fputc('\n', w->file);
    }
    for (const char *const *axis = UF_AXIS_NAMES; *axis; axis++)
        for (UF_EACH(row, rows))
            if (json_object_get(row.json, *axis))
                add_column(w, *axis, json_object_get(row.json, *axis));
}

/* A spreadsheet takes a field that starts with one of = + - @ for a formula, and in some countries starts a
 * field at each semicolon. An apostrophe keeps it text. */
static bool put_csv_text(FILE *file, const char *text, unflip_error *err) {
    uf_bytes safe = {0};
    FILE *memory = open_memstream(&safe.items, &safe.count);
    if (!memory)
        return uf_fail_memory(err);
    uf_put_text(memory, text);
    uf_bytes field = {0};
    bool ok = (!fclose(memory) && safe.items) || uf_fail_memory(err);
    for (const char *c = safe.items; ok && *c; c++) {
        const char first = c[strspn(c, " \"")];
        const bool guard = (c == safe.items || c[-1] == ';') && first && strchr("=+-@", first);
        ok = uf_append(&field, "'", guard, err) && uf_append(&field, c, 1, err);
    }
    if (ok && field.items && strpbrk(field.items, ",;\" "))
        csv_fwrite(file, field.items, field.count);
    else if (ok && field.items)
        fputs(field.items, file);
    free(safe.items);
    free(field.items);
    return ok;
}

static bool put_value(const writer *w, const json_t *value, int width, unflip_error *err) {
    if (w->format == UF_AS_TEXT) {
        const uf_phrase text = brief(value);
        fprintf(w->file, "%*s", width - (int)strlen(text.text), "");
        uf_put_text(w->file, text.text);
    } else if (w->format == UF_AS_JSON) {
        return !json_dumpf(value ? value : json_null(), w->file, JSON_STYLE) || ferror(w->file) ||
               uf_fail_memory(err);
    } else if (json_is_number(value)) {
        fprintf(w->file, json_is_real(value) ? "%.10g" : "%.0f", json_number_value(value));
    } else if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "true" : "false", w->file);
    } else if (json_is_string(value)) {
        return put_csv_text(w->file, json_string_value(value), err);
    }
    return true;
}

static void put_header(const writer *w) {
    const char *key, *gap = "";
    json_t *width;
    json_object_foreach (w->columns, key, width) {
        fprintf(w->file, "%s%*s", gap, w->format == UF_AS_TEXT ? (int)json_integer_value(width) : 0, key);
        gap = w->format == UF_AS_TEXT ? "  " : ",";
    }
    fputc('\n', w->file);
}

static bool put_row(void *context, const json_t *row, unflip_error *err) {
    writer *w = context;
    const char *key, *gap = "";
    json_t *width;
    if (!w->written++) {
        add_columns(w, row);
        if (!uf_json_checked(w->columns, err))
            return false;
        if (w->format != UF_AS_JSON)
            put_header(w);
    }
    if (w->format == UF_AS_JSON)
        fputs(w->written > 1 ? ",\n{" : "{", w->file);
    json_object_foreach (w->columns, key, width) {
        fputs(gap, w->file);
        if (w->format == UF_AS_JSON)
            fprintf(w->file, "\"%s\": ", key);
        if (!put_value(w, json_object_get(row, key), (int)json_integer_value(width), err))
            return false;
        gap = w->format == UF_AS_CSV ? "," : w->format == UF_AS_JSON ? ", " : "  ";
    }
    fputc(w->format == UF_AS_JSON ? '}' : '\n', w->file);
    return true;
}

/* With `runs`, the rows are cells, and each stands for its runs. */
static bool put_rows(FILE *file, const json_t *rows, const uf_review *runs, uf_report_format format,
                     unflip_error *err) {
    writer w = {file, format, json_object()};
    bool ok = true;
    add_axes(&w, rows);
    for (UF_EACH(row, runs ? NULL : rows))
        add_columns(&w, row.json);
    fputs(format == UF_AS_JSON ? "[" : "", file);
    for (UF_EACH(row, rows))
        ok = ok &&
             (runs ? uf_report(&runs->options->progress, "writing", row.index, json_array_size(rows), err) &&
                         uf_visit_runs(runs, row.json, put_row, &w, err)
                   : put_row(&w, row.json, err));
    fputs(format == UF_AS_JSON ? "]" : "", file);
    json_decref(w.columns);
    json_decref(w.said);
    return ok;
}

static json_t *placement_rows(const json_t *plans) {
    json_t *rows = json_array();
    for (UF_EACH(plan, plans)) {
        const json_t *search = json_object_get(plan.json, "search");
        for (UF_EACH(round, json_object_get(search, "rounds")))
            for (UF_EACH(candidate, json_object_get(round.json, "candidates"))) {
                const char *role = uf_json_text(candidate.json, "role", "");
                json_t *row = uf_axes_of(plan.json, UF_ALL_AXES);
                uf_json_set(&row, "metric", json_string(uf_json_text(search, "metric", "")));
                uf_json_set(&row, "protect", json_string(uf_json_text(search, "method", "")));
                uf_json_set(&row, "role", json_string(role));
                uf_json_set(&row, "round", uf_json_count(round.index + 1));
                uf_json_set(&row, "chosen", json_boolean(uf_field_is(round.json, "chosen", role)));
                uf_json_set(&row, "score", uf_json_number(uf_field(candidate.json, "score")));
                uf_json_set(&row, "cost_percent", uf_json_number(uf_field(candidate.json, "cost_percent")));
                uf_json_set(&row, "clean", uf_json_number(uf_field(search, "clean")));
                uf_json_set(&row, "unprotected", uf_json_number(uf_field(search, "unprotected")));
                uf_json_append(&rows, row);
            }
    }
    return rows;
}

static json_t *rows_of(const uf_review *review, uf_table_kind kind) {
    switch (kind) {
    case UF_TABLE_COVERAGE: return json_incref(review->coverage);
    case UF_TABLE_MISSION: return json_incref(review->missions);
    case UF_TABLE_PLACEMENT: return placement_rows(review->plans);
    default:
        return review->over && kind == UF_TABLE_CELLS
                   ? uf_merge_rows(review->cells, UF_ALL_AXES & ~review->over)
                   : json_incref(review->cells);
    }
}

static bool put_kind(FILE *file, const uf_review *review, uf_table_kind kind, uf_report_format format,
                     unflip_error *err) {
    json_t *rows = uf_json_checked(rows_of(review, kind), err);
    const bool ok = rows && put_rows(file, rows, kind == UF_TABLE_RUNS ? review : NULL, format, err);
    json_decref(rows);
    return ok;
}

bool uf_put_table(FILE *file, const uf_review *review, uf_table_kind kind, uf_report_format format,
                  unflip_error *err) {
    const bool ok = put_kind(file, review, kind, format, err);
    fputs(format == UF_AS_JSON ? "\n" : "", file);
    return ok;
}

/* Takes the value. */
static bool put_member(FILE *file, const char *start, json_t *value, unflip_error *err) {
    fputs(start, file);
    const bool ok = value && (!json_dumpf(value, file, JSON_STYLE) || ferror(file));
    json_decref(value);
    return ok || uf_fail_memory(err);
}

bool uf_put_document(FILE *file, const uf_review *review, unflip_error *err) {
    json_t *campaigns = json_array();
    bool ok = put_member(file, "{\"findings\": ", json_incref(review->findings), err) &&
              put_member(file, ",\n\"requirements\": ", json_incref(review->requirements), err) &&
              put_member(file, ",\n\"plans\": ", json_incref(review->plans), err) &&
              put_member(file, ",\n\"mission_method\": ", uf_mission_method(review), err);
    for (size_t i = 0; i < review->sources.count; i++)
        uf_json_append(&campaigns, json_incref(review->sources.items[i].about));
    ok = ok && put_member(file, ",\n\"campaigns\": ", json_incref(campaigns), err);
    json_decref(campaigns);
    static const uf_table_kind kinds[] = {UF_TABLE_COVERAGE, UF_TABLE_MISSION, UF_TABLE_CELLS};
    for (size_t i = 0; ok && i < UF_COUNT(kinds); i++) {
        fprintf(file, ",\n\"%s\": ", UF_TABLE_NAMES[kinds[i]]);
        ok = put_kind(file, review, kinds[i], UF_AS_JSON, err);
    }
    fputs("}\n", file);
    return ok;
}
