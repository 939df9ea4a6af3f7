#include "formats/stand_in.h"

#include <ctype.h>
#include <string.h>

static bool begins(const char *at, const char *end, const char *word) {
    return (size_t)(end - at) >= strlen(word) && !strncasecmp(at, word, strlen(word));
}

bool uf_refuse_stand_in(const void *bytes, size_t size, unflip_error *err) {
    if (!size)
        return uf_fail(err, UNFLIP_ERROR_FORMAT, "the file is empty");
    const char *at = bytes, *end = at + size;
    if (begins(at, end, UF_LFS_START))
        return uf_fail(err, UNFLIP_ERROR_FORMAT, UF_LFS_ADVICE);
    while (at < end && isspace((unsigned char)*at))
        at++;
    return !(begins(at, end, "<!doctype html") || begins(at, end, "<html")) ||
           uf_fail(err, UNFLIP_ERROR_FORMAT, "a web page, not the file itself; download it again");
}
