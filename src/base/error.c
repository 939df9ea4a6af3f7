#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

static void blank_controls(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0)
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7F)
            *c = '?';
    }
}

void uf_set_error(unflip_error *err, unflip_status code, const char *format, ...) {
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = code;
    blank_controls(err->message);
}

void uf_prefix_error(unflip_error *err, const char *format, ...) {
    if (!err)
        return;
    unflip_error cause = *err;
    char place[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    uf_set_error(err, cause.code, "%s: %s", place, cause.message);
}

bool uf_report_progress(const unflip_progress *progress, const char *what, uint64_t done, uint64_t total,
                        unflip_error *err) {
    if (!progress || !progress->report || progress->report(progress->context, what, done, total))
        return true;
    return uf_fail(err, UNFLIP_ERROR_CANCELLED, "stopped");
}
