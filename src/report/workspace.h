/* The memory of one report, released all at once. When it runs out, lists come back empty and the workspace
 * remembers, so that a report is checked once, before its file is kept. */
#ifndef UF_REPORT_WORKSPACE_H
#define UF_REPORT_WORKSPACE_H

#include <string.h>

#include "base/memory.h"

/* All zeros to start. */
typedef struct {
    uf_arena arena;
    bool exhausted;
} uf_report_workspace;

/* Zeroed, or NULL. */
static inline void *uf_take(uf_report_workspace *workspace, size_t count, size_t size) {
    const size_t bytes = UF_MAX(count, 1) * size;
    void *memory = uf_arena_alloc(&workspace->arena, bytes, NULL);
    workspace->exhausted |= !memory;
    return memory ? memset(memory, 0, bytes) : NULL;
}

/* An array that does not grow. */
#define UF_LIST(type)                                                                                        \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count;                                                                                        \
    }

/* Gives a list this many zeroed items, or none. */
#define UF_TAKE_LIST(workspace, list, wanted)                                                                \
    ((list)->items = uf_take(workspace, wanted, sizeof *(list)->items),                                      \
     (list)->count = (list)->items ? (wanted) : 0)

static inline const char *uf_keep_text(uf_report_workspace *workspace, const char *text, size_t length) {
    const char *copy = uf_arena_text(&workspace->arena, text, length, NULL);
    workspace->exhausted |= !copy;
    return copy ? copy : "";
}

static inline bool uf_workspace_is_whole(const uf_report_workspace *workspace, unflip_error *err) {
    return !workspace->exhausted || uf_fail_memory(err);
}

#endif
