/* Measures an arena's size by setting the workload up in one. A formula would repeat every allocation. */
#include <string.h>

#include "base/memory.h"
#include "minimal/arena.h"

#pragma weak unflip_program_arena

static bool reserve(unflip_session *session, const unflip_workload *w, unflip_mode usual, unflip_error *err) {
    if (!memchr(w->modes, true, sizeof w->modes))
        return unflip_reserve(session, usual, &w->limits, err);
    for (size_t mode = 0; mode < UF_COUNT(w->modes); mode++)
        if (w->modes[mode] && !unflip_reserve(session, (unflip_mode)mode, &w->limits, err))
            return false;
    return true;
}

static bool rehearse(const unflip_workload *w, unflip_error *err) {
    unflip_model *model = w->path ? unflip_model_open(w->path, &w->model, err)
                                  : unflip_model_open_memory(w->bytes, w->size, &w->model, err);
    unflip_session *session = model ? unflip_session_new(model, &w->session, err) : NULL;
    const bool ok = session && reserve(session, w, unflip_model_describe(model).usual_mode, err);
    unflip_session_free(session);
    unflip_model_close(model);
    return ok;
}

/* Too small an arena usually fails at once, when the weights ask for their room. */
static size_t measure(const unflip_workload *w, unflip_error *err) {
    for (size_t size = 1 << 20;;) {
        void *memory = uf_alloc(size, 1, err);
        if (!memory)
            return 0;
        unflip_program_arena = unflip_arena_new(memory, size, err);
        const bool ok = rehearse(w, err);
        const size_t peak = unflip_arena_describe(unflip_program_arena).peak;
        unflip_program_arena = NULL;
        free(memory);
        if (peak <= size)
            return ok ? peak : 0;
        size = peak + peak / 2;
    }
}

size_t unflip_arena_size(const unflip_workload *workload, unflip_error *err) {
    if (!&unflip_program_arena)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "the program does not define `unflip_program_arena`");
    if (!workload || !workload->path == !workload->bytes)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "a workload needs either `path` or `bytes`");
    unflip_arena *const own = unflip_program_arena;
    unflip_error failure;
    unflip_program_arena = NULL;
    const size_t size = measure(workload, &failure);
    unflip_program_arena = own;
    if (!size && err)
        *err = failure;
    return size;
}
