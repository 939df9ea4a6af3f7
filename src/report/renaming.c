#include "report/renaming.h"

/* The first of these characters that no backslash comes before, or the text's end. */
static const char *find_unescaped(const char *text, const char *wanted) {
    while (*text && !strchr(wanted, *text))
        text += 1 + (*text == '\\' && text[1]);
    return text;
}

/* The comma after which the next OLD= begins, or the text's end. */
static const char *end_of_name(const char *text) {
    const char *comma = find_unescaped(text, ",");
    while (*comma && *find_unescaped(comma + 1, ",=") != '=')
        comma = find_unescaped(comma + 1, ",");
    return comma;
}

static const char *keep_unescaped(uf_report_workspace *workspace, const char *start, const char *end) {
    start += strspn(start, " ");
    char *copy = uf_take(workspace, (size_t)UF_MAX(end - start, 0) + 1, 1), *next = copy;
    for (; copy && start < end; start++) {
        start += *start == '\\' && start + 1 < end && strchr(",=\\", start[1]);
        *next++ = *start;
    }
    return copy ? copy : "";
}

bool uf_read_renamings(uf_report_workspace *workspace, const char *list, uf_renamings *names,
                       unflip_error *err) {
    *names =
        (uf_renamings){.items = uf_take(workspace, list ? strlen(list) / 2 + 1 : 0, sizeof *names->items)};
    while (names->items && list && *list) {
        const char *equals = find_unescaped(list, "=");
        if (!*equals || equals == list)
            return uf_fail(err, UNFLIP_ERROR_USAGE,
                           "`names`: write OLD=NEW, as in attn.v=Value,none=Baseline");
        const char *end = end_of_name(equals + 1);
        names->items[names->count++] = (uf_renaming){.old_name = keep_unescaped(workspace, list, equals),
                                                     .new_name = keep_unescaped(workspace, equals + 1, end)};
        list = end + (*end == ',');
    }
    return uf_workspace_is_whole(workspace, err);
}
