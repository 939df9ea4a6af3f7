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

/* A report of progress that starts so is no stage, but a sentence for the user: that a scan will take days.
 */
#define UNFLIP_NOTE "note: "

/* Lets one thread follow and stop a call that another makes, with no callback of its own. */
typedef struct unflip_watch unflip_watch;

typedef struct {
    char what[512]; /* empty until the call has reported */
    uint64_t done, total;
} unflip_stage;

UNFLIP_API unflip_watch *unflip_watch_new(unflip_error *err);
UNFLIP_API void unflip_watch_free(unflip_watch *watch);
UNFLIP_API unflip_progress unflip_watch_progress(unflip_watch *watch); /* what to give the call */
UNFLIP_API unflip_stage unflip_watch_take(unflip_watch *watch);        /* the latest report, once */
UNFLIP_API void unflip_watch_stop(unflip_watch *watch);                /* for good */

/* The folder of a model given as a folder, as "org/name" or as "org/name@revision". Downloads what the
 * Hugging Face cache lacks. `progress` may be NULL. */
UNFLIP_API char *unflip_download(const char *model, const unflip_progress *progress, unflip_error *err);

/* Where a checkpoint keeps its tokenizer and its chat template: its own folder, one inside it, or for an
 * adapter its base model's. */
UNFLIP_API char *unflip_tokenizer_folder(const char *folder, unflip_error *err);

typedef struct {
    unflip_input *items;
    size_t count;
    bool stacked; /* they were cut from arrays along an axis that the model's inputs lack */
} unflip_inputs;

/* Reads a file of texts or images, or a folder of images, as the command does. `columns` may be NULL, and a
 * `limit` of 0 means all. */
UNFLIP_API unflip_inputs *unflip_inputs_read(const char *path, const char *columns, bool images, size_t limit,
                                             unflip_error *err);
UNFLIP_API void unflip_inputs_free(unflip_inputs *inputs); /* NULL is allowed */

/* A metric of the caller's, in place of a task. Its rows are the data's: one input each, or two where pairs
 * of texts are embedded. A callback that returns false stops the campaign. */
typedef struct {
    const char *name;
    const char *version; /* needed to resume a store; change it whenever the callbacks change */
    unflip_mode mode;
    size_t width; /* values for each row; 1 unless there is a `score` */
    /* Reduces a row's results to `width` values. `row` counts from 0 in the whole data set, whatever `sample`
     * leaves out. It is called from several threads at once, and not for a result that is bad or not finite:
     * that row's values are NaN. */
    bool (*observe)(void *context, size_t row, const unflip_result *results, size_t count, float *values);
    /* From 0, the worst, to 1; results show it on a scale of 100. `values` is [count, width]. NULL takes
     * their mean: each must then be from 0 to 1 itself, and a NaN counts as 0. */
    bool (*score)(void *context, const size_t *rows, const float *values, size_t count, double *score);
    void *context;
} unflip_metric;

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

    const unflip_metric *metric; /* NULL for the task's own */
    const char *data_name;       /* as the results call the data; the default is its path */

    const char *judge;                          /* what counts as harm; the model's head sets the default */
    const char *query_prefix, *document_prefix; /* in retrieval and reranking */
    const char *quoting;                        /* of CSV and TSV files: "auto", "csv" or "none" */

    const char *into; /* unflip_stress: where bits flip; the default is "vectors,data,integers,heap" */
    size_t runs;      /* in a scan, for each cell; in unflip_stress, for each of those and each protection */

    /* Two more ways to size a scan: Leveugle's sample size, and a budget such as "10m". */
    double error, confidence;
    const char *time;

    const struct unflip_guard *guards; /* your own, from unflip_guard.h, which `protect` may name */
    size_t guard_count;

    const char *prompt_template; /* in choice and qa, as "Question: {question}\nAnswer:" */
    bool bare;                   /* the data's texts are rendered chats: see unflip_input */
} unflip_campaign;

