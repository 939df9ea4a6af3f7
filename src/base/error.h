/* Errors travel in an out-parameter; functions say whether they failed by returning false or NULL. */
#ifndef UF_BASE_ERROR_H
#define UF_BASE_ERROR_H

#include "unflip.h"

#define UF_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* Control characters become '?', so that a message is one line and is safe to show in a terminal. */
void uf_set_error(unflip_error *err, unflip_status code, const char *format, ...) UF_PRINTF(3, 4);
void uf_prefix_error(unflip_error *err, const char *format, ...) UF_PRINTF(2, 3);
void uf_set_system_error(unflip_error *err, const char *path);

static inline bool uf_failed(void) {
    return false;
}

/* Each is false, so that `return uf_fail(...)` reads well and static analysis sees the failure. */
#define uf_fail(...) (uf_set_error(__VA_ARGS__), uf_failed())
#define uf_fail_at(...) (uf_prefix_error(__VA_ARGS__), uf_failed())            /* "PLACE: message" */
#define uf_fail_errno(err, path) (uf_set_system_error(err, path), uf_failed()) /* "PATH: strerror" */
#define uf_fail_memory(err) uf_fail(err, UNFLIP_ERROR_MEMORY, "out of memory")

/* Reports progress, if anyone listens. Fails when the listener cancels. */
bool uf_report_progress(const unflip_progress *progress, const char *what, uint64_t done, uint64_t total,
                        unflip_error *err);

#endif
