/* Any bytes, as a .npy or a .npz file. */
#include "formats/npy.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = fuzz_file((uf_span){(const char *)data, size});
    uf_array_file file = {0};
    unflip_error err = {0};
    if (!uf_array_file_read(path, &file, &err))
        fuzz_check_refusal(&err, path);
    uf_array_file_free(&file);
    return 0;
}
