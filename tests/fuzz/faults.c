/* A fault list, or the fault flags, which are then injected. The first byte picks the model, and which of the
 * two follows. Flags come one a line. */
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unflip_model *models[2];
    if (!size)
        return 0;
    unflip_model **model = &models[data[0] & 1];
    if (!*model)
        *model = fuzz_model(data[0] & 1 ? "t5-odd" : "bert-odd");
    uf_span rest = {(const char *)data + 1, size - 1};
    unflip_faults f = {.list = data[0] & 2 ? NULL : fuzz_file(rest), .log = "/dev/null"};
    const char **flags[] = {&f.sites, &f.target, &f.layers, &f.heads, &f.bits,
                            &f.rate,  &f.flips,  &f.shape,  &f.kind,  &f.strike};
    char *lines[UF_COUNT(flags)] = {0};
    for (size_t i = 0; !f.list && i < UF_COUNT(flags); i++) {
        lines[i] = fuzz_line(&rest);
        *flags[i] = *lines[i] ? lines[i] : NULL;
    }
    unflip_error err = {0};
    if (!fuzz_run(*model, &f, &err))
        fuzz_check_refusal(&err, err.code == UNFLIP_ERROR_FORMAT ? f.list : NULL);
    for (size_t i = 0; i < UF_COUNT(lines); i++)
        free(lines[i]);
    return 0;
}
