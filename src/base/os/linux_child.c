#include "base/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/threads.h"

enum { PARENT_DIED = SIGHUP };

/* The system sends this signal when the thread that forked ends, which in a pool of threads says nothing
 * about its process. The child has another parent only once the whole process is gone. */
static void exit_if_orphaned(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    if (getppid() != info->si_pid)
        _exit(0);
}

/* Signals for the whole process group, as from Ctrl-C, stay blocked: the parent decides what they mean. */
static void take_over_signals(pid_t parent) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGSYS, SIGXCPU};
    sigset_t heard;
    sigemptyset(&heard);
    for (size_t i = 0; i < UF_COUNT(faults); i++) {
        signal(faults[i], SIG_DFL);
        sigaddset(&heard, faults[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigaction(PARENT_DIED,
              &(struct sigaction){.sa_sigaction = exit_if_orphaned, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    sigaddset(&heard, PARENT_DIED);
    pthread_sigmask(SIG_UNBLOCK, &heard, NULL);
    if (prctl(PR_SET_PDEATHSIG, PARENT_DIED) || getppid() != parent)
        _exit(1);
}

static bool is_file_for_reading(int descriptor) {
    struct stat status;
    return !fstat(descriptor, &status) && S_ISREG(status.st_mode) &&
           (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
}

/* A pipe or a connection that stayed open here would never end for its other side. A checkpoint's files are
 * kept, for repairs. */
static void close_descriptors(int kept) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        _exit(1);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && descriptor != kept && descriptor != dirfd(folder) &&
            !is_file_for_reading(descriptor))
            close(descriptor);
    }
    closedir(folder);
}

bool uf_child_start(uf_child *child, void (*run)(void *, int), void *context, unflip_error *err) {
    int ends[2];
    if (access("/proc/self/fd", F_OK))
        return uf_fail_errno(err, "starting a worker process: /proc/self/fd");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
        return uf_fail_errno(err, "starting a worker process");
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t parent = getpid(), pid = fork();
    if (pid == 0) {
        take_over_signals(parent);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        close_descriptors(ends[1]);
        run(context, ends[1]);
        _exit(0);
    }
    const bool started = pid > 0 || uf_fail_errno(err, "starting a worker process");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (started)
        *child = (uf_child){.pid = pid, .parent = parent, .socket = ends[0]};
    else
        close(ends[0]);
    return started;
}

bool uf_child_is_running(const uf_child *child) {
    siginfo_t ended = {0};
    return child->pid && child->parent == getpid() &&
           !waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) && !ended.si_pid;
}

int uf_child_stop(uf_child *child) {
    int status = 0;
    if (!child->pid)
        return 0;
    /* The program may have reaped the child itself, and its number may by now be another process's. */
    if (uf_child_is_running(child))
        kill(child->pid, SIGKILL);
    while (child->parent == getpid() && waitpid(child->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(child->socket);
    *child = (uf_child){0};
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

/* Looks at least once, so that a process that was suspended past its deadline still gets what has come. */
static uf_delivery wait_for(int socket, short event, double deadline) {
    for (;;) {
        const double left = deadline - uf_seconds();
        const int ready = poll(&(struct pollfd){.fd = socket, .events = event}, 1,
                               (int)ceil(1000 * fmin(fmax(left, 0), 60)));
        if (ready > 0)
            return UF_DELIVERED;
        if (ready < 0 && errno != EINTR)
            return UF_BROKEN;
        if (!ready && left <= 0)
            return UF_TIMED_OUT;
    }
}

/* A process that another thread forked at the wrong moment holds the child's end of the socket too, and keeps
 * it from closing. So the child itself is looked at now and then. */
uf_delivery uf_child_wait(const uf_child *child, double deadline) {
    static const double SECONDS_APART = 0.05;
    for (;;) {
        const uf_delivery waited =
            wait_for(child->socket, POLLIN, fmin(deadline, uf_seconds() + SECONDS_APART));
        if (waited != UF_TIMED_OUT)
            return waited;
        if (!uf_child_is_running(child))
            return wait_for(child->socket, POLLIN, 0) == UF_DELIVERED ? UF_DELIVERED : UF_BROKEN;
        if (uf_seconds() >= deadline)
            return UF_TIMED_OUT;
    }
}

/* Sends `from`, or if that is NULL receives into `to`. */
static uf_delivery transfer(int socket, const char *from, char *to, size_t size, double deadline) {
    for (size_t done = 0; done < size;) {
        const ssize_t moved = from ? send(socket, from + done, size - done, MSG_NOSIGNAL)
                                   : recv(socket, to + done, size - done, 0);
        if (moved > 0) {
            done += (size_t)moved;
            continue;
        }
        if (!moved || (errno != EAGAIN && errno != EINTR))
            return UF_BROKEN;
        const uf_delivery waited = wait_for(socket, from ? POLLOUT : POLLIN, deadline);
        if (waited != UF_DELIVERED)
            return waited;
    }
    return UF_DELIVERED;
}

typedef struct {
    uint64_t size, inverted_size, hash;
} message_header;

uf_delivery uf_send(int socket, const void *bytes, size_t size, double deadline) {
    const message_header header = {.size = size, .inverted_size = ~size, .hash = XXH3_64bits(bytes, size)};
    const uf_delivery sent = transfer(socket, (const char *)&header, NULL, sizeof header, deadline);
    return sent == UF_DELIVERED ? transfer(socket, bytes, NULL, size, deadline) : sent;
}

uf_delivery uf_receive(int socket, uf_bytes *message, double deadline) {
    message_header header;
    message->count = 0;
    uf_delivery received = transfer(socket, NULL, (char *)&header, sizeof header, deadline);
    if (received != UF_DELIVERED)
        return received;
    if (header.size != ~header.inverted_size || !UF_RESERVE(message, header.size, NULL))
        return UF_BROKEN;
    if ((received = transfer(socket, NULL, message->items, header.size, deadline)) != UF_DELIVERED)
        return received;
    message->count = header.size;
    return XXH3_64bits(message->items, message->count) == header.hash ? UF_DELIVERED : UF_BROKEN;
}
