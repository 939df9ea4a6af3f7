/* unflip report */
#include "cli/cli.h"
#include "report/review.h"

/* The bar must be gone before anything is printed. */
static bool show_progress(void *context, const char *what, uint64_t done, uint64_t total) {
    const uf_args *args = context;
    const bool printing = !strcmp(what, "writing") && (!args->output || done == total);
    const bool going =
        (printing && !args->output) || uf_report(&args->campaign.progress, what, done, total, NULL);
    if (printing)
        uf_progress_clear();
    return going;
}

bool uf_run_report(uf_args *args, unflip_error *err) {
    unflip_report_options *o = &args->report;
    unflip_error missed = {0};
    o->files = (const char *const *)args->operands, o->file_count = args->operand_count;
    o->output = args->output, o->tolerance = args->campaign.tolerance,
    o->progress = (unflip_progress){show_progress, args};
    if (args->json && !o->output && o->format)
        return uf_fail(err, UNFLIP_ERROR_USAGE, "give --json or --format, not both");
    if (args->json && !o->output)
        o->format = "json";
    if (o->output)
        uf_catch_interrupts();
    if (!uf_run_review(o, stdout, args->json, &missed, err))
        return false;
    if (fflush(stdout) || ferror(stdout))
        return uf_fail_errno(err, "standard output");
    *err = missed;
    return missed.code == UNFLIP_OK;
}
