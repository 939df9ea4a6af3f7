/* A plan. One that is accepted then protects a run with faults. */
#include "runtime/engine.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unflip_model *model;
    if (!model)
        model = fuzz_model("bert-odd");
    char *path = uf_format(NULL, "./%s", fuzz_file((uf_span){(const char *)data, size}));
    unflip_error err = {0};
    uf_protection *planned = uf_protect(model->loaded, path, NULL, NULL, NULL, &err);
    if (planned) {
        uf_protection_free(model->protection);
        model->protection = planned;
    }
    if (!planned || !fuzz_run(model, &(unflip_faults){.bits = "30", .count = 3}, &err))
        fuzz_check_refusal(&err, planned ? NULL : path);
    free(path);
    return 0;
}