/* As unflip_inputs_read, for this model, which decides between texts, pairs, images and arrays. Reads the
 * fields `data`, `columns`, `quoting` and `limit`. */
UNFLIP_API unflip_inputs *unflip_inputs_read_for(const unflip_model *model, const unflip_campaign *campaign,
                                                 unflip_error *err);

/* Cuts arrays whose first axis counts inputs into those inputs, as a .npz file is cut. The inputs point into
 * the arrays' data, which is not copied. */
UNFLIP_API unflip_inputs *unflip_inputs_from_arrays(const unflip_model *model, const unflip_array *arrays,
                                                    size_t count, unflip_error *err);

/* Returns the results as JSON: docs/campaigns.md has the keys. Other ranks than 0 return "". */
UNFLIP_API char *unflip_scan(unflip_model *model, const unflip_campaign *campaign, unflip_error *err);

/* The same, with the dtype as an axis: `models` are one model, opened in each dtype. The results have every
 * cell under "cells", and each dtype's own results under "campaigns". */
UNFLIP_API char *unflip_scan_dtypes(unflip_model *const *models, size_t count,
                                    const unflip_campaign *campaign, unflip_error *err);

/* Places the method that `protect` names, role by role, within `budget` percent more operations (0 for no
 * limit). Returns the plan as JSON, with the search that led to it. */
UNFLIP_API char *unflip_harden(unflip_model *model, const unflip_campaign *campaign, double budget,
                               unflip_error *err);

/* Replaces the model's protection with `protect`, its bounds taken from `calibrate`. Call it before there are
 * sessions. */
UNFLIP_API bool unflip_calibrate(unflip_model *model, unflip_mode mode, const unflip_campaign *campaign,
                                 unflip_error *err);

/* A session for one mode under `protect`, or under the model's own protection if that is NULL. It reads the
 * fields that unflip_calibrate does, and shares the weights with the model's other sessions. */
UNFLIP_API unflip_session *unflip_session_protected(unflip_model *model, unflip_mode mode,
                                                    const unflip_campaign *campaign, unflip_error *err);

/* Fails if the campaign's store, its fault log or `output` (which may be NULL) would replace one of its
 * inputs, one of `others`, each other, or a campaign's file other than the store. */
UNFLIP_API bool unflip_check_outputs(const unflip_campaign *campaign, const char *output,
                                     const char *const *others, size_t other_count, unflip_error *err);

typedef struct {
    double distance; /* from the clean output, by the judge's measure */
    bool harmful;
} unflip_harm;

/* Judges an output that may come from another engine, by the campaign's `judge` and `tolerance`. Of each
 * result it reads `finite`, and what the mode gives: `vector` and `width`; `text`; or `loss` and `tokens`. */
UNFLIP_API bool unflip_judge_output(const unflip_model *model, unflip_mode mode,
                                    const unflip_campaign *campaign, const unflip_input *input,
                                    const unflip_result *clean, const unflip_result *faulty,
                                    unflip_harm *harm, unflip_error *err);

/* For a guard in another engine: how `range` and `repair` check a linear site. Each block of an output row is
 * summed with the multipliers as weights, and compared with what the input row predicts. */
typedef struct {
    size_t columns;           /* in a block */
    const float *multipliers; /* one for each of them */
    float floor;              /* added to every tolerance */
} unflip_block_check;

UNFLIP_API unflip_block_check unflip_model_block_check(const unflip_model *model);

/* The two may differ by this times the input row's length, in which a bias counts as an input of 1. `depth`
 * is the number of inputs, and `squares` sums the squares of the block's weights and bias. */
UNFLIP_API float unflip_block_tolerance(size_t depth, float squares);

/* Writes a file that appears whole or not at all. */
UNFLIP_API bool unflip_save(const char *path, const char *text, unflip_error *err);

#ifdef __cplusplus
}
#endif

#endif
