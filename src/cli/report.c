/* unflip report */
#include "cli/cli.h"
#include "report/review.h"

/* The bar must be gone before anything is printed. */
static bool show_progress(void *context, const char *what, uint64_t done, uint64_t total) {
    const uf_args *args = context;
    const bool printing = !strcmp(what, "writing") && (!args->options.output || done == total);
    const bool going = (printing && !args->options.output) ||
                       uf_report_progress(&args->options.campaign.progress, what, done, total, NULL);
    if (printing)
        uf_progress_clear();
    return going;
}

bool uf_run_report(uf_args *args, unflip_error *err) {
    const unflip_progress progress = {.report = show_progress, .context = args};
    unflip_report_options report = *unflip_options_report(&args->options, (const char *const *)args->operands,
                                                          args->operand_count, NULL, 0, &progress);
    unflip_error missed = {0};
    if (args->options.json && !report.output && report.format)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "give --json or --format, not both");
    if (args->options.json && !report.output)
        report.format = "json";
    if (report.output)
        uf_catch_interrupts();
    if (!uf_run_review(&report, stdout, args->options.json, &missed, err))
        return false;
    if (fflush(stdout) || ferror(stdout))
        return uf_fail_errno(err, "standard output");
    *err = missed;
    return missed.code == UNFLIP_OK;
}
