#include "report/terminal.h"

void uf_put_text(FILE *file, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '\n' || *c == '\t' || *c == '\r')
            fputs(*c == '\n' ? "\\n" : *c == '\t' ? "\\t" : "\\r", file);
        else if (*c < ' ' || *c == 0x7F)
            fprintf(file, "\\u%04x", *c);
        else if (*c == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0)
            fprintf(file, "\\u%04x", *++c);
        else
            fputc(*c, file);
    }
}
