/* A text file, a line at a time, in constant memory. It is UTF-8, or UTF-16 with a byte-order mark, and its
 * lines end in LF, CRLF or CR. In a file whose first lines end in LF, a CR inside a line is text. */
#ifndef UF_FORMATS_LINES_H
#define UF_FORMATS_LINES_H

#include "base/error.h"

enum { UF_MAX_LINE_BYTES = 64 << 20 };

typedef struct uf_lines uf_lines;

typedef struct {
    char *text;    /* valid UTF-8, without its line end; NULL at the end of the file */
    size_t length; /* strlen(text) */
    size_t number; /* from 1 */
} uf_line;

uf_lines *uf_lines_open(const char *path, unflip_error *err); /* "-" is standard input */
void uf_lines_close(uf_lines *lines);                         /* NULL is allowed */

/* The path, or "standard input": for messages. */
const char *uf_lines_name(const uf_lines *lines);

/* Empty lines are returned too. The text may be changed, and lasts until the next call of either function. */
bool uf_lines_next(uf_lines *lines, uf_line *line, unflip_error *err);

/* False if uf_lines_next would have to wait for a pipe or a terminal. */
bool uf_lines_ready(uf_lines *lines);

#endif
