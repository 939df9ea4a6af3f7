/* When jansson 2.14 cannot grow its buffer for a token, it drops a byte and reads on, or aborts. So the first
 * failure is met from a reserve and every later call fails, which jansson does report. Its allocator is one
 * for the whole process, so only the command may replace it, and not the library. */
#include "cli/json_memory.h"

#include <errno.h>
#include <stdatomic.h>

#include "formats/json.h"

enum { RESERVE_BYTES = 4096 };

static _Atomic(void *) reserve;

static void *allocate(size_t size) {
    void *memory = reserve ? malloc(size) : NULL;
    if (memory)
        return memory;
    memory = atomic_exchange(&reserve, NULL);
    if (memory && size <= RESERVE_BYTES)
        return memory;
    free(memory);
    errno = ENOMEM;
    return NULL;
}

void uf_guard_json_memory(void) {
    reserve = malloc(RESERVE_BYTES);
    json_set_alloc_funcs(allocate, free);
}
