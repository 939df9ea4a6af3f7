/* A task is a data set and a metric. Its rows hold one input or two. A campaign reduces each row's results
 * to an observation of a few floats, stores those, and scores them later. */
#ifndef UF_TASKS_TASK_H
#define UF_TASKS_TASK_H

#include "base/error.h"
#include "models/heads.h"
#include "unflip_study.h"

enum { UF_MAX_ROW_INPUTS = 2, UF_MAX_METRICS = 6 };

/* What a task must know of the model. */
typedef struct {
    bool takes_images, only_arrays;
    const unflip_port *inputs;
    size_t input_count;
    bool can[UNFLIP_SCORE + 1];
    unflip_mode usual_mode; /* the one that `fidelity` runs */
    size_t embedding_width; /* of UNFLIP_EMBED's vectors */
    uf_similarity similarity;
    unflip_head head;
    const char *const *labels; /* of UNFLIP_CLASSIFY's logits */
    size_t label_count;        /* a graph without a task has no labels, and this counts its classes */
    size_t queries;            /* of a detector */
    const char *query_prompt, *document_prompt; /* for retrieval and reranking; may be NULL */
} uf_model_traits;

typedef struct {
    const char *name; /* NULL means "fidelity" */
    const char *path;
    const char *columns; /* may be NULL */
    size_t limit;        /* the first N test rows; 0 for all */
    size_t sample;       /* N test rows at random, kept in file order; 0 for all */
    uint64_t seed;       /* for the sample */
    int shots;           /* training rows a label; 0 for MTEB's default */
    bool strike_train;
    bool argmax_non_finite;      /* a result with a NaN still has the class of its greatest logit */
    const unflip_metric *metric; /* makes the task "custom" */
    const char *quoting;         /* as in uf_columns */
    const char *prompt_template; /* may be NULL */
    bool bare;                   /* the texts are rendered chats */
} uf_task_options;

typedef struct {
    const char *name;
    double value;
} uf_metric;

typedef struct uf_task {
    const char *name, *metric;
    const char *columns; /* the ones that were read, as "en,fr"; empty if the data is not a table */
    unflip_mode mode;
    bool lower_is_better;
    double least, most;    /* the metric's range */
    bool pass_rate;        /* the metric is the share of runs that were not harmful */
    bool reads_first_line; /* of a written text, as its answer */
    bool has_documents;    /* its texts are queries and documents, each with a prefix of its own */
    bool separable; /* uf_task_score takes weights: rows stand alone, and a sample of them means something */
    size_t rows;    /* row i holds inputs [i * row_inputs, (i + 1) * row_inputs) */
    size_t queries; /* in retrieval, the rows that the score is a mean over; else 0 */
    size_t scored_units; /* how many things the score is a mean over: queries, or else rows */
    size_t row_inputs;
    size_t observed;      /* floats in a row's observation */
    unflip_input *inputs; /* the ones that faults strike */
    unflip_input *train;  /* run without faults, once, and handed to uf_task_fit */
    size_t train_count;
    uint64_t hash; /* of everything that bears on a score: inputs, labels and options */
    struct uf_task_state *state;
} uf_task;

bool uf_asks_questions(const char *name); /* whether that task makes its prompts of a row's columns */

uf_task *uf_task_open(const uf_task_options *options, const uf_model_traits *model, unflip_error *err);
void uf_task_close(uf_task *task); /* NULL is allowed */

/* Call once, before observing, if train_count is not 0. */
bool uf_task_fit(uf_task *task, const unflip_result *train, unflip_error *err);

/* From here on a task is only read, and threads may share it. */

/* `results` and `harmful` have row_inputs entries. A result that is not finite, or that is known to be bad,
 * is a wrong class, an empty text or a similarity of 0. */
bool uf_task_observe(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                     float *observation, unflip_error *err);

/* `observations` is [rows, observed]. A row counts `weights[row]` times, which may be 0 (the row is not read)
 * or a fraction; NULL means once each. */
bool uf_task_score(const uf_task *task, const float *observations, const double *weights, double *score,
                   unflip_error *err);

/* One row's own score: the metric of that row alone, or a pair's similarity. NaN where there is no such
 * thing. */
double uf_task_score_row(const uf_task *task, size_t row, const float *observation);
/* Whether that score is 100 for a right answer, and 0 for a wrong one. */
bool uf_task_has_right_answers(const uf_task *task);

/* The first line that is not blank, without the spaces before it. */
const char *uf_first_line(const char *text, size_t *length);

/* The main metric first, then the others that MTEB or sacreBLEU report beside it. */
bool uf_task_metrics(const uf_task *task, const float *observations, uf_metric metrics[UF_MAX_METRICS],
                     size_t *count, unflip_error *err);

#endif
