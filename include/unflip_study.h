/* Downloads, fault campaigns and placement search. A program that only runs a protected model from a folder
 * needs none of this, and then links without SQLite and libcurl.
 *
 * Every string that these calls return is the caller's, to release with unflip_free. Options are written as
 * their flags are in docs/commands.md. A campaign needs its model to itself, since it damages the weights. */
#ifndef UNFLIP_STUDY_H
#define UNFLIP_STUDY_H

#include "unflip.h"

#ifdef __cplusplus
extern "C" {
#endif

UNFLIP_API void unflip_free(char *text);

/* The folder of a model given as a folder, as "org/name" or as "org/name@revision". Downloads what the
 * Hugging Face cache lacks. `progress` may be NULL. */
UNFLIP_API char *unflip_download(const char *model, const unflip_progress *progress, unflip_error *err);

/* Carries a campaign's messages between processes; rank 0 keeps the results. One thread at a time calls it.
 */
typedef struct {
    int rank, size;
    bool (*send)(void *context, int to, const void *bytes, size_t size);
    /* Waits for a message from any rank. Returns it in memory from malloc, or NULL on failure. */
    void *(*receive)(void *context, int *from, size_t *size);
    void *context;
} unflip_cluster;

typedef struct {
    const char *model_name; /* as the results call it */
    const char *command;    /* kept in the store, for reports */

    const char *task, *data, *columns, *prefix;
    size_t limit, sample;
    uint64_t sample_seed;
    int shots;
    bool strike_train, argmax_non_finite;

    const unflip_faults *faults; /* NULL for none */
    const char *by;              /* NULL means one cell */
    double margin, tolerance;
    bool no_skip, dry_run;

    const char *protect; /* a list; the default is "none" */
    const char *guard_sites, *calibrate, *calibrate_columns;
    size_t calibrate_limit;

    const char *store; /* a file to keep the runs in, and to resume from */
    unflip_session_options session;
    unflip_progress progress;
    const unflip_cluster *cluster;
} unflip_campaign;

/* Returns the results as JSON: docs/campaigns.md has the keys. Other ranks than 0 return "". */
UNFLIP_API char *unflip_scan(unflip_model *model, const unflip_campaign *campaign, unflip_error *err);

/* Places the method that `protect` names, role by role, within `budget` percent more operations (0 for no
 * limit). Returns the plan as JSON, with the search that led to it. */
UNFLIP_API char *unflip_harden(unflip_model *model, const unflip_campaign *campaign, double budget,
                               unflip_error *err);

/* Replaces the model's protection with `protect`, its bounds taken from `calibrate`. Call it before there are
 * sessions. */
UNFLIP_API bool unflip_calibrate(unflip_model *model, unflip_mode mode, const unflip_campaign *campaign,
                                 unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
