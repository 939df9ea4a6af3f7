/* Finds the wanted columns in a header. */
#include <string.h>

#include "formats/table_parts.h"

enum { LISTED_BYTES = 500 };

static char next_letter(const char **at, const char *end) {
    while (*at < end) {
        char c = *(*at)++;
        if (c == '\xC2' && *at < end && **at == '\xA0') /* a no-break space */
            ++*at;
        else if (c != ' ' && c != '_' && c != '-')
            return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
    }
    return '\0';
}

bool uf_same_name(const char *a, size_t a_length, const char *b, size_t b_length) {
    const char *a_end = a + a_length, *b_end = b + b_length;
    for (;;) {
        char letter = next_letter(&a, a_end);
        if (letter != next_letter(&b, b_end))
            return false;
        if (!letter)
            return true;
    }
}

/* How many cells have the name; those that spell it exactly hide the others. */
static size_t find_name(const uf_table *table, const char *name, size_t length, size_t *index) {
    size_t exact = 0, loose = 0;
    for (size_t i = 0; i < table->starts.count; i++) {
        const char *cell = uf_cell(table, i);
        if (!uf_same_name(cell, strlen(cell), name, length))
            continue;
        bool same = !strncmp(cell, name, length) && !cell[length];
        if (same || !exact)
            *index = i;
        exact += same;
        loose++;
    }
    return exact ? exact : loose;
}

static bool try_layout(uf_table *table, const char *layout, const char *separators, unflip_error *err) {
    size_t column = 0;
    for (const char *name = layout;; name++) {
        size_t length = strcspn(name, separators),
               found = find_name(table, name, length, &table->chosen[column]);
        if (found > 1)
            return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s: %zu columns are named \"%.*s\"; rename one",
                           uf_table_name(table), found, (int)length, name);
        name += found ? strcspn(name, ",") : length;
        column += found;
        if (!found && *name != '|')
            return true;
        if (!*name) {
            table->count = column;
            return true;
        }
    }
}

bool uf_choose_columns(uf_table *table, unflip_error *err) {
    if (table->wanted.given)
        return try_layout(table, table->wanted.given, ",", err);
    for (const char *const *layout = table->wanted.usual; *layout && !table->count; layout++)
        if (!try_layout(table, *layout, ",|", err))
            return false;
    return true;
}

bool uf_name_column(uf_table *table, const char *name, unflip_error *err) {
    uf_bytes *names = &table->chosen_names;
    return uf_append(names, ",", names->count > 0, err) && uf_append(names, name, strlen(name), err);
}

bool uf_list_cells(const uf_table *table, uf_bytes *list, unflip_error *err) {
    list->count = 0;
    bool ok = uf_append(list, "", 0, err);
    for (size_t i = 0; ok && i < table->starts.count; i++) {
        const char *cell = uf_cell(table, i);
        if (list->count + strlen(cell) > LISTED_BYTES)
            return uf_append(list, " ...", 4, err);
        ok = uf_append(list, ", ", i ? 2 : 0, err) && uf_append(list, cell, strlen(cell), err);
    }
    return ok;
}

/* "a|b,c|d" gives "a,c". */
static void first_choices(const char *layout, char *example, size_t size) {
    size_t length = 0;
    while (*layout && length + 1 < size) {
        if (*layout == '|')
            layout += strcspn(layout, ",");
        else
            example[length++] = *layout++;
    }
    example[length] = '\0';
}

bool uf_fail_columns(const uf_table *table, const char *list, unflip_error *err) {
    char example[64];
    first_choices(table->wanted.usual[0], example, sizeof example);
    return uf_fail(err, UNFLIP_ERROR_FORMAT,
                   "%s: cannot find %s among the columns (%s); name them with `columns`%s",
                   uf_table_name(table), table->wanted.given ? table->wanted.given : example, list,
                   table->csv ? ", or number them from 1 if there is no header" : "");
}
