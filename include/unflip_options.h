/* Options by name, from the one table that the command, its help and the Python package are built on. This is
 * for bindings and for programs that read options as text; others can fill in the structures directly.
 *
 *     unflip_options *options = unflip_options_new(&err);
 *     if (options && unflip_options_set(options, "data", "texts.txt", &err) &&
 *         unflip_options_set(options, "bits", "23-30", &err))
 *         results = unflip_scan(model, unflip_options_campaign(options, NULL, NULL, NULL), &err);
 *     unflip_options_free(options);
 *
 * The library's error messages name an option by its field, in backticks: "`max_length` leaves no room". */
#ifndef UNFLIP_OPTIONS_H
#define UNFLIP_OPTIONS_H

#include "unflip_report.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    UNFLIP_OPTION_SWITCH, /* takes no value */
    UNFLIP_OPTION_TEXT,
    UNFLIP_OPTION_LIST, /* texts or numbers, with commas between them */
    UNFLIP_OPTION_WHOLE,
    UNFLIP_OPTION_NUMBER
} unflip_option_type;

typedef struct {
    const char *name;     /* in C and Python, as "max_length" */
    const char *flag;     /* NULL if the flag is the name with hyphens, as --max-length */
    const char *value;    /* what the help calls its value; NULL for a switch */
    const char *help;     /* one paragraph */
    const char *group;    /* its heading in the help */
    const char *commands; /* those that take it, with spaces between; NULL if it has no flag */
    const char *field;    /* where it goes, as "campaign.session.max_length" */
    unflip_option_type type;
    bool command_only; /* the library does not read it */
} unflip_option;

/* Options count from 0, in the order of the help. NULL past the last. */
UNFLIP_API const unflip_option *unflip_option_at(size_t index);

typedef struct unflip_options unflip_options;

UNFLIP_API unflip_options *unflip_options_new(unflip_error *err);
UNFLIP_API void unflip_options_free(unflip_options *options); /* NULL is allowed */

/* `value` is written as after the flag, and is copied. A switch ignores it. */
UNFLIP_API bool unflip_options_set(unflip_options *options, const char *name, const char *value,
                                   unflip_error *err);

/* Each of these gives the options set so far as one of the library's structures, which `options` owns. */

UNFLIP_API const unflip_model_options *unflip_options_model(unflip_options *options);
UNFLIP_API const unflip_faults *unflip_options_faults(const unflip_options *options);

/* The campaign has faults if a fault option other than "seed" was set. `progress` follows the campaign, and
 * `run_progress` the runs of a session made from it. They and `metric` may be NULL. */
UNFLIP_API const unflip_campaign *unflip_options_campaign(unflip_options *options,
                                                          const unflip_progress *progress,
                                                          const unflip_progress *run_progress,
                                                          const unflip_metric *metric);

/* The two arrays are not copied. `progress` may be NULL. */
UNFLIP_API const unflip_report_options *
unflip_options_report(unflip_options *options, const char *const *files, size_t file_count,
                      const char *const *documents, size_t document_count, const unflip_progress *progress);

#ifdef __cplusplus
}
#endif

#endif
