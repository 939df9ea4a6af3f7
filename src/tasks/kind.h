/* What each task implements, and what it is given to work with. */
#ifndef UF_TASKS_KIND_H
#define UF_TASKS_KIND_H

#include "tasks/examples.h"
#include "tasks/task.h"

typedef struct {
    const char *name, *metric;
    unflip_mode mode;
    bool texts, images, arrays; /* what it can work on */
    bool trains;
    bool asks_questions; /* its prompts are made of a row's columns */
    bool scores_pairs;   /* a cross-encoder may take an embedder's place, in UNFLIP_CLASSIFY */
    /* Sets the task's rows, inputs and `observed`. May hand over to another kind, with uf_task_open_as. */
    bool (*open)(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                 unflip_error *err);
    bool (*fit)(uf_task *task, const unflip_result *train, unflip_error *err);
    bool (*observe)(const uf_task *task, size_t row, const unflip_result *results, const bool *harmful,
                    float *observation, unflip_error *err);
    bool (*score)(const uf_task *task, const float *observations, const double *weights, double *score,
                  unflip_error *err);
    /* What the table of runs shows for one row. With NULL, that is its share in uf_score_mean, or else
     * nothing. */
    double (*score_row)(const uf_task *task, size_t row, const float *observation);
    bool grades_rows;         /* score_row gives 100 for a right answer, and 0 for a wrong one */
    const char *other_metric; /* may be NULL */
    bool (*other)(const uf_task *task, const float *observations, double *score, unflip_error *err);
} uf_task_kind;

extern const uf_task_kind uf_sts_task, uf_pairs_task, uf_classification_task, uf_struck_training_task,
    uf_text_head_task, uf_retrieval_task, uf_reranking_task, uf_images_task, uf_translation_task,
    uf_perplexity_task, uf_fidelity_task, uf_custom_task, uf_detection_task, uf_choice_task, uf_qa_task;

struct uf_task_state {
    const uf_task_kind *kind;
    void *data;         /* the kind's own */
    uf_arena arena;     /* all that the task keeps */
    uf_examples loaded; /* freed once the task is open */
    size_t width;       /* of an embedding; a detector's classes */
    uf_similarity similarity;
    bool argmax_non_finite;
};

bool uf_task_open_as(uf_task *task, const uf_task_kind *kind, const uf_task_options *options,
                     const uf_model_traits *model, unflip_error *err);

/* Zeroed memory that lasts as long as the task. */
void *uf_task_alloc(uf_task *task, size_t count, size_t size, unflip_error *err);
#define UF_TASK_NEW(task, type, count, err) ((type *)uf_task_alloc(task, count, sizeof(type), err))

void uf_task_hash(uf_task *task, const void *bytes, size_t size);
/* Copies and hashes. */
bool uf_task_keep_text(uf_task *task, const char *text, const char **copy, unflip_error *err);
bool uf_task_keep_input(uf_task *task, const unflip_input *input, unflip_input *copy, unflip_error *err);

/* The data, as the options and the model have it read. */
uf_data_source uf_task_source(const uf_task_options *options, const uf_model_traits *model,
                              const char *const *usual, bool labelled);

/* Loads the data into state->loaded. `usual` is as in uf_data_source. */
bool uf_task_load(uf_task *task, const uf_task_options *options, const uf_model_traits *model,
                  const char *const *usual, bool labelled, unflip_error *err);

/* Applies `limit` and `sample`. */
void uf_choose_rows(uf_examples *examples, const uf_task_options *options);

/* Makes state->loaded the task's rows. With two inputs a row, those are its text and its second text. */
bool uf_task_set_rows(uf_task *task, size_t row_inputs, size_t observed, unflip_error *err);

static inline bool uf_usable(const unflip_result *result) {
    return result->finite && !result->bad;
}

/* As uf_usable, for a result of which only the greatest logit counts. */
static inline bool uf_has_class(const uf_task *task, const unflip_result *result) {
    return !result->bad && (result->finite || task->state->argmax_non_finite);
}

static inline double uf_weight(const double *weights, size_t row) {
    return weights ? weights[row] : 1;
}

/* The score_row of tasks whose observation starts with a pair's similarity. */
double uf_row_similarity(const uf_task *task, size_t row, const float *observation);

/* The score of tasks whose observation is the share of a row that was right. */
bool uf_score_mean(const uf_task *task, const float *observations, const double *weights, double *score,
                   unflip_error *err);

/* The same for the second value of each observation, as another metric. */
bool uf_score_second_mean(const uf_task *task, const float *observations, double *score, unflip_error *err);

#endif
