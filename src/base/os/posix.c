#undef _GNU_SOURCE              /* which has a strerror_r of its own */
#define _POSIX_C_SOURCE 200809L // NOLINT(bugprone-reserved-identifier)

#include <errno.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "base/system.h"

double uf_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void uf_set_system_error(unflip_error *err, const char *path) {
    const int number = errno;
    char text[128];
    uf_set_error(err, number == ENOMEM ? UNFLIP_ERROR_MEMORY : UNFLIP_ERROR_IO, "%s: %s", path,
                 strerror_r(number, text, sizeof text) ? "unknown error" : text);
}
