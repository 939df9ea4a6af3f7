#include "formats/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "formats/stand_in.h"

enum { CHUNK = 64 << 10, CONVINCING_CRS = 100 };

struct uf_lines {
    char *name;
    int descriptor;
    enum { UNDECIDED, UTF8, UTF16 } encoding;
    iconv_t decoder;
    char raw[CHUNK]; /* read, and not yet decoded */
    size_t raw_count;
    uf_bytes text;
    size_t start, scanned; /* the next line starts at text[start], and has no LF before text[scanned] */
    size_t number;
    enum { ENDS_UNKNOWN, ENDS_IN_LF, ENDS_IN_CR } line_ends;
    size_t lone_crs; /* seen while the line ends were unknown */
    bool after_cr;   /* the last byte that was examined is a CR */
    bool ended, undecodable;
};

uf_lines *uf_lines_open(const char *path, unflip_error *err) {
    uf_lines *lines = UF_NEW(uf_lines, 1, err);
    if (!lines)
        return NULL;
    bool standard = !strcmp(path, "-");
    const char *name = standard ? "standard input" : path;
    lines->descriptor = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (lines->descriptor < 0)
        uf_fail_errno(err, name);
    else if ((lines->name = uf_format(err, "%s", name)) && uf_append(&lines->text, "", 0, err))
        return lines;
    uf_lines_close(lines);
    return NULL;
}

void uf_lines_close(uf_lines *lines) {
    if (!lines)
        return;
    if (lines->descriptor >= 0)
        close(lines->descriptor);
    if (lines->encoding == UTF16)
        iconv_close(lines->decoder);
    free(lines->text.items);
    free(lines->name);
    free(lines);
}

const char *uf_lines_name(const uf_lines *lines) {
    return lines->name;
}

/* No UTF-8 text starts with either byte of UTF-16's byte-order mark. */
static bool choose_encoding(uf_lines *lines, unflip_error *err) {
    bool utf16 = (unsigned char)lines->raw[0] >= 0xFE;
    if (utf16) {
        lines->decoder = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)lines->decoder == -1)
            return uf_fail(err, UNFLIP_ERROR_IO,
                           "%s: the C library lacks its converter for UTF-16, or the memory for it",
                           lines->name);
    }
    lines->encoding = utf16 ? UTF16 : UTF8;
    return true;
}

static void decode(uf_lines *lines) {
    char *from = lines->raw, *to = lines->text.items + lines->text.count;
    if (lines->encoding == UTF16) {
        size_t room = 2 * lines->raw_count;
        if (iconv(lines->decoder, &from, &lines->raw_count, &to, &room) == (size_t)-1)
            lines->undecodable = errno != EINVAL || lines->ended; /* EINVAL: half a character so far */
        memmove(lines->raw, from, lines->raw_count);
    } else {
        to = mempcpy(to, from, lines->raw_count);
        lines->raw_count = 0;
    }
    lines->text.count = (size_t)(to - lines->text.items);
}

/* Decides by the commoner line end in the first piece that holds an LF, since a file of either kind may have
 * the other character inside a cell. */
static void choose_line_ends(uf_lines *lines, size_t from) {
    size_t line_feeds = 0;
    for (size_t i = from; i < lines->text.count; i++) {
        const char c = lines->text.items[i];
        line_feeds += c == '\n';
        lines->lone_crs += lines->after_cr && c != '\n' && c != '\r';
        lines->after_cr = c == '\r';
    }
    if (line_feeds || lines->ended || lines->lone_crs >= CONVINCING_CRS) {
        lines->line_ends = lines->lone_crs > line_feeds ? ENDS_IN_CR : ENDS_IN_LF;
        lines->after_cr = false;
        lines->scanned = 0;
    }
}

/* Turns each CR or CRLF into one LF. */
static void replace_crs(uf_lines *lines, size_t from) {
    uf_bytes *text = &lines->text;
    size_t kept = from;
    for (size_t i = from; i < text->count; i++) {
        const char c = text->items[i];
        if (c != '\n' || !lines->after_cr)
            text->items[kept++] = c == '\r' ? '\n' : c;
        lines->after_cr = c == '\r';
    }
    text->count = kept;
}

