/* A campaign's file, which a scan resumes and a report then reads; or saved results, for the report alone.
 * The first byte picks among the two campaigns that seeds.py made, and results. */
#include <unistd.h>

#include "support/fuzz.h"
#include "unflip_report.h"

static bool resume(const char *path, bool sampled, unflip_error *err) {
    static unflip_model *model;
    if (!model &&
        !(model = unflip_model_open("models/bert-odd", &(unflip_model_options){"none", .threads = 1}, NULL)))
        abort();
    const unflip_faults faults = {
        .sites = "attn.v", .target = "activations,weights", .bits = "30", .trials = sampled ? 0 : 2};
    const unflip_campaign campaign = {.task = "sts",
                                      .data = "pairs.jsonl",
                                      .limit = 3,
                                      .faults = &faults,
                                      .by = "role",
                                      .margin = sampled ? 100 : 0,
                                      .store = path,
                                      .session.threads = 1};
    char *results = unflip_scan(model, &campaign, err);
    const bool ok = results != NULL;
    unflip_free(results);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    const char *path = fuzz_file((uf_span){(const char *)data + 1, size - 1});
    const unflip_report_options options = {&path, 1, .format = size % 2 ? "html" : "text"};
    unflip_error err = {0};
    char *report =
        data[0] & 2 || resume(path, data[0] & 1, &err) ? unflip_report(&options, NULL, &err) : NULL;
    if (!report)
        fuzz_check_refusal(&err, path);
    unflip_free(report);
    unlink("scratch-journal");
    unlink("scratch.v1");
    return 0;
}
