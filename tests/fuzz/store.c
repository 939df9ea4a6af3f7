/* A campaign's file, which a scan resumes. The first byte picks the campaign, as seeds.py made it. */
#include <unistd.h>

#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unflip_model *model;
    if (size < 2)
        return 0;
    if (!model &&
        !(model = unflip_model_open("models/bert-odd", &(unflip_model_options){"none", .threads = 1}, NULL)))
        abort();
    const unflip_faults faults = {
        .sites = "attn.v", .target = "activations,weights", .bits = "30", .trials = data[0] & 1 ? 0 : 2};
    const unflip_campaign campaign = {.task = "sts",
                                      .data = "pairs.jsonl",
                                      .limit = 3,
                                      .faults = &faults,
                                      .by = "role",
                                      .margin = data[0] & 1 ? 100 : 0,
                                      .store = fuzz_file((uf_span){(const char *)data + 1, size - 1}),
                                      .session.threads = 1};
    unflip_error err = {0};
    char *results = unflip_scan(model, &campaign, &err);
    if (!results)
        fuzz_check_refusal(&err, campaign.store);
    unflip_free(results);
    unlink("scratch-journal");
    return 0;
}
