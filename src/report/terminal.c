/* Users' text stays text: on a terminal, and in markup. */
#include "report/terminal.h"

#include <utf8proc.h>

#include "report/words.h"

static bool is_control(utf8proc_int32_t code) {
    return code < ' ' || (code >= 0x7F && code < 0xA0);
}

/* Marks that turn the text around them, and the two that XML forbids. */
static bool upsets_markup(utf8proc_int32_t code) {
    return (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE ||
           code == 0xFFFF;
}

static void put_escaped(FILE *file, const char *text, bool markup, const char *space) {
    for (utf8proc_ssize_t length; *text; text += length > 0 ? length : 1) {
        utf8proc_int32_t code;
        length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        if (length <= 0)
            fputc('?', file);
        else if (code == ' ')
            fputs(space, file);
        else if (code == '\n' || code == '\t' || code == '\r')
            fputs(code == '\n' ? "\\n" : code == '\t' ? "\\t" : "\\r", file);
        else if (is_control(code) || (markup && upsets_markup(code)))
            fprintf(file, "\\u%04x", (unsigned)code);
        else if (markup && code < 0x80 && strchr("&<>\"'", code))
            fprintf(file, "&#%d;", code);
        else
            fwrite(text, 1, (size_t)length, file);
    }
}

void uf_put_text(FILE *file, const char *text) {
    put_escaped(file, text, false, " ");
}

void uf_put_line(FILE *file, const char *start, const char *text) {
    if (!*text)
        return;
    fputs(start, file);
    uf_put_text(file, text);
    fputc('\n', file);
}

uf_phrase uf_shown(const char *text) {
    uf_phrase shown = {""};
    FILE *file = fmemopen(shown.text, sizeof shown.text - 1, "w");
    if (!file)
        return uf_say("?");
    uf_put_text(file, text);
    fclose(file);
    return shown;
}

void uf_put_markup(FILE *file, const char *text) {
    put_escaped(file, text, true, " ");
}

void uf_put_markup_words(FILE *file, const char *text) {
    fputs("<span>", file);
    put_escaped(file, text, true, "</span> <span>");
    fputs("</span>", file);
}
