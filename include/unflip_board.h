/* The minimal run-time, libunflip_minimal, can take all its memory from one arena.
 *
 *     unflip_arena *unflip_program_arena; // at file scope, once in the program
 *
 *     size_t size = unflip_arena_size(&(unflip_workload){.path = "model.unflip"}, &err); // or a constant
 *     unflip_program_arena = unflip_arena_new(memory, size, &err);
 *     unflip_model *model = unflip_model_open("model.unflip", NULL, &err);
 *
 * The other libraries do not have these calls. docs/boards.md has the rest. */
#ifndef UNFLIP_BOARD_H
#define UNFLIP_BOARD_H

#include "unflip.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct unflip_arena unflip_arena;

/* The program defines this, since the library keeps no state of its own. While it is NULL, or where it is not
 * defined, memory comes from the C library. Change it only while no model is open. */
UNFLIP_API extern unflip_arena *unflip_program_arena;

/* The memory may have any alignment and contents. The arena lies in it, and needs no release. Threads may
 * share one. When it is full, calls fail with UNFLIP_ERROR_MEMORY. */
UNFLIP_API unflip_arena *unflip_arena_new(void *memory, size_t size, unflip_error *err);

typedef struct {
    size_t used; /* bytes that models and sessions hold now */
    size_t peak; /* the least size that would have served every request so far, refused ones too */
} unflip_arena_usage;

UNFLIP_API unflip_arena_usage unflip_arena_describe(unflip_arena *arena);

/* One model with one session, as a program sets them up. Give `path`, or `bytes` and `size`. */
typedef struct {
    const char *path;
    const void *bytes;
    size_t size;
    unflip_model_options model;
    unflip_session_options session;
    bool modes[UNFLIP_SCORE + 1]; /* each is given to unflip_reserve, in order. The default is `usual_mode` */
    unflip_limits limits;
} unflip_workload;

/* The size of the least arena that holds the workload, or 0 on failure. It is measured and not estimated: the
 * workload is set up once in memory from the C library, which is then given back. The size is the same for
 * every run of one build with the same pack, instruction set and number of threads, so a program without a
 * heap can have it as a constant. No other thread may use the library meanwhile. */
UNFLIP_API size_t unflip_arena_size(const unflip_workload *workload, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
