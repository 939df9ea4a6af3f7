/* drive_capped MIB SECONDS PROGRAM ARGUMENT...: runs it with so much memory and processor time, and ends
 * standard error with the seconds and the MiB that it took. A child of Python would inherit Python's peak. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int cap(int resource, rlim_t most) {
    return setrlimit(resource, &(struct rlimit){most, most});
}

static double seconds(struct timeval time) {
    return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

int main(int argc, char **argv) {
    const pid_t child = argc > 3 ? fork() : -1;
    if (!child && !cap(RLIMIT_DATA, strtoul(argv[1], NULL, 10) << 20) &&
        !cap(RLIMIT_CPU, strtoul(argv[2], NULL, 10)))
        execv(argv[3], argv + 3);
    int status;
    struct rusage usage;
    if (child <= 0 || wait4(child, &status, 0, &usage) < 0)
        return 127;
    fprintf(stderr, "%.3f %.1f\n", seconds(usage.ru_utime) + seconds(usage.ru_stime),
            (double)usage.ru_maxrss / 1024);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