static bool read_more(uf_lines *lines, unflip_error *err) {
    uf_bytes *text = &lines->text;
    if (lines->start) {
        memmove(text->items, text->items + lines->start, text->count - lines->start);
        text->count -= lines->start;
        lines->scanned -= lines->start;
        lines->start = 0;
    }
    if (!UF_RESERVE(text, text->count + 2 * CHUNK + 1, err))
        return false;
    ssize_t got = read(lines->descriptor, lines->raw + lines->raw_count, CHUNK - lines->raw_count);
    if (got < 0)
        return errno == EINTR || uf_fail_errno(err, lines->name);
    lines->raw_count += (size_t)got;
    if (lines->encoding == UNDECIDED && !choose_encoding(lines, err))
        return false;
    lines->ended = !got;
    const size_t old_count = text->count;
    const bool ends_known = lines->line_ends != ENDS_UNKNOWN;
    decode(lines);
    if (!ends_known)
        choose_line_ends(lines, old_count);
    if (lines->line_ends == ENDS_IN_CR)
        replace_crs(lines, ends_known ? old_count : 0);
    return true;
}

/* Leaves `scanned` at the next line's end, or at the end of what has been read. */
static bool needs_more(uf_lines *lines) {
    const uf_bytes *text = &lines->text;
    const char *end = memchr(text->items + lines->scanned, '\n', text->count - lines->scanned);
    lines->scanned = end ? (size_t)(end - text->items) : text->count;
    return !end && !lines->ended && !lines->undecodable && lines->scanned - lines->start <= UF_MAX_LINE_BYTES;
}

bool uf_lines_ready(uf_lines *lines) {
    while (needs_more(lines)) {
        if (!poll(&(struct pollfd){.fd = lines->descriptor, .events = POLLIN}, 1, 0))
            return false;
        if (!read_more(lines, NULL))
            break; /* uf_lines_next will meet the error, and report it */
    }
    return true;
}

static const char *find_encoding_flaw(const uf_line *line) {
    const utf8proc_uint8_t *at = (const utf8proc_uint8_t *)line->text, *end = at + line->length;
    while (at < end) {
        utf8proc_int32_t code;
        utf8proc_ssize_t size = *at < 0x80 ? 1 : utf8proc_iterate(at, end - at, &code);
        if (size < 0)
            return "not valid UTF-8; save the file as UTF-8";
        if (!*at)
            return "a NUL byte: this is not text, or is UTF-16 without a byte-order mark";
        at += size;
    }
    return NULL;
}

static void trim_cr_and_bom(uf_line *line) {
    while (line->length && line->text[line->length - 1] == '\r') /* Python's csv on Windows may write two */
        line->length--;
    line->text[line->length] = '\0';
    if (line->number == 1 && !strncmp(line->text, "\xEF\xBB\xBF", 3)) {
        line->text += 3;
        line->length -= 3;
    }
}

bool uf_lines_next(uf_lines *lines, uf_line *line, unflip_error *err) {
    while (needs_more(lines))
        if (!read_more(lines, err))
            return false;
    bool last = lines->scanned == lines->text.count;
    *line = (uf_line){.text = lines->text.items + lines->start,
                      .length = lines->scanned - lines->start,
                      .number = ++lines->number};
    if (line->length > UF_MAX_LINE_BYTES)
        return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s:%zu: the line is longer than the limit of %d MiB",
                       lines->name, line->number, UF_MAX_LINE_BYTES >> 20);
    lines->start = lines->scanned += !last;
    trim_cr_and_bom(line);
    const char *flaw = last && lines->undecodable ? "not valid UTF-16" : find_encoding_flaw(line);
    if (line->number == 1 && !strncmp(line->text, UF_LFS_START, strlen(UF_LFS_START)))
        flaw = UF_LFS_ADVICE;
    if (flaw)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "%s:%zu: %s", lines->name, line->number, flaw);
    if (last && !line->length)
        line->text = NULL;
    return true;
}
