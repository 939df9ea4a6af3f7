/* Any bytes, as an ONNX file. A model that opens, and is small, is run on zeros. */
#include <stdlib.h>
#include <unistd.h>

#include "models/ports.h"
#include "support/fuzz.h"

enum { MOST_ELEMENTS = 1 << 12, FREE_SIZE = 5 };
static const double MOST_STEPS = 1e7;

static bool is_small(const unflip_model *model) {
    double steps = 0;
    for (size_t i = 0; i < unflip_model_describe(model).site_count; i++)
        steps += unflip_model_site(model, i, 1).operations;
    return steps < MOST_STEPS;
}

static void run(unflip_model *model) {
    static const int64_t zeros[MOST_ELEMENTS];
    const unflip_model_info info = unflip_model_describe(model);
    unflip_array arrays[UF_MAX_PORTS];
    for (size_t i = 0; i < info.input_count; i++) {
        arrays[i] = (unflip_array){.type = UNFLIP_INT64, .shape = info.inputs[i].shape, .data = zeros};
        for (size_t axis = 0; axis < arrays[i].shape.rank; axis++)
            if (!arrays[i].shape.sizes[axis])
                arrays[i].shape.sizes[axis] = axis ? FREE_SIZE : 1;
        if (uf_element_count(&arrays[i].shape) > MOST_ELEMENTS)
            return;
    }
    unflip_error err = {0};
    unflip_result result;
    unflip_session *session = unflip_session_new(model, &(unflip_session_options){.threads = 1}, &err);
    if (!session ||
        !unflip_run(session, info.usual_mode,
                    &(unflip_input){.arrays = arrays, .array_count = info.input_count}, 1, &result, &err))
        fuzz_check_refusal(&err, NULL);
    unflip_session_free(session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char PATH[] = "fuzzed.onnx";
    unlink(PATH);
    if (symlink(fuzz_file((uf_span){(const char *)data, size}), PATH))
        abort();
    unflip_error err = {0};
    unflip_model *model =
        unflip_model_open(PATH, &(unflip_model_options){.protect = "none", .threads = 1}, &err);
    if (!model)
        fuzz_check_refusal(&err, NULL);
    else if (is_small(model))
        run(model);
    unflip_model_close(model);
    return 0;
}
