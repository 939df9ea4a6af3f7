/* Preloaded into the command, this fails its Nth allocation or write, in our code or in any library's.
 * FAIL_ALLOCATION or FAIL_WRITE gives N. With N = 0 nothing fails, and standard error ends with the count. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef enum { NOTHING, ALLOCATION, WRITE } kind;

static kind failing;
static long chosen;
static _Atomic long calls;

static bool fails(kind call) {
    if (call != failing || ++calls != chosen)
        return false;
    errno = call == WRITE ? ENOSPC : ENOMEM;
    return true;
}

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define FAIL(call, type, name, parameters, arguments, failure)                                               \
    type name parameters {                                                                                   \
        static __typeof__(&(name)) real;                                                                     \
        if (!real)                                                                                           \
            real = NEXT(name);                                                                               \
        return fails(call) ? failure : real arguments;                                                       \
    }

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier)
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
    failing = allocation ? ALLOCATION : WRITE;
    const int status = real_main(argc, argv, environment);
    failing = NOTHING;
    if (!chosen)
        fprintf(stderr, "%ld\n", (long)calls);
    return status;
}

int __libc_start_main(main_function *, int, char **, void *, void *, void *, void *);
int __libc_start_main(main_function *start, int argc, char **argv, void *a, void *b, void *c, void *d) {
    real_main = start;
    return NEXT(__libc_start_main)(counted_main, argc, argv, a, b, c, d);
}
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier)
