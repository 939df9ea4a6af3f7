#include "pack/source.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool uf_pack_source_open(uf_pack_source *source, const char *path, unflip_error *err) {
    *source = (uf_pack_source){.path = uf_format(err, "%s", path)};
    if (!source->path)
        return false;
    struct stat status;
    source->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block */
    if (source->descriptor < 0 || fstat(source->descriptor, &status))
        return uf_fail_errno(err, path);
    source->size = (size_t)status.st_size;
    return S_ISREG(status.st_mode) || uf_fail(err, UNFLIP_ERROR_IO, "%s: not a regular file", path);
}

void uf_pack_source_close(uf_pack_source *source) {
    if (source->path && source->descriptor >= 0)
        close(source->descriptor);
    free(source->path);
    *source = (uf_pack_source){0};
}

bool uf_pack_source_read(const uf_pack_source *source, size_t offset, size_t size, void *to,
                         unflip_error *err) {
    if (source->bytes) {
        if (to != source->bytes + offset)
            memcpy(to, source->bytes + offset, size);
        return true;
    }
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(source->descriptor, (char *)to + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return uf_fail_errno(err, "reading it");
        if (!got)
            return uf_fail(err, UNFLIP_ERROR_IO, "it has been cut short since it was opened");
        done += (size_t)UF_MAX(got, 0);
    }
    return true;
}
