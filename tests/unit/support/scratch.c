#include "support/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

int scratch_setup(void **state) {
    char *folder = uf_format(NULL, "%s/unflip-test-XXXXXX", P_tmpdir);
    *state = folder;
    return folder && mkdtemp(folder) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    (void)info, (void)type, (void)walk;
    return remove(path);
}

int scratch_teardown(void **state) {
    int status = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

char *scratch_write(const char *folder, const char *name, const void *bytes, size_t size) {
    char *path = uf_format(NULL, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

void assert_error_says(const unflip_error *err, const char *words) {
    if (!strstr(err->message, words))
        fail_msg("expected \"%s\" in \"%s\"", words, err->message);
}
