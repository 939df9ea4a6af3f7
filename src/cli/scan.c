/* eval, scan and harden. */
#include "base/file.h"
#include "base/words.h"
#include "campaign/replay.h"
#include "cli/cli.h"
#include "report/fields.h"
#include "store/store.h"

static unflip_model *open_for_campaign(uf_args *args, unflip_error *err) {
    if (!args->options.campaign.data) {
        uf_fail(err, UNFLIP_ERROR_USAGE, "--data is needed: a data set's file or folder");
        return NULL;
    }
    if (args->command->id != UF_EVAL) /* scan and harden inject faults without being asked */
        args->options.campaign.faults = &args->options.faults;
    uf_catch_interrupts();
    return uf_open_model(args, "none", err);
}

static json_t *parse_results(const char *text, unflip_error *err) {
    uf_progress_clear();
    return text ? uf_json_checked(json_loads(text, 0, NULL), err) : NULL;
}

static void warn(const json_t *results) {
    const json_t *cells = json_object_get(results, "cells");
    double missed = 0;
    for (size_t i = 0; i < json_array_size(cells); i++)
        missed += uf_field(json_array_get(cells, i), "missed");
    if (uf_field(results, "truncated") > 0)
        fprintf(stderr, "unflip: %.0f of %.0f texts were truncated to the model's limit\n",
                uf_field(results, "truncated"), uf_field(results, "inputs"));
    if (missed > 0)
        fprintf(stderr, "unflip: %.0f of the faults did not land\n", missed);
}

static bool replay(uf_args *args, unflip_error *err) {
    unflip_model *model = open_for_campaign(args, err);
    json_t *run = model ? uf_replay(model, &args->options.campaign, args->options.replay, err) : NULL;
    uf_progress_clear();
    if (run && !args->options.json)
        uf_put_run(stdout, run);
    const bool ok = run && (!args->options.json || uf_print_json(json_incref(run), err));
    json_decref(run);
    unflip_model_close(model);
    return ok;
}

/* Opens the model once for each dtype that is listed. */
static char *scan_dtypes(uf_args *args, unflip_error *err) {
    UF_ARRAY(unflip_model *) models = {0};
    const char *const listed = args->options.model.dtype;
    uf_words dtypes = {listed};
    bool ok = true;
    while (ok && (uf_next_word(&dtypes) || !models.count)) {
        args->options.model.dtype = listed ? dtypes.word : NULL;
        ok = UF_PUSH(&models, NULL, err) && (models.items[models.count - 1] = open_for_campaign(args, err));
    }
    args->options.model.dtype = listed;
    char *text = ok ? unflip_scan_dtypes(models.items, models.count, &args->options.campaign, err) : NULL;
    for (size_t i = 0; i < models.count; i++)
        unflip_model_close(models.items[i]);
    free(models.items);
    return text;
}

bool uf_run_scan(uf_args *args, unflip_error *err) {
    unflip_campaign *campaign = &args->options.campaign;
    if (args->command->id == UF_SCAN && !campaign->by && !args->options.faults.list)
        campaign->by = "role,layer";
    if (args->options.replay)
        return replay(args, err);
    char *text = scan_dtypes(args, err);
    if (!text && err->code == UNFLIP_ERROR_CANCELLED && campaign->store && uf_is_store(campaign->store))
        uf_fail(err, err->code, "stopped; %s holds the runs so far, and the same command resumes",
                campaign->store);
    json_t *results = text && *text ? parse_results(text, err) : NULL;
    bool ok = results || (text && !*text);
    if (results) {
        warn(results);
        ok = args->options.json ? puts(text) >= 0 || uf_fail_errno(err, "standard output")
                                : uf_put_summary(stdout, results, err);
    }
    json_decref(results);
    unflip_free(text);
    return ok;
}

bool uf_run_harden(uf_args *args, unflip_error *err) {
    uf_output output = {0};
    if (!args->options.output)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "-o is needed: the file to write the plan to");
    unflip_model *model = open_for_campaign(args, err);
    char *text = model && uf_output_open(&output, args->options.output, err)
                     ? unflip_harden(model, &args->options.campaign, args->options.budget, err)
                     : NULL;
    json_t *plan = parse_results(text, err);
    if (plan)
        fprintf(output.file, "%s\n", text);
    bool ok = plan && uf_output_commit(&output, err);
    warn(json_object_get(plan, "search"));
    if (ok && args->options.json)
        ok = uf_print_json(json_incref(json_object_get(plan, "search")), err);
    else if (ok)
        uf_put_placement(stdout, plan);
    uf_output_discard(&output);
    json_decref(plan);
    unflip_free(text);
    unflip_model_close(model);
    return ok;
}
