/* Lists in CSV cells, as pandas and datasets write them: ["a", "b"], ['a', "b's"] or NumPy's ['a' 'b']. */
#include <string.h>

#include "tasks/questions.h"
#include "text/unicode.h"

static const char SEPARATORS[] = ", \n";

/* Reads what follows a backslash. */
static bool read_escape(const char **at, uf_bytes *text) {
    static const char letters[] = "nrt\\'\"", meanings[] = "\n\r\t\\'\"";
    const char letter = *(*at)++, *simple = letter ? strchr(letters, letter) : NULL;
    if (simple)
        return uf_append(text, &meanings[simple - letters], 1, NULL);
    const size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    char digits[9] = {0};
    if (!count || strspn(*at, "0123456789abcdefABCDEF") < count)
        return false;
    const unsigned long point = strtoul(memcpy(digits, *at, count), NULL, 16);
    *at += count;
    return point && point < 0x110000 && uf_put_char(text, (int32_t)point, NULL);
}

static json_t *read_string(const char **at) {
    const char quote = *(*at)++;
    uf_bytes text = {0};
    bool ok = uf_append(&text, "", 0, NULL);
    while (ok && **at != quote) {
        const char *next = (*at)++;
        ok = *next && (*next == '\\' ? read_escape(at, &text) : uf_append(&text, next, 1, NULL));
    }
    json_t *string = ok ? json_string(text.items) : NULL;
    *at += ok;
    free(text.items);
    return string;
}

/* From the opening bracket to past the closing one. */
static json_t *read_list(const char **at) {
    json_t *list = json_array();
    for (++*at; list && *(*at += strspn(*at, SEPARATORS)) != ']';)
        uf_json_append(&list, **at == '\'' || **at == '"' ? read_string(at) : NULL);
    *at += list != NULL;
    return list;
}

static json_t *list_in_dictionary(const char *cell, const char *key) {
    const char *at = strstr(cell, key);
    at = at ? strchr(at, '[') : NULL;
    return at ? read_list(&at) : NULL;
}

static json_t *read_dictionary(const char *cell) {
    json_t *object = json_object(), *labels = list_in_dictionary(cell, "'label':");
    if (labels)
        uf_json_set(&object, "label", labels);
    uf_json_set(&object, "text", list_in_dictionary(cell, "'text':"));
    return object;
}

json_t *uf_parse_list_cell(const char *cell) {
    cell += strspn(cell, " ");
    if (*cell != '[' && *cell != '{')
        return NULL;
    json_t *parsed = uf_json_parse(cell, strlen(cell), 0, NULL, NULL);
    if (parsed || *cell == '{')
        return parsed ? parsed : read_dictionary(cell);
    parsed = read_list(&cell);
    if (parsed && !cell[strspn(cell, " ")])
        return parsed;
    json_decref(parsed);
    return NULL;
}
