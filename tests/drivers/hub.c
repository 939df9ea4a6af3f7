/* drive_hub MODEL [BYTES]: prints progress and then the model's folder. Cancels a download past BYTES. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "hub/hub.h"

static bool report(void *context, const char *what, uint64_t done, uint64_t total) {
    printf("%s %" PRIu64 " %" PRIu64 "\n", what, done, total);
    return done <= *(const uint64_t *)context;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    uint64_t most = argc > 2 ? strtoull(argv[2], NULL, 10) : UINT64_MAX;
    unflip_error err;
    char *folder = uf_hub_resolve(argv[1], &(unflip_progress){report, &most}, &err);
    int status = !folder;
    fprintf(folder ? stdout : stderr, "%s\n", folder ? folder : err.message);
    free(folder);
    return status;
}
