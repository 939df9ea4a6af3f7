/* After a byte of 0, any bytes as a pack. After another, a pack's description, which gets valid hashes. */
#include "support/fuzz.h"
#include "support/resealed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return -1;
    unflip_error err = {0};
    if (*data)
        open_and_run_description(data + 1, size - 1, &err);
    else
        unflip_model_close(
            unflip_model_open_memory(data + 1, size - 1, &(unflip_model_options){.threads = 1}, &err));
    if (err.code)
        fuzz_check_refusal(&err, NULL);
    return 0;
}
