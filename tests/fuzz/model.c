/* The settings of a model, as fuzz_folder takes them. A model that opens is run. */
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const types[] = {"f32", "f32", "bf16", "int8"};
    const char *folder = fuzz_folder("models", (uf_span){(const char *)data, size});
    if (!folder)
        return -1;
    unflip_error err = {0};
    unflip_model *model =
        unflip_model_open(folder, &(unflip_model_options){.dtype = types[size % 4], .threads = 1}, &err);
    if (!model || !fuzz_run(model, NULL, &err))
        fuzz_check_refusal(&err, model ? NULL : folder);
    unflip_model_close(model);
    return 0;
}
