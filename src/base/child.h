/* A forked copy of this process, and the messages that pass between the two. */
#ifndef UF_BASE_CHILD_H
#define UF_BASE_CHILD_H

#include <sys/types.h>

#include "base/memory.h"

/* All zeros is no child. */
typedef struct {
    pid_t pid, parent;
    int socket;
} uf_child;

/* Calls `run` in the child, which then exits without running the program's exit handlers. The child has only
 * the calling thread, none of the program's signal handlers and, of its descriptors, only the files that are
 * open for reading. It leaves no core dump, and ends when this process does. */
bool uf_child_start(uf_child *child, void (*run)(void *context, int socket), void *context,
                    unflip_error *err);

/* False also for a child that was inherited, through a fork, from the process that started it. */
bool uf_child_is_running(const uf_child *child);

/* Kills the child if it is still running, and reaps it. Returns the signal that ended it, or 0. */
int uf_child_stop(uf_child *child);

typedef enum { UF_DELIVERED, UF_TIMED_OUT, UF_BROKEN } uf_delivery;

/* A message arrives whole and unchanged, or the link counts as broken. `deadline` is on the clock of
 * uf_seconds, and may be infinite. After a failure the link is of no more use. */
uf_delivery uf_send(int socket, const void *bytes, size_t size, double deadline);
uf_delivery uf_receive(int socket, uf_bytes *message, double deadline);

/* Waits until there is something for uf_receive. After a time-out it may be called again. */
uf_delivery uf_child_wait(const uf_child *child, double deadline);

#endif
