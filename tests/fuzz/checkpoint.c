/* Any bytes, as a safetensors file and as a file from torch.save; then the ends of every tensor found. */
#include <sys/mman.h>
#include <unistd.h>

#include "formats/checkpoint_file.h"
#include "support/fuzz.h"

static void read_ends(const uf_stored_tensor *stored) {
    float values[300];
    size_t total = stored->tensor.count, count = UF_MIN(total, UF_COUNT(values));
    if (stored->type->to_floats && (!uf_tensor_read(&stored->tensor, 0, count, values, NULL) ||
                                    !uf_tensor_read(&stored->tensor, total - count, count, values, NULL)))
        abort(); /* a tensor that was accepted must lie within the file */
}

static void try_format(bool (*read_file)(const uf_weight_file *, unflip_error *), int descriptor,
                       size_t size) {
    uf_tensor_table table = {0};
    unflip_error err;
    if (read_file(&(uf_weight_file){"input", descriptor, size, &table}, &err))
        for (size_t i = 0; i < table.list.count; i++)
            read_ends(&table.list.items[i]);
    uf_tensor_table_free(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = memfd_create("input", MFD_CLOEXEC);
    if (descriptor < 0 || write(descriptor, data, size) != (ssize_t)size)
        abort();
    try_format(uf_read_safetensors, descriptor, size);
    try_format(uf_read_torch, descriptor, size);
    close(descriptor);
    return 0;
}
