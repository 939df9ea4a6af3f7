/* Reports from campaigns, finished or not. They need neither the model nor the data.
 *
 *     const char *files[] = {"run.db"};
 *     unflip_report_options options = {.files = files, .file_count = 1, .format = "html"};
 *     char *page = unflip_report(&options, NULL, &err);
 *     ...
 *     unflip_free(page);
 *
 * Each option is written as its flag is in docs/reports.md. */
#ifndef UNFLIP_REPORT_H
#define UNFLIP_REPORT_H

#include "unflip_study.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *const
        *files; /* campaigns' files, plans, and saved output of `scan --json` or `trace --json` */
    size_t file_count;
    const char *const *documents; /* from unflip_scan, unflip_harden and unflip_trace; these hold no runs */
    size_t document_count;

    const char
        *format; /* text, json, csv, html, svg, pdf or summary; by default as `output` is named, or text */
    const char *output; /* a file to write, whole or not at all */

    const char *table; /* cells, runs, coverage, mission, placement, stress or trace. As JSON, an array of
                          flat objects */
    const char *where, *over;
    double tolerance;
    const char *figure, *value, *whiskers, *title;

    const char *fit_per_mbit, *upsets_per_bit_day, *inference_rate, *mission, *scrub, *latency;
    const char *require;
    unflip_progress progress;

    const char *names, *small_plots, *plot_size, *font; /* of figures */
} unflip_report_options;

/* Returns the report, or "" once it is written to `output`; release it with unflip_free. A requirement that
 * is missed does not fail the call: it makes *met false. `met` may be NULL. */
UNFLIP_API char *unflip_report(const unflip_report_options *options, bool *met, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
