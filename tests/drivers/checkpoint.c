/* drive_checkpoint FOLDER STEP NAME...: for each tensor, writes its rank and shape as 64-bit integers and
 * then its values as fp32, reading STEP of them at a time. */
#include <stdio.h>

#include "base/memory.h"
#include "formats/checkpoint.h"

static bool dump(const uf_tensor *tensor, size_t step, unflip_error *err) {
    size_t rank = (size_t)tensor->rank;
    fwrite(&rank, sizeof rank, 1, stdout);
    fwrite(tensor->shape, sizeof *tensor->shape, rank, stdout);
    float *values = UF_NEW(float, step, err);
    bool ok = values;
    for (size_t first = 0; ok && first < tensor->count; first += step) {
        size_t count = UF_MIN(step, tensor->count - first);
        ok = uf_tensor_read(tensor, first, count, values, err);
        fwrite(values, sizeof *values, count, stdout);
    }
    free(values);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    unflip_error err;
    uf_checkpoint *checkpoint = uf_checkpoint_open(argv[1], &err);
    bool ok = checkpoint;
    for (int i = 3; ok && i < argc; i++) {
        const uf_tensor *tensor = uf_checkpoint_find(checkpoint, argv[i]);
        ok = tensor ? dump(tensor, strtoul(argv[2], NULL, 10), &err)
                    : uf_fail(&err, UNFLIP_ERROR_USAGE, "no tensor %s", argv[i]);
    }
    uf_checkpoint_close(checkpoint);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
