/* Preloaded into the command, this fails its Nth allocation or write, in our code or in any library's.
 * FAIL_ALLOCATION or FAIL_WRITE gives N. With N = 0 nothing fails, and standard error ends with a line of the
 * numbers worth trying: every write, and the first allocation from each chain of callers. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef enum { NOTHING, ALLOCATION, WRITE } kind;

static kind failing;
static long chosen;
static long calls; /* on the main thread. The only other scrubs, and only a sanitizer allocates there */

enum { ROOM = 1 << 16 };
static long noted[ROOM];
static size_t noted_count;

static bool has_new_callers(void) {
    static uintptr_t seen[ROOM];
    void *callers[32];
    uintptr_t hash = 0;
    for (int i = backtrace(callers, 32); i--;)
        hash = hash * 1000003 + (uintptr_t)callers[i];
    for (size_t i = 0; i < noted_count; i++)
        if (seen[i] == hash)
            return false;
    seen[noted_count] = hash;
    return true;
}

static bool fails(kind call) {
    if (call != failing || gettid() != getpid())
        return false;
    calls++;
    if (!chosen && noted_count < ROOM && (call == WRITE || has_new_callers()))
        noted[noted_count++] = calls;
    if (calls != chosen)
        return false;
    errno = call == WRITE ? ENOSPC : ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier)
#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define FAIL(call, type, name, parameters, arguments, failure)                                               \
    type name parameters {                                                                                   \
        static __typeof__(&(name)) real;                                                                     \
        if (!real)                                                                                           \
            real = NEXT(name);                                                                               \
        return fails(call) ? failure : real arguments;                                                       \
    }

FAIL(ALLOCATION, void *, malloc, (size_t size), (size), NULL)
FAIL(ALLOCATION, void *, calloc, (size_t count, size_t size), (count, size), NULL)
FAIL(ALLOCATION, void *, realloc, (void *old, size_t size), (old, size), NULL)
FAIL(ALLOCATION, int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size),
     ENOMEM)
FAIL(ALLOCATION, void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), MAP_FAILED)

/* The writes of stdio do not pass here; a limit on the size of files fails those. */
FAIL(WRITE, ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t at), (file, bytes, size, at),
     -1)
FAIL(WRITE, ssize_t, pwrite64, (int file, const void *bytes, size_t size, off64_t at),
     (file, bytes, size, at), -1)
FAIL(WRITE, int, fsync, (int file), (file), -1)
FAIL(WRITE, int, fdatasync, (int file), (file), -1)
FAIL(WRITE, int, rename, (const char *from, const char *to), (from, to), -1)

typedef int main_function(int, char **, char **);
static main_function *real_main;

/* Counting starts at main, since the libraries' constructors are none of ours to mend. */
static int counted_main(int argc, char **argv, char **environment) {
    const char *allocation = getenv("FAIL_ALLOCATION"),
               *given = allocation ? allocation : getenv("FAIL_WRITE");
    chosen = given ? strtol(given, NULL, 10) : 0;
    backtrace((void *[1]){0}, 1); /* which allocates the first time */
    failing = allocation ? ALLOCATION : WRITE;
    const int status = real_main(argc, argv, environment);
    failing = NOTHING;
    for (size_t i = 0; i < noted_count; i++)
        fprintf(stderr, "%ld%c", noted[i], i + 1 < noted_count ? ' ' : '\n');
    return status;
}

int __libc_start_main(main_function *, int, char **, void *, void *, void *, void *);
int __libc_start_main(main_function *start, int argc, char **argv, void *a, void *b, void *c, void *d) {
    real_main = start;
    return NEXT(__libc_start_main)(counted_main, argc, argv, a, b, c, d);
}
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier)
