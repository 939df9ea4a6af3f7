#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

bool uf_is_folder(const char *path) {
    struct stat info;
    return !stat(path, &info) && S_ISDIR(info.st_mode);
}

bool uf_is_file(const char *path) {
    struct stat info;
    return !stat(path, &info) && S_ISREG(info.st_mode);
}

bool uf_same_file(const char *a, const char *b) {
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool uf_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), tail = strlen(suffix);
    return length >= tail && !strcasecmp(path + length - tail, suffix);
}

static bool read_all(FILE *file, const char *path, size_t limit, uf_bytes *bytes, unflip_error *err) {
    struct stat info;
    size_t expected = fstat(fileno(file), &info) ? 0 : (size_t)info.st_size;
    bytes->count = 0;
    while (UF_MAX(expected, bytes->count) <= limit) {
        if (!UF_RESERVE(bytes, UF_MAX(expected, bytes->count) + 4096, err))
            return false;
        bytes->count += fread(bytes->items + bytes->count, 1, bytes->capacity - bytes->count - 1, file);
        bytes->items[bytes->count] = '\0';
        if (ferror(file))
            return uf_fail_errno(err, path);
        if (feof(file) && bytes->count <= limit)
            return true;
    }
    return uf_fail(err, UNFLIP_ERROR_LIMIT, "%s: larger than the limit of %zu bytes", path, limit);
}

bool uf_read_file(const char *path, size_t limit, uf_bytes *bytes, unflip_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return uf_fail_errno(err, path);
    bool ok = read_all(file, path, limit, bytes, err);
    fclose(file);
    return ok;
}

bool uf_read_regular_file(const char *path, size_t limit, uf_bytes *bytes, unflip_error *err) {
    if (!access(path, F_OK) && !uf_is_file(path))
        return uf_fail(err, UNFLIP_ERROR_IO, "%s: not a regular file", path);
    return uf_read_file(path, limit, bytes, err);
}

/* Replacing the file behind /dev/stdout would lose what the shell had put there. */
static int stream_behind(const char *path) {
    return uf_same_file(path, "/dev/stdout")   ? STDOUT_FILENO
           : uf_same_file(path, "/dev/stderr") ? STDERR_FILENO
                                               : -1;
}

/* The file is always new, so a link that another user has planted is not followed. It takes the permissions
 * of the file that it replaces. */
static int create_temporary(uf_output *output, const struct stat *replaced, unflip_error *err) {
    if (replaced && access(output->path, W_OK))
        return -1;
    char *name = uf_format(err, "%s.%d.partial", output->path, uf_thread_number());
    if (!name)
        return -1;
    unlink(name); /* a killed process may have had our thread id */
    const int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaced ? 0600 : 0666);
    if (descriptor >= 0 && replaced)
        fchmod(descriptor, replaced->st_mode & 0777);
    output->temporary = name;
    return descriptor;
}

bool uf_output_open(uf_output *output, const char *path, unflip_error *err) {
    struct stat old;
    const int stream = stream_behind(path);
    const bool exists = !stat(path, &old), direct = exists && (!S_ISREG(old.st_mode) || stream >= 0);
    /* Following a link first replaces the file that it names, and not the link. */
    *output =
        (uf_output){.path = exists && !direct ? realpath(path, NULL) : uf_copy_text(path, strlen(path), err)};
    const int descriptor = !output->path ? -1
                           : !direct     ? create_temporary(output, exists ? &old : NULL, err)
                           : stream >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, 0)
                                         : open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor >= 0 && (output->file = fdopen(descriptor, "wb")))
        return true;
    uf_fail_errno(err, path);
    if (descriptor >= 0)
        close(descriptor);
    uf_output_discard(output);
    return false;
}

bool uf_output_commit(uf_output *output, unflip_error *err) {
    bool ok =
        !fflush(output->file) && !ferror(output->file) &&
        (!output->temporary || (!fsync(fileno(output->file)) && !rename(output->temporary, output->path)));
    if (!ok)
        uf_fail_errno(err, output->path);
    uf_output_discard(output);
    return ok;
}

void uf_output_discard(uf_output *output) {
    if (output->file)
        fclose(output->file);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->path);
    *output = (uf_output){0};
}

bool uf_make_parents(char *path, unflip_error *err) {
    bool ok = path;
    for (char *slash = path; ok && (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        ok = uf_is_folder(path) || !mkdir(path, 0777) || errno == EEXIST || uf_fail_errno(err, path);
    }
    return ok;
}
