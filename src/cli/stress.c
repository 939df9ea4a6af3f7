/* unflip stress */
#include "base/file.h"
#include "cli/cli.h"
#include "formats/json.h"
#include "unflip_stress.h"

static bool print_summary(const char *results, unflip_error *err) {
    const unflip_report_options options = {.documents = &results, .document_count = 1, .format = "summary"};
    char *summary = unflip_report(&options, NULL, err);
    const bool ok = summary != NULL;
    if (ok)
        fputs(summary, stdout);
    unflip_free(summary);
    return ok;
}

static bool was_stopped(const char *results) {
    json_t *document = json_loads(results, 0, NULL);
    const bool stopped = json_is_true(json_object_get(document, "stopped"));
    json_decref(document);
    return stopped;
}

bool uf_run_stress(uf_args *args, unflip_error *err) {
    unflip_campaign *campaign = &args->options.campaign;
    const char *path = args->options.output;
    uf_output output = {0};
    if (!campaign->data)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "--data is needed: a data set's file or folder");
    uf_catch_interrupts();
    unflip_model *model = uf_open_model(args, "none", err);
    char *results =
        model && (!path || uf_output_open(&output, path, err)) ? unflip_stress(model, campaign, err) : NULL;
    uf_progress_clear();
    if (results && path)
        fprintf(output.file, "%s\n", results);
    bool ok = results && (!path || uf_output_commit(&output, err));
    if (ok && args->options.json)
        puts(results);
    else if (ok)
        ok = print_summary(results, err);
    if (ok && was_stopped(results))
        ok = uf_fail(
            err, UNFLIP_ERROR_CANCELLED,
            "stopped; these are the counts so far. A test with another --seed adds to them in a report");
    uf_output_discard(&output);
    unflip_free(results);
    unflip_model_close(model);
    return ok;
}
